"""Fit wanted tools under a ceiling: trim before dropping, and never drop one that must be kept."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from toolbudget.errors import InputError
from toolbudget.lint.trim import LEVELS, TrimLevel
from toolbudget.selection.result import LeftOut
from toolbudget.selection.variants import UNTRIMMED

_Level = TrimLevel | Literal["none"]


@dataclass(frozen=True)
class Packer:
    tokens: Callable[[str, str], int]
    """Counts a tool, by its id, at a trim level."""
    fits: Callable[[int], bool]
    ceiling: int
    trim: _Level
    overhead: int
    """What the provider bills for having tools, which `fits` allows for."""

    def pack(self, kept: Collection[str], ranked: Sequence[str], count: int) -> tuple[dict[str, _Level], list[LeftOut]]:
        """The trim level of all of `kept` and of the first `count` of `ranked` that fit."""
        levels = self._levels()
        chosen = dict.fromkeys([*kept, *ranked[:count]], levels[0])
        if self._fit(chosen):
            return chosen, []
        chosen, left_out = dict.fromkeys(kept, levels[-1]), []
        for at, id in enumerate(ranked):
            if len(chosen) == len(kept) + count:
                break
            if self._fit(chosen | {id: levels[-1]}):
                chosen[id] = levels[-1]
            elif at < count:  # the rest are only substitutes
                tokens = self.tokens(id, levels[-1])
                own = f" and the provider's own {self.overhead:,}" * bool(self.overhead)
                where = "beside the others " * bool(chosen)
                reason = f"its {tokens:,} tokens{own} do not fit {where}under the ceiling of {self.ceiling:,}"
                left_out.append(LeftOut(id, tokens, reason))
        return self._trim_least(list(chosen), levels), left_out

    def _levels(self) -> Sequence[_Level]:
        if self.trim == UNTRIMMED:
            return [UNTRIMMED]
        if self.trim not in LEVELS:
            raise InputError(f"unknown trim level {self.trim!r}; use one of {', '.join((UNTRIMMED, *LEVELS))}")
        return LEVELS[LEVELS.index(self.trim) :]

    def _trim_least(self, ids: list[str], levels: Sequence[_Level]) -> dict[str, _Level]:
        """Step up a level at a time, biggest saving first, until the list fits."""
        chosen = dict.fromkeys(ids, levels[0])
        for level in levels[1:]:
            savings = {id: self.tokens(id, chosen[id]) - self.tokens(id, level) for id in ids}
            for id in sorted(ids, key=lambda id: -savings[id]):
                if savings[id] > 0 and not self._fit(chosen):
                    chosen[id] = level
        return chosen

    def _fit(self, levels: dict[str, _Level]) -> bool:
        return self.fits(sum(self.tokens(id, level) for id, level in levels.items()))
