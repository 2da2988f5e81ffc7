"""`toolbudget export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from toolbudget.atomic import check_output, write_atomically
from toolbudget.cli.common import printable
from toolbudget.cli.source_options import Connect, Imports, Paths, ServerName, load_sources
from toolbudget.formats.write import dump_tool
from toolbudget.lint.json_out import catalog_lines
from toolbudget.plural import plural
from toolbudget.sources.document import read_document
from toolbudget.sources.load import find_files


def command(
    paths: Paths = None,
    connect: Connect = None,
    imports: Imports = None,
    server: ServerName = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the tools here.")] = None,
) -> None:
    """Print a server's tools as a file that every other command reads."""
    tools = load_sources(paths, connect, imports, server)
    lines = catalog_lines(map(dump_tool, tools))
    if not output:
        sys.stdout.writelines(lines)
        return
    servers = {tool.server for tool in tools}

    def is_earlier_export(path: Path) -> bool:
        match read_document(path).values:
            case [{"tools": list(entries), **others}] if not others:
                return all(isinstance(one, dict) and one.get("server") in [*servers] for one in entries)
        return False

    inputs = [*(file for path in paths or () for file in find_files(path)), *(connect or ())]
    check_output(output, "export of these servers", is_earlier_export, inputs)
    write_atomically(output, "".join(lines).encode())
    print(printable(f"Wrote {plural(len(tools), 'tool')} to {output}."), file=sys.stderr)
