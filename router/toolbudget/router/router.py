"""The router's public face."""

import os
import threading
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, Unpack

from toolbudget.catalog import Filter
from toolbudget.config import MAX_QUERY_CHARS
from toolbudget.errors import InputError, LimitError, SelectionError, ToolCallError
from toolbudget.formats.messages import Message, forced_names, read_messages
from toolbudget.progress import StderrProgress
from toolbudget.ranking.encoders import Encoder, get_encoder
from toolbudget.ranking.examples import bundled_examples as find_bundled_examples
from toolbudget.ranking.index import Index
from toolbudget.ranking.vectors import DiskVectors, Progress, VectorStore
from toolbudget.router.choosing import choose
from toolbudget.router.options import Options, Settings
from toolbudget.router.snapshot import Scope, Snapshot
from toolbudget.selection.result import Match, Selection
from toolbudget.selection.shelf import Call, Shelf
from toolbudget.sources.load import load_tools
from toolbudget.tool import Json, Tool

MAX_PHRASES = 32


class Router:
    """Picks the tools that a turn needs. It is safe to share between threads.

    `tools` is anything that `load_tools` takes. `options` are the defaults of every turn.
    """

    def __init__(
        self,
        tools: Any,
        *,
        encoder: Encoder | str | os.PathLike[str] | None = None,
        bundled_examples: bool = True,
        vectors: VectorStore | None = None,
        progress: Progress | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._settings = Settings().updated(options)
        loaded = load_tools(tools)  # before the model, so that a bad file is reported at once
        self._encoder = get_encoder(encoder)
        self._use_bundled = bundled_examples
        self._vectors = vectors or DiskVectors()
        self._progress = progress or StderrProgress("toolbudget: embedding texts")
        self._changing = threading.Lock()
        self.snapshot = self._build(loaded, None)

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.snapshot.catalog.tools

    def replace(self, tools: Any) -> None:
        """Swap in a new list, embedding only what changed. If it fails, the old list goes on serving."""
        with self._changing:
            self.snapshot = self._build(load_tools(tools), self.snapshot)

    def route(
        self,
        query: str | None = None,
        *,
        messages: Iterable[Any] | None = None,
        tool_choice: str | Json | None = None,
        within: Filter | None = None,
        **options: Unpack[Options],
    ) -> Selection:
        """The tools to send for a turn. With no `query`, the last user message is the query.

        `within` is a caller's permissions: tools outside it are treated as if they did not exist.
        """
        settings, snapshot = self._settings.updated(options), self.snapshot
        scope = snapshot.scope(settings.filters, within)
        return choose(snapshot, scope, settings, *_read_turn(query, messages), forced_names(tool_choice))

    def rank(
        self,
        query: str | None = None,
        *,
        messages: Iterable[Any] | None = None,
        limit: int = 5,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        within: Filter | None = None,
    ) -> list[Match]:
        """`route`'s order, with no budget and no abstaining."""
        if limit < 0:
            raise InputError(f"the limit cannot be negative: {limit}")
        snapshot = self.snapshot
        scope = self._scope(snapshot, within, include=include, exclude=exclude)
        scores = snapshot.rank(*_read_turn(query, messages), scope, limit).scores
        return [Match(id, round(score, 4)) for id, score in list(scores.items())[:limit]]

    def search(
        self,
        phrases: Sequence[str] | str,
        limit: int = 5,
        *,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        within: Filter | None = None,
    ) -> list[Match]:
        """Tools for an agent's own search phrases: each phrase's best tool, then the rest by score."""
        phrases = [phrase for phrase in ([phrases] if isinstance(phrases, str) else phrases) if phrase.strip()]
        if len(phrases) > MAX_PHRASES:
            raise LimitError(f"at most {MAX_PHRASES} phrases can be searched at once, not {len(phrases)}")
        found = [self.rank(phrase, limit=limit, include=include, exclude=exclude, within=within) for phrase in phrases]
        firsts, *rest = [list(filter(None, place)) for place in zip_longest(*found)] or [[]]
        merged: dict[str, Match] = {}
        for group in (firsts, [match for place in rest for match in place]):
            for match in sorted(group, key=lambda match: -match.score):
                merged.setdefault(match.id, match)
        return list(merged.values())[:limit]

    def resolve(self, name: str, arguments: Json | str | None = None, *, within: Filter | None = None) -> Call:
        """Map a call of any allowed tool back to the original tool and arguments, and validate them."""
        snapshot = self.snapshot
        try:
            tool = self._scope(snapshot, within).require(name, "call")
        except SelectionError as error:
            raise ToolCallError(str(error)) from None
        return snapshot.shelf.resolve(tool, arguments)

    def _scope(self, snapshot: Snapshot, within: Filter | None, **options: Unpack[Options]) -> Scope:
        return snapshot.scope(self._settings.updated(options).filters, within)

    def _build(self, tools: list[Tool], previous: Snapshot | None) -> Snapshot:
        shelf = Shelf(tools, previous.shelf if previous else None)
        scope = Scope(shelf.catalog, shelf, self._settings.filters, None)  # a wrong filter or pin fails before indexing
        for name in self._settings.pinned:
            scope.require(name, "pin")
        bundled = find_bundled_examples(tools) if self._use_bundled else [()] * len(tools)
        examples = [tool.examples + more for tool, more in zip(tools, bundled, strict=True)]
        index = Index(
            tools, examples, self._encoder, self._vectors, self._progress, previous.index if previous else None
        )
        return Snapshot(shelf.catalog, shelf, index)


def _read_turn(query: str | None, messages: Iterable[Any] | None) -> tuple[str, list[Message]]:
    history = read_messages(messages or ())
    if query is None:
        last = next((at for at in reversed(range(len(history))) if history[at].is_user_turn), None)
        if last is None:
            raise InputError("give a query, or messages with a user turn")
        query = history.pop(last).text
    elif not isinstance(query, str):
        raise InputError(f"the query must be text, not {type(query).__name__}; pass a conversation as messages=")
    elif history and history[-1].is_user_turn and history[-1].text == query:
        history.pop()
    if len(query) > MAX_QUERY_CHARS:
        raise LimitError(f"the query is longer than {MAX_QUERY_CHARS:,} characters")
    return query, history
