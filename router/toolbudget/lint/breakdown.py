"""Where the tokens go: by server, by tool and by field."""

from dataclasses import dataclass

from toolbudget.lint.rule import Catalog, Entry
from toolbudget.lint.size import json_tokens


@dataclass(frozen=True)
class Row:
    """The tokens of a tool, a server or the whole catalog. The four fields add up to `tokens`."""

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
    """Largest first."""

    total: Row
    servers: list[Row]
    tools: list[Row]


def break_down(catalog: Catalog) -> Breakdown:
    rows = {entry: _row(entry) for entry in catalog.entries}
    servers = [_sum(name or "", [rows[one] for one in entries]) for name, entries in catalog.by_server.items()]
    return Breakdown(_sum("total", servers), _largest_first(servers), _largest_first(list(rows.values())))


def _row(entry: Entry) -> Row:
    own, *inner = (text for _, text in entry.descriptions)
    enums = [node["enum"] for _, node in entry.nodes if "enum" in node]
    fields = [json_tokens(part) if part else 0 for part in (own, inner, enums)]
    return Row(entry.tool.id, 1, entry.tokens, *fields, structure=entry.tokens - sum(fields))  # type: ignore[misc]


def _sum(name: str, rows: list[Row]) -> Row:
    columns = ("tools", "tokens", "description", "parameter_text", "enums", "structure")
    return Row(name, *(sum(getattr(row, column) for row in rows) for column in columns))


def _largest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row.tokens)
