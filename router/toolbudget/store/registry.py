"""One version of a registry, as a process holds it in memory."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from toolbudget.catalog import Filter
from toolbudget.errors import InputError
from toolbudget.router import Router
from toolbudget.router.scope import Scope
from toolbudget.selection.result import Selection
from toolbudget.shared_options import pins_and_filter
from toolbudget.store.errors import NotFoundError
from toolbudget.store.policy import LintPolicy
from toolbudget.store.view import View
from toolbudget.tool import Tool

DEFAULT_REGISTRY = "default"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"


class Entry(NamedTuple):
    tool: Tool
    digest: str = ""
    """Of the stored definition, and the key of its row."""
    position: int = 0


@dataclass(frozen=True)
class Registry:
    name: str
    version: str
    """Changes with every write, and is the ETag."""
    router: Router
    entries: dict[str, Entry]
    """By id, in order."""
    policy: LintPolicy = field(default_factory=LintPolicy)
    files: str | None = None
    """Stands for the paths of a registry that is served from files, and is therefore read-only."""
    weights: str | None = None
    """The version of the router's learned weights."""
    pinned: tuple[str, ...] = ()
    """The ids that the operator has pinned."""

    def route(self, *, within: Filter | None, **options: Any) -> Selection:
        """The operator's pins give way to the filters of a key and of a request, since a caller cannot unpin."""
        if self.pinned:
            pinned, filter = pins_and_filter(options)
            options["pinned"] = (*(id for id in self.pins(within) if filter.allows(self.entries[id].tool)), *pinned)
        return self.router.route(within=within, **options)

    def pins(self, within: Filter | None) -> list[str]:
        return [id for id in self.pinned if not within or within.allows(self.entries[id].tool)]

    def scope(self, within: Filter | None) -> Scope:
        """The tools that can be sent: those that the key sees, less those that the operator excludes."""
        return self.router.snapshot.scope(self.router.settings.filters, within)

    @property
    def owner(self) -> str:
        """What its feedback and weights are kept under. Files never share them with a stored registry."""
        return self.files or self.name

    def view(self, within: Filter | None) -> View:
        if within not in self._views:
            self._views[within] = View(self.router.snapshot.catalog, self.version, self.policy, within)
        return self._views[within]

    @cached_property
    def _views(self) -> dict[Filter | None, View]:
        return {}

    def tools(self, within: Filter | None = None) -> Sequence[Tool]:
        return self.view(within).catalog.tools

    def tool(self, id: str, within: Filter | None = None) -> Tool:
        entry = self.entries.get(id)
        if not entry or (within and not within.allows(entry.tool)):
            raise NotFoundError(f"the registry {self.name!r} has no tool with the id {id!r:.100}")
        return entry.tool


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"a registry's name is 1 to 64 letters, digits and ._-, not {name!r:.80}")
