"""Replay whole runs through a router, step by step. docs/improving.md defines each figure."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from toolbudget.effects import is_destructive
from toolbudget.errors import InputError, LoadError
from toolbudget.evaluation.suite import fixed_sample, report
from toolbudget.formats.messages import read_messages
from toolbudget.formats.request import turns_in
from toolbudget.providers.parts import Message
from toolbudget.ranking.run import calls_in
from toolbudget.router import Router
from toolbudget.sources.labelled import TOP, rows_in
from toolbudget.tool import Json, Origin

_log = logging.getLogger("toolbudget")
DEFAULT_RUNS = 100
_ATTEMPT = re.compile(r"(.+)@\d+")


@dataclass(frozen=True)
class LoggedRun:
    id: str
    messages: list[Any]
    read: list[Message]
    where: Origin


class RunStep(NamedTuple):
    """One request to the model, by places among a run's messages. Its reply is `messages[at:end]`."""

    asked_at: int
    """The user's turn that it serves."""
    at: int
    end: int


@dataclass(frozen=True)
class FirstCall:
    """A run's first call of a tool, and what the router offered just before it."""

    run: LoggedRun
    at: int
    """The number of messages before it."""
    tool: str
    earlier: list[str]
    later: list[str]
    """The tools that the run called before it, and those that the same turn went on to call."""
    top: list[str]
    sent: list[str]
    confidence: float
    seconds: float

    @property
    def is_ready(self) -> bool:
        return self.tool in self.top


def is_runs_file(path: Path) -> bool:
    """Whether its rows are whole conversations, rather than labelled requests."""
    first: object = next((row for row, _ in rows_in(path)), {})
    return not (isinstance(first, dict) and ("query" in first or "needs" in first)) and turns_in(first) is not None


def read_runs(path: Path, limit: int | None = None) -> list[LoggedRun]:
    """Each task's first run, where ids are `task@attempt`, and of those a sample that is always the same."""
    firsts: dict[str | int, LoggedRun] = {}
    for number, (row, where) in enumerate(rows_in(path), 1):
        if (messages := turns_in(row)) is None:
            raise LoadError(f'{where}: expected a run with "messages"')
        id = str(row["id"]) if isinstance(row, dict) and row.get("id") is not None else f"run {number}"
        task = attempt[1] if (attempt := _ATTEMPT.fullmatch(id)) else number
        try:
            firsts.setdefault(task, LoggedRun(id, messages, read_messages(messages), where))
        except InputError as error:
            raise LoadError(f"{where}: {error}") from None
    if not firsts:
        raise LoadError(f"{path}: the suite has no runs")
    return fixed_sample(_longest(list(firsts.values())), limit or DEFAULT_RUNS)


def _longest(runs: list[LoggedRun]) -> list[LoggedRun]:
    """In a log of requests, each repeats the run so far, so those that another goes on from are left out."""
    starts = [list(accumulate(run.read, lambda before, message: hash((before, message)), initial=0)) for run in runs]
    continued = {start for own in starts for start in own[:-1]}
    return [run for run, own in zip(runs, starts, strict=True) if own[-1] not in continued]


def warn_of_unknown_calls(router: Router, runs: list[LoggedRun]) -> None:
    """The figures leave these out, and would else look better than they are."""
    scope = router.snapshot.scope((), None)
    names = dict.fromkeys(name for run in runs for name in calls_in(run.read))
    if unknown := [name for name in names if len(scope.look_up(name)) != 1]:
        _log.warning("passed over the calls of unknown or ambiguous tools: %.300s", ", ".join(map(repr, unknown)))


def steps_in(messages: Sequence[Message]) -> Iterator[RunStep]:
    """Each reply that follows a request, and the one that is still to come if the agent does not have the last word."""
    at, asked_at = 0, None
    for is_reply, group in groupby(messages, lambda message: message.role == "assistant"):
        end = at + len(list(group))  # some providers write one reply as several items
        if not is_reply:
            asked_at = max((one for one in range(at, end) if messages[one].is_user_turn), default=asked_at)
        if asked_at is not None and (is_reply or end == len(messages)):
            yield RunStep(asked_at, at if is_reply else end, end)
        at = end


def replay(router: Router, run: LoggedRun) -> Iterator[FirstCall]:
    """Calls of tools that the router does not have, such as a provider's own, are passed over."""
    scope = router.snapshot.scope((), None)

    def ids_in(messages: Iterable[Message]) -> list[str]:
        found = (map(scope.look_up, message.calls) for message in messages)
        return [id for own in found for id in dict.fromkeys(tools[0].id for tools in own if len(tools) == 1)]

    for step in steps_in(run.read):
        earlier = ids_in(run.read[: step.at])
        if new := [id for id in dict.fromkeys(ids_in(run.read[step.at : step.end])) if id not in earlier]:
            before, began = run.messages[: step.at], time.perf_counter()
            picked = router.route(messages=before)
            picked.tools()
            seconds = time.perf_counter() - began
            ranked = router.rank(messages=before, limit=TOP + len(set(earlier)))
            top = [match.id for match in ranked if match.id not in earlier][:TOP]
            later = ids_in(takewhile(lambda one: not one.is_user_turn, run.read[step.end :]))
            sent = scope.prepared.registered_ids(picked.ids)
            for id in new:
                yield FirstCall(run, step.at, id, earlier, later, top, sent, picked.confidence, seconds)


def summarise_runs(router: Router, calls: list[FirstCall]) -> Json:
    """A figure is None where the runs have no case to measure it on."""
    destructive = {tool.id for tool in router.tools if is_destructive(tool)}
    by_run = defaultdict(list)
    for call in calls:
        by_run[call.run.where].append(call)  # runs may share an id
    harmless = [own for own in by_run.values() if destructive.isdisjoint(call.tool for call in own)]
    figures: dict[str, list[float]] = {
        "ready@5": [call.is_ready for call in calls],
        "ready_sent": [call.tool in call.sent for call in calls],
        "confidence": [call.confidence for call in calls],
        "runs_all_ready": [all(call.is_ready for call in own) for own in by_run.values()],
        "destructive_ready": [call.is_ready for call in calls if call.tool in destructive],
        "destructive_unasked": [any(destructive.intersection(call.sent) for call in own) for own in harmless],
    }
    return {"runs": len(by_run), "first_calls": len(calls)} | report(figures, [call.seconds for call in calls])
