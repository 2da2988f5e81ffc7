"""One version of a registry, and ranking against it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import prod

from toolbudget.catalog import Catalog
from toolbudget.formats.messages import Message
from toolbudget.ranking import ranker
from toolbudget.ranking.features import SHORTLIST, shortlist
from toolbudget.ranking.index import Index
from toolbudget.ranking.learned import Learned
from toolbudget.ranking.ranker import Ranking
from toolbudget.ranking.request import Request, read_request
from toolbudget.ranking.variety import demote_copies
from toolbudget.router.scope import Scope, Scopes
from toolbudget.selection.shelf import Shelf

_RECENT_TURNS = 3
_NAMED_NAMESAKES = 2


@dataclass(frozen=True)
class Ranked:
    scores: dict[str, float]
    """By id, best first."""
    named: list[str] = field(default_factory=list)
    called: list[str] = field(default_factory=list)
    request: Request | None = None
    ranking: Ranking | None = None
    phrases: Sequence["Ranked"] = ()
    """For a search, each phrase's own ranking."""

    def confidence(self, ids: Collection[str]) -> float:
        """The chance that `ids` hold all that is needed."""
        if self.phrases:
            return prod(phrase.confidence(ids) for phrase in self.phrases)
        sent = sum(self.scores.get(id, 0.0) for id in ids)
        return self.ranking.confidence(sent) if self.ranking and ids else 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    catalog: Catalog
    shelf: Shelf
    scope: Scopes
    index: Index
    learned: Learned | None

    def with_learned(self, learned: Learned | None) -> "Snapshot":
        return replace(self, learned=learned)

    def rank(
        self, query: str, history: Sequence[Message], scope: Scope, limit: int, extra: Sequence[str] = ()
    ) -> Ranked:
        """At least `limit` tools if there are that many, and also `extra` and those that the history calls."""
        if not scope.tools:
            return Ranked({})
        index, request = self.index, read_request(query, history)
        vectors = index.encoder.embed_request(request)
        called = recent_calls(history, scope)
        named = [[tool.id for tool in tools if tool.id in scope] for tools in self.catalog.named_in(query)]
        suggestion = self.learned.suggest(request, vectors[0], index.encoder.key) if self.learned else None
        suggested = [id for id in suggestion.chances if id in scope] if suggestion else []
        always = [row for ids in (extra, suggested, *named) for row in self._rows(ids)]
        listed = shortlist(index, request, vectors, scope.mask, self._rows(called), always, max(SHORTLIST, limit))
        chances = demote_copies(index.vectors, listed.rows, ranker.score(listed.features))
        ids = [self.catalog.tools[row].id for row in listed.rows.tolist()]
        scores = dict(zip(ids, chances.tolist(), strict=True))
        if self.learned and suggestion:
            scores = self.learned.blend(scores, suggestion)
        first = {id for group in named for id in sorted(group, key=lambda id: -scores[id])[:_NAMED_NAMESAKES]}
        best_first = sorted(scores, key=scores.__getitem__, reverse=True)
        scores = {
            id: scores[id] for id in (sorted(best_first, key=lambda id: id not in first) if first else best_first)
        }
        return Ranked(
            scores, list(islice(scores, len(first))), called, request, Ranking.of(listed, list(scores.values()))
        )

    def search(self, phrases: Sequence[str], scope: Scope, limit: int) -> Ranked:
        """Each phrase's best tool, then the rest by score."""
        found = [self.rank(phrase, (), scope, limit) for phrase in phrases]
        firsts = {next(iter(one.scores), None) for one in found}
        scores: dict[str, float] = {}
        for one in found:
            scores |= {id: max(score, scores.get(id, 0.0)) for id, score in one.scores.items()}
        best_first = sorted(scores, key=lambda id: (id not in firsts, -scores[id]))
        return Ranked({id: scores[id] for id in best_first}, phrases=found)

    def _rows(self, ids: Sequence[str]) -> list[int]:
        return [self.index.row_of[id] for id in self.shelf.served(ids)]


def recent_calls(history: Sequence[Message], scope: Scope) -> list[str]:
    """The allowed tools that the last few user turns led to, oldest first."""
    names: list[str] = []
    turns = 0
    for message in reversed(history):
        names += reversed(message.calls)
        turns += message.is_user_turn
        if turns == _RECENT_TURNS:
            break
    found = map(scope.look_up, dict.fromkeys(names))
    return list(dict.fromkeys(tools[0].id for tools in found if len(tools) == 1))[::-1]
