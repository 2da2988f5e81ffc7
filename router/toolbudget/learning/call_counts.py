"""Count what follows what in usage records, and keep the counts only if they do better on calls that they lack."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import exp, log, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from toolbudget.budget.usage import UsageRecord
from toolbudget.catalog import Catalog
from toolbudget.learning.outcome import LearnReport
from toolbudget.ranking.call_counts import RARE, RECENT_CALLS, START, CallCounts, Smoothing
from toolbudget.sources.labelled import TOP
from toolbudget.tool import Tool

MIN_CALLS, MAX_STEPS = 20, 50_000
_FOLDS = 10
_MAX_HELD_OUT = 2_000
_MOST_TOOLS, _MOST_FOLLOWERS = 300, 30  # routing reads these counts at every step
_SMOOTHINGS = [2.0**power for power in range(17)]
_STANDARD_ERRORS = 2.0
_LEAST_LIFT = 2.0  # over a guess, for the counts to show a pattern
# A gain over the ranker is seldom luck if the calls have a pattern, and often is if they have none.
_ERRORS_WITH_PATTERN, _ERRORS_WITHOUT = 1.0, 3.0


class LoggedStep(NamedTuple):
    """A reply that called tools for the first time in its run. All are ids."""

    earlier: list[str]
    first: list[str]
    ranked: dict[str, float]


class Verdict(NamedTuple):
    is_better: bool
    before: list[float]
    after: list[float]
    """For each held-out call, whether it was among the first five without the counts, and with them."""
    finding: str


Tools = Mapping[str, Tool]
HeldOut = list[tuple[LoggedStep, CallCounts]]
"""Each step with the counts of the folds that it is not in."""


def learn_call_counts(records: Iterable[UsageRecord], catalog: Catalog) -> tuple[CallCounts | None, LearnReport]:
    """`records` are oldest first, and the latest count."""
    steps, unknown = _read_steps(records, catalog)
    calls = sum(len(step.first) for step in steps)
    if calls < MIN_CALLS:
        summary = f"Not adopted: the usage holds {calls} first calls of known tools, and learning takes {MIN_CALLS}."
        return None, LearnReport(False, calls, 0, 0.0, 0.0, unknown, summary)
    tools, held = catalog.by_id, _held_out(steps, catalog)
    smoothing = _best_smoothing(held, tools, _tools_in_use(steps, len(tools)))
    held = [(step, replace(counts, smoothing=smoothing)) for step, counts in held]
    ranked = [(step, counts) for step, counts in held if step.ranked]
    verdict = _against_guess(held, tools)
    if 2 * len(ranked) >= len(held):  # replaying the logged rankings is the real test
        verdict = _against_ranker(ranked, tools, _ERRORS_WITH_PATTERN if verdict.is_better else _ERRORS_WITHOUT)
    summary = f"{'Adopted' if verdict.is_better else 'Not adopted, as it is not clearly better'}: {verdict.finding}."
    before, after = fmean(verdict.before), fmean(verdict.after)
    report = LearnReport(verdict.is_better, calls, len(verdict.after), before, after, unknown, summary)
    return replace(_count(steps, catalog), smoothing=smoothing) if verdict.is_better else None, report


def _read_steps(records: Iterable[UsageRecord], catalog: Catalog) -> tuple[list[LoggedStep], tuple[str, ...]]:
    unknown: dict[str, None] = {}

    @cache
    def id_of(name: str) -> str | None:
        return tools[0].id if len(tools := catalog.look_up(name)) == 1 else None

    steps: deque[LoggedStep] = deque(maxlen=MAX_STEPS)
    for record in records:
        if (calls := record.calls) and calls.first:
            unknown |= dict.fromkeys(name for name in calls.first if not id_of(name))
            earlier = list(dict.fromkeys(filter(None, map(id_of, calls.earlier or ()))))
            if first := [id for id in dict.fromkeys(map(id_of, calls.first)) if id and id not in earlier]:
                ranked = {
                    id: score for name, score in calls.ranked.items() if (id := id_of(name)) and id not in earlier
                }
                steps.append(LoggedStep(earlier, first, ranked))
    return list(steps), tuple(unknown)


def _count(steps: Sequence[LoggedStep], catalog: Catalog) -> CallCounts:
    later, next = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for step in steps:
        next[step.earlier[-1] if step.earlier else START] += step.first
        for id in step.earlier[-RECENT_CALLS:]:
            later[id] += step.first

    def commonest(ids: Iterable[str], most: int) -> dict[str, int]:
        return dict(Counter(ids).most_common(most))

    called = [id for step in steps for id in step.first]
    sizes = Counter(tool.server or "" for tool in catalog.tools)
    servers = Counter(catalog.by_id[id].server or "" for id in called)
    return CallCounts(
        {server: count / len(called) / sizes[server] for server, count in servers.items()},
        commonest(called, _MOST_TOOLS),
        {id: commonest(ids, _MOST_FOLLOWERS) for id, ids in later.items()},
        {id: commonest(ids, _MOST_TOOLS if id == START else _MOST_FOLLOWERS) for id, ids in next.items()},
        Smoothing(),
    )


def _held_out(steps: list[LoggedStep], catalog: Catalog) -> HeldOut:
    """Each fold is a stretch of time, so that a run and a request's retries are seldom on both sides."""
    held: HeldOut = []
    for start, end in pairwise(len(steps) * fold // _FOLDS for fold in range(_FOLDS + 1)):
        counts = _count(steps[:start] + steps[end:], catalog)
        held += ((step, counts) for step in steps[start : end : len(steps) // _MAX_HELD_OUT + 1])
    return held


def _tools_in_use(steps: Sequence[LoggedStep], most: int) -> float:
    """Chao's estimate, with those yet to be seen. Tools that nobody uses must not make thin counts look sure."""
    counts = Counter(id for step in steps for id in step.first)
    seen = Counter(counts.values())
    return min(most, len(counts) + seen[1] * (seen[1] - 1) / (2 * seen[2] + 2))


def _best_smoothing(held: HeldOut, tools: Tools, in_use: float) -> Smoothing:
    """The one under which the held-out calls are likeliest."""
    rows = []
    for step, counts in held:
        kinds = counts.evidence(step.earlier, tools)
        rows += [[(kind.get(id, 0), sum(kind.values())) for kind in kinds] for id in step.first]
    table, best = np.array(rows).transpose(1, 2, 0), Smoothing()

    def likelihood(smoothing: Smoothing) -> float:
        chances = 1 / in_use
        for (counts, totals), weight in zip(table, smoothing, strict=True):
            chances = (counts + weight * chances) / (totals + weight)
        return float(np.log(chances + RARE).sum())

    for name in 3 * Smoothing._fields:
        best = max((best._replace(**{name: weight}) for weight in _SMOOTHINGS), key=likelihood)
    return best


def _against_ranker(held: HeldOut, tools: Tools, standard_errors: float) -> Verdict:
    """A sign test of the calls that become ready against those that cease to be."""
    before, after = list[float](), list[float]()
    for step, counts in held:
        before += _are_ready(step, step.ranked)
        after += _are_ready(step, counts.reweigh(step.ranked, step.earlier, tools))
    changes = [new - old for old, new in zip(before, after, strict=True)]
    finding = f"ready@5 {fmean(before):.3f} -> {fmean(after):.3f} on {len(after):,} held-out first calls"
    return Verdict(sum(changes) > standard_errors * sqrt(sum(map(abs, changes))), before, after, finding)


def _against_guess(held: HeldOut, tools: Tools) -> Verdict:
    before, after, log_lifts = list[float](), list[float](), list[float]()
    for step, counts in held:
        guess = 1 / (len(tools) - len(step.earlier))
        chances = counts.chances(step.first, step.earlier, tools)
        log_lifts += (log((chances[id] + RARE) / (guess + RARE)) for id in step.first)
        before += [min(1.0, TOP * guess)] * len(step.first)
        after += _are_ready(step, counts.chances((), step.earlier, tools))
    least = fmean(log_lifts) - _STANDARD_ERRORS * stdev(log_lifts) / sqrt(len(log_lifts))
    finding = (
        f"the usage holds no rankings to replay, and counts alone foresee {len(after):,} held-out first calls "
        f"{exp(fmean(log_lifts)):.1f} times as well as a guess"
    )
    return Verdict(least > log(_LEAST_LIFT), before, after, finding)


def _are_ready(step: LoggedStep, scores: dict[str, float]) -> list[bool]:
    top = heapq.nlargest(TOP, scores, key=scores.__getitem__)
    return [id in top for id in step.first]
