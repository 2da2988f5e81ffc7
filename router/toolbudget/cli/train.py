"""`toolbudget train`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from toolbudget.atomic import check_output, has_content, write_atomically
from toolbudget.cli.common import ToolPaths, printable, show_notices
from toolbudget.cli.shared_options import BundledExamples, EncoderName, ExamplesPath
from toolbudget.errors import InputError
from toolbudget.ranking.learned import Learned
from toolbudget.router import Router


def command(
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Usage logs, labelled rows or conversations.")],
    tools: ToolPaths,
    output: Annotated[Path, typer.Option("--output", "-o", help="Written only if it helps.")] = Path("learned.npz"),
    examples: ExamplesPath = None,
    encoder: EncoderName = None,
    bundled_examples: BundledExamples = True,
) -> None:
    """Learn which tools are needed, and when. Exits with 1 if the result is no better than not learning."""
    show_notices()
    if not output.parent.is_dir():  # now, and not after the training
        raise InputError(f"{output}: cannot be written: there is no folder {output.parent}")
    check_output(output, "trained model", Learned.load, [*paths, *tools, examples])
    router = Router(tools, examples=examples, encoder=encoder, bundled_examples=bundled_examples, lazy=True)
    if has_content(output):  # usage and labelled rows each replace only their own part
        router.learned = Learned.load(os.fspath(output))
    report = router.learn(*paths)
    if unknown := report.unknown_tools:
        print(printable(f"Passed over {len(unknown)} unknown names: {', '.join(unknown[:10])}"), file=sys.stderr)
    print(report.summary)
    if not (report.adopted and router.learned):
        raise typer.Exit(1)
    write_atomically(output, router.learned.to_bytes())
    print(f"Use --learned {output}")
