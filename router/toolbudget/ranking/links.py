"""Which tools come before and after each tool in a task: those that are written, and then the likeliest guesses."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolbudget.ranking.link_guesser import LinkGuesser
from toolbudget.ranking.matrix import Rows
from toolbudget.ranking.weights import Floats

MAX_LINKS = 6
BEFORE, AFTER = 0, 1
_WRITTEN_WEIGHTS = (1.0, 0.8, 0.65, 0.5, 0.4, 0.3)  # links are written likeliest first
_GUESSED_AT_ONCE = 64
_LIKELY, _MOST_LIKELY = 0.25, 3
WrittenLinks = Mapping[int, tuple[Sequence[int], Sequence[int]]]
"""By a tool's row, the rows before it and after it."""


class Linked(NamedTuple):
    """Both have an axis for the tools that were asked about, one for `BEFORE` and `AFTER`, and one for the links."""

    rows: Rows
    weights: Floats


class Links:
    """A guess is made when it is first needed, and kept. It is the same whichever thread makes it."""

    def __init__(self, size: int, written: WrittenLinks, make_guesser: Callable[[], LinkGuesser]) -> None:
        self._make_guesser = make_guesser
        self._rows = np.zeros((size, 2, MAX_LINKS), np.intp)
        self._weights = np.zeros((size, 2, MAX_LINKS), np.float32)
        self.is_written: NDArray[np.bool_] = np.zeros(size, bool)
        self.is_written[list(written)] = True
        self._is_known = np.zeros(size, bool)
        self._written = np.full((size, 2, MAX_LINKS), -1, np.int32)
        cells = [
            (row, side, at, other)
            for row, sides in written.items()
            for side, others in enumerate(sides)
            for at, other in enumerate(others[:MAX_LINKS])
        ]
        row, side, at, other = np.array(cells, np.intp).reshape(-1, 4).T
        self._written[row, side, at] = other

    @cached_property
    def guesser(self) -> LinkGuesser:
        return self._make_guesser()

    def of(self, rows: Rows) -> Linked:
        missing = rows[~self._is_known[rows]]
        for start in range(0, len(missing), _GUESSED_AT_ONCE):
            self._guess(missing[start : start + _GUESSED_AT_ONCE])
        return Linked(self._rows[rows], self._weights[rows])

    def keep_guesses(self, previous: "Links", is_outdated: NDArray[np.bool_]) -> None:
        """Take over the guesses for the same tools, so that the routes after a change need not make them again."""
        kept = np.flatnonzero(previous._is_known & ~is_outdated)
        kept = kept[(previous._written[kept] == self._written[kept]).all((1, 2))]
        self._rows[kept], self._weights[kept] = previous._rows[kept], previous._weights[kept]
        self._is_known[kept] = True

    def is_written_link(self, row: int, side: int, other: int) -> bool:
        return other in self._written[row, side]

    def likely_before(self, row: int) -> list[int]:
        """The few tools that are likely enough to be called earlier in a task, likeliest first."""
        rows, weights = (part[0, BEFORE, :_MOST_LIKELY] for part in self.of(np.array([row])))
        return list(map(int, rows[weights >= _LIKELY]))

    def guess_all(self) -> None:
        self.of(np.arange(len(self._rows)))

    def among(self, rows: Rows) -> Floats:
        """`[BEFORE, a, b]` says how likely `rows[b]` is to come before `rows[a]`, and `[AFTER, a, b]` after it."""
        linked, place = self.of(rows), np.full(len(self._rows), len(rows), np.int32)
        place[rows] = np.arange(len(rows))
        matrix = np.zeros((2, len(rows), len(rows) + 1), np.float32)  # the last column takes links that lead elsewhere
        columns = np.where(linked.weights > 0, place[linked.rows], len(rows))
        matrix[[[BEFORE], [AFTER]], np.arange(len(rows))[:, None, None], columns] = linked.weights
        return matrix[..., :-1]

    def _guess(self, rows: Rows) -> None:
        others, chances = self.guesser.guess(rows)
        chances, written = chances.transpose(0, 2, 1).round(3), self._written[rows]
        others, is_written = np.broadcast_to(others[:, None], chances.shape), written >= 0
        # Whoever adds one link does not mean to take the others away, but a written list outweighs a weak guess.
        is_repeated = (others[..., None] == written[:, :, None]).any(-1)
        chances[is_repeated | (is_written[..., :1] & (chances <= _LIKELY))] = 0
        weights = np.concatenate([is_written * np.array(_WRITTEN_WEIGHTS, np.float32), chances], -1)
        best = np.argsort(np.concatenate([np.where(is_written, -2, 1), -chances], -1), kind="stable")[..., :MAX_LINKS]
        self._rows[rows] = np.take_along_axis(np.concatenate([np.maximum(written, 0), others], -1), best, -1)
        self._weights[rows] = np.take_along_axis(weights, best, -1)
        self._is_known[rows] = True
