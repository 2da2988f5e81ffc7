"""Where the tokens go: by server, by tool and by field."""

from dataclasses import dataclass, replace
from itertools import accumulate

from toolbudget.lint.rule import LintedCatalog, LintedTool
from toolbudget.lint.size import json_tokens, tool_tokens
from toolbudget.walk import copy_json, walk


@dataclass(frozen=True)
class Row:
    """The tokens of a tool, a server or the whole catalog. The four fields add up to `tokens`.

    Example:
        >>> (row,) = lint_tools([Tool("cancel", "Cancel an order.")]).tokens.tools
        >>> row.name, row.enums, row.description + row.structure == row.tokens
        ('cancel', 0, True)
    """

    name: str
    tools: int
    tokens: int
    description: int
    parameter_text: int
    enums: int
    structure: int
    """Names, types and all other keywords."""


@dataclass(frozen=True)
class Breakdown:
    """Where a catalog's tokens go, by server and by tool, largest first.

    Example:
        >>> tokens = lint_tools([Tool("pay"), Tool("cancel", "Cancel an order.")]).tokens
        >>> tokens.total.tools, [row.name for row in tokens.tools]
        (2, ['cancel', 'pay'])
    """

    total: Row
    servers: list[Row]
    tools: list[Row]


def break_down(catalog: LintedCatalog) -> Breakdown:
    rows = {entry: _row(entry) for entry in catalog.entries}
    servers = [_sum(name or "", [rows[one] for one in entries]) for name, entries in catalog.by_server.items()]
    return Breakdown(_sum("total", servers), _largest_first(servers), _largest_first(list(rows.values())))


def _row(entry: LintedTool) -> Row:
    if entry.settings.model:
        return _billed_row(entry)
    own, *inner = (text for _, text in entry.descriptions)
    description, text, enums = (json_tokens(part) if part else 0 for part in (own, inner, entry.enums))
    return Row(entry.tool.id, 1, entry.tokens, description, text, enums, entry.tokens - description - text - enums)


def _billed_row(entry: LintedTool) -> Row:
    """A model bills only some of the JSON, so a field costs what taking it out saves."""
    tool = replace(entry.tool, description="", schema=copy_json(entry.tool.schema))
    sizes = [entry.tokens, tool_tokens(tool, entry.settings.model)]
    for keyword in ("description", "enum"):
        removed = [node.pop(keyword) for _, node in walk(tool.schema) if keyword in node]
        sizes.append(tool_tokens(tool, entry.settings.model) if removed else sizes[-1])
    whole, no_description, no_text, structure = accumulate(sizes, min)
    return Row(tool.id, 1, whole, whole - no_description, no_description - no_text, no_text - structure, structure)


def _sum(name: str, rows: list[Row]) -> Row:
    columns = ("tools", "tokens", "description", "parameter_text", "enums", "structure")
    return Row(name, *(sum(getattr(row, column) for row in rows) for column in columns))


def _largest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row.tokens)
