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
from toolbudget.formats.history import History
from toolbudget.formats.messages import read_tool_choice
from toolbudget.lint.rewrite.file import Rewrites, load_rewrites
from toolbudget.notes import uses_notes
from toolbudget.progress import StderrProgress
from toolbudget.providers.tool_format import FormatName
from toolbudget.ranking.encoders import Encoder, get_encoder
from toolbudget.ranking.explaining import explain
from toolbudget.ranking.index import Index
from toolbudget.ranking.indexer import Indexer
from toolbudget.ranking.learned import Learned
from toolbudget.ranking.run import Run
from toolbudget.ranking.vectors import DiskVectors, Progress, VectorStore
from toolbudget.router.choosing import Chooser
from toolbudget.router.options import MAX_TOOLS, Options, RouterSettings
from toolbudget.router.ranking import Ranked, rank_phrases, rank_run
from toolbudget.router.rewriting import Rewriter
from toolbudget.router.scope import Scope, scopes_of
from toolbudget.router.snapshot import Snapshot
from toolbudget.selection.prepared_catalog import Call, PreparedCatalog
from toolbudget.selection.result import Found, Match, Selection
from toolbudget.sources.examples import Examples
from toolbudget.sources.labelled import Rows
from toolbudget.sources.load import load_tools
from toolbudget.threads import in_thread
from toolbudget.tool import Json, Tool

if TYPE_CHECKING:
    from toolbudget.learning.outcome import LearnReport
    from toolbudget.lint.collapse import CollapseMap

MAX_PHRASES = 32
_WARMED_TOOLS = 2_000  # about a second's work; in a larger registry most tools are never picked


class Router:
    """Picks the tools that a turn needs. Build it once, and share it between threads.

    Args:
        tools: Anything that `load_tools` takes.
        encoder, examples, bundled_examples, learned, rewrites: As in `SharedOptions`.
        collapse: A `CollapseMap` or its file, or True to merge sibling tools now.
        rewriter: Writes search phrases for turns that the router is unsure of.
        vectors: Where to keep embeddings, in place of the cache folder.
        progress: Called with the texts embedded so far and their total.
        lazy: Skip `warm`, for a router that will serve only a few turns.
        **options: The `Options` of every turn.

    Example:
        >>> router = Router("schemas/examples", model="gpt-4.1")
        >>> router.route("will it rain in Lisbon?").ids[0]
        'web/get_forecast'
    """

    def __init__(
        self,
        tools: Any,
        *,
        encoder: Encoder | str | os.PathLike[str] | None = None,
        examples: Examples | str | os.PathLike[str] | None = None,
        bundled_examples: bool = True,
        learned: Learned | str | os.PathLike[str] | None = None,
        rewrites: Rewrites | str | os.PathLike[str] | None = None,
        collapse: "CollapseMap | bool | str | os.PathLike[str]" = False,
        rewriter: Rewriter | None = None,
        vectors: VectorStore | None = None,
        progress: Progress | None = None,
        lazy: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self._settings = RouterSettings().updated(options)
        loaded = load_tools(tools)  # before the model, so that a bad file is reported at once
        if not isinstance(learned, Learned | None):
            learned = Learned.load(os.fspath(learned))
        if not isinstance(examples, Examples):
            examples = Examples.load(examples) if examples else Examples()
            examples.warn_of_unknown(loaded)
        self._rewrites = load_rewrites(rewrites)
        self._collapse, self._rewriter = collapse, rewriter
        progress = progress or StderrProgress("toolbudget: embedding texts")
        self._indexer = Indexer(get_encoder(encoder), vectors or DiskVectors(), progress, examples, bundled_examples)
        self._changing = threading.Lock()
        self.snapshot = self._build(Catalog(loaded), None).with_learned(learned)
        if not lazy and len(loaded) <= _WARMED_TOOLS:
            self.warm()

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.snapshot.catalog.tools

    @property
    def settings(self) -> RouterSettings:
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
            self.snapshot = self._build(_next_catalog(tools, self.snapshot.catalog), self.snapshot)

    def route(
        self,
        query: str | None = None,
        *,
        messages: Iterable[Any] | None = None,
        tool_choice: str | Json | None = None,
        within: Filter | None = None,
        **options: Unpack[Options],
    ) -> Selection:
        """The tools to send for the agent's next call. With no `query`, the last user message is the query.

        `messages` may end in tool results. They can reorder the allowed tools, and never bring in another.

        `within` is a caller's permissions: tools outside it are treated as if they did not exist.
        """
        settings, snapshot = self._settings.updated(options), self.snapshot
        run = _read_run(query, messages)
        if query is None and any(part.kind == "other" for part in run.history[run.asked_at].parts):
            settings = replace(settings, abstain=False)  # the request may be in a picture or a recording
        chooser = Chooser(snapshot.scope(settings.filters, within), settings, snapshot.learned, self._rewriter)
        return chooser.choose(run, read_tool_choice(tool_choice).names)

    aroute = in_thread(route)
    """`route` in a thread, so that the event loop goes on meanwhile."""

    def rank(
        self,
        query: str | None = None,
        *,
        messages: Iterable[Any] | None = None,
        limit: int = 5,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        within: Filter | None = None,
        call_counts: bool = True,
    ) -> list[Match]:
        """`route`'s order, with no budget and no abstaining. `call_counts=False` leaves out what usage taught."""
        snapshot = self.snapshot
        scope = self._scope(snapshot, within, include=include, exclude=exclude)
        learned = (
            snapshot.learned if call_counts or not snapshot.learned else replace(snapshot.learned, call_counts=None)
        )
        return _matches(rank_run(_read_run(query, messages), scope, limit, learned=learned), limit)

    def search(
        self,
        phrases: Sequence[str] | str,
        limit: int = 5,
        *,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        within: Filter | None = None,
    ) -> Found[Match]:
        """Tools for an agent's own search phrases: each phrase's best tool, then the rest by score.

        Every tool that a phrase names comes first, even past `limit`.
        """
        phrases = [one for one in map(_checked, [phrases] if isinstance(phrases, str) else phrases) if one.strip()]
        if len(phrases) > MAX_PHRASES:
            raise LimitError(f"at most {MAX_PHRASES} phrases can be searched at once, not {len(phrases)}")
        snapshot = self.snapshot
        scope = self._scope(snapshot, within, include=include, exclude=exclude)
        ranked = rank_phrases(phrases, scope, limit, snapshot.learned)
        found = _matches(ranked, max(limit, min(len(ranked.named), MAX_TOOLS)) if limit > 0 else limit)
        fitted = {text for text, one in ranked.phrases.items() if one.has_a_fit}
        return Found(
            (match for match in found if match.id not in ranked.withheld),
            (phrase for phrase in dict.fromkeys(phrases) if phrase not in fitted),
        )

    def explain(
        self,
        query: str | None,
        ids: Sequence[str] | str,
        messages: Iterable[Any] | None = None,
        within: Filter | None = None,
    ) -> dict[str, Json]:
        """For each tool, the `clause` nearest to it, their cosine as `meaning`, the `words` they share, and `links`.

        A unique bare name will do for an id. A collapsed tool is explained by the best of those that it stands for.
        """
        snapshot = self.snapshot
        scope = self._scope(snapshot, within)
        found = {name: scope.look_up(name) for name in ([ids] if isinstance(ids, str) else ids)}
        served = {
            name: scope.prepared.registered_ids([tools[0].id]) for name, tools in found.items() if len(tools) == 1
        }
        known = [id for members in served.values() for id in members]
        ranked = rank_run(_read_run(query, messages), scope, len(known), known, snapshot.learned)
        reasons = explain(scope.index, ranked.step, known) if ranked.step else {}
        return {name: reasons[max(members, key=ranked.scores.__getitem__)] for name, members in served.items()}

    def learn(self, rows: Rows, *more: Rows) -> "LearnReport":
        """Learn from labelled rows, logged conversations and usage records, in memory or in files.

        Rows and conversations replace the classifier, and usage records the call counts, so pass all that you have of a
        kind. Neither changes unless the result beats no learning on a held-out part.
        """
        from toolbudget.router.learning import learn

        learned, report = learn([rows, *more], self.snapshot)
        if report.adopted:
            self.learned = learned
        return report

    def warm(self, model: str | None = None, format: FormatName | None = None) -> None:
        """Trim, count, repair and link every tool now, which otherwise happens when each is first needed."""
        self._scope(self.snapshot, None).index.links.guess_all()
        prepared, settings = self.snapshot.prepared, self._settings.updated({"model": model, "format": format})
        for tool in prepared.catalog.tools:
            prepared.tokens(tool.id, settings.counter, settings.trim)
            prepared.for_provider(tool.id, settings.format or "openai", settings.trim).entry()

    def resolve(self, name: str, arguments: Json | str | None = None, *, within: Filter | None = None) -> Call:
        """Map a call of any allowed tool back to the original tool and arguments, and validate them."""
        try:
            scope = self._scope(self.snapshot, within)
            tool = scope.require(name, "call")
        except SelectionError as error:
            raise ToolCallError(str(error)) from None
        return scope.prepared.resolve(tool, arguments)

    def _scope(self, snapshot: Snapshot, within: Filter | None, **options: Unpack[Options]) -> Scope:
        return snapshot.scope(self._settings.updated(options).filters, within)

    def _build(self, catalog: Catalog, previous: Snapshot | None) -> Snapshot:
        prepared = PreparedCatalog(
            catalog,
            _collapse_map(self._collapse, catalog.tools),
            previous.prepared if previous else None,
            self._rewrites,
        )
        indexer = self._indexer
        scopes = scopes_of(catalog, prepared, lambda part: index if part is catalog else indexer.index(part, index))
        scope = scopes(self._settings.filters, None)  # a wrong filter or pin fails before indexing
        for name in self._settings.pinned:
            scope.require(name, "pin")
        index: Index = indexer.index(catalog, previous.index if previous else None)
        _ = scope.index  # now, so that the first turn does not wait for it
        return Snapshot(catalog, prepared, scopes, index, previous.learned if previous else None)


def _next_catalog(source: Any, previous: Catalog) -> Catalog:
    """A list that loading would leave as it is, as after most changes, is not read again tool by tool."""
    if isinstance(source, list | tuple) and set(map(type, source)) == {Tool}:
        catalog = Catalog(source, previous)
        if len(catalog.by_id) == len(source) and not any(catalog.columns(uses_notes)):
            return catalog
    return Catalog(load_tools(source), previous)


def _collapse_map(choice: "CollapseMap | bool | str | os.PathLike[str]", tools: Sequence[Tool]) -> "CollapseMap | None":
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


def _read_run(query: str | None, messages: Iterable[Any] | None) -> Run:
    run = Run.of(query, History(messages or ()))
    _checked(run.query)
    return run
