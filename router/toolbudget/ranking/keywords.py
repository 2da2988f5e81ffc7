"""BM25 over hashed terms. Its own few lines, because a library's index cannot take one changed tool in milliseconds."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from operator import ne

import numpy as np
from numpy.typing import NDArray

from toolbudget.ranking.weights import Floats

K1, B = 1.2, 0.75
_STEPS = 4  # a count is stored in quarters, in eight bits
Postings = NDArray[np.uint64]
Bag = bytes
"""A document's postings, 64 bits each: term << 32 | count. The document's row goes in between when it is indexed."""


def make_bag(*fields: tuple[Sequence[int], float]) -> Bag:
    """From fields, each its terms and what one occurrence counts for."""
    counts: dict[int, int] = {}
    for terms, weight in fields:
        step = int(weight * _STEPS)
        for term in terms:
            counts[term] = counts.get(term, 0) + step
    return array("Q", [term << 32 | (count if count < 255 else 255) for term, count in counts.items()]).tobytes()


def _postings(bags: Sequence[Bag], rows: NDArray[np.intp]) -> Postings:
    """Of these bags at these rows, sorted."""
    shifted = (rows.astype(np.uint64) << 8).repeat(np.fromiter(map(len, bags), np.intp) // 8)
    return np.sort(np.frombuffer(b"".join(bags), np.uint64) | shifted)


class Keywords:
    def __init__(self, bags: Sequence[Bag], previous: "Keywords | None" = None) -> None:
        self.bags, self._size = bags, len(bags)
        self._postings: Postings
        if previous and previous._size == self._size:  # most postings are in order already
            is_changed = np.fromiter(map(ne, bags, previous.bags), bool)
            changed = np.flatnonzero(is_changed)
            kept = previous._postings[~is_changed[previous._rows]]
            new = _postings([bags[row] for row in changed.tolist()], changed)
            self._postings = postings = np.insert(kept, kept.searchsorted(new), new)
        else:
            self._postings = postings = _postings(bags, np.arange(self._size))
        terms = (postings >> np.uint64(32)).astype(np.uint32)
        self._rows: NDArray[np.intp] = (postings.astype(np.uint32) >> 8).astype(np.intp)
        counts = postings.astype(np.uint8) / np.float32(_STEPS)
        self.lengths: Floats = np.bincount(self._rows, counts, self._size).astype(np.float32)
        starts = np.flatnonzero(np.concatenate([[len(terms) > 0], terms[1:] != terms[:-1]]))
        sizes = np.diff(starts, append=len(terms))
        # Views, because `bisect` reads them faster than NumPy can be called.
        self._terms, self._starts = terms[starts].data, np.append(starts, len(terms)).data
        documents = np.count_nonzero(self.lengths)
        rarity = (np.log((documents + 1) / (sizes + 0.5)) / np.log((documents + 2) / 1.5)).astype(np.float32)
        mean_length = np.float32(max(1.0, self.lengths.sum() / max(1, documents)))
        damping = K1 * (1 - B + B * self.lengths / mean_length)
        self._weights = rarity.repeat(sizes) * counts / (counts + damping[self._rows])

    def scores(self, queries: Sequence[Sequence[int]]) -> Floats:
        """A row of scores for each query, scaled so that a term that only one document has is worth at most 1."""
        totals = np.zeros((len(queries), self._size), np.float32)
        for at, query in enumerate(queries):
            if spans := list(filter(None, map(self._span, query))):
                rows = np.concatenate(list(map(self._rows.__getitem__, spans)))
                weights = np.concatenate(list(map(self._weights.__getitem__, spans)))
                totals[at] = np.bincount(rows, weights, self._size)
        return totals

    def _span(self, term: int) -> slice | None:
        at = bisect_left(self._terms, term)
        return slice(self._starts[at], self._starts[at + 1]) if term in self._terms[at : at + 1] else None
