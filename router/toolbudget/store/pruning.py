"""Delete the vectors that no stored tool has needed for a while: those of old texts, and of earlier encoders."""

import time
from collections.abc import Mapping, Sequence

from sqlalchemy import select

from toolbudget.store.database import Database, in_chunks
from toolbudget.store.live import Registries
from toolbudget.store.rows import read_versions
from toolbudget.store.tables import vectors
from toolbudget.store.vectors import StoredVectors

GRACE_DAYS = 7.0
"""Time for an upload to commit, for a change to be undone, and for replicas of another encoder to claim theirs."""


class _Noting(StoredVectors):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.asked: set[str] = set()

    def get(self, keys: Sequence[str]) -> Mapping[str, bytes]:
        self.asked.update(keys)
        return super().get(keys)


def prune_vectors(registries: Registries, grace_days: float = GRACE_DAYS) -> int:
    """Mark the unused ones, unmark those that are used again, and delete those marked long enough. Gives how many."""
    database = registries.database
    with database.reading() as connection:
        names = read_versions(connection)
    if registries.reserved in names:  # this process does not load that one, so it cannot tell what it needs
        return 0
    store = _Noting(database)
    for registry in filter(None, map(registries.refresh, names)):
        # Only indexing knows which texts a tool is embedded by.
        registries.new_router(registry.router.tools, store, lazy=True)
    now, needed = time.time(), store.asked
    with database.reading() as connection:
        marks = connection.execute(select(vectors.c.key, vectors.c.unused_since)).all()
    used_again = [key for key, since in marks if since and key in needed]
    unused = [key for key, since in marks if not since and key not in needed]
    expired = [key for key, since in marks if since and since < now - grace_days * 86_400 and key not in needed]
    mark = vectors.update().values
    steps = (mark(unused_since=None), used_again), (mark(unused_since=now), unused), (vectors.delete(), expired)
    for statement, keys in steps:
        for chunk in in_chunks(keys):
            with database.writing() as connection:  # one at a time, since SQLite has one writer
                connection.execute(statement.where(vectors.c.key.in_(chunk)))
    return len(expired)
