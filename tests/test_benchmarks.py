import json
import subprocess
import sys
from itertools import islice, repeat
from pathlib import Path

import pytest

from benchmarks.speed import tables, targets
from benchmarks.speed.figures import Figure, Timer
from benchmarks.speed.requests import Requests
from toolbudget import load_tools
from toolbudget.errors import LimitError


@pytest.fixture(scope="module")
def queries(examples):
    return [tool.description for tool in load_tools(examples)]


def rows(markdown):
    cells = (line.strip("|").split("|") for line in markdown.splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in row] for row in cells]


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
def test_a_part_of_the_grid_runs_through_every_interface(examples, queries, tmp_path):
    for folder in ("catalogs", "bench/mcp_real"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "catalogs/mcp").symlink_to(examples)
    cases = (json.dumps({"query": query, "needs": [["any"]]}) for query in queries)
    (tmp_path / "bench/mcp_real/queries.jsonl").write_text("\n".join(cases))
    part = ["--sizes", "30", "--only", "search", "lint", "proxy", "--patience", "0"]
    command = [sys.executable, "-m", "benchmarks", tmp_path, *part]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=300)

    assert result.returncode == 0, result.stdout + result.stderr
    cells = {row[0]: row[1] for row in rows(result.stdout)}
    for row in (
        "library: five words",
        "CLI: a file",
        "HTTP: new tools",
        "MCP: a pasted log",
        "`toolbudget --help`: 0.2 s",
    ):
        assert cells[row].endswith((" ms", " s")), row
    assert "HTTP: anthropic, 10 turns" in cells


def test_no_request_is_given_twice(queries):
    requests = Requests(queries * 2)
    kinds = (*requests.kinds().values(), *requests.searches().values())
    turns = [turn for turns in kinds for turn in islice(turns, 10)]

    assert len({turn.query for turn in turns}) == 50
    assert {len(turn.query.split()) for turn in turns[:10]} == {5}
    assert len(turns[20].history) == 400


def test_a_cell_tells_a_refusal_from_a_failure():
    def fail(error):
        raise error

    timer = Timer("HTTP", 10, 1)
    figures = [
        timer.each("lint", "large", fail, [LimitError("at most 5")]),
        timer.each("lint", "broken", fail, [KeyError("oops")]),
        timer.repeat("lint", "fine", repeat(0.002)),
    ]
    _, table = tables.grid(figures, ["lint"], [10])

    assert [row[1] for row in rows(table)[2:]] == ["refused [1]", "**failed** [2]", "2.0 / 2.0 ms (2.0 ms)"]
    assert "[1] at most 5" in table


@pytest.mark.parametrize(("scale", "verdict"), [(0.9, "met"), (1.1, "**missed**")])
def test_each_target_is_judged_from_the_figures(scale, verdict):
    figures = [
        *(Figure("peers", "toolbudget", "real requests", size, warm=[0.003 * scale] * 20) for size in (906, 10_000)),
        *(Figure("peers", "ratel-hybrid", "real requests", size, reported=(0.012, 0.009)) for size in (906, 10_000)),
        Figure("peers", "bare fp32", "real requests", 906, warm=[0.006]),
        Figure("index", "library", "first index", 10_000, cold=1, cpu=30 * scale),
        Figure("peers", "ratel-hybrid", "first index", 10_000, cpu=250),
        Figure("peers", "semantic-router", "first index", 10_000, cpu=60),
        Figure("peers", "ratel", "first index", 10_000, cpu=0.5),  # which embeds nothing
        Figure("peak memory", "CLI", "lint", 100_000, megabytes=2_000 * scale),
        Figure("lint", "CLI", "a file", 10_000, cold=10, warm=[1]),
        Figure("lint", "CLI", "a file", 100_000, cold=125 * scale),
        Figure("start", "CLI", "--help", warm=[0.2 * scale]),
        Figure("route", "CLI", "five words", 906, cold=9, warm=[scale]),
    ]

    assert [row[2] for row in rows(targets.targets(figures, [10_000, 100_000], 906))[2:]] == [verdict] * 9
    assert {row[2] for row in rows(targets.targets([], [10], 906))[2:]} == {"not run"}
