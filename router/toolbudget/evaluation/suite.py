"""Run a suite's queries through a router. docs/improving.md defines each figure."""

import random
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import numpy as np

from toolbudget.errors import InputError, LoadError
from toolbudget.formats.messages import read_messages
from toolbudget.router import Router
from toolbudget.sources.labelled import TOP, Labelled, read_labelled, recall, rows_in
from toolbudget.tool import Json

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    case: Labelled
    top: list[str]
    missed: list[list[str]]
    recall: float
    sent: list[str]
    sent_recall: float
    confidence: float
    saved: float
    seconds: float


def read_cases(suite: Path, limit: int | None = None) -> list[Labelled]:
    """The queries, or a sample of them that is the same on every run."""
    path = suite if suite.is_file() else suite / "queries.jsonl"
    cases = [read_labelled(row, where) for row, where in rows_in(path)]
    if not cases:
        raise LoadError(f"{path}: the suite has no queries")
    return fixed_sample(cases, limit)


def fixed_sample(items: list[T], limit: int | None) -> list[T]:
    return random.Random(0).sample(items, limit) if limit and limit < len(items) else items


def run_case(router: Router, case: Labelled, use_searches: bool = False) -> Outcome:
    try:
        needs = [[router.snapshot.catalog.find(name).id for name in need] for need in case.needs]
        read_messages(case.messages)
    except InputError as error:
        raise LoadError(f"{case.where}: {error}") from None
    phrases = case.fields.get("searches") or []
    if use_searches and not all(isinstance(one, str) for one in (phrases if isinstance(phrases, list) else [phrases])):
        raise LoadError(f'{case.where}: "searches" must be a list of phrases')
    start = time.perf_counter()
    picked = router.route(case.query, messages=case.messages)
    picked.tools()
    seconds = time.perf_counter() - start
    if use_searches:
        top = [match.id for match in router.search(phrases, TOP)]
    else:
        top = [match.id for match in router.rank(case.query, messages=case.messages, limit=TOP)]
    return Outcome(
        case,
        top,
        missed=[need for need in needs if set(need).isdisjoint(top)],
        recall=recall(needs, top),
        sent=picked.ids,
        sent_recall=recall(needs, picked.ids),
        confidence=picked.confidence,
        saved=picked.cost.saved / max(1, picked.cost.all_tokens),
        seconds=seconds,
    )


def summarise(outcomes: list[Outcome]) -> Json:
    """A figure is None where the suite has no case to measure it on."""
    real = [outcome for outcome in outcomes if outcome.case.needs]
    by_kind = defaultdict(list)
    for outcome in real:
        if "kind" in outcome.case.fields:
            by_kind[str(outcome.case.fields["kind"])].append(outcome.recall)
    figures: dict[str, list[float]] = {
        "recall@5": [outcome.recall for outcome in real],
        "complete@5": [outcome.recall == 1 for outcome in real],
        "recall_sent": [outcome.sent_recall for outcome in real],
        "complete_sent": [outcome.sent_recall == 1 for outcome in real],
        "confidence": [outcome.confidence for outcome in real],
        "tools_sent": [len(outcome.sent) for outcome in real],
        "tokens_saved": [outcome.saved for outcome in outcomes],
        "no_tools_for_request": [not outcome.sent for outcome in real],
        "no_tools_for_chat": [not outcome.sent for outcome in outcomes if not outcome.case.needs],
    }
    return {
        "queries": len(outcomes),
        **report(figures, [outcome.seconds for outcome in real or outcomes]),
        "recall@5_by_kind": {kind: round(fmean(values), 4) for kind, values in sorted(by_kind.items())},
    }


def report(figures: dict[str, list[float]], seconds: list[float]) -> Json:
    p50, p95 = np.percentile(seconds, [50, 95]) * 1000
    means = {name: round(fmean(values), 4) if values else None for name, values in figures.items()}
    return means | {"p50_ms": round(float(p50), 2), "p95_ms": round(float(p95), 2)}
