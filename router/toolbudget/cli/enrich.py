"""`toolbudget enrich`."""

from pathlib import Path
from typing import Annotated

import typer

from toolbudget.catalog import Catalog
from toolbudget.cli.asking_options import (
    ANSWER_SECONDS,
    ApiName,
    BaseUrl,
    DryRun,
    Workers,
    exit_if_failed,
    refuse_output_among_tools,
    state_cost,
)
from toolbudget.cli.common import printable
from toolbudget.cli.shared_options import BundledExamples
from toolbudget.cli.source_options import Connect, Imports, Paths, ServerName, load_sources
from toolbudget.learning.enrich import enrich, resume
from toolbudget.learning.enrich_plan import DEFAULT_COUNT, EnrichPlan
from toolbudget.llm import ChatModel
from toolbudget.plural import plural
from toolbudget.progress import StderrProgress
from toolbudget.sources.document import read_text


def command(
    model: Annotated[str, typer.Option("--model", "-m", help="The chat model that writes the examples and links.")],
    paths: Paths = None,
    connect: Connect = None,
    imports: Imports = None,
    server: ServerName = None,
    notes: Annotated[
        str | None, typer.Option(metavar="FILE", help="A few lines about the company, its people and its jargon.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Added to, never replaced.")] = Path("examples.jsonl"),
    dry_run: DryRun = False,
    base_url: BaseUrl = None,
    api: ApiName = None,
    count: Annotated[int, typer.Option(min=1, max=24, help="Examples for each tool.")] = DEFAULT_COUNT,
    workers: Workers = 4,
    bundled_examples: BundledExamples = True,
) -> None:
    """Write examples and links for tools that lack them, or that changed since the last run.

    The key comes from OPENAI_API_KEY or ANTHROPIC_API_KEY; for another host, from TOOLBUDGET_LLM_KEY.
    """
    refuse_output_among_tools(output, paths or ())
    chat = ChatModel(model, base_url, timeout=ANSWER_SECONDS, api=api)
    about = "\n".join(read_text(notes).strip().splitlines()) if notes else ""
    tools = load_sources(paths, connect, imports, server)
    plan = EnrichPlan(Catalog(tools), resume(output), count, about, bundled_examples)
    if not plan.rows:
        print(
            f"Nothing to ask: all {len(tools):,} tools have examples and links, their own, bundled or from a past run."
        )
        return
    state_cost(model, len(plan.rows), len(tools), len(plan.batches), plan.estimate(model))
    if dry_run:
        return
    report = enrich(plan, chat, output, workers=workers, progress=StderrProgress("toolbudget: enriching tools"))
    if report.written:
        dropped = f", less {plural(report.unknown_links, 'link')} to no tool" if report.unknown_links else ""
        print(printable(f"Wrote examples and links for {plural(report.written, 'tool')}{dropped}."), end=" ")
        print(printable(f"Use --examples {output}"))
    exit_if_failed(report.failed)
