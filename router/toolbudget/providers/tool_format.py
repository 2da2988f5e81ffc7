"""How a provider writes a tool, as data that each provider's folder fills in."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from toolbudget.tool import Json, Pointer

FormatName = Literal["openai", "openai-responses", "anthropic", "gemini", "bedrock", "mcp"]
"""The shape of a provider's tools and requests. `openai` is Chat Completions, and `mcp` has tools only."""


@dataclass(frozen=True)
class Repair:
    """A change to a tool without which the provider would refuse the request.

    Example:
        >>> tool = Tool("add_tags", schema={"type": "object", "properties": {"tags": {"type": "array"}}})
        >>> Router([tool]).route("add_tags").repairs("openai")["add_tags"][0].pointer
        ('properties', 'tags')
    """

    kind: str
    pointer: Pointer
    message: str
    is_in_schema: bool = True
    """Whether `pointer` starts at the schema of the arguments, and not at the tool."""

    @property
    def place(self) -> Pointer:
        return ("schema", *self.pointer) if self.is_in_schema else self.pointer


Repairer = Callable[[Json], Iterator[Repair]]
ListRepairer = Callable[[list[Json]], Iterator[tuple[int, Repair]]]
"""Edits entries in place where they are refused only in combination, and says which one it changed."""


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
    name: FormatName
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
    declared_in: tuple[str, ...] = ()
    """The keys of an entry that holds many definitions, each of which is then in this shape."""
    listed_in: tuple[str, ...] = ()
    """Other keys than `tools` under which a saved request has its tools."""
    needs_root_type: bool = False
    """Whether it refuses a schema that does not say that it is an object."""
    refused_only_in_dialect: tuple[str, ...] = ()
    """Kinds of repair whose refusal is on record only under `dialect_key`."""
    takes_type_lists: bool = False
    """Whether every model behind it takes a list under `type`."""
    dialect_key: str | None = None
    """The key under which a schema is in a dialect of the provider's own."""
    extras_repairs: tuple[Repairer, ...] = ()
    """Repairs of the keys that only this format has."""
    as_written: Callable[[Json], Iterator[Repair]] = lambda entry: iter(())
    """What is refused in an entry as its file has it, and is mended by reading it and writing it again."""

    def is_strict(self, entry: Json) -> bool:
        """Whether an entry, or a tool's extras, asks the provider to hold the model to the schema."""
        return any(place.get("strict") is True for place in self._places(entry))

    def turn_strict_off(self, entry: Json) -> None:
        for place in self._places(entry):
            place |= {"strict": False} if "strict" in place else {}

    def _places(self, entry: Json) -> list[Json]:
        return [place for place in (entry, entry.get(self.wrapper or "")) if isinstance(place, dict)]
