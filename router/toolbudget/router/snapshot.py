"""One version of a registry, and ranking against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from toolbudget.catalog import Catalog, Filter, matches
from toolbudget.errors import SelectionError
from toolbudget.formats.messages import Message
from toolbudget.ranking import ranker
from toolbudget.ranking.features import SHORTLIST, shortlist
from toolbudget.ranking.index import Index
from toolbudget.ranking.ranker import Ranking
from toolbudget.ranking.request import Request, read_request
from toolbudget.ranking.variety import demote_copies
from toolbudget.selection.offer import UNTRIMMED
from toolbudget.selection.shelf import Shelf
from toolbudget.tokens.counter import Counter
from toolbudget.tool import Tool

_RECENT_TURNS = 3
_NAMED_NAMESAKES = 2


class Scope:
    """The tools that some filters leave. `within` hides the rest as if they did not exist."""

    def __init__(self, catalog: Catalog, shelf: Shelf, filters: tuple[Filter, ...], within: Filter | None) -> None:
        self._catalog, self._shelf, self._within = catalog, shelf, within
        visible = [tool for tool in catalog.tools if within.allows(tool)] if within else catalog.tools
        for pattern in (pattern for one in filters for pattern in (*one.include, *one.exclude)):
            if not any(matches(tool, pattern) for tool in visible):
                raise SelectionError(f"the filter {pattern!r:.100} matches no tool, server or tag")
        self.tools = [tool for tool in visible if all(one.allows(tool) for one in filters)] if filters else visible
        self._ids = {tool.id for tool in self.tools} if filters or within else catalog.by_id.keys()
        self.mask: NDArray[np.bool_] | None = None
        if len(self.tools) < len(catalog.tools):
            self.mask = np.array([tool.id in self._ids for tool in catalog.tools])
        self._totals: dict[str, int] = {}

    def __contains__(self, id: str) -> bool:
        return id in self._ids

    def require(self, name: str, action: str) -> Tool:
        allowed = [tool for tool in self._catalog.look_up(name) if tool.id in self]
        tool = allowed[0] if len(allowed) == 1 else self._catalog.find(name, self._within)
        if tool.id not in self:
            raise SelectionError(f"cannot {action} {tool.id}: a filter excludes it")
        return tool

    def total_tokens(self, counter: Counter) -> int:
        if counter.family not in self._totals:
            each = sum(self._shelf.tokens(tool.id, counter, UNTRIMMED) for tool in self.tools)
            self._totals[counter.family] = each + (counter.overhead() if self.tools else 0)
        return self._totals[counter.family]


@dataclass(frozen=True)
class Ranked:
    scores: dict[str, float]
    """By id, best first."""
    named: list[str]
    called: list[str]
    request: Request | None = None
    ranking: Ranking | None = None


class Snapshot:
    def __init__(self, catalog: Catalog, shelf: Shelf, index: Index) -> None:
        self.catalog, self.shelf, self.index = catalog, shelf, index
        self.scope = lru_cache(maxsize=64)(lambda filters, within: Scope(catalog, shelf, filters, within))

    def rank(
        self, query: str, history: Sequence[Message], scope: Scope, limit: int, extra: Sequence[str] = ()
    ) -> Ranked:
        """At least `limit` tools if there are that many, and also `extra` and those that the history calls."""
        if not scope.tools:
            return Ranked({}, [], [])
        index = self.index
        called = self._recent_calls(history, scope)
        named = [[tool.id for tool in tools if tool.id in scope] for tools in self.catalog.named_in(query)]
        request = read_request(query, history)
        listed = shortlist(
            index,
            request,
            index.encoder.embed_request(request),
            scope.mask,
            called=[index.row_of[id] for id in called],
            extra=[index.row_of[id] for ids in (extra, *named) for id in ids],
            size=max(SHORTLIST, limit),
        )
        ranking = ranker.order(listed, demote_copies(index.vectors, listed.rows, ranker.score(listed.features)))
        tools = self.catalog.tools
        scores = dict(zip((tools[row].id for row in ranking.rows.tolist()), ranking.scores.tolist(), strict=True))
        first = {id for ids in named for id in sorted(ids, key=lambda id: -scores[id])[:_NAMED_NAMESAKES]}
        named_ids = [id for id in scores if id in first]
        return Ranked({id: scores[id] for id in named_ids} | scores, named_ids, called, request, ranking)

    def _recent_calls(self, history: Sequence[Message], scope: Scope) -> list[str]:
        """The allowed tools that the last few user turns led to, oldest first."""
        names: list[str] = []
        turns = 0
        for message in reversed(history):
            names += reversed(message.calls)
            turns += message.is_user_turn
            if turns == _RECENT_TURNS:
                break
        found = ([tool for tool in self.catalog.look_up(name) if tool.id in scope] for name in dict.fromkeys(names))
        return list(dict.fromkeys(tools[0].id for tools in found if len(tools) == 1))[::-1]
