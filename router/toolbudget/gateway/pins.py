"""Tools that the gateway lists under their own names.

A client lists tools before any server has started, and some never list again, so the last run's are remembered.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from mcp_types.methods import validate_server_result
from mcp_types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from toolbudget.catalog import Catalog
from toolbudget.errors import SelectionError
from toolbudget.formats.read import read_tools
from toolbudget.formats.write import dump_tool, prepare, write_entry
from toolbudget.gateway.remembered import cache_file, remember
from toolbudget.gateway.surface import FIXED_NAMES, is_read_only
from toolbudget.lint.rewrite.file import NO_REWRITES, Rewrites
from toolbudget.lint.trim import TrimLevel
from toolbudget.providers.mcp import MCP, SCHEMA_KEY
from toolbudget.providers.mcp.clients import OUTPUT_KEY
from toolbudget.tool import Json, Tool, is_same_definition, is_same_json

_VERSION = 1
ListLevel = Literal["none", TrimLevel]


class Pins:
    """With `list_all`, every tool is one, trimmed to that level."""

    def __init__(
        self, names: Sequence[str], config: Path, list_all: ListLevel | None = None, rewrites: Rewrites = NO_REWRITES
    ) -> None:
        self._level, self._rewrites = list_all, rewrites
        self._written: dict[str, tuple[Tool, Json]] = {}
        self.names = tuple(names)
        self.tools: dict[str, Tool] = {}
        """By the name that the client sees."""
        self.entries: list[Json] = []
        self.unmatched: dict[str, str] = {}
        """Why, for each pin that names no one tool."""
        self._file = cache_file(f"pins-v{_VERSION}", (str(config), list_all or self.names))
        self.remembered = self._recall() if names or list_all else []

    def match(self, catalog: Catalog) -> bool:
        """Look the pins up again, and say whether the client's list changed."""
        found, self.unmatched = dict(catalog.by_id) if self._level else {}, {}
        for name in self.names:
            try:
                tool = catalog.find(name)
                found[tool.id] = tool
            except SelectionError as error:
                self.unmatched[name] = str(error)
        if self._level:
            names = catalog.names(MCP.name)
        else:
            names = Catalog([*map(Tool, FIXED_NAMES), *found.values()]).names("openai")  # valid for any model
        before, self.tools = self.entries, {names[id]: tool for id, tool in found.items()}
        self._written = {name: self._write(tool, name) for name, tool in self.tools.items()}
        self.entries = [entry for _, entry in self._written.values()]
        is_changed = not is_same_json(self.entries, before)
        if is_changed and list(found.values()) != self.remembered:
            self._remember(list(found.values()))
        return is_changed

    def _write(self, tool: Tool, name: str) -> tuple[Tool, Json]:
        if (written := self._written.get(name)) and is_same_definition(tool, written[0]):  # trimming takes a while
            return written
        level, rewrites = self._level, self._rewrites
        return tool, _entry(
            rewrites.trim(tool, level).tool if level and level != "none" else rewrites.apply(tool), name
        )

    def _recall(self) -> list[Tool]:
        try:
            return list(read_tools(json.loads(self._file.read_bytes())))
        except (OSError, ValueError):
            return []

    def _remember(self, tools: list[Tool]) -> None:
        self.remembered = tools
        remember(self._file, [dump_tool(tool) for tool in tools], "pinned tools")


def _entry(tool: Tool, name: str) -> Json:
    """As its server lists it, unless a flaw in it would make a client refuse the whole list."""
    entry = write_entry(prepare(tool, MCP, name).tool, MCP)
    entry.pop("execution", None)  # where it needs a task, the gateway runs that for the client
    if isinstance(hints := entry.get("annotations"), dict) and hints.get("readOnlyHint") and not is_read_only(tool):
        entry["annotations"] = hints | {"readOnlyHint": False}  # or the client may run it without asking
    plain: Json = {key: entry[key] for key in ("name", "description", SCHEMA_KEY) if key in entry}
    for candidate in (entry, {key: value for key, value in entry.items() if key != OUTPUT_KEY}, plain):
        try:
            validate_server_result("tools/list", LATEST_HANDSHAKE_VERSION, {"tools": [candidate]})
        except ValidationError:
            continue
        return candidate
    return plain | {SCHEMA_KEY: {"type": "object"}}
