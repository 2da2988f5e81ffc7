"""Schema repairs that providers choose from. Each edits a copy in place and reports what it did.

A repair never narrows what a schema was meant to accept; `resolve` still checks a call against the original.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from toolbudget.errors import LimitError
from toolbudget.providers.patterns import pattern_fault, pattern_features
from toolbudget.providers.tool_format import Repair, Repairer
from toolbudget.tool import Json, Pointer
from toolbudget.walk import (
    DEFINITIONS,
    SINGLE_SCHEMAS,
    TYPES,
    UNIONS,
    applicable,
    copy_json,
    properties,
    resolve_ref,
    types_of,
    walk,
)

_NUMERIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("description", "title", "pattern", "format", "$ref", "$id", "$schema"), (str,)),
    **dict.fromkeys(("required", "enum", "examples", "prefixItems", *UNIONS), (list,)),
    **dict.fromkeys(("properties", "patternProperties", "$defs", "definitions", "dependentRequired"), (dict,)),
    **dict.fromkeys((*_NUMERIC, *_COUNTS), (int, float)),
    **dict.fromkeys(SINGLE_SCHEMAS, (dict, bool)),
    **dict.fromkeys(("uniqueItems", "readOnly", "writeOnly", "deprecated"), (bool,)),
    **dict.fromkeys(("$comment", "$anchor", "contentEncoding", "contentMediaType"), (str,)),
    **dict.fromkeys(("dependencies", "dependentSchemas"), (dict,)),
    "items": (dict, bool, list),
}
_SCHEMA_TABLES = ("properties", "patternProperties", "dependentSchemas", *DEFINITIONS)
_ANCHOR = re.compile(r"[A-Za-z_][-A-Za-z0-9._]*")


def old_drafts(schema: Json, keeps_declared: bool = False) -> Iterator[Repair]:
    """With `keeps_declared`, a form stays if it is right in the draft that `$schema` names."""
    draft = str(schema.get("$schema"))
    has_flags, has_tuples = "draft-04" in draft, "draft-0" in draft or "2019-09" in draft
    for pointer, node in walk(schema):
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(node.get(exclusive), bool) and not (keeps_declared and has_flags):
                if node.pop(exclusive) and bound in node:
                    node[exclusive] = node.pop(bound)
                if has_flags:  # the new form is wrong in that draft
                    schema.pop("$schema", None)
                yield Repair("old-draft", (*pointer, exclusive), f"rewrote the draft-04 boolean {exclusive}")
        if isinstance(node.get("items"), list) and not (keeps_declared and has_tuples):
            node["prefixItems"] = node.pop("items")
            node["items"] = rest if isinstance(rest := node.pop("additionalItems", {}), dict | bool) else {}
            if has_tuples:
                schema.pop("$schema", None)
            yield Repair("old-draft", (*pointer, "items"), "rewrote a list under items as prefixItems")


def malformed_keywords(schema: Json) -> Iterator[Repair]:
    is_old = "draft-0" in str(schema.get("$schema"))
    for pointer, node in walk(schema):
        if "$id" in node and not is_old and (fragment := str(node["$id"]).partition("#")[2]):
            del node["$id"]
            node.update({"$anchor": fragment} if _ANCHOR.fullmatch(fragment) else {})
            yield Repair("malformed", (*pointer, "$id"), "dropped an $id with a fragment, as in older drafts")
        for keyword in [keyword for keyword in node if keyword in _RESPELLED]:
            if (meant := _RESPELLED[keyword](node[keyword])) is not node[keyword] and meant != node[keyword]:
                node[keyword] = meant
                yield Repair("malformed", (*pointer, keyword), f"rewrote {keyword} as {meant}")
        for keyword in [keyword for keyword, value in node.items() if _is_malformed(keyword, value)]:
            del node[keyword]
            yield Repair("malformed", (*pointer, keyword), f"dropped {keyword}, whose value is not valid JSON Schema")
        for table in filter(node.__contains__, _SCHEMA_TABLES):
            for name in [name for name, child in node[table].items() if not isinstance(child, dict | bool)]:
                node[table][name] = {}
                yield Repair("malformed", (*pointer, table, name), f"{name} had no schema; it takes any value")
        if len(set(node.get("required", ()))) < len(node.get("required", ())):
            node["required"] = list(dict.fromkeys(node["required"]))
            yield Repair("malformed", (*pointer, "required"), "dropped repeated names from required")


def _meant_type(written: Any) -> Any:
    """`STRING` is Gemini's spelling, and YAML reads the null of `[string, null]` as no name at all."""
    if isinstance(written, list):
        names = ["null" if name is None else _meant_type(name) for name in written]
        return list(dict.fromkeys(names)) if all(name in TYPES for name in names) else written
    return name if isinstance(written, str) and (name := written.strip().lower()) in TYPES else written


def _meant_number(written: Any) -> Any:
    """A bound in quotes is still a rule."""
    if isinstance(written, str) and re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]+)?", written):
        return float(written) if "." in written else int(written)
    return written


_RESPELLED = {"type": _meant_type, **dict.fromkeys((*_NUMERIC, *_COUNTS), _meant_number)}


def _is_malformed(keyword: str, value: Any) -> bool:
    if keyword == "type":
        return not all(name in TYPES for name in (value if value and isinstance(value, list) else [value]))
    if keyword in _VALUE_TYPES and not isinstance(value, _VALUE_TYPES[keyword]):
        return True
    if keyword in _NUMERIC or keyword in _COUNTS:
        return _is_malformed_number(keyword, value)
    if keyword == "pattern":
        return pattern_fault(value) is not None
    if keyword == "$anchor":
        return not _ANCHOR.fullmatch(value)
    if keyword == "dependencies":
        return any(not isinstance(one, dict | bool) and _is_malformed("required", one) for one in value.values())
    if keyword in (*UNIONS, "prefixItems", "items") and isinstance(value, list):
        return not value or not all(isinstance(branch, dict | bool) for branch in value)
    if keyword == "dependentRequired":
        return any(_is_malformed("required", names) for names in value.values())
    return keyword == "required" and not all(isinstance(name, str) for name in value)


def _is_malformed_number(keyword: str, value: float) -> bool:
    if isinstance(value, bool):
        return not keyword.startswith("exclusive")  # which `old_drafts` has judged
    return (value < 0 or value % 1 != 0) if keyword in _COUNTS else keyword == "multipleOf" and value <= 0


def outside_references(schema: Json) -> Iterator[Repair]:
    for pointer, node in walk(schema):
        if "$ref" in node and resolve_ref(schema, node["$ref"]) is None:
            yield Repair("unresolved-ref", (*pointer, "$ref"), f"dropped the unresolvable $ref {node.pop('$ref')}")


def root_union(schema: Json) -> Iterator[Repair]:
    found = [keyword for keyword in (*UNIONS, "$ref", "not", "enum") if keyword in schema]
    if not found:
        return
    variants: dict[str, list[Any]] = {}
    for branch in applicable(schema, [schema]):
        for name, child in properties(branch).items():
            if child not in variants.setdefault(name, []):
                variants[name].append(copy_json(child))
    try:
        required = _always_required(schema, schema, {})
    except RecursionError:
        raise LimitError("the root of a schema leads through too long a chain of $ref") from None
    for keyword in found:
        del schema[keyword]
    schema["properties"] = {name: one[0] if len(one) == 1 else {"anyOf": one} for name, one in variants.items()}
    if required:
        schema["required"] = required
    for keyword in found:
        yield Repair("root-union", (keyword,), f"merged the {keyword} at the root into one object")
    yield from outside_references(schema)  # any that pointed into a branch


def _always_required(root: Json, node: object, known: dict[int, list[str]]) -> list[str]:
    if not isinstance(node, dict):
        return []
    if id(node) not in known:
        known[id(node)] = []  # ends a cycle of references
        names = list(node.get("required", ()))
        for part in (resolve_ref(root, node.get("$ref")), *node.get("allOf", ())):
            names += _always_required(root, part, known)
        for keyword in ("anyOf", "oneOf"):
            branches = [_always_required(root, branch, known) for branch in node.get(keyword, ())] or [[]]
            names += [name for name in branches[0] if all(name in branch for branch in branches)]
        known[id(node)] = list(dict.fromkeys(names))
    return known[id(node)]


def root_object(schema: Json) -> Iterator[Repair]:
    if schema.get("type") != "object":
        schema["type"] = "object"
        yield Repair("root-type", ("type",), "set the root type to object")


def root_properties(schema: Json) -> Iterator[Repair]:
    if "properties" not in schema:
        schema["properties"] = {}
        yield Repair("root-properties", (), "added empty properties to the root")


def array_items(schema: Json) -> Iterator[Repair]:
    for pointer, node in walk(schema):
        if "array" in types_of(node) and "items" not in node:
            node["items"] = {}
            yield Repair("array-items", pointer, "gave an array without items an items schema that takes any value")


def patterns_without(*features: str) -> Repairer:
    """Drops a pattern whole, since no edit of one is sure to accept all that it did."""

    def repair(schema: Json) -> Iterator[Repair]:
        for pointer, node in walk(schema):
            if "pattern" in node and (used := sorted(pattern_features(node["pattern"]).intersection(features))):
                yield Repair(f"{used[0]}-pattern", (*pointer, "pattern"), f"dropped the pattern {node.pop('pattern')}")

    return repair


def undeclared_required(root: Json, pointer: Pointer, node: Json) -> list[str]:
    """The names that `node` requires and nothing declares."""
    required = node.get("required")
    missing = (
        [name for name in required if isinstance(name, str) and name not in properties(node)]
        if isinstance(required, list)
        else []
    )
    if not missing:
        return []
    # A branch or a condition speaks of the same object as its parent.
    chain: list[Any] = [root]
    for step in pointer:
        chain.append(chain[-1][step])
    while pointer[-2:-1] != ("properties",) and (steps := _steps_to_same_object(pointer)):
        pointer = pointer[:-steps]
    declared = {name for part in applicable(root, [node, chain[len(pointer)]]) for name in properties(part)}
    return [name for name in missing if name not in declared]


def _steps_to_same_object(pointer: Pointer) -> int:
    if pointer[-1:] in (("if",), ("then",), ("else",), ("not",)):
        return 1
    return 2 if len(pointer) > 1 and pointer[-2] in (*UNIONS, "dependentSchemas", "dependencies") else 0


def strict_faults(schema: Json, refused: tuple[str, ...]) -> Iterator[tuple[Pointer, str]]:
    """What every provider's strict mode refuses: open objects, and its own list of keywords."""
    for pointer, node in walk(schema):
        if (node.get("type") == "object" or "properties" in node) and node.get("additionalProperties") is not False:
            yield pointer, "additionalProperties must be false"
        yield from (((*pointer, keyword), f"{keyword} is not allowed") for keyword in refused if keyword in node)


def deferred_entries(entries: list[Json]) -> Iterator[tuple[int, Repair]]:
    """A list of deferred tools alone is refused, and a tool that was picked is meant to be seen."""
    for at, entry in enumerate(entries):
        if entry.get("defer_loading"):
            del entry["defer_loading"]
            yield at, Repair("deferred", (), "dropped defer_loading, so that the model sees the tool")


WELL_FORMED = (old_drafts, malformed_keywords)
"""What makes a schema valid JSON Schema 2020-12. The other repairs count on these having run."""
WELL_FORMED_AS_DECLARED = (partial(old_drafts, keeps_declared=True), malformed_keywords, outside_references)
PLAIN_OBJECT = (*WELL_FORMED, outside_references, root_union, root_object)
