"""`toolbudget eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from toolbudget.cli.common import (
    AsJson,
    BundledExamples,
    EncoderName,
    ExamplesPath,
    LearnedPath,
    ModelName,
    Window,
    printable,
    show_notices,
)
from toolbudget.errors import LoadError
from toolbudget.evaluation.suite import read_cases, run_case, summarise
from toolbudget.router import Router
from toolbudget.tool import Json


def command(
    suite: Annotated[
        Path, typer.Argument(metavar="SUITE", help="A file of rows, or a folder with queries.jsonl and tools.jsonl.")
    ],
    tools: Annotated[list[str] | None, typer.Option("--tools", "-t", help="Tools in place of the suite's own.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Score a fixed sample of this many queries.")] = None,
    misses: Annotated[bool, typer.Option("--misses", help="List the queries that miss a need.")] = False,
    searches: Annotated[bool, typer.Option("--searches", help="Rank by each row's search phrases.")] = False,
    model: ModelName = None,
    window: Window = None,
    examples: ExamplesPath = None,
    learned: LearnedPath = None,
    encoder: EncoderName = None,
    bundled_examples: BundledExamples = True,
    as_json: AsJson = False,
) -> None:
    """Score routing on a labelled suite."""
    show_notices()
    cases, own_tools = read_cases(suite, limit), suite / "tools.jsonl"
    if not tools and not (own_tools.is_file() and own_tools.stat().st_size):
        raise LoadError(f"{suite} has no tools of its own in tools.jsonl; pass --tools")
    router = Router(
        tools or own_tools,
        examples=examples,
        learned=learned,
        encoder=encoder,
        bundled_examples=bundled_examples,
        model=model,
        window=window,
    )
    outcomes = [run_case(router, case, searches) for case in cases]
    summary: Json = {"suite": suite.resolve().name, "tools": len(router.tools)} | summarise(outcomes)
    missed: list[Json] = [
        {"id": one.case.fields.get("id"), "query": one.case.query, "missed": one.missed, "top": one.top}
        for one in outcomes
        if misses and one.recall < 1
    ]
    if as_json:
        print(json.dumps(summary | ({"misses": missed} if misses else {}), indent=2))
        return
    for miss in missed:
        wanted = ", ".join("|".join(need) for need in miss["missed"])
        lines = (
            f"{miss['id'] or '-'}: {miss['query']:.300}",
            f"  missed {wanted}",
            f"  got    {', '.join(miss['top'])}",
        )
        print(*map(printable, lines), sep="\n")
    by_kind = {f"recall@5, {kind}": value for kind, value in summary.pop("recall@5_by_kind").items()}
    for name, value in (summary | by_kind).items():
        if value is not None:
            print(f"{printable(name.replace('_', ' ')):<24}{value}")
