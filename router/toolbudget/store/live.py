"""The registries that a process serves: immutable versions in memory, which follow the database."""

import copy
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from toolbudget.catalog import Filter, SharedFilter, pins_among
from toolbudget.progress import StderrProgress
from toolbudget.ranking.encoders import Encoder
from toolbudget.ranking.vectors import VectorStore
from toolbudget.router import Router
from toolbudget.shared_options import PinsAndFilters, RankingOptions, pins_and_filter
from toolbudget.store import rows
from toolbudget.store.database import Database
from toolbudget.store.definitions import decode
from toolbudget.store.errors import NotFoundError, UnavailableError
from toolbudget.store.registry import Entry, Registry
from toolbudget.store.vectors import StoredVectors
from toolbudget.tokens.counter import counter_for
from toolbudget.tool import Tool

_PATIENCE_SECONDS = 5.0
_log = logging.getLogger("toolbudget")


class _FilteredRouter(Router):
    """It holds the excluded tools too, so that they are listed, stored and learned as under any other filter."""

    def __init__(self, tools: Sequence[Tool], filters: tuple[Filter, ...], **options: Any) -> None:
        super().__init__(tools, **options)
        self._settings = replace(self._settings, filters=filters)


class Registries:
    """Reading one takes no lock and no query. A change builds a new version beside the old, then swaps it in."""

    def __init__(
        self,
        database: Database,
        encoder: Encoder,
        ranking: RankingOptions = RankingOptions(),  # noqa: B008  (frozen)
        *,
        pins_and_filters: PinsAndFilters | None = None,
        model: str | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.database, self.encoder = database, encoder
        self.reserved: str | None = None
        """The name under which this process serves files, in place of any stored registry of that name."""
        self.ranking, self._model = replace(ranking, encoder=encoder), model
        self._pinned, filter = pins_and_filter(pins_and_filters or {})
        self._filters = () if filter == Filter() else (SharedFilter(filter.include, filter.exclude),)
        self._show_progress = progress or StderrProgress("toolbudget: embedding texts")
        self._vectors = StoredVectors(database)
        self._held: dict[str, Registry] = {}
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._making_lock = threading.Lock()

    def held(self, name: str) -> Registry | None:
        return self._held.get(name)

    def all(self) -> list[Registry]:
        return sorted(self._held.copy().values(), key=lambda registry: registry.name)

    def current(self, name: str) -> Registry:
        """The stored version, or the last one seen while the database is down."""
        try:
            with self.changing(name, _PATIENCE_SECONDS):
                registry = self.refresh(name)
        except UnavailableError:
            if not (registry := self.held(name)):
                raise
        if not registry:
            raise still_indexing(name) if name == self.reserved else no_registry(name)
        return registry

    def refresh(self, name: str) -> Registry | None:
        """Catch up with the database, parsing and indexing only the tools that changed."""
        if name == self.reserved:
            return self.held(name)
        with self.changing(name):
            old = self.held(name)
            with self.database.reading() as connection:
                if old and rows.read_version(connection, name) == old.version:
                    return old
                known = {entry.digest: entry.tool for entry in old.entries.values()} if old else {}
                stored = rows.read_registry(connection, name, known)
            if not stored:
                self.drop(name)
                return None
            known.update(zip(stored.definitions, decode(list(stored.definitions.values())), strict=True))
            stored.definitions.clear()
            entries = {known[digest].id: Entry(known[digest], digest, at) for digest, at in stored.positions.items()}
            router = self.index(name, [entry.tool for entry in entries.values()], old)
            _log.info("registry loaded", extra={"fields": {"registry": name, "tools": len(entries)}})
            return self.hold(
                Registry(name, stored.version, router, entries, stored.policy, weights=old.weights if old else None)
            )

    def index(self, name: str, tools: Sequence[Tool], old: Registry | None) -> Router:
        """A router that is ready to answer for `tools`. `old` goes on serving as it is."""
        with self._vectors.indexing(name):
            if old:
                router = copy.copy(old.router)
                router.replace(tools)
            else:
                router = self.new_router(tools, None if name == self.reserved else self._vectors)
                router.route("load what the first request would").to_dict()
        scope = router.snapshot.scope(self._filters, None)
        scope.total_tokens(counter_for(self._model))  # or the next request would count them
        return router

    def new_router(self, tools: Sequence[Tool], vectors: VectorStore | None, *, lazy: bool = False) -> Router:
        return _FilteredRouter(
            tools,
            self._filters,
            model=self._model,
            vectors=vectors,
            progress=self._progress,
            lazy=lazy,
            **vars(self.ranking),
        )

    @contextmanager
    def changing(self, name: str, seconds: float = -1) -> Iterator[None]:
        """Keeps this process from swapping in an older version after a newer one."""
        with self._making_lock:
            lock = self._locks.setdefault(name, threading.RLock())
        if not lock.acquire(timeout=seconds):
            raise still_indexing(name)
        try:
            yield
        finally:
            lock.release()

    def hold(self, registry: Registry) -> Registry:
        """A pin need not be in every registry, and one that several tools are named after pins them all."""
        scope = registry.scope(None)
        pinned = (tool.id for name in pins_among(self._pinned, scope.catalog) for tool in scope.look_up(name))
        self._held[registry.name] = registry = replace(registry, pinned=tuple(dict.fromkeys(pinned)))
        return registry

    def drop(self, name: str) -> None:
        self._held.pop(name, None)

    def _progress(self, done: int, total: int) -> None:
        if self.database.closing.is_set():
            raise UnavailableError("the service is stopping")
        self._show_progress(done, total)


def no_registry(name: str) -> NotFoundError:
    return NotFoundError(f"there is no registry named {name!r}; create it with PUT /v1/registries/{name}/tools")


def still_indexing(name: str) -> UnavailableError:
    return UnavailableError(f"the registry {name!r} is still being indexed")
