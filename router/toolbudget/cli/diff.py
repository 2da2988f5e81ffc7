"""`toolbudget diff`."""

from pathlib import Path
from typing import Annotated

import typer

from toolbudget.cli.common import ModelName, young_garbage_only
from toolbudget.cli.report_files import Sarif, SummaryFile, check_report_files, write_report_files
from toolbudget.cli.source_options import Connect, Imports, ServerName, load_sources
from toolbudget.errors import InputError
from toolbudget.lint.diff import diff_tools
from toolbudget.lint.diff.reporters import DIFF_REPORTERS, diff_as_markdown, diff_as_sarif, diff_as_text
from toolbudget.lint.settings import find_settings
from toolbudget.sources.load import find_files


@young_garbage_only()
def command(
    old: Annotated[str | None, typer.Argument(help="A file or folder of tools, or - for stdin.")] = None,
    new: Annotated[list[str] | None, typer.Argument(help="Files or folders; by default, the settings' paths.")] = None,
    connect: Connect = None,
    imports: Imports = None,
    server: ServerName = None,
    format: Annotated[str, typer.Option(help=f"One of {', '.join(DIFF_REPORTERS)}.")] = "text",
    model: ModelName = None,
    summary: SummaryFile = None,
    sarif: Sarif = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every change and tool.")] = False,
) -> None:
    """Compare two versions of a list of tools. Exits 0 if no call breaks, 1 if one may, and 2 if it could not run."""
    if format not in DIFF_REPORTERS:
        raise InputError(f"unknown format {format!r}; use one of {', '.join(DIFF_REPORTERS)}")
    if old and not (new or connect or imports):
        new = find_settings(Path.cwd()).paths
    connect, imports, paths = connect or [], imports or [], [*filter(None, [old]), *(new or ())]
    if not (old and (new or connect or imports)) and (old or sorted(map(len, (connect, imports))) != [0, 2]):
        raise InputError(
            "name the old tools and the new: OLD NEW, OLD with --connect or --import, or one of those twice"
        )
    if paths.count("-") > 1:
        raise InputError("only one side can be standard input")
    check_report_files(summary, sarif, [*paths, *connect, *(file for path in paths for file in find_files(path))])
    if old:
        sides = [([old], [], []), (paths[1:], connect, imports)]
    else:
        sides = [([], connect[at : at + 1], imports[at : at + 1]) for at in (0, 1)]
    before, after = (load_sources(*side, server) for side in sides)
    report = diff_tools(before, after, model)
    print(diff_as_text(report, verbose) if format == "text" else DIFF_REPORTERS[format](report))
    write_report_files(report, summary, diff_as_markdown, sarif, diff_as_sarif)
    raise typer.Exit(0 if report.passed else 1)
