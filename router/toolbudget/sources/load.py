"""The one loader: paths, folders, stdin, dicts in any provider's shape, functions and pydantic models."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from toolbudget.errors import LoadError
from toolbudget.formats.read import InMemory, read_tools
from toolbudget.sources.document import JSON_SUFFIXES, STDIN, YAML_SUFFIXES, Document, read_document
from toolbudget.sources.openapi import is_openapi, openapi_tools
from toolbudget.tool import Origin, Tool
from toolbudget.walk import check_nesting, copy_json


def load_tools(*sources: Any, server: str | None = None) -> list[Tool]:
    """Load every source, or list of sources. `server` names the server of tools that name none themselves."""
    tools = [tool for source in sources for tool in iter_tools(source, server)]
    check_unique(tools)
    return tools


def iter_tools(source: Any, server: str | None = None, origin: Origin | None = None) -> Iterator[Tool]:
    """Like `load_tools` for one source, but lets two tools share an id."""
    origin = origin or Origin(InMemory(), ())
    if isinstance(source, Tool):
        yield source if source.server or not server else replace(source, server=server)
    elif isinstance(source, str | os.PathLike):
        for path in find_files(source):
            yield from document_tools(read_document(path), server)
    elif callable(source):
        from toolbudget.sources.python import tool_from_callable  # imports pydantic

        yield replace(tool_from_callable(source), server=server)
    elif hasattr(source, "model_dump"):  # an SDK's own type, whose aliases are its wire names
        yield from read_tools(source.model_dump(mode="json", by_alias=True, exclude_none=True), origin, server)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        for at, item in enumerate(source):
            # A router replacing one tool of thousands passes the rest back as they are.
            yield from (item,) if isinstance(item, Tool) and not server else iter_tools(item, server, origin.child(at))
    else:
        check_nesting(source, str(origin))
        yield from value_tools(copy_json(source), origin, server)


def value_tools(value: Any, origin: Origin, server: str | None = None) -> Iterator[Tool]:
    """The tools of a parsed value, OpenAPI included. Text in it is never taken for a path."""
    return openapi_tools(value, origin, server) if is_openapi(value) else read_tools(value, origin, server)


def document_tools(document: Document, server: str | None = None) -> list[Tool]:
    """The tools of one file, whose stem is their server unless they name another."""
    if not document.values:
        raise LoadError(f"{document.name}:1: the file is empty")
    stem = None if document.name == "<stdin>" else Path(document.name).stem
    return [
        tool
        for at, value in enumerate(document.values)
        for tool in value_tools(value, Origin(document, (at,)), server or stem)
    ]


def find_files(source: str | os.PathLike[str]) -> list[str | Path]:
    """A file itself, or the JSON, JSON Lines and YAML files under a folder, less hidden ones."""
    if source == STDIN:
        return [STDIN]
    path = Path(source).expanduser()
    if not os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises on a name that is too long)
        return [path]
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in JSON_SUFFIXES + YAML_SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.name != "toolbudget-baseline.json"  # the linter's own record
        and file.is_file()
    )
    if not files:
        raise LoadError(f"{path}: the folder holds no .json, .jsonl or .yaml file")
    return list(files)


def check_unique(tools: Iterable[Tool]) -> None:
    seen: dict[str, Tool] = {}
    for tool in tools:
        if tool.id in seen:
            first = seen[tool.id].origin
            raise LoadError(
                f"{f'{tool.origin}: ' if tool.origin else ''}two tools have the id {tool.id!r}"
                f"{f' (the first is at {first})' if first else ''}; rename one, or give it another server"
            )
        seen[tool.id] = tool
