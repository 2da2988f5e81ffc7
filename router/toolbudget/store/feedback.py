"""Requests that callers labelled with the right tools. This is the only place where a query is kept."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, func, select

from toolbudget.catalog import Filter
from toolbudget.config import MAX_QUERY_CHARS
from toolbudget.errors import LimitError, SelectionError
from toolbudget.formats.messages import read_messages
from toolbudget.sources.labelled import read_labelled
from toolbudget.store.registry import Registry
from toolbudget.store.tables import feedback, weights
from toolbudget.tool import Json

MAX_ROWS, MAX_UNDONE_ROWS = 100_000, 1_000
"""In one request."""


def clean_row(value: Any, where: str) -> Json:
    """A valid row, less the keys that training does not read."""
    row = read_labelled(value, where)
    if len(row.query) > MAX_QUERY_CHARS:
        raise LimitError(f"{where}: the query is longer than {MAX_QUERY_CHARS:,} characters")
    read_messages(row.messages)
    return {"query": row.query, "needs": row.needs} | ({"messages": row.messages} if row.messages else {})


def label_rows(values: Sequence[Any], registry: Registry, within: Filter | None) -> list[Json]:
    """Rows that name each tool by its id, which stays right when a namesake is added."""
    find = registry.view(within).catalog.find
    return _with_ids(values, lambda name: find(name).id, MAX_ROWS)


def rows_to_undo(values: Sequence[Any], registry: Registry, within: Filter | None) -> list[Json]:
    """A row may name a tool that is gone by now. To a key with a filter, that must look the same as a hidden one."""
    catalog = registry.view(within).catalog

    def id_of(name: str) -> str:
        return catalog.find(name).id if within or catalog.look_up(name) else name

    return _with_ids(values, id_of, MAX_UNDONE_ROWS)


def _with_ids(values: Sequence[Any], id_of: Callable[[str], str], most: int) -> list[Json]:
    if len(values) > most:
        raise LimitError(f"send at most {most:,} rows at once, not {len(values):,}")
    rows = [clean_row(value, f"rows[{at}]") for at, value in enumerate(values)]
    for at, row in enumerate(rows):
        try:
            row["needs"] = [list(map(id_of, need)) for need in row["needs"]]
        except SelectionError as error:
            raise SelectionError(f"rows[{at}]: {error}") from None
    return rows


def add_feedback(connection: Connection, owner: str, rows: Sequence[Json]) -> None:
    if rows:
        connection.execute(feedback.insert(), [{"registry": owner, "row": json.dumps(row)} for row in rows])


def remove_feedback(connection: Connection, owner: str, rows: Sequence[Json]) -> int:
    """Delete the latest copy of each row, with any weights that were learned from it. The number that were there."""
    wanted, ids = Counter(map(json.dumps, rows)), list[int]()
    query = select(feedback.c.id, feedback.c.row).where(feedback.c.registry == owner, feedback.c.row.in_(wanted))
    for id, row in connection.execute(query.order_by(feedback.c.id.desc())).all():
        if wanted[row]:
            wanted[row] -= 1
            ids.append(id)
    if ids:
        connection.execute(feedback.delete().where(feedback.c.id.in_(ids)))
        connection.execute(weights.delete().where(weights.c.registry == owner, weights.c.last_feedback >= min(ids)))
    return len(ids)


def replace_feedback(connection: Connection, owner: str, rows: Sequence[Json]) -> None:
    """What was learned from the old rows goes with them."""
    for table in (feedback, weights):
        connection.execute(table.delete().where(table.c.registry == owner))
    add_feedback(connection, owner, rows)


def read_feedback(connection: Connection, owner: str, latest: int | None = None) -> dict[int, Json]:
    """By serial number, oldest first."""
    query = select(feedback.c.id, feedback.c.row).where(feedback.c.registry == owner)
    found = connection.execute(query.order_by(feedback.c.id.desc()).limit(latest)).all()
    return {id: json.loads(row) for id, row in reversed(found)}


def count_feedback(connection: Connection, owner: str, after: int = 0) -> int:
    return connection.scalar(select(func.count()).where(feedback.c.registry == owner, feedback.c.id > after)) or 0
