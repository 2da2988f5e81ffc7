"""`toolbudget lint`."""

import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from toolbudget.atomic import check_output
from toolbudget.cli.common import ModelName, RewritesPath, Window, printable, young_garbage_only
from toolbudget.cli.report_files import Sarif, SummaryFile, check_report_files, write_report_files
from toolbudget.cli.source_options import Connect, Imports, Paths, ServerName, refuse_uneditable, tools_from_code
from toolbudget.errors import InputError
from toolbudget.lint.baseline import Baseline
from toolbudget.lint.baseline_update import update_baseline as write_baseline
from toolbudget.lint.reporters import REPORTERS, as_markdown, as_sarif_text, as_text
from toolbudget.lint.rewrite.file import load_rewrites
from toolbudget.lint.run import lint_in_processes
from toolbudget.lint.settings import Settings, find_settings, read_settings
from toolbudget.plural import plural
from toolbudget.providers.table import FORMATS
from toolbudget.sources.document import Document, read_document
from toolbudget.sources.load import document_tools, find_files

_DEFAULT_BASELINE = "toolbudget-baseline.json"


@young_garbage_only()
def command(
    paths: Paths = None,
    format: Annotated[str, typer.Option(help=f"One of {', '.join(REPORTERS)}.")] = "text",
    max_tool_tokens: Annotated[int | None, typer.Option(min=1, help="The limit for one tool. [default: 1000]")] = None,
    target: Annotated[str | None, typer.Option(help=f"Fail on what it refuses: {', '.join(FORMATS)}.")] = None,
    model: ModelName = None,
    window: Window = None,
    connect: Connect = None,
    imports: Imports = None,
    server: ServerName = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A rule to switch off. May be repeated.")] = None,
    fail_on: Annotated[list[str] | None, typer.Option(help="A rule whose findings are errors.")] = None,
    config: Annotated[Path | None, typer.Option(help="A settings file, in place of the nearest one.")] = None,
    baseline: Annotated[str | None, typer.Option(help="Fail only on what is new or has grown since this file.")] = None,
    update_baseline: Annotated[bool, typer.Option("--update-baseline", help="Record today's findings.")] = False,
    fix: Annotated[bool, typer.Option("--fix", help="Apply the lossless trim to the files first.")] = False,
    rewrites: RewritesPath = None,
    summary: SummaryFile = None,
    sarif: Sarif = None,
    only_named: Annotated[
        bool, typer.Option("--only-named", help="For a hook: ignore the settings' paths, and pass if nothing is named.")
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every place, server and tool.")] = False,
) -> None:
    """Check tool definitions. Exits 0 if they pass, 1 on an error in them, and 2 if it could not run."""
    if format not in REPORTERS:
        raise InputError(f"unknown format {format!r}; use one of {', '.join(REPORTERS)}")
    if only_named and not (paths or connect or imports):
        print("Nothing was linted: no file of tools was named, nor --import or --connect.", file=sys.stderr)
        return
    settings = read_settings(config) if config else find_settings(Path.cwd())
    flags: dict[str, Any] = {
        "max_tool_tokens": max_tool_tokens,
        "target": target,
        "model": model,
        "window": window,
        "ignore": [*settings.ignore, *(ignore or ())],
        "fail_on": [*settings.fail_on, *(fail_on or ())],
        "paths": paths or ([] if connect or imports else None),
        "baseline": baseline or settings.baseline or (_DEFAULT_BASELINE if update_baseline else None),
    }
    settings = replace(settings, **{key: value for key, value in flags.items() if value is not None})
    if not (settings.paths or connect or imports):
        raise InputError("nothing to lint: name a file or folder, or set paths in toolbudget.toml")
    rewritten = load_rewrites(rewrites)
    documents = list(_documents(settings))
    if fix:
        refuse_uneditable("--fix", documents, connect, imports)
    names = [document.name for document in documents]
    if update_baseline and settings.baseline:
        check_output(Path(settings.baseline), "baseline", Baseline.load, [*names, config])
    check_report_files(summary, sarif, [*names, *settings.paths, settings.baseline, config])
    tools = [tool for one in (_fixed(documents) if fix else documents) for tool in document_tools(one, server)]
    tools += tools_from_code(connect, imports, server)
    tools = rewritten.apply_to_all(tools)
    if update_baseline and settings.baseline:
        write_baseline(Path(settings.baseline), tools, settings, [*settings.paths, *names])
        hint = "Pass it as --baseline, or name it as baseline in the settings."
        print(printable(f"Wrote {settings.baseline}. {hint}"), file=sys.stderr)
    known = Baseline.load(settings.baseline) if settings.baseline else None
    report = lint_in_processes(tools, settings, known, 1 if connect or imports else _usable_processes())
    print(as_text(report, verbose) if format == "text" else REPORTERS[format](report))
    write_report_files(report, summary, as_markdown, sarif, as_sarif_text)
    raise typer.Exit(0 if report.passed else 1)


def _usable_processes() -> int:
    """A fork is safe only on Linux, and only while no other thread could hold a lock, as imported code's might."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" and threading.active_count() == 1 else 1


def _documents(settings: Settings) -> Iterator[Document]:
    seen = {os.path.realpath(settings.baseline)} if settings.baseline else set()
    for file in (file for path in settings.paths for file in find_files(path)):
        if (real := os.path.realpath(file)) not in seen:
            seen.add(real)
            yield read_document(file)


def _fixed(documents: list[Document]) -> Iterator[Document]:
    from toolbudget.lint.trim.catalog import trim_document, write_back

    # All are trimmed before any is written, so that a broken file leaves the others as they were.
    trims = [trim_document(document, "lossless") for document in documents]
    write_back((document, trimmed.text) for document, trimmed in zip(documents, trims, strict=True))
    for document, trimmed in zip(documents, trims, strict=True):
        if trimmed.text != document.text:
            count = plural(sum(len(change.removals) for change in trimmed.changes), "removal")
            print(printable(f"Fixed {document.name}: {count}."), file=sys.stderr)
            yield read_document(document.name)
        else:
            yield document
