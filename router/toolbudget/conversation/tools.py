"""The tools that conversations draw on: their names, sizes and definitions, and the picks made from them."""

import threading
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from toolbudget.catalog import Catalog, Filter, pins_among
from toolbudget.conversation.costs import CacheCostModel
from toolbudget.conversation.finder import find_ids, finder_name, finder_naming, finder_tool, read_queries, servers_of
from toolbudget.conversation.state import ToolListState
from toolbudget.effects import ends_run
from toolbudget.formats.request import Request
from toolbudget.formats.write import repair_entries, write_entry
from toolbudget.notes import holders_of_notes
from toolbudget.providers.parts import Message, ToolChoice
from toolbudget.providers.table import APIS, get_format, is_strict
from toolbudget.router import Router
from toolbudget.router.options import MAX_TOOLS, RouterSettings
from toolbudget.router.scope import Scope
from toolbudget.router.tool_lists import CachedToolList
from toolbudget.selection.prepared_catalog import PreparedCatalog
from toolbudget.selection.result import Found, Picked
from toolbudget.selection.variants import UNTRIMMED
from toolbudget.tokens.counter import Counter
from toolbudget.tool import Json, Tool

T = TypeVar("T")
_REMEMBERED = 10_000
_CHECKPOINT_TOOLS = 200_000  # in all of them together: about 20 MB
_CANDIDATES = 8  # for every five of `max_tools`, since some are carried already and the rest must pay their way
_NAMES_TOKENS, _NAMES_SHARE = 1_000, 1 / 8


class SizedFinder(NamedTuple):
    tool: Tool
    tokens: int


class ConversationTools:
    """One version of a registry. A request is valid without anything that is remembered here."""

    def __init__(
        self,
        router: Callable[[], Router],
        prepared: PreparedCatalog,
        scope: Scope,
        settings: RouterSettings,
        within: Filter | None = None,
        taken: Collection[str] = (),
    ) -> None:
        self.router, self._within = router, within
        self.prepared, self.scope, self.level = prepared, scope, settings.trim
        self.min_tools = max(1, settings.min_tools)
        self._candidates = min(MAX_TOOLS, settings.max_tools * _CANDIDATES // 5)
        self.ids = [tool.id for tool in scope.tools]
        self.pinned = [scope.require(name, "pin").id for name in settings.pinned]
        self.finder_name = finder_name(lambda name: name in taken or prepared.catalog.look_up(name))
        self.lock = threading.Lock()
        self.thinking_cuts: LRUCache[bytes, int] = LRUCache(_REMEMBERED)
        self.stored: LRUCache[str, ToolListState] = LRUCache(_REMEMBERED)
        self.checkpoints: LRUCache[Hashable, ToolListState] = LRUCache(_CHECKPOINT_TOOLS, _checkpoint_size)
        self._known: LRUCache[Hashable, Any] = LRUCache(_REMEMBERED)
        self._entries: dict[tuple[str, str, str], Json] = {}

    @classmethod
    def of(cls, router: Router, within: Filter | None) -> "ConversationTools":
        scope = router.snapshot.scope(router.settings.filters, within)
        return cls(lambda: router, scope.prepared, scope, router.settings, within)

    def first_state(self) -> ToolListState:
        return ToolListState(dict.fromkeys(self.pinned, self.level))

    def id_of(self, name: str) -> str | None:
        tools = self.scope.look_up(name)
        return tools[0].id if len(tools) == 1 else None

    def ids_of(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.id_of, names))))

    def needed_by(self, choice: ToolChoice) -> list[str]:
        """The tools that it names. A model that must call some tool needs the one that ends the run."""
        return self._final_ids if choice.is_required and not choice.names else self.ids_of(choice.names)

    @cached_property
    def _final_ids(self) -> list[str]:
        return [tool.id for tool in self.scope.tools if ends_run(tool)]

    def changed_at(self, request: Request) -> int | None:
        """The first message in which the app adds or removes some of these tools."""
        changes = request.api.tool_changes(request.messages)
        return next((at for at, names in changes if names is None or self.ids_of(names)), None)

    def name(self, id: str, format: str | None) -> str:
        """With no format, a framework sends the tool, under its own name unless that is shared."""
        own = self.prepared.catalog.by_id[id].name
        return own if not format and self.id_of(own) == id else self.prepared.catalog.name_of(id, format or "openai")

    def entry(self, id: str, format: str, level: str | None = None) -> Json:
        """Shared between requests, so not to be edited."""
        key = id, format, level or self.level
        if key not in self._entries:
            entry = self._write(*key)
            if id in self._past_strict_limits(format):
                get_format(format).turn_strict_off(entry)
            self._entries[key] = entry
        return self._entries[key]

    def _write(self, id: str, format: str, level: str) -> Json:
        """A tool saved from a request may have that request's marks, which are for the conversation to set."""
        entry = write_entry(self.prepared.for_provider(id, format, level).tool, get_format(format))
        return APIS[format].unmarked(entry) if format in APIS else entry

    def _past_strict_limits(self, format: str) -> set[str]:
        """Claude limits a request's strict tools. Settled for the whole registry, so that no definition changes."""

        def settle() -> set[str]:
            tools = (self.prepared.catalog.by_id[id] for id in dict.fromkeys((*self.pinned, *self.ids)))
            ids = [tool.id for tool in tools if tool.format == format and is_strict(tool)]
            entries = [self._write(id, format, UNTRIMMED) for id in ids]
            return {ids[at] for at, _ in repair_entries(entries, get_format(format))}

        return self.once(("strict", format), settle)

    def tokens(self, id: str, counter: Counter, level: str | None = None) -> int:
        return self.prepared.tokens(id, counter, level or self.level)

    def total(self, counter: Counter, level: str) -> int:
        return self.once((level, counter.family), lambda: sum(self.tokens(id, counter, level) for id in self.ids))

    def finder(self, costs: CacheCostModel) -> SizedFinder:
        """It names every tool if that takes only a small part of the share."""
        tools, count = self.scope.tools, costs.counter.tool

        def choose() -> SizedFinder:
            room = min(_NAMES_TOKENS, costs.ceiling * _NAMES_SHARE)
            if not 0 < len(tools) <= room or count(finder := finder_naming(tools, self.finder_name)) > room:
                finder = finder_tool(servers_of(tools), self.finder_name)
            return SizedFinder(finder, count(finder))

        return self.once(("finder", costs.counter.family, costs.ceiling), choose)

    def picks(self, recent: Sequence[Message], costs: CacheCostModel) -> list[Picked]:
        def route() -> list[Picked]:
            picked = self.router().route(
                messages=recent,
                within=self._within,
                model=costs.model.name,
                window=costs.model.window,
                max_share=costs.band.high,
                max_tokens=costs.ceiling,
                min_tools=self._candidates,
                max_tools=self._candidates,
                trim=self.level,
            )
            return [one for one in picked.selected if one.id in self.scope]

        # Keyed by the recent talk alone, so that picks are still known once an app cuts the start of its history.
        return self.once(("picks", hash(tuple(recent)), costs.model.name, costs.ceiling), route) if recent else []

    def find(self, arguments: Json | str | None) -> Found[str]:
        found = find_ids(self.router(), read_queries(arguments), self._within)
        return Found((id for id in found if id in self.scope), found.unmatched)

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        with self.lock:
            known: T | None = self._known.get(key)
        if known is None:
            known = work()
            with self.lock:
                known = self._known.setdefault(key, known)
        return known


def _checkpoint_size(state: ToolListState) -> int:
    return min(20 + len(state.wanted), _CHECKPOINT_TOOLS)


class RequestTools(ConversationTools):
    """A request's own tools. They are not trimmed or repaired, so calls come back just as the app declared them."""

    def __init__(
        self,
        listed: CachedToolList,
        settings: RouterSettings,
        entries: Mapping[str, Json] = {},
        taken: Collection[str] = (),
    ) -> None:
        """`entries` has each definition by its tool's id, and `taken` the names of the request's other tools."""
        self._own = entries
        catalog = Catalog(listed.tools)
        prepared = PreparedCatalog(catalog, rewrites=listed.rewrites)
        pinned = pins_among(settings.pinned, catalog)
        super().__init__(
            lambda: listed.router,
            prepared,
            Scope(catalog, prepared, lambda _: listed.router.snapshot.index, (), None),
            replace(settings, trim=UNTRIMMED, pinned=pinned),
            taken=taken,
        )
        self.pinned += [id for id in self._final_ids if id not in self.pinned]
        self.pinned += [tool.id for tool in holders_of_notes(listed.tools) if tool.id not in self.pinned]

    def name(self, id: str, format: str | None) -> str:
        """Two namespaces may each have a tool of one name."""
        own = self.prepared.catalog.by_id[id].name
        return own if self.id_of(own) == id else id

    def entry(self, id: str, format: str, level: str | None = None) -> Json:
        return self._own[id]
