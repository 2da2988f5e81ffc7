"""The record of a collapse, which turns a call of a merged tool back into a call of an original."""

import hashlib
import json
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from toolbudget.atomic import check_output, write_atomically
from toolbudget.errors import InputError, LoadError, ToolCallError
from toolbudget.formats.read import read_tools
from toolbudget.formats.write import dump_tool
from toolbudget.lint.json_out import pretty
from toolbudget.lint.versioned import read_versioned
from toolbudget.tool import Json, Tool
from toolbudget.walk import properties

MAP_VERSION = 1


@dataclass(frozen=True)
class Member:
    """An original tool in a `Group`. Its fingerprint tells whether it has changed since the collapse.

    Example:
        >>> before, after = Member.of(Tool("cancel")), Member.of(Tool("cancel", "Cancel an order."))
        >>> before.id, before.fingerprint == after.fingerprint
        ('cancel', False)
    """

    id: str
    name: str
    schema: Json
    fingerprint: str

    @classmethod
    def of(cls, tool: Tool) -> "Member":
        meaning = json.dumps([tool.description, tool.schema, tool.extras.get("annotations")], sort_keys=True)
        return cls(tool.id, tool.name, tool.schema, hashlib.sha256(meaning.encode()).hexdigest()[:16])


@dataclass(frozen=True)
class Group:
    """A merged tool, and the original that each of its modes stands for.

    Example:
        >>> schema = {"properties": {f"filter_{at}": {"type": "string"} for at in range(20)}}
        >>> tools = [Tool(f"list_{state}_orders", f"List {state} orders.", schema) for state in ("open", "closed")]
        >>> [(group.parameter, sorted(group.modes)) for group in collapse(tools).map.groups]
        [('mode', ['closed', 'open'])]
    """

    tool: Tool
    parameter: str
    """The name of the `mode` parameter, which differs if a member has one of its own."""
    modes: dict[str, Member]


@dataclass(frozen=True)
class CollapseMap:
    """Which tools were merged into which. `collapse` makes one, and `Router(collapse=)` takes it.

    Example:
        >>> schema = {"properties": {f"filter_{at}": {"type": "string"} for at in range(20)}}
        >>> tools = [Tool(f"list_{state}_orders", f"List {state} orders.", schema) for state in ("open", "closed")]
        >>> merged = collapse(tools).map  # or CollapseMap.load(path)
        >>> Router(tools, collapse=merged).route("list my open orders").ids[0]
        'list_orders'
    """

    groups: tuple[Group, ...] = ()

    def apply(self, tools: Iterable[Tool]) -> dict[str, Tool]:
        """The merged tool that stands for each member, by the member's id."""
        by_id = {tool.id: tool for tool in tools}
        merged = {}
        for group in self.groups:
            if group.tool.id in by_id:
                raise InputError(
                    f"the collapse map no longer fits: another tool has the id {group.tool.id}; collapse again"
                )
            for member in group.modes.values():
                if member.id not in by_id or Member.of(by_id[member.id]).fingerprint != member.fingerprint:
                    cause = "has changed" if member.id in by_id else "is not among the tools"
                    raise InputError(f"the collapse map no longer fits: {member.id} {cause}; collapse again")
                merged[member.id] = group.tool
        return merged

    def limited_to(self, ids: Container[str]) -> "CollapseMap":
        """Only the groups whose members are all among `ids`."""
        return CollapseMap(tuple(group for group in self.groups if all(one.id in ids for one in group.modes.values())))

    def resolve(self, name: str, arguments: Json | str | None) -> tuple[str, Json]:
        """The original tool's id and its arguments, checked against its own schema.

        `name` is a merged tool's id, or its name where that is unique.
        """
        from toolbudget.formats.arguments import check_arguments, parse_arguments  # jsonschema is slow to import

        group = self._by_name.get(name)
        if group is None:
            raise ToolCallError(f"{name!r:.100} names no merged tool, or more than one")
        given = dict(parse_arguments(arguments, name))
        mode = given.pop(group.parameter, None)
        if not isinstance(mode, str) or mode not in group.modes:
            raise ToolCallError(f"{name}: {group.parameter} must be one of {', '.join(group.modes)}, not {mode!r:.100}")
        member = group.modes[mode]
        for key in (given.keys() & properties(group.tool.schema).keys()) - properties(member.schema).keys():
            if given.pop(key) is not None:  # the tool would ignore it, and the model would think it had not
                raise ToolCallError(f"{name}: {key} does not apply when {group.parameter} is {mode}")
        check_arguments(Tool(f"{name} with {group.parameter} {mode}", schema=member.schema), given)
        return member.id, given

    @cached_property
    def _by_name(self) -> dict[str, Group | None]:
        found: dict[str, Group | None] = {}
        for group in self.groups:
            found[group.tool.name] = None if group.tool.name in found else group
        return found | {group.tool.id: group for group in self.groups}

    def to_json(self) -> Json:
        groups = [
            {
                "tool": dump_tool(group.tool),
                "parameter": group.parameter,
                "modes": {mode: dict(vars(member)) for mode, member in group.modes.items()},
            }
            for group in self.groups
        ]
        return {"version": MAP_VERSION, "groups": groups}

    def save(self, path: str | Path) -> None:
        check_output(Path(path), "collapse map", self.load)
        write_atomically(Path(path), f"{pretty(self.to_json())}\n".encode())

    @classmethod
    def load(cls, path: str | Path) -> "CollapseMap":
        stored = read_versioned(path, "collapse map", MAP_VERSION)
        try:
            return cls(tuple(_read_group(group) for group in stored["groups"]))
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise LoadError(f"{path}: not a whole collapse map ({type(error).__name__}: {error})") from None


def _read_group(stored: Any) -> Group:
    (tool,) = read_tools(stored["tool"])
    modes = {mode: Member(**member) for mode, member in stored["modes"].items()}
    texts = [stored["parameter"], *(member.id for member in modes.values())]
    if not all(isinstance(text, str) for text in texts) or not all(
        isinstance(one.schema, dict) for one in modes.values()
    ):
        raise TypeError(f"a value of the wrong type in {tool.id}")
    return Group(tool, stored["parameter"], modes)
