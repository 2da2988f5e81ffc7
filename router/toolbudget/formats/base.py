"""What every provider's shape has in common, as data that each provider's file fills in."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from toolbudget.tool import Json, Pointer, Tool


@dataclass(frozen=True)
class Repair:
    """A change to a schema without which the provider would refuse the request."""

    kind: str
    pointer: Pointer
    message: str


class Part(NamedTuple):
    """One block of a message. `other` is media, reasoning or anything else without plain text; `name` says which."""

    kind: Literal["text", "call", "result", "other"]
    text: str = ""
    name: str = ""
    call_id: str = ""
    arguments: Any = None
    content: Any = None
    """A result's payload, as the provider wrote it."""


Repairer = Callable[[Json], Iterator[Repair]]
ListRepairer = Callable[[list[Json]], Iterator[tuple[int, Repair]]]
"""Edits entries in place where only their company is refused, and says which one it changed."""


@dataclass(frozen=True)
class NameRule:
    """The names that a provider accepts, as regular-expression character classes."""

    characters: str
    length: int
    first: str = ""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(f"[{self.first or self.characters}][{self.characters}]{{0,{self.length - 1}}}")


@dataclass(frozen=True)
class Format:
    name: str
    matches: Callable[[Json], bool]
    """Whether an entry of a tool list is a function tool in this shape."""
    schema_at: tuple[tuple[str, ...], ...]
    """Where the schema may stand in the definition; it is written at the first."""
    tool_names: NameRule
    repairs: tuple[Repairer, ...]
    wrapper: str | None = None
    """The key that holds the definition, where the entry is not the definition itself."""
    entry_type: str | None = None
    defaults: tuple[tuple[str, Any], ...] = ()
    parameter_names: NameRule | None = None
    max_tools: int | None = None
    strict_faults: Callable[[Json], Iterator[tuple[Pointer, str]]] = lambda schema: iter(())
    """What in a schema the provider refuses when the tool is `strict`."""
    list_repairs: tuple[ListRepairer, ...] = ()
    read_schema: Callable[[Json], Json] = lambda schema: schema
    wrap: Callable[[list[Json]], list[Json]] = lambda entries: entries
    """Turns entries into the value of the request's `tools`."""
    read_part: Callable[[Json], Part | None] = lambda block: None
    forced_names: Callable[[Json], list[Any] | None] = lambda choice: None
    """The tools that a `tool_choice` names, or None if it is not in this shape."""


def is_strict(tool: Tool) -> bool:
    """Whether the tool asks its provider to hold the model to its schema, in the entry or under its wrapper."""
    places = (tool.extras, tool.extras.get("function"), tool.extras.get("toolSpec"))
    return any(isinstance(place, dict) and place.get("strict") is True for place in places)
