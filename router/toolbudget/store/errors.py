"""What can go wrong with a stored registry."""

from toolbudget.errors import InputError, ToolbudgetError
from toolbudget.tool import Json


class StoreError(ToolbudgetError):
    """The database cannot be used as it is."""


class UnavailableError(StoreError):
    """The database is down, full or busy, or a registry is still being indexed. Trying again may work."""


class NotFoundError(InputError):
    """There is no such registry, tool or key."""


class ConflictError(InputError):
    """The change contradicts what is there."""


class StaleError(InputError):
    """The caller's ETag is not the current one."""


class ForbiddenError(InputError):
    """The caller's key does not allow it."""


class PolicyError(InputError):
    """A registry's lint policy refuses some tools."""

    def __init__(self, message: str, findings: list[Json]) -> None:
        super().__init__(message)
        self.findings = findings
