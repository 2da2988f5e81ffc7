"""Stable, valid names for tools and parameters whose own a provider would refuse."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from typing import Any

from toolbudget.providers.tool_format import NameRule, Repair
from toolbudget.tool import Json, Tool
from toolbudget.walk import applicable, properties, walk

_BUILT_NAME_LENGTH = 64  # the strictest provider's limit
_CLEANED = re.compile("[^A-Za-z0-9-]+")


def is_valid_name(name: str, rule: NameRule) -> bool:
    return bool(rule.pattern.fullmatch(name))


def _build_name(wanted: str, identity: str, rule: NameRule, taken: Container[str], is_contested: bool = False) -> str:
    name = re.sub(f"[^{rule.characters}]+", "_", wanted)
    if not is_valid_name(name[:1], rule):
        name = f"_{name}"
    if is_contested or len(name) > _BUILT_NAME_LENGTH or name in taken or not name.strip("_"):
        digest = hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:8]
        name = f"{name[: _BUILT_NAME_LENGTH - 9]}_{digest}"
    return name


def name_tools(tools: Sequence[Tool], rule: NameRule) -> dict[str, str]:
    """The name a model sees, by tool id. It does not depend on the order of `tools`."""
    uses = Counter(tool.name for tool in tools)
    names = {tool.id: tool.name for tool in tools if uses[tool.name] == 1 and rule.pattern.fullmatch(tool.name)}
    if len(names) == len(tools):
        return names
    wanted = {
        tool.id: f"{tool.server}__{tool.name}" if tool.server and uses[tool.name] > 1 else tool.name for tool in tools
    }
    # A call does not say which provider it came from, so no name may mean another tool in another format.
    rivals: dict[str, set[str]] = defaultdict(set)
    for tool in tools:
        for name in {tool.name, wanted[tool.id]}:
            rivals[_plainest(name)].add(tool.id)
    taken = set(uses)
    for id in sorted(wanted.keys() - names.keys()):
        if wanted[id] == id and is_valid_name(id, rule):  # with no server, its name is its id
            names[id] = id
            continue
        is_contested = not is_valid_name(wanted[id], rule) and len(rivals[_plainest(wanted[id])]) > 1
        names[id] = _build_name(wanted[id], id, rule, taken, is_contested)
        taken.add(names[id])
    return names


def implied_id(name: str) -> str:
    """MCP clients name a server's tool `mcp__server__tool` or `server__tool`. Any other name is given back."""
    return name.removeprefix("mcp__").replace("__", "/", 1)


def server_of(tool: Tool) -> str:
    """Its own, or else the one that its name shows. Empty if there is neither."""
    server, _, name = implied_id(tool.name).partition("/")
    return tool.server or (server if name else "")


def match_serverless(tools: Sequence[Tool], ids: Collection[str]) -> dict[str, str]:
    """For tools that have no server and are not among `ids`, by name, the one of `ids` that means the same tool.

    The tools of a request or a framework have no server, while `enrich` and `train` read them from a file that gave
    them one.
    """
    if not (names := [tool.name for tool in tools if not tool.server and tool.name not in ids]):
        return {}
    uses = Counter(id.partition("/")[2] for id in ids)
    known = {name: id for id in ids if uses[name := id.partition("/")[2]] == 1} | {id: id for id in ids}
    return {name: id for name in names if (id := known.get(name) or known.get(implied_id(name)))}


def _plainest(name: str) -> str:
    """What is left of a name under any provider's cleaning."""
    return _CLEANED.sub("_", name).lstrip("_")


def rename_parameters(schema: Json, rule: NameRule, renames: dict[str, str]) -> Iterator[Repair]:
    """Rename refused property keys in place, filling `renames` with new name -> original."""
    declared = [(pointer, name) for pointer, node in walk(schema) for name in properties(node)]
    taken = {name for _, name in declared}
    new_names: dict[str, str] = {}
    for pointer, name in declared:
        if not is_valid_name(name, rule):
            if name not in new_names:
                new_names[name] = _build_name(name, name, rule, taken)
                taken.add(new_names[name])
            yield Repair("parameter-name", (*pointer, "properties", name), f"renamed {name} to {new_names[name]}")
    renames.update({new: old for old, new in new_names.items()})
    for _, node in walk(schema) if new_names else ():
        for keyword in ("properties", "dependentRequired", "dependentSchemas"):
            if isinstance(node.get(keyword), dict):
                node[keyword] = {new_names.get(name, name): value for name, value in node[keyword].items()}
        for names in (node.get("required"), *node.get("dependentRequired", {}).values()):
            if isinstance(names, list):
                names[:] = [new_names.get(name, name) for name in names]
        if "$ref" in node:
            node["$ref"] = re.sub("(?<=/properties/)[^/]+", lambda key: new_names.get(key[0], key[0]), node["$ref"])


def restore_parameters(arguments: Json, schema: Json, renames: dict[str, str]) -> Json:
    """Undo `rename_parameters` on a call. The schema guides it, so keys of free-form objects stay as they are."""

    def restore(value: Any, schemas: list[Any]) -> Any:
        nodes = applicable(schema, schemas)
        if isinstance(value, list):
            items = [item for node in nodes for item in (node.get("items"), *node.get("prefixItems", ()))]
            return [restore(item, items) for item in value]
        if not isinstance(value, dict):
            return value
        restored = {}
        for key, item in value.items():
            declared = [properties(node)[key] for node in nodes if key in properties(node)]
            inner = declared or [node.get("additionalProperties") for node in nodes]
            restored[renames.get(key, key) if declared else key] = restore(item, inner)
        return restored

    return dict(restore(arguments, [schema])) if renames else arguments
