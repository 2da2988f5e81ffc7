"""The three tools that stand in for a whole catalog over MCP, and how their calls are read and answered."""

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from toolbudget import effects
from toolbudget.catalog import Catalog
from toolbudget.conversation.finder import FIND_TOOLS, finder_naming, finder_tool, note_on
from toolbudget.errors import ToolCallError
from toolbudget.formats.arguments import parse_arguments
from toolbudget.formats.write import write_entry
from toolbudget.lint.json_out import compact
from toolbudget.providers.mcp import DESCRIPTION_CUT, MCP, SCHEMA_KEY
from toolbudget.selection.prepared_catalog import PreparedCatalog
from toolbudget.selection.result import Found
from toolbudget.tool import Json, Tool

CALL_READ_TOOL, CALL_TOOL = "call_read_tool", "call_tool"
FIXED_NAMES = (FIND_TOOLS, CALL_READ_TOOL, CALL_TOOL)
_FOUND_CHARS = 40_000  # about 10,000 tokens; clients cut results off at a little over twice that
_INSTRUCTIONS_CHARS = 10_000
_CALL_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The name that find_tools gave."},
        "arguments": {"type": "object", "additionalProperties": True, "description": "As its inputSchema says."},
    },
    "required": ["name"],
}


def fixed_tools(servers: Iterable[str], tools: Sequence[Tool] = ()) -> list[Json]:
    """Their annotations are what a client's approval prompts go by. The search names `tools` if they are few enough."""
    finder = finder_tool(servers)
    if tools and len(naming := finder_naming(tools).description) <= DESCRIPTION_CUT:
        finder = replace(finder, description=naming)  # it can still list them, with what each does
    return [
        write_entry(finder, MCP) | {"annotations": {"readOnlyHint": True, "openWorldHint": False}},
        {
            "name": CALL_READ_TOOL,
            "description": "Call a read-only tool that find_tools returned. It refuses any that may change something.",
            SCHEMA_KEY: _CALL_SCHEMA,
            "annotations": {"readOnlyHint": True, "destructiveHint": False},
        },
        {
            "name": CALL_TOOL,
            "description": "Call a tool that find_tools returned and that may create, change or delete something.",
            SCHEMA_KEY: _CALL_SCHEMA,
            "annotations": {"readOnlyHint": False, "destructiveHint": True},
        },
    ]


def is_read_only(tool: Tool) -> bool:
    """Its server must say so and its own words must not deny it, since a mistake would skip the user's approval."""
    hints = tool.extras.get("annotations")
    return isinstance(hints, dict) and hints.get("readOnlyHint") is True and effects.is_read_only(tool)


def describe_found(
    prepared: PreparedCatalog,
    matches: Found[str],
    needed_first: Mapping[str, Sequence[str]] = {},
    page: str = "",
    missing: Mapping[str, str] | None = None,
    warning: str | None = None,
    instructions: Mapping[str, str] | None = None,
) -> str:
    """The answer to `find_tools`. `missing` gives the reason for each server that could not be searched."""
    found: list[Json] = []
    left_out = []
    catalog, room = prepared.catalog, _FOUND_CHARS
    for tool in (catalog.by_id[id] for id in with_needed_first(matches, needed_first) if id in catalog.by_id):
        trimmed = prepared.rewrites.trim(tool, "lossless").tool
        entry: Json = {
            "name": tool.id,
            "call_with": CALL_READ_TOOL if is_read_only(tool) else CALL_TOOL,
            "description": trimmed.description,
            SCHEMA_KEY: trimmed.schema,
        }
        if first := needed_first.get(tool.id):
            entry["often_needs_first"] = first
        size = len(compact(entry))
        if found and size > room:
            left_out.append(tool.id)
        else:
            found.append(entry)
            room -= size
    more = f"These match too; search for one by name to see it: {', '.join(left_out)}" if left_out else ""
    note = f"{more} {note_on(found, matches.unmatched, page)}".strip()
    extra = _instructions_field(instructions or {}) | {"note": note, "missing_servers": missing, "warning": warning}
    return compact({"tools": found} | {key: value for key, value in extra.items() if value})


def instructions_block(instructions: Mapping[str, str]) -> Json:
    """For the end of a result that no search came before."""
    return {"type": "text", "text": compact(_instructions_field(instructions))}


def with_needed_first(matches: Sequence[str], needed_first: Mapping[str, Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(chain(matches, *needed_first.values())))


def read_call(caller: str, arguments: Json | None) -> tuple[str, Json]:
    """The name and arguments inside a call of `call_tool` or `call_read_tool`."""
    arguments = arguments or {}
    name, stray = arguments.get("name"), sorted(arguments.keys() - {"name", "arguments"})
    if not isinstance(name, str) or not name.strip() or stray:
        # Dropping a misplaced key, such as `dry_run`, would change what the call does.
        raise ToolCallError(
            f'{caller} takes {{"name": "a name from find_tools", "arguments": {{...}}}}'
            + (f"; move {', '.join(stray):.200} into arguments" if stray else "")
        )
    if isinstance(given := arguments.get("arguments"), dict):  # its nesting is checked with its schema, off the loop
        return name.strip(), given
    parsed = parse_arguments(given, f"{name:.100}")
    try:
        json.dumps(parsed, ensure_ascii=False).encode()
    except UnicodeEncodeError:  # no transport can send it, and trying would end the connection
        raise ToolCallError(f"the arguments of {name:.100} hold half of a surrogate pair; write it whole") from None
    return name.strip(), parsed


def may_call(caller: str, tool: Tool) -> bool:
    return caller != CALL_READ_TOOL or is_read_only(tool)


def check_call(prepared: PreparedCatalog, caller: str, tool: Tool, arguments: Json | None) -> Json:
    """The arguments to pass on, or an error that tells the model what to send instead."""
    if not may_call(caller, tool):
        raise ToolCallError(f"{tool.id} is not known to be read-only, so it was not called; use {CALL_TOOL}")
    try:
        return prepared.resolve(tool, arguments).arguments
    except ToolCallError as error:
        schema = compact(prepared.rewrites.trim(tool, "lossless").tool.schema)
        raise ToolCallError(f"{error}. It was not called. Its inputSchema: {schema:.{_FOUND_CHARS}}") from None


def unknown_tool(name: str, catalog: Catalog) -> str:
    close = difflib.get_close_matches(name[:100], list(catalog.by_id)[:5_000], n=1, cutoff=0.8)
    hint = f"did you mean {close[0]}? If not, use {FIND_TOOLS}" if close else f"use {FIND_TOOLS}"
    return f"no tool is named {name!r:.100}; {hint}"


def _instructions_field(instructions: Mapping[str, str]) -> Json:
    return {"server_instructions": {server: text[:_INSTRUCTIONS_CHARS] for server, text in instructions.items()}}
