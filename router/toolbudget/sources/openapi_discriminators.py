"""OpenAPI's `discriminator` in plain JSON Schema.

The values that choose a subtype are described and left to the API to enforce, since many documents get them wrong.
"""

import json
from typing import Any

from toolbudget.providers.values import objects
from toolbudget.tool import Json
from toolbudget.walk import applicable, properties, resolve_ref, types_of

DISCRIMINATOR = "discriminator"
_OWN_VALUE = ("x-discriminator-value", "x-ms-discriminator-value")


def rewrite_union(spec: Json, union: Json) -> None:
    """In place. A value often fits several subtypes, which `oneOf` would refuse and a discriminator allows."""
    may_overlap = False
    for branch in objects(union.get("oneOf") or union.get("anyOf")):
        parts = _parts(spec, branch)
        rules = objects([one.get(DISCRIMINATOR) for one in (union, *parts)])
        if not rules or not isinstance(name := rules[0].get("propertyName"), str):
            continue
        fields = applicable(spec, (properties(part).get(name) for part in parts))
        is_told_apart = len(listed := listed_values(fields)) == 1
        may_overlap |= not is_told_apart or any("oneOf" in part for part in parts)  # it may extend this very union
        if not is_told_apart and (values := _values(spec, branch, parts, rules, fields, listed)):
            is_text = not any({"integer", "number", "boolean"} & set(map(str, types_of(one))) for one in fields)
            said = f"{name}: " + " or ".join(f'"{one}"' if is_text else one for one in values)
            if not (own := str(branch.get("description") or "")).endswith(said):  # a nullable one is met twice
                branch["description"] = f"{own} {said}".strip()
    if may_overlap and "anyOf" not in union:
        union["anyOf"] = union.pop("oneOf")


def described_values(branch: Json) -> dict[str, list[Any]]:
    """The values that `rewrite_union` wrote in a branch's description, by the name of their property."""
    name, _, said = str(branch.get("description") or "").rpartition(": ")
    try:
        return {name.rpartition(" ")[2]: json.loads(f"[{said.replace(' or ', ',')}]")} if name else {}
    except (ValueError, RecursionError):
        return {}


def _parts(spec: Json, branch: Json) -> list[Json]:
    """The subtype, and then all that it extends."""
    is_named = isinstance(ref := branch.get("$ref"), str) and ref.startswith("#/")
    return applicable(spec, [resolve_ref(spec, ref) if is_named else branch], always=True)


def listed_values(fields: list[Json]) -> list[Any]:
    """The fewest values that a property's schemas allow it, or none if they do not say."""
    lists = ([field["const"]] if "const" in field else field.get("enum") for field in fields)
    return min((one for one in lists if isinstance(one, list)), key=len, default=[])


def _values(
    spec: Json, branch: Json, parts: list[Json], rules: list[Json], fields: list[Json], listed: list[Any]
) -> list[str]:
    """Those that the document gives it or a subtype that it extends, or else its name, if its property takes that."""
    if not parts or not isinstance(ref := branch.get("$ref"), str):
        return []
    mappings = objects([rule.get("mapping") for rule in rules])
    bases = ((part["$ref"], resolve_ref(spec, part["$ref"])) for part in parts if "$ref" in part)
    for one in (ref, *(one for one, base in bases if isinstance(base, dict) and DISCRIMINATOR not in base)):
        names = (one, one.rpartition("/")[2])
        stated = [value for mapping in mappings for value, target in mapping.items() if target in names]
        if stated := stated or [parts[0][key] for key in _OWN_VALUE if key in parts[0]]:
            return list(dict.fromkeys(map(str, stated)))
    name = ref.rpartition("/")[2]
    has_subtypes = not parts[0].keys().isdisjoint((DISCRIMINATOR, "oneOf", "anyOf"))
    takes_name = name in listed if listed else any("string" in types_of(one) for one in fields)
    return [name] if takes_name and not has_subtypes else []
