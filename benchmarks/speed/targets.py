"""A run's figures against the targets, and whether any step grows faster than its input."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from benchmarks.speed.command_line import HELP
from benchmarks.speed.figures import FIRST_INDEX, PEAK_MEMORY, Figure
from benchmarks.speed.grid import FEATURES
from benchmarks.speed.peers import BARE, LARGE, OURS, PEERS, REAL
from benchmarks.speed.requests import FIVE_WORDS
from benchmarks.speed.tables import duration, table

RATEL = "ratel-hybrid"
DENSE_PEERS = (RATEL, "semantic-router", "bigtool", "llamaindex")
MOST_GROWTH = 1.25  # of the time per tool, which leaves room for the noise between two runs
_LARGEST, _MOST_MEGABYTES = 100_000, 2_000
Verdict = tuple[str, bool] | None
"""What was measured and whether it meets the target; or None if the run left it out."""


class Step(NamedTuple):
    growth: float
    """The time per tool at the larger size, over that at the smaller."""
    small: Figure
    large: Figure
    is_cold: bool

    def __str__(self) -> str:
        one = self.large
        return f"{one.feature}, {one.interface}: {one.case}{', cold' * (self.is_cold and bool(one.warm))}"

    @property
    def times(self) -> list[float]:
        return [one.cold if self.is_cold else one.seconds for one in (self.small, self.large)]


def steps(figures: list[Figure], sizes: Sequence[int]) -> list[Step]:
    """From each size to the next, worst first. Cold is compared with cold, and warm with warm."""
    rows, found = defaultdict(dict), []
    for one in figures:
        if one.feature in FEATURES and one.cold is not None:
            rows[one.feature, one.interface, one.case][one.size] = one
    for row in rows.values():
        for small, large in ((row[a], row[b]) for a, b in pairwise(sizes) if a in row and b in row):
            for is_cold in (True, False) if small.warm and large.warm else (True,):
                before, after = Step(0, small, large, is_cold).times
                if before > 0:  # a difference of two times need not be
                    found.append(Step(after / large.size / (before / small.size), small, large, is_cold))
    return sorted(found, key=lambda step: -step.growth)


def growth(figures: list[Figure], sizes: Sequence[int]) -> Iterator[str]:
    found, rows = steps(figures, sizes), []
    for small, large in pairwise(sizes):
        own = [step for step in found if step.large.size == large]
        for step in own[: max(3, sum(step.growth > MOST_GROWTH for step in own))]:
            ratio = f"**{step.growth:.2f}**" if step.growth > MOST_GROWTH else f"{step.growth:.2f}"
            rows.append([f"{small:,} to {large:,}", str(step), " to ".join(map(duration, step.times)), ratio])
    if rows:
        yield f"Growth in time per tool, where 1 is linear: each step's three worst, and all over {MOST_GROWTH}."
        yield table(["tools", "what", "time", "growth"], rows)


def _faster(ours: float | None, theirs: float | None, times: float) -> Verdict:
    if not ours or not theirs:
        return None
    return f"{theirs / ours:.2f} times: {duration(ours)} against {duration(theirs)}", theirs / ours >= times


def verdicts(figures: list[Figure], sizes: Sequence[int], real: int) -> dict[str, Verdict]:
    known = {(one.feature, one.interface, one.case, one.size): one for one in figures}

    def get(*key: object) -> Figure:
        return known.get(key) or Figure(*key)

    def route(peer: str, size: int, times: float, point: str = "seconds") -> Verdict:
        return _faster(*(getattr(get(PEERS, name, REAL, size), point) for name in (OURS, peer)), times)

    def within(figure: Figure, most: float) -> Verdict:
        return figure.seconds and (duration(figure.seconds), figure.seconds <= most)

    def index() -> Verdict:
        ours = get("index", "library", FIRST_INDEX, LARGE)
        peers = [(cpu, peer) for peer in DENSE_PEERS if (cpu := get(PEERS, peer, FIRST_INDEX, LARGE).cpu)]
        if not peers or not (verdict := _faster(ours.cpu, min(peers)[0], 2)):
            return None
        return f"{verdict[0]} for {min(peers)[1]}, in CPU time; ours is {duration(ours.cold)} of wall time", verdict[1]

    largest = [one for one in figures if one.size == _LARGEST]

    def memory() -> Verdict:
        if not (peaks := [one for one in largest if one.feature == PEAK_MEMORY]):
            return None
        worst, failed = max(peaks, key=lambda one: one.megabytes), sum(one.outcome == "failed" for one in largest)
        said = f"at most {worst.megabytes:,.0f} MB ({worst.interface}: {worst.case})"
        return said + f"; {failed} failed" * bool(failed), worst.megabytes <= _MOST_MEGABYTES and not failed

    def linear() -> Verdict:
        worst = next((step for step in steps(figures, sizes) if step.large.size == _LARGEST), None)
        return worst and (f"at most {worst.growth:.2f} times the time per tool ({worst})", worst.growth <= MOST_GROWTH)

    return {
        f"`route`, {real:,} tools, p50: 4 times ratel's hybrid mode": route(RATEL, real, 4),
        "the same: twice a bare fp32 embedding and dot product": route(BARE, real, 2),
        "the same, p95: 3 times ratel's hybrid mode": route(RATEL, real, 3, "p95"),
        "`route`, 10,000 tools, p50: 4 times ratel's hybrid mode": route(RATEL, LARGE, 4),
        "first index, 10,000 tools: twice the fastest dense peer": index(),
        "100,000 tools: works in 2 GB": memory(),
        f"100,000 tools: no step grows faster than its input ({MOST_GROWTH} allows for noise)": linear(),
        "`toolbudget --help`: 0.2 s": within(get("start", "CLI", HELP, None), 0.2),
        f"a warm `toolbudget route`, {real:,} tools: 1 s": within(get("route", "CLI", FIVE_WORDS, real), 1),
    }


def targets(figures: list[Figure], sizes: Sequence[int], real: int) -> str:
    rows = (
        [target, verdict[0], "met" if verdict[1] else "**missed**"] if verdict else [target, "", "not run"]
        for target, verdict in verdicts(figures, sizes, real).items()
    )
    return table(["target", "measured", ""], rows)
