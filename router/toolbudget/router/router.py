"""The router's public face."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Unpack

from toolbudget.catalog import Catalog, Filter
from toolbudget.config import MAX_QUERY_CHARS
from toolbudget.errors import InputError, LimitError, SelectionError, ToolCallError
from toolbudget.formats.messages import History, forced_names
from toolbudget.progress import StderrProgress
from toolbudget.ranking.encoders import Encoder, get_encoder
from toolbudget.ranking.examples import bundled_examples as find_bundled_examples
from toolbudget.ranking.explaining import explain
from toolbudget.ranking.index import Index
from toolbudget.ranking.learned import Learned
from toolbudget.ranking.request import read_request
from toolbudget.ranking.vectors import DiskVectors, Progress, VectorStore
from toolbudget.router.choosing import Chooser
from toolbudget.router.options import Options, Settings
from toolbudget.router.rewriting import Rewriter
from toolbudget.router.scope import Scope, scopes_of
from toolbudget.router.snapshot import Ranked, Snapshot
from toolbudget.selection.result import Match, Selection
from toolbudget.selection.shelf import Call, Shelf
from toolbudget.sources.examples import read_examples
from toolbudget.sources.labelled import read_training_rows
from toolbudget.sources.load import load_tools
from toolbudget.tool import Json, Tool

if TYPE_CHECKING:
    from toolbudget.learning.training import LearnReport
    from toolbudget.lint.collapse import CollapseMap

MAX_PHRASES = 32
_WARMED_TOOLS = 2_000  # about a second's work; in a larger registry most tools are never picked


class Router:
    """Picks the tools that a turn needs. It is safe to share between threads.

    `tools` is anything that `load_tools` takes. `options` are the defaults of every turn.
    `lazy` skips `warm`, for a router that will serve only a few turns.
    """

    def __init__(
        self,
        tools: Any,
        *,
        encoder: Encoder | str | os.PathLike[str] | None = None,
        examples: str | os.PathLike[str] | None = None,
        bundled_examples: bool = True,
        learned: Learned | str | os.PathLike[str] | None = None,
        collapse: "CollapseMap | bool | str | os.PathLike[str]" = False,
        rewriter: Rewriter | None = None,
        vectors: VectorStore | None = None,
        progress: Progress | None = None,
        lazy: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self._settings = Settings().updated(options)
        loaded = load_tools(tools)  # before the model, so that a bad file is reported at once
        if not isinstance(learned, Learned | None):
            learned = Learned.load(os.fspath(learned))
        self._written = {id: one.examples for id, one in read_examples(examples).items()} if examples else {}
        self._collapse, self._rewriter = collapse, rewriter
        self._encoder = get_encoder(encoder)
        self._use_bundled = bundled_examples
        self._vectors = vectors or DiskVectors()
        self._progress = progress or StderrProgress("toolbudget: embedding texts")
        self._changing = threading.Lock()
        self.snapshot = self._build(loaded, None).with_learned(learned)
        if not lazy and len(loaded) <= _WARMED_TOOLS:
            self.warm()

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.snapshot.catalog.tools

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def learned(self) -> Learned | None:
        return self.snapshot.learned

    @learned.setter
    def learned(self, learned: Learned | None) -> None:
        with self._changing:
            self.snapshot = self.snapshot.with_learned(learned)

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
        history = History(messages or ())
        if query is None:
            asked = next((message for message in reversed(history) if message.is_user_turn), None)
            if asked and any(part.kind == "other" for part in asked.parts):
                settings = replace(settings, abstain=False)  # the request may be in a picture or a recording
        chooser = Chooser(snapshot, snapshot.scope(settings.filters, within), settings, self._rewriter)
        return chooser.choose(*_split_turn(query, history), forced_names(tool_choice))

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
        snapshot = self.snapshot
        scope = self._scope(snapshot, within, include=include, exclude=exclude)
        return _matches(snapshot.rank(*_read_turn(query, messages), scope, limit), limit)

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
        phrases = [one for one in map(_checked, [phrases] if isinstance(phrases, str) else phrases) if one.strip()]
        if len(phrases) > MAX_PHRASES:
            raise LimitError(f"at most {MAX_PHRASES} phrases can be searched at once, not {len(phrases)}")
        snapshot = self.snapshot
        scope = self._scope(snapshot, within, include=include, exclude=exclude)
        return _matches(snapshot.search(phrases, scope, limit), limit)

    def explain(
        self, query: str | None, ids: Sequence[str], messages: Iterable[Any] | None = None, within: Filter | None = None
    ) -> dict[str, Json]:
        """For each tool, the `clause` nearest to it, their cosine as `meaning`, and the `words` that they share."""
        snapshot = self.snapshot
        scope = self._scope(snapshot, within)
        known = [id for id in ids if id in scope and id in snapshot.index.row_of]
        return explain(snapshot.index, read_request(*_read_turn(query, messages)), known) if known else {}

    def learn(self, rows: Iterable[Any] | str | os.PathLike[str]) -> "LearnReport":
        """Fit on rows of `query`, `needs` and perhaps `messages`, or on logged conversations, or on a file of either.

        What was learned before is replaced, so pass all the rows you have. Nothing changes unless the result
        beats no learning on a held-out part.
        """
        from toolbudget.learning.training import learn  # imports scikit-learn

        plain = self.snapshot.with_learned(None)
        scope = plain.scope((), None)
        learned, report = learn(
            read_training_rows(rows),
            plain.catalog,
            self._encoder,
            lambda row: plain.rank(row.query, History(row.messages), scope, 5).scores,
        )
        if learned:
            self.learned = learned
        return report

    def warm(self, model: str | None = None, format: str | None = None) -> None:
        """Trim, count and repair every tool now, which otherwise happens when each is first picked."""
        shelf, settings = self.snapshot.shelf, self._settings.updated({"model": model, "format": format})
        for tool in shelf.catalog.tools:
            shelf.tokens(tool.id, settings.counter, settings.trim)
            shelf.prepared(tool.id, settings.format or "openai", settings.trim).entry()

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
        catalog = Catalog(tools, previous.catalog if previous else None)
        shelf = Shelf(catalog, _collapse_map(self._collapse, tools), previous.shelf if previous else None)
        scopes = scopes_of(catalog, shelf)
        scope = scopes(self._settings.filters, None)  # a wrong filter or pin fails before indexing
        for name in self._settings.pinned:
            scope.require(name, "pin")
        bundled = find_bundled_examples(tools) if self._use_bundled else [()] * len(tools)
        examples = [
            tool.examples + self._written.get(tool.id, ()) + more for tool, more in zip(tools, bundled, strict=True)
        ]
        index = Index(
            tools, examples, self._encoder, self._vectors, self._progress, previous.index if previous else None
        )
        return Snapshot(catalog, shelf, scopes, index, previous.learned if previous else None)


def _collapse_map(choice: "CollapseMap | bool | str | os.PathLike[str]", tools: list[Tool]) -> "CollapseMap | None":
    if choice is False:
        return None
    from toolbudget.lint.collapse import CollapseMap, collapse

    if choice is True:
        return collapse(tools).map
    return choice if isinstance(choice, CollapseMap) else CollapseMap.load(os.fspath(choice))


def _matches(ranked: Ranked, limit: int) -> list[Match]:
    if limit < 0:
        raise InputError(f"the limit cannot be negative: {limit}")
    return [Match(id, round(score, 4)) for id, score in islice(ranked.scores.items(), limit)]


def _checked(query: object) -> str:
    if not isinstance(query, str):
        raise InputError(f"a query must be text, not {type(query).__name__}; pass a conversation as messages=")
    if len(query) > MAX_QUERY_CHARS:
        raise LimitError(f"the query is longer than {MAX_QUERY_CHARS:,} characters")
    return query


def _read_turn(query: str | None, messages: Iterable[Any] | None) -> tuple[str, History]:
    return _split_turn(query, History(messages or ()))


def _split_turn(query: str | None, history: History) -> tuple[str, History]:
    if query is None:
        last = next((at for at in reversed(range(len(history))) if history[at].is_user_turn), None)
        if last is None:
            raise InputError("give a query, or messages with a user turn")
        query = history.pop(last).text
    elif history and history[-1].is_user_turn and history[-1].text == query:
        history.pop()
    return _checked(query), history
