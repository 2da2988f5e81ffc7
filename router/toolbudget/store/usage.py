"""Usage records from every replica, so that alerts count them all."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import select

from toolbudget.budget.usage import UsageRecord
from toolbudget.store.database import Database
from toolbudget.store.tables import usage


def add_usage(database: Database, registry: str, records: Sequence[UsageRecord]) -> None:
    now = time.time()
    rows = [{"registry": registry, "received": now, "record": record.model_dump_json()} for record in records]
    if rows:
        with database.writing() as connection:
            connection.execute(usage.insert(), rows)


def read_usage(database: Database, registry: str, latest: int) -> list[UsageRecord]:
    """Oldest first. A record with no time of its own has the time that it arrived."""
    query = select(usage.c.received, usage.c.record).where(usage.c.registry == registry)
    with database.reading() as connection:
        rows = connection.execute(query.order_by(usage.c.id.desc()).limit(latest)).all()
    records = []
    for received, text in reversed(rows):
        records.append(record := UsageRecord.model_validate_json(text))
        record.time = record.time or datetime.fromtimestamp(received, UTC)
    return records


def last_usage(database: Database, registry: str) -> int:
    """The serial number of the newest record."""
    with database.reading() as connection:
        newest = select(usage.c.id).where(usage.c.registry == registry).order_by(usage.c.id.desc()).limit(1)
        return int(connection.scalar(newest) or 0)


def forget_usage(database: Database, days: float) -> None:
    with database.writing() as connection:
        connection.execute(usage.delete().where(usage.c.received < time.time() - days * 86_400))
