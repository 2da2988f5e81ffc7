"""A tool definition, independent of any provider's shape."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from toolbudget.formats.http_operation import HttpOperation, MergedOperations

Json = dict[str, Any]
Pointer = tuple[str | int, ...]
LINK_LISTS = ("preceded_by", "followed_by")
OWN_LISTS = ("tags", "examples", *LINK_LISTS)
"""The lists that toolbudget adds to a definition, and that no provider is sent."""
OPERATION_KEY = "http_operation"
OWN_KEYS = ("server", *OWN_LISTS, OPERATION_KEY)


class Source(Protocol):
    """Something that tools were read from."""

    @property
    def name(self) -> str: ...

    def line(self, pointer: Pointer) -> int | None: ...


@dataclass(frozen=True)
class Origin:
    """A place in a source. Its line is only worked out when asked for.

    Example:
        >>> print(load_tools("schemas/examples/billing.json")[0].origin)
        schemas/examples/billing.json:3
    """

    source: Source
    pointer: Pointer

    def __str__(self) -> str:
        if line := self.source.line(self.pointer):
            return f"{self.source.name}:{line}"
        return self.source.name + "".join(f"[{step!r}]" for step in self.pointer)

    def child(self, *steps: str | int) -> "Origin":
        return Origin(self.source, (*self.pointer, *steps))


@dataclass(frozen=True)
class Tool:
    """One tool. Treat `schema` and `extras` as read-only: they are shared between requests.

    Args:
        name: What a model calls it.
        description: What it does.
        schema: A JSON Schema of its arguments.
        server: With `name`, it makes the `id`.
        tags: For filters. They are never sent to a model.

    Example:
        >>> Tool("cancel", "Cancel an order.", server="shop", examples=("scrap that order",)).id
        'shop/cancel'
    """

    name: str
    description: str = ""
    schema: Json = field(default_factory=lambda: {"type": "object", "properties": {}}, hash=False)
    server: str | None = None
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    """Requests that the tool serves. They are indexed, and never sent to a model."""
    format: str = "mcp"
    """The shape that the tool arrived in."""
    extras: Json = field(default_factory=dict, hash=False)
    """Keys that only `format` understands, in their place in its entry; they are given back in that format."""
    origin: Origin | None = field(default=None, compare=False, repr=False)
    function: Callable[..., Any] | None = field(default=None, hash=False, repr=False)
    """Runs a tool that was loaded from a Python function. It takes the JSON arguments as keywords."""
    preceded_by: tuple[str, ...] = ()
    """Tools that are usually called earlier in the same task, likeliest first: ids or bare names. Never sent."""
    followed_by: tuple[str, ...] = ()
    """Tools that are usually called next."""
    http_operation: "HttpOperation | MergedOperations | None" = field(default=None, hash=False, repr=False)
    """What `Call.http_request` needs of a tool that was loaded from OpenAPI. Never sent."""

    @cached_property
    def id(self) -> str:
        return f"{self.server}/{self.name}" if self.server else self.name

    @cached_property
    def _may_hold_notes(self) -> bool:
        """For `toolbudget.notes`. Kept, since a router checks all of its tools at every change."""
        return "note " in f"{self.description}{self.schema}"


_as_written = json.JSONEncoder(default=repr, check_circular=False).encode


def is_same_json(one: object, other: object) -> bool:
    """`==` takes 1 for true, and ignores the order of parameters, though a model is sent both as they are."""
    return one is other or (one == other and _as_written(one) == _as_written(other))


def is_same_definition(one: Tool, other: Tool | None) -> bool:
    return one is other or (one == other and is_same_json((one.schema, one.extras), (other.schema, other.extras)))
