"""List the tools that may be called next: those that the words suggest, and those linked to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from toolbudget.ranking.features import Shortlist
from toolbudget.ranking.index import Index
from toolbudget.ranking.links import AFTER, BEFORE
from toolbudget.ranking.matrix import Rows
from toolbudget.ranking.profile import key_mask
from toolbudget.ranking.query import ParsedQuery
from toolbudget.ranking.weights import Floats

# How many candidates come from each source.
_FROM_REQUEST, _FROM_EARLIER_REQUEST, _FROM_KEYWORDS, _FROM_NARRATION, _FROM_CALLS = 20, 6, 4, 8, 6
_LINKS_FOLLOWED = 8  # the request's best tools, whose links are candidates too


@dataclass(frozen=True)
class RequestScores:
    """How much a request, read without the work done on it, asks for each tool of its shortlist."""

    request: ParsedQuery
    listed: Shortlist
    scores: Floats

    def best(self, count: int) -> list[int]:
        return list(self.listed.rows[np.argsort(-self.scores, kind="stable")[:count]].tolist())


def candidate_rows(
    index: Index,
    wanted: RequestScores,
    earlier: Sequence[RequestScores],
    *,
    called: Sequence[int],
    keywords: Iterable[Floats],
    narrated: Floats | None,
    names: Sequence[int],
    always: Sequence[int],
) -> Rows:
    """`keywords` are scores against the run's latest texts, and `names` the words of a result that may name a tool."""
    best, called = wanted.best(_FROM_REQUEST), called[-_FROM_CALLS:]
    earlier_best = [one.best(_FROM_EARLIER_REQUEST) for one in earlier]
    matched = [row for scores in keywords for row in _best(scores)]
    if narrated is not None:
        matched += _best(narrated, _FROM_NARRATION)
    if names:
        matched += _best(key_mask(names)[index.profiles.name[0]].astype(np.float32))
    likely = index.links.of(np.array(best[:_LINKS_FOLLOWED] + [row for rows in earlier_best for row in rows[:2]]))
    linked = likely.rows[:, BEFORE, :3][likely.weights[:, BEFORE, :3] > 0.1]
    further = index.links.of(linked[:6])
    after = index.links.of(np.array([*called[-2:], best[0]]))
    by_links = (
        linked,
        further.rows[:, BEFORE, :2][further.weights[:, BEFORE, :2] > 0.2],
        after.rows[:, AFTER][after.weights[:, AFTER] > 0.05],
    )
    rows = chain(best, always, called, *earlier_best, matched, *(rows.tolist() for rows in by_links))
    return np.array(list(dict.fromkeys(rows)), np.intp)


def _best(scores: Floats, count: int = _FROM_KEYWORDS) -> list[int]:
    if not (top := scores.max()):
        return []
    rows = np.flatnonzero(scores > 0.5 * top)
    return list(rows[np.argsort(-scores[rows], kind="stable")[:count]].tolist())
