"""`toolbudget enrich`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from toolbudget.cli.common import printable
from toolbudget.errors import InputError
from toolbudget.learning.enrich import enrich
from toolbudget.llm import ChatModel
from toolbudget.progress import StderrProgress
from toolbudget.sources.load import load_tools


def command(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files or folders of tools.")],
    model: Annotated[str, typer.Option("--model", "-m", help="The chat model that writes the examples.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Added to, never replaced.")] = Path("examples.jsonl"),
    base_url: Annotated[str | None, typer.Option(help="An OpenAI-compatible or Anthropic endpoint.")] = None,
    api: Annotated[str | None, typer.Option(help="openai or anthropic, where the URL does not tell.")] = None,
    count: Annotated[int, typer.Option(min=1, max=24, help="Examples for each tool.")] = 8,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Requests at a time.")] = 4,
) -> None:
    """Write example requests for tools that have none, or that changed since the last run.

    The key comes from OPENAI_API_KEY or ANTHROPIC_API_KEY; for another host, from TOOLBUDGET_LLM_KEY.
    """
    for path in paths:
        if output.resolve().is_relative_to(Path(path).expanduser().resolve()) and not output.name.startswith("."):
            raise InputError(f"{output} would be read as tools from {path} from now on; pass an --output outside it")
    chat, progress = ChatModel(model, base_url, api=api), StderrProgress("toolbudget: writing examples")
    report = enrich(load_tools(paths), chat, output, count=count, workers=workers, progress=progress)
    print(f"Wrote examples for {report.written:,} tools; {report.skipped:,} needed none. Use --examples {output}")
    for id, cause in report.failed.items():
        print(printable(f"{id}: {cause}; run again to retry"), file=sys.stderr)
    if report.failed:
        raise typer.Exit(1)
