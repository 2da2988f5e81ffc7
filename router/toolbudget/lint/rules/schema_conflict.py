from collections.abc import Iterator
from typing import Any

from toolbudget.lint.rule import LintedTool, Rule, Violation
from toolbudget.tool import Json
from toolbudget.walk import types_of

_BOUNDS = (("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems"))
_JUDGED = frozenset({"default", "enum", *(low for low, _ in _BOUNDS)})
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def check(entry: LintedTool) -> Iterator[Violation]:
    for pointer, node in entry.nodes:
        for keyword, message in () if _JUDGED.isdisjoint(node) else _conflicts(node):
            yield Violation(entry, (*pointer, keyword), message)


def _conflicts(node: Json) -> Iterator[tuple[str, str]]:
    for low, high in _BOUNDS:
        if _is_number(node.get(low)) and _is_number(node.get(high)) and node[low] > node[high]:
            yield low, f"{low} is over {high}, so no value is valid"
    if (values := node.get("enum")) == []:
        yield "enum", "the enum is empty, so no value is valid"
    elif isinstance(values, list) and (wrong := [value for value in values if _has_other_type(value, node)]):
        yield "enum", f"the enum offers {wrong[0]!r:.40}, which the type {node['type']} refuses"
    # Generators write null or "" for "not given", which no model takes for a value.
    elif (default := node.get("default")) not in (None, "") and (keyword := _refusing(default, node)):
        yield "default", f"the default is {default!r:.40}, which the {keyword} refuses"


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _has_other_type(value: Any, node: Json) -> bool:
    if (own := _TYPES.get(type(value))) is None or "type" not in node:
        return False
    names = ("integer", "number") if _is_number(value) and value % 1 == 0 else (own,)
    allowed = types_of(node)
    return all(name in (*_TYPES.values(), "null") for name in allowed) and not any(name in allowed for name in names)


def _refusing(value: Any, node: Json) -> str | None:
    if _has_other_type(value, node):
        return f"type {node['type']}"
    if isinstance(node.get("enum"), list) and value not in node["enum"]:
        return "enum"
    if _is_number(value) and _is_number(node.get("minimum")) and value < node["minimum"]:
        return "minimum"
    return "maximum" if _is_number(value) and _is_number(node.get("maximum")) and value > node["maximum"] else None


RULE = Rule(
    "schema-conflict",
    "warning",
    "A schema refuses a value that it offers, or every value",
    "Correct the default, the enum or the bound.",
    each_tool=check,
)
