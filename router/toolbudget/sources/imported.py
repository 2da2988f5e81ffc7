"""Tools from `module:attribute`. This runs the module's code, so only an explicit flag may lead here."""

import asyncio
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from toolbudget.errors import LoadError, ToolbudgetError
from toolbudget.sources.load import iter_tools
from toolbudget.tool import Origin, Pointer, Tool


@dataclass(frozen=True)
class CodeSource:
    name: str
    first_line: int | None = None

    def line(self, pointer: Pointer) -> int | None:
        return self.first_line


def import_tools(target: str) -> list[Tool]:
    """The attribute is a function, a pydantic model, a tool dict, a framework's tool, a list of those, or a server."""
    module_name, _, attribute = target.partition(":")
    if module_name.endswith(".py") and Path(module_name).is_file():
        module_name = ".".join(Path(os.path.relpath(module_name)).with_suffix("").parts)
    if not (module_name and attribute):
        raise LoadError(f"{target!r}: write module:attribute, such as my_agent.tools:TOOLS")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):  # stdout is for the report
            module = import_module(module_name)
            fallback = CodeSource(target)
            return [
                replace(tool, origin=Origin(_source_of(item) or fallback, ()))
                for item in _items(attrgetter(attribute)(module))
                for tool in iter_tools(item, module_name.rpartition(".")[2])
            ]
    except ToolbudgetError as error:
        raise LoadError(f"{target}: {error}") from None
    except (Exception, SystemExit) as error:
        raise LoadError(f"{target}: importing it raised {type(error).__name__}: {error}") from None


def _items(value: Any) -> Iterator[Any]:
    if hasattr(value, "list_tools"):  # an MCP server
        listed = value.list_tools()
        value = asyncio.run(listed) if inspect.iscoroutine(listed) else listed
    yield from value if isinstance(value, list | tuple) else [value]


def _source_of(item: Any) -> CodeSource | None:
    code = getattr(item, "fn", None) or getattr(item, "func", None) or item
    try:
        return CodeSource(os.path.relpath(inspect.getfile(inspect.unwrap(code))), inspect.getsourcelines(code)[1])
    except (TypeError, OSError):
        return None
