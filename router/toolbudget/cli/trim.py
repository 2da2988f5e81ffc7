"""`toolbudget trim`."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Annotated

import typer

from toolbudget.cli.common import RewritesPath, printable, young_garbage_only
from toolbudget.cli.source_options import (
    Connect,
    Imports,
    Paths,
    ServerName,
    check_named,
    refuse_uneditable,
    tools_from_code,
)
from toolbudget.errors import printable_json
from toolbudget.formats.write import dump_tool
from toolbudget.lint.json_out import catalog_lines, pretty
from toolbudget.lint.rewrite.file import Rewrites, load_rewrites
from toolbudget.lint.trim import TrimLevel
from toolbudget.lint.trim.catalog import Change, report_changes, trim_document, trim_tools, write_back
from toolbudget.plural import plural
from toolbudget.providers.table import FORMATS
from toolbudget.sources.document import Document, read_document
from toolbudget.sources.json_text import JsonText
from toolbudget.sources.load import document_tools, find_files
from toolbudget.tool import Json

_PROSE = ("sentence", "example", "heading", "repeats-name", "repeats-text", "repeats-schema")


@young_garbage_only()
def command(
    context: typer.Context,
    paths: Paths = None,
    connect: Connect = None,
    imports: Imports = None,
    server: ServerName = None,
    level: Annotated[TrimLevel, typer.Option(help="How far to trim.")] = "concise",
    target: Annotated[str | None, typer.Option(help=f"Also repair for a provider: {', '.join(FORMATS)}.")] = None,
    model: Annotated[str | None, typer.Option("--model", "-m", help="Count as this model bills.")] = None,
    dedupe: Annotated[
        bool, typer.Option("--dedupe", help="Say repeated text once. Only for a list that the model sees whole.")
    ] = False,
    rewrites: RewritesPath = None,
    write: Annotated[bool, typer.Option("--write", help="Edit the files in place.")] = False,
    json_report: Annotated[bool, typer.Option("--json-report", help="Give the whole report as JSON.")] = False,
    include_deprecated: Annotated[
        bool, typer.Option("--include-deprecated", help="Keep OpenAPI's deprecated operations.")
    ] = False,
) -> None:
    """Print the tools trimmed, in the input's own shape. What went is listed on stderr."""
    check_named(paths, connect, imports)
    documents = [read_document(file) for path in paths or () for file in find_files(path)]
    if write:
        refuse_uneditable("--write", documents, connect, imports)
        # The variable may have been set for a server, and must not cost the files their prose.
        if (source := context.get_parameter_source("rewrites")) and source.name == "ENVIRONMENT":
            rewrites = None
    rewritten = load_rewrites(rewrites)
    if write or (len(documents) == 1 and not (connect or imports)):
        changes, held_back = _in_own_shape(documents, level, target, write, dedupe, include_deprecated, rewritten)
    else:
        by_server = groupby(tools_from_code(connect, imports, server), attrgetter("server"))
        by_file = (document_tools(one, server, include_deprecated=include_deprecated) for one in documents)
        lists = [*by_file, *(list(tools) for _, tools in by_server)]
        trims = (trim_tools(tools, level, target, dedupe=dedupe, rewrites=rewritten) for tools in lists)
        changes, held_back = [change for trim in trims for change in trim], 0
        sys.stdout.writelines(catalog_lines(dump_tool(change.after) for change in changes))
    rewritten.warn_of_stale(change.before for change in changes)
    report = report_changes(changes, level, target, model) | {"held_back": held_back}
    print(pretty(report) if json_report else "\n".join(map(printable, _lines(report))), file=sys.stderr)


def _in_own_shape(
    documents: list[Document],
    level: TrimLevel,
    target: str | None,
    write: bool,
    dedupe: bool,
    include_deprecated: bool,
    rewrites: Rewrites,
) -> tuple[list[Change], int]:
    """All are trimmed before any is written, so that a broken file leaves the others as they were."""
    trims = [
        trim_document(document, level, target, dedupe=dedupe, include_deprecated=include_deprecated, rewrites=rewrites)
        for document in documents
    ]
    if write:
        write_back(zip(documents, (trimmed.text for trimmed in trims), strict=True))
    else:
        text = printable_json(trims[0].text) if isinstance(documents[0].parsed, JsonText) else trims[0].text
        sys.stdout.buffer.write(text.encode())  # as it is, whatever the terminal's encoding and line ends
        sys.stdout.flush()
    return [change for trimmed in trims for change in trimmed.changes], sum(trimmed.held_back for trimmed in trims)


def _lines(report: Json) -> Iterator[str]:
    for change in report["changes"]:
        yield f"{change['id']}: {change['tokens_before']:,} -> {change['tokens_after']:,} tokens"
        if keywords := Counter(one["kind"] for one in change["removed"] if one["kind"] not in (*_PROSE, "rewritten")):
            yield f"  removed {', '.join(f'{kind} x{count}' for kind, count in keywords.items())}"
        if count := sum(one["kind"] == "rewritten" for one in change["removed"]):
            yield f"  rewrote {plural(count, 'description')}"
        for one in change["removed"]:
            yield from [f"  removed {one['kind']} at {one['path']}: {one['text']}"] if one["kind"] in _PROSE else ()
        for one in change["repairs"]:
            yield f"  repaired for {report['target']} at {one['path']}: {one['message']}"
    if report["held_back"]:
        yield f"Left {plural(report['held_back'], 'removal')} undone, in text that YAML anchors share."
    before, after = report["tokens_before"], report["tokens_after"]
    unit = f"tokens of {report['model']}" if report["model"] else "tokens"
    yield f"{report['level']}: {before:,} -> {after:,} {unit}, {1 - after / before if before else 0:.1%} saved"
