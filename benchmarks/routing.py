"""The speed of indexing and routing, in the library and on the command line, beside the dense peers.

    python -m benchmarks.routing DATA [--sizes 10 906 10000 100000] [--peers PYTHON]

A registry is the real MCP tools, topped up from the suites. Every query is new to the router. Past 10,000 tools, the
vectors are random, since embedding is linear and would take most of the run.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np

from toolbudget import Router, Tool, load_tools
from toolbudget.evaluation.suite import read_cases
from toolbudget.formats.write import dump_tool
from toolbudget.ranking.encoders import FastembedEncoder, get_encoder
from toolbudget.ranking.hub import download_base
from toolbudget.ranking.vectors import DiskVectors
from toolbudget.ranking.weights import unit

FILLERS = ("mcp_zero_catalog", "sealtools", "stabletoolbench")
DENSE_PEERS = ("ratel-hybrid", "bigtool", "semantic-router")
EMBEDDED_UP_TO = 10_000


class RandomVectors:
    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        random = np.random.default_rng(0)
        return {key: unit(random.standard_normal(384, np.float32)).tobytes() for key in keys}

    def put(self, vectors: object) -> None:
        raise AssertionError("every vector was there")


def registry(data: Path, size: int) -> list[Tool]:
    def copies() -> Iterable[Tool]:
        yield from load_tools(data / "catalogs/mcp")
        for copy in count():
            for suite in FILLERS:
                for tool in load_tools(data / "bench" / suite / "tools.jsonl"):
                    yield replace(tool, server=f"{tool.server}-{copy}" if copy else tool.server, origin=None)

    return list(islice({tool.id: tool for tool in islice(copies(), size + size // 10)}.values(), size))


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def spread(jobs: Iterable[Callable[[], object]]) -> str:
    return "{:.1f} / {:.1f} ms".format(*np.percentile([seconds(job) * 1000 for job in jobs], [50, 95]))


def measure(data: Path, size: int, scratch: Path) -> dict[str, str]:
    tools, cases = registry(data, size), [case for case in read_cases(data / "bench/mcp_real") if case.needs]
    vectors = DiskVectors(scratch / f"{size}.db") if size <= EMBEDDED_UP_TO else RandomVectors()
    build = partial(Router, tools, vectors=vectors, progress=lambda *_: None, model="gpt-4.1")
    get_encoder()
    figures = {"first index": f"{seconds(build):.1f} s"} if size <= EMBEDDED_UP_TO else {}
    start = time.perf_counter()
    router = build()
    figures["index from the cache"] = f"{time.perf_counter() - start:.2f} s"

    def route(query: str, messages: list | None = None) -> Callable[[], object]:
        return lambda: router.route(query, messages=messages).tools()

    route("list the open pull requests")()
    figures["route, p50 / p95"] = spread(route(case.query, case.messages) for case in cases)
    short = [" ".join(case.query.split()[:5]) for case in cases if case.fields["kind"] == "direct"]
    figures["five words"] = spread(map(route, short))
    figures["a paste"] = spread(route(case.query + " ok") for case in cases if case.fields["kind"] == "long")
    history = [message for case in cases for message in case.messages]
    history = (history * 10)[:400]
    figures["200 turns of history"] = spread(route(f"and {query}", history) for query in short)
    figures["search"] = spread(partial(router.search, case.fields["searches"]) for case in cases[::3])
    changed = ([*tools[:-1], replace(tools[-1], description=f"Version {'x' * at}.")] for at in range(5))
    figures["one changed tool"] = spread(partial(router.replace, version) for version in changed)
    figures["peak memory"] = f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
    return figures


def bare_fp32(data: Path) -> str:
    """One fp32 embedding and a dot product: the least that any dense peer does."""
    with tempfile.TemporaryDirectory() as folder:
        for file in (*download_base().glob("*.json"), download_base() / "onnx/model.onnx"):
            Path(folder, file.name).symlink_to(file)
        encoder = FastembedEncoder(folder)
    matrix = np.ones((906, 384), np.float32)
    queries = [case.query for case in read_cases(data / "bench/mcp_real") if case.needs]
    return spread(lambda query=query: np.vecdot(matrix, encoder.embed([query])[0]).argsort() for query in queries)


def command_line(*arguments: object) -> str:
    command = [sys.executable, "-m", "toolbudget", *map(str, arguments)]
    runs = [seconds(partial(subprocess.run, command, check=True, capture_output=True)) for _ in range(6)]
    return f"{np.median(runs[1:]):.2f} s"


def run_peers(python: str, data: Path, size: int, scratch: Path) -> None:
    """The peers' own script, on the same tools and queries, with no vector cached from an earlier run."""
    (suite := scratch / f"{size}-tools").mkdir()
    lines = (
        dump_tool(tool) | {"name": tool.id.replace("/", "__"), "description": tool.description}
        for tool in registry(data, size)
    )
    (suite / "tools.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    rows = [
        case.fields | {"needs": [[id.replace("/", "__") for id in need] for need in case.needs]}
        for case in read_cases(data / "bench/mcp_real")
    ]
    (suite / "queries.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    peers = [word for peer in DENSE_PEERS for word in ("--peer", peer)]
    variables = os.environ | {"PEERS_CACHE": str(scratch / "peers")}
    subprocess.run([python, data / "peers/run_peers.py", suite, *peers], env=variables, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10, 906, 10_000, 100_000])
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter that has the peers installed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for size in options.sizes:
            with ProcessPoolExecutor(1) as process:  # its own, so that peak memory is this size's alone
                figures = process.submit(measure, options.data, size, Path(folder)).result()
            print(f"\n{size:,} tools", *(f"  {name}: {value}" for name, value in figures.items()), sep="\n", flush=True)
            if options.peers and 100 < size <= EMBEDDED_UP_TO:
                run_peers(options.peers, options.data, size, Path(folder))
    print("\nbare fp32 embedding and dot product:", bare_fp32(options.data))
    print("toolbudget --help:", command_line("--help"))
    for tools in ("schemas/examples", options.data / "catalogs/mcp"):
        print(f"warm toolbudget route, {tools}:", command_line("route", "open a PR", "-t", tools, "-m", "gpt-4.1"))


if __name__ == "__main__":
    main()
