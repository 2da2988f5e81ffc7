"""BM25 over hashed terms. Its own few lines, because a library's index cannot take one changed tool in milliseconds."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from toolbudget.ranking.weights import Floats

K1, B = 1.2, 0.75
_STEPS = 4  # a count is stored in quarters, in eight bits
Bag = NDArray[np.uint64]
"""A document's postings: term << 32 | count. The document's row goes in between when it is indexed."""


def make_bag(*fields: tuple[Sequence[int], float]) -> Bag:
    """From fields, each its terms and what one occurrence counts for."""
    counts: dict[int, int] = {}
    for terms, weight in fields:
        for term, count in Counter(terms).items():
            counts[term] = counts.get(term, 0) + int(count * weight * _STEPS)
    return np.array([term << 32 | (count if count < 255 else 255) for term, count in counts.items()], np.uint64)


def expand_ranges(starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Every index of several ranges, end to end."""
    return np.asarray(np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes))


class Keywords:
    def __init__(self, bags: Sequence[Bag]) -> None:
        self._size = len(bags)
        rows = np.repeat(np.arange(self._size, dtype=np.uint64), [len(bag) for bag in bags])
        postings = np.sort(np.concatenate([*bags, np.empty(0, np.uint64)]) | rows << np.uint64(8))
        self._terms = (postings >> np.uint64(32)).astype(np.uint32)
        self._rows = (postings.astype(np.uint32) >> 8).astype(np.intp)
        counts = postings.astype(np.uint8) / np.float32(_STEPS)
        self.lengths: Floats = np.bincount(self._rows, counts, self._size).astype(np.float32)
        self._documents = np.count_nonzero(self.lengths)
        mean_length = np.float32(max(1.0, self.lengths.sum() / max(1, self._documents)))
        self._saturated = counts / (counts + (K1 * (1 - B + B * self.lengths / mean_length))[self._rows])

    def scores(self, queries: Sequence[Sequence[int]]) -> Floats:
        """A row of scores for each query, scaled so that a term that only one document has is worth at most 1."""
        terms = np.fromiter(chain.from_iterable(queries), np.uint32)
        starts = self._terms.searchsorted(terms)
        sizes = self._terms.searchsorted(terms, "right") - starts
        hits = expand_ranges(starts, sizes)
        offsets = np.repeat(np.arange(len(queries)) * self._size, [len(query) for query in queries])
        rarity = np.log((self._documents + 1) / (sizes + 0.5)) / np.log((self._documents + 2) / 1.5)
        cells = self._rows[hits] + np.repeat(offsets, sizes)
        totals = np.bincount(cells, self._saturated[hits] * np.repeat(rarity, sizes), len(queries) * self._size)
        return totals.astype(np.float32).reshape(len(queries), self._size)
