"""The alerts of a registry, from the usage that all replicas have stored."""

from contextlib import suppress

from toolbudget.budget.alerts import RECENT_REQUESTS, Alert, find_alerts
from toolbudget.budget.shares import Budget
from toolbudget.store.database import Database
from toolbudget.store.errors import UnavailableError
from toolbudget.store.usage import last_usage, read_usage

LOOK_BACK = 3 * RECENT_REQUESTS
"""The records before the rolling window tell what size each tool used to be."""


class Alerts:
    def __init__(self, database: Database, budget: Budget) -> None:
        self._database, self._budget = database, budget
        self._known: dict[str, tuple[int, list[Alert]]] = {}

    def active(self, registry: str) -> list[Alert]:
        """Worked out again only after new records. While the database is down, the last ones stand."""
        seen, alerts = self._known.get(registry, (0, []))
        with suppress(UnavailableError):
            if (last := last_usage(self._database, registry)) != seen:
                alerts = find_alerts(read_usage(self._database, registry, LOOK_BACK), self._budget)
                self._known[registry] = last, alerts
        return alerts
