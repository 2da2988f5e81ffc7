"""Trim tools where they stand, in a file or a request, with a report of what went."""

import codecs
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from toolbudget.atomic import check_writable, write_atomically
from toolbudget.errors import InputError
from toolbudget.formats.names import name_tools
from toolbudget.formats.write import dump_operation, dump_tool, prepare, repair_extras, write_entry
from toolbudget.lint.edit import rewrite
from toolbudget.lint.json_out import pretty
from toolbudget.lint.places import in_entry, show_pointer, written_faults
from toolbudget.lint.rewrite.file import NO_REWRITES, Rewrites, trim_around
from toolbudget.lint.size import tool_tokens
from toolbudget.lint.trim import TrimLevel, trim_with_report
from toolbudget.lint.trim.dedupe import dedupe_tools
from toolbudget.lint.trim.removal import SCHEMA, Removal
from toolbudget.lint.trim.type_lists import fold_nullable
from toolbudget.providers.mcp.clients import well_formed_output
from toolbudget.providers.table import get_format, is_strict
from toolbudget.providers.tool_format import Repair
from toolbudget.sources.document import Document, parse_document
from toolbudget.sources.json_text import JsonText
from toolbudget.sources.load import document_tools
from toolbudget.sources.openapi import OperationSource, is_openapi
from toolbudget.tool import Json, Pointer, Tool, is_same_json


@dataclass(frozen=True)
class Change:
    """What a trim, and the repairs for a target, did to one tool."""

    before: Tool
    after: Tool
    removals: tuple[Removal, ...]
    repairs: tuple[Repair, ...] = ()

    def to_json(self, model: str | None = None) -> Json:
        return {
            "id": self.before.id,
            "tokens_before": tool_tokens(self.before, model),
            "tokens_after": tool_tokens(self.after, model),
            "removed": [
                {"kind": one.kind, "path": show_pointer(one.pointer), "text": "" if one.rest else one.text}
                for one in self.removals
            ],
            "repairs": [
                {"kind": one.kind, "path": show_pointer(_repair_pointer(one)), "message": one.message}
                for one in self.repairs
            ],
        }


@dataclass(frozen=True)
class TrimmedText:
    text: str
    changes: list[Change]
    held_back: int = 0
    """Removals that were not made, because YAML anchors share their text with something that needs it."""


def report_changes(changes: Sequence[Change], level: TrimLevel, target: str | None, model: str | None = None) -> Json:
    rows = [change.to_json(model) for change in changes]
    totals = {key: sum(row[key] for row in rows) for key in ("tokens_before", "tokens_after")}
    return {
        "level": level,
        "target": target,
        "model": model,
        **totals,
        "changes": [row for row in rows if row["removed"] or row["repairs"]],
    }


def _repair_pointer(repair: Repair) -> tuple[str | int, ...]:
    return ("name",) if repair.kind == "tool-name" else repair.place


def trim_tools(
    tools: Sequence[Tool],
    level: TrimLevel,
    target: str | None = None,
    *,
    dedupe: bool = False,
    rewrites: Rewrites = NO_REWRITES,
) -> list[Change]:
    shape = get_format(target) if target else None
    names = name_tools(list({tool.id: tool for tool in tools}.values()), shape.tool_names) if shape else {}
    changes = []
    for tool in tools:
        trimmed = rewrites.trim(tool, level)
        change = Change(tool, trimmed.tool, trimmed.removals)
        if shape:
            prepared = prepare(trimmed.tool, shape, names[tool.id])
            renamed = [Repair("tool-name", (), f"renamed the tool to {names[tool.id]}")] * (names[tool.id] != tool.name)
            folded = fold_nullable(prepared.tool.schema) if shape.takes_type_lists and not is_strict(tool) else ()
            # The tool stays in its own shape, so its output schema must be valid even if the target never sees it.
            after, mended = repair_extras(prepared.tool, [well_formed_output])
            repairs = (*renamed, *prepared.repairs, *mended, *written_faults(tool, shape))
            change = Change(tool, after, (*trimmed.removals, *folded), repairs)
        changes.append(change)
    if not dedupe:
        return changes
    return [
        replace(change, after=noted.tool, removals=change.removals + noted.removals)
        for change, noted in zip(changes, dedupe_tools([change.after for change in changes]), strict=True)
    ]


def trim_in_place(
    values: Any,
    tools: Sequence[Tool],
    level: TrimLevel,
    target: str | None = None,
    *,
    dedupe: bool = False,
    rewrites: Rewrites = NO_REWRITES,
) -> tuple[Any, list[Change]]:
    """`values` with `tools`, which were read from it, trimmed. OpenAPI becomes an MCP tool list.

    `values` is left as it is, and shares with the result all that did not change.
    """
    changes = trim_tools(tools, level, target, dedupe=dedupe, rewrites=rewrites)
    if any(tool.origin and isinstance(tool.origin.source, OperationSource) for tool in tools):
        entries = [write_entry(one.after, get_format("mcp")) | dump_operation(one.after) for one in changes]
        return {"tools": entries}, changes
    draft = _Draft(values)
    for change in changes:
        if change.before.origin:
            _put_back(draft, change.before.origin.pointer, change, level, rewrites)
    return draft.root, changes


class _Draft:
    """A value whose parts are copied only when they are to be edited."""

    def __init__(self, original: Any) -> None:
        self._original, self.root = original, original.copy()

    def editable(self, pointer: Pointer) -> Any:
        original, part = self._original, self.root
        for step in pointer:
            original = original[step]
            if part[step] is original:
                part[step] = original.copy()
            part = part[step]
        return part


def _put_back(draft: _Draft, at: Pointer, change: Change, level: TrimLevel, rewrites: Rewrites) -> None:
    before, after, entry = change.before, change.after, draft.editable(at)
    if not all(repair.is_in_schema for repair in change.repairs):
        mended = dump_tool(replace(after, server=entry.get("server")))
        for stale in entry.keys() - mended.keys():
            del entry[stale]
        entry.update(mended)
        return
    definition = draft.editable((*at, *in_entry(entry, before, ("name",))[:-1]))
    definition["name"] = after.name
    if after.description != before.description:
        definition["description"] = after.description
    shape = get_format(before.format)
    if is_strict(before) and not is_strict(after):
        shape.turn_strict_off(entry)
    if is_same_json(after.schema, before.schema):
        return
    *steps, key = in_entry(entry, before, SCHEMA)
    holder, schema = draft.editable((*at, *steps)), after.schema
    found = rewrites.find(before)
    is_only_trimmed = shape.dialect_key and not change.repairs and schema == rewrites.trim(before, level).tool.schema
    if is_only_trimmed and (not found or found.fits(holder[key])):
        # Stay in the dialect that the file is written in.
        own = replace(before, schema=holder[key])
        schema = (trim_around(own, found.after, level) if found else trim_with_report(own, level)).tool.schema
    elif key == shape.dialect_key:  # which cannot hold what repairs and notes made of the schema
        del holder[key]
        key = shape.schema_at[0][0]
    holder[key] = schema


def trim_document(
    document: Document,
    level: TrimLevel,
    target: str | None = None,
    *,
    dedupe: bool = False,
    include_deprecated: bool = False,
    rewrites: Rewrites = NO_REWRITES,
) -> TrimmedText:
    tools = document_tools(document, include_deprecated=include_deprecated)
    values, changes = trim_in_place(document.values, tools, level, target, dedupe=dedupe, rewrites=rewrites)
    if not isinstance(values, list):
        return TrimmedText(f"{pretty(values)}\n", changes)
    text = rewrite(document, values)
    if isinstance(document.parsed, JsonText):
        return TrimmedText(text, changes)
    written = parse_document(text, document.name)
    if json.dumps(written.values, sort_keys=True) == json.dumps(values, sort_keys=True):
        return TrimmedText(text, changes)
    made = list(_partly_made(changes, document_tools(written), level, document.name, rewrites))
    return TrimmedText(text, made, sum(len(one.removals) for one in changes) - sum(len(one.removals) for one in made))


def _partly_made(
    changes: list[Change], written: list[Tool], level: TrimLevel, name: str, rewrites: Rewrites
) -> Iterator[Change]:
    """Check that what YAML anchors held back is only more of the same trim, and leave it out of the report."""
    for change, tool in zip(changes, written, strict=True):
        rest = rewrites.trim(tool, level)
        if (rest.tool.name, rest.tool.description, rest.tool.schema) != (
            change.after.name,
            change.after.description,
            change.after.schema,
        ):
            raise InputError(f"{name}: {tool.name} shares text through YAML anchors, and cannot be edited on its own")
        left = Counter(one.pointer for one in rest.removals)
        yield replace(change, after=tool, removals=tuple(one for one in change.removals if not left[one.pointer]))


def can_write(document: Document) -> bool:
    """Whether its tools stand in it as they are, unlike those that are built from an OpenAPI document."""
    return document.name != "<stdin>" and not any(map(is_openapi, document.values))


def write_back(edits: Iterable[tuple[Document, str]]) -> None:
    """Give each document its new text. If one of those that change is read-only, none is written."""
    changed = {Path(document.name).expanduser(): text for document, text in edits if text != document.text}
    for path in changed:
        check_writable(path)
    for path, text in changed.items():
        with path.open("rb") as file:
            encoding: str = json.detect_encoding(start := file.read(4))
        # Python would write this machine's byte order, whichever the file had.
        if is_big_endian := start.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
            encoding += "-be"
        write_atomically(path, ("\ufeff" * is_big_endian + text).encode(encoding))
