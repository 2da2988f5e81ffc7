"""Each feature as a whole `toolbudget` process, from its start to its exit."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from pathlib import Path

from benchmarks.speed.figures import FIRST_INDEX, Figure
from benchmarks.speed.requests import FIT_WINDOW, FIVE_WORDS, MODEL, STEP, USAGE_LOG, Turn
from benchmarks.speed.workspace import TOOLBUDGET, Workspace
from toolbudget.errors import LimitError

NAME, HELP = "CLI", "--help"
STATED_LIMIT = re.compile(r"at most [\d,]+|(larger|longer|more) than [\d,]+")
_REPEATS = 5
_NO_MODEL = "--model", MODEL, "--base-url", "http://127.0.0.1:9/v1", "--dry-run"


class Commands:
    def __init__(self, space: Workspace) -> None:
        self._timer, self._folder = space.timer(NAME), space.new_folder()
        self._peaks: dict[str, float] = {}
        self.cpu = 0.0
        """Of the last run."""

    def file(self, content: bytes) -> Path:
        (path := self._folder / "input.json").write_bytes(content)
        return path

    def time(self, feature: str, case: str, commands: Iterable[list], **variables: str) -> Figure:
        runs = (self._run(feature, arguments, variables) for arguments in commands)
        return self._timer.repeat(feature, case, runs, _REPEATS)

    def memory(self) -> list[Figure]:
        return [self._timer.memory(feature, peak) for feature, peak in self._peaks.items()]

    def _run(self, feature: str, arguments: list, variables: dict[str, str]) -> float:
        with tempfile.TemporaryFile(dir=self._folder) as log:
            start, command = time.perf_counter(), [*TOOLBUDGET, *map(str, arguments)]
            process = subprocess.Popen(
                command, cwd=self._folder, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=log
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            log.seek(max(0, log.seek(0, os.SEEK_END) - 10_000))
            said = log.read().decode(errors="replace").strip()
        has_findings = feature == "lint" and process.returncode == 1 and "Traceback" not in said
        if process.returncode and not has_findings:
            last = said.rpartition("\n")[2].replace(f"{self._folder}/", "")
            is_limit = process.returncode == 2 and STATED_LIMIT.search(last)
            raise LimitError(last) if is_limit else RuntimeError(f"exit code {process.returncode}: {last}")
        # A child's peak starts from its parent's, so this process holds as little as it can.
        self._peaks[feature] = max(self._peaks.get(feature, 0), usage.ru_maxrss * 1024 / 1e6)
        self.cpu = usage.ru_utime + usage.ru_stime
        return wall


def _route(space: Workspace, commands: Commands, turn: Turn) -> list:
    history = ["--messages", commands.file(json.dumps(turn.history).encode())] if turn.history else []
    return ["route", "--tools", space.tools, "--model", MODEL, *history, "--", turn.query]


def features(space: Workspace) -> Iterator[Figure]:
    commands, requests = Commands(space), space.requests()
    for feature in filter(space.wants, ("lint", "trim", "collapse", "export")):
        yield commands.time(feature, "a file", repeat([feature, space.tools]))
    if space.wants("diff"):
        files = (commands.file(text.encode()) for text in islice(space.versions(), 1, None))
        yield commands.time("diff", "new tools", (["diff", space.tools, file] for file in files))
    for feature in filter(space.wants, ("enrich", "rewrite")):
        yield commands.time(feature, "up to its cost", repeat([feature, space.tools, "-o", "out.jsonl", *_NO_MODEL]))
    if space.wants("step"):
        files = (commands.file(json.dumps(run).encode()) for run in requests.runs(space.ids()))
        yield commands.time("step", STEP, (["route", "--tools", space.tools, "--messages", file] for file in files))
    if space.wants("index") and space.is_small:
        first = [_route(space, commands, next(requests.short()))]
        figure = commands.time("index", FIRST_INDEX, first, **space.empty_cache())
        figure.cpu = commands.cpu
        yield figure
    if space.wants("learn"):
        files = (commands.file(json.dumps(rows).encode()) for rows in requests.feedback(space.ids()))
        yield commands.time("learn", "500 rows", (["train", file, "--tools", space.tools] for file in files))
        files = (commands.file("\n".join(map(json.dumps, log)).encode()) for log in requests.usage(space.ids()))
        yield commands.time("learn", USAGE_LOG, (["train", file, "--tools", space.tools] for file in files))
    arguments = {
        "route": lambda turn: _route(space, commands, turn),
        "fit": lambda turn: ["fit", commands.file(turn.body()), "--tools", space.tools, "--window", FIT_WINDOW],
        "count": lambda turn: ["count", commands.file(turn.body(space.own_tools("openai")))],
    }
    for feature in filter(space.wants, arguments):
        for kind, turns in requests.kinds().items():
            yield commands.time(feature, kind, map(arguments[feature], turns))
    yield from commands.memory()


def show_help(space: Workspace) -> Iterator[Figure]:
    yield Commands(space).time("start", HELP, repeat([HELP]))


def warm_route(space: Workspace) -> Iterator[Figure]:
    commands = Commands(space)
    yield commands.time("route", FIVE_WORDS, (_route(space, commands, turn) for turn in space.requests().short()))
