"""Which jobs a run is made of. Each has a new process, so that it starts cold and its memory is its own."""

import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from importlib import import_module
from multiprocessing import get_context

from benchmarks.speed.figures import Figure
from benchmarks.speed.peers import LARGE
from benchmarks.speed.workspace import Workspace

INTERFACES = ("library", "cli", "http", "mcp")
_ROUTING = ("route", "step", "conversation", "replay", "search", "index", "learn", "fit")
_CATALOG = ("lint", "trim", "collapse", "diff")
_COMMANDS = ("export", "enrich", "rewrite")
FEATURES = (*_ROUTING, "count", *_CATALOG, *_COMMANDS, "gateway", "proxy")
Job = tuple[str, ...]
"""A function of this package, as `module.function`, and what it takes after the workspace."""


def _jobs(space: Workspace, interfaces: Sequence[str]) -> Iterator[Job]:
    wants = space.wants
    library, cli, http, mcp = (one in interfaces for one in INTERFACES)
    jobs = {
        ("library.first_index",): wants(*_ROUTING, "gateway"),
        ("library.routing",): library and wants(*_ROUTING),
        ("library.counting",): library and wants("count"),
        **{("library.catalog_job", feature): library and wants(feature) for feature in _CATALOG},
        ("command_line.features",): cli
        and wants("route", "step", "index", "learn", "count", "fit", *_CATALOG, *_COMMANDS),
        ("service.stored",): http and wants("index") and space.is_small,
        ("service.features",): http and wants(*_ROUTING, "count", "lint", "trim"),
        ("gateway.features",): mcp and wants("search", "index", "gateway"),
        ("gateway.whole_list",): mcp and wants("gateway") and space.is_small,
        ("proxy.fill_cache",): http and wants("proxy") and not space.is_small,
        ("proxy.features",): http and wants("proxy"),
    }
    return (job for job, is_wanted in jobs.items() if is_wanted)


def _sizeless_jobs(space: Workspace, interfaces: Sequence[str]) -> Iterator[Job]:
    jobs = {
        ("command_line.show_help",): "cli" in interfaces,
        ("library.long_request",): "library" in interfaces and space.wants("count", "fit"),
        ("gateway.transports",): "mcp" in interfaces and space.wants("gateway"),
        ("gateway.relayed",): "mcp" in interfaces and space.wants("gateway"),
    }
    return (job for job, is_wanted in jobs.items() if is_wanted)


def run(space: Workspace, sizes: Sequence[int], interfaces: Sequence[str], real: int | None) -> Iterator[Figure]:
    """`real` is the size of the real catalog, if routing is to be compared with the peers'."""
    comparison = [("peers.ours",), ("peers.bare",), *([("peers.theirs",)] if space.peers_python else [])]
    plan = {None: list(_sizeless_jobs(space, interfaces))}
    plan |= {size: list(_jobs(replace(space, size=size), interfaces)) for size in sizes}
    if real:
        alone = [("library.first_index",), *([("command_line.warm_route",)] if "cli" in interfaces else [])]
        plan[real] = plan.get(real, alone) + comparison
        if LARGE in plan.keys() - {real}:
            plan[LARGE] += comparison
    for size in sorted(plan, key=lambda size: size or 0):
        for job in [("workspace.write_inputs",), *plan[size]] if plan[size] else ():
            yield from _in_new_process(replace(space, size=size), job)


def _in_new_process(space: Workspace, job: Job) -> list[Figure]:
    start = time.monotonic()
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            figures = process.submit(_work, space, job).result()
    except BrokenProcessPool:
        figures = [_failure(space, job, "its process was killed")]
    print(f"{space.size or '':>7} {' '.join(job):<30}{time.monotonic() - start:5.0f} s", file=sys.stderr)
    return figures


def _work(space: Workspace, job: Job) -> list[Figure]:
    os.environ["TOOLBUDGET_CACHE"] = str(space.folder / "cache")
    (module, function), figures = job[0].split("."), []
    try:
        for figure in getattr(import_module(f"benchmarks.speed.{module}"), function)(space, *job[1:]):
            figures.append(figure)  # one by one, so that those before a failure are kept
    except Exception as error:
        traceback.print_exc()
        figures.append(_failure(space, job, repr(error)))
    return figures


def _failure(space: Workspace, job: Job, why: str) -> Figure:
    return space.timer("job").figure("unfinished", " ".join(job), outcome="failed", note=why)
