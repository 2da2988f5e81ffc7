"""OpenAPI's `discriminator` in plain JSON Schema.

The values that choose a subtype are described and left to the API to enforce, since many documents get them wrong.
"""

import json
from typing import Any

from toolbudget.providers.values import objects
from toolbudget.tool import Json
from toolbudget.walk import applicable, properties, resolve_ref

DISCRIMINATOR = "discriminator"


class Discriminators:
    def __init__(self, spec: Json) -> None:
        self._spec = spec
        self._parts_of: dict[str, list[Json]] = {}

    def rewrite(self, union: Json) -> None:
        """In place. A value often fits several subtypes, which `oneOf` would refuse and a discriminator allows."""
        if "oneOf" not in union or "anyOf" in union:
            return
        may_overlap = False
        for branch in objects(union["oneOf"]):
            parts = self._parts(branch)
            rules = [one[DISCRIMINATOR] for one in (union, *parts) if isinstance(one.get(DISCRIMINATOR), dict)]
            if not rules or not isinstance(name := rules[0].get("propertyName"), str):
                continue
            listed = self._listed(parts, name)
            may_overlap |= len(listed) != 1 or any("oneOf" in part for part in parts)  # it may extend this very union
            if len(listed) != 1 and "description" not in branch and (values := _values(branch, parts, rules, listed)):
                branch["description"] = f"{name}: {' or '.join(json.dumps(one, ensure_ascii=False) for one in values)}"
        if may_overlap:
            union["anyOf"] = union.pop("oneOf")

    def _listed(self, parts: list[Json], name: str) -> list[Any]:
        """The fewest values that the subtype itself allows its property, or none if it does not say."""
        fields = applicable(self._spec, (properties(part).get(name) for part in parts))
        lists = ([field["const"]] if "const" in field else field.get("enum") for field in fields)
        return min((one for one in lists if isinstance(one, list)), key=len, default=[])

    def _parts(self, branch: Json) -> list[Json]:
        """The subtype, and then all that it extends."""
        if not isinstance(ref := branch.get("$ref"), str) or not ref.startswith("#/"):
            return applicable(self._spec, [branch], always=True)
        if ref not in self._parts_of:
            self._parts_of[ref] = applicable(self._spec, [resolve_ref(self._spec, ref)], always=True)
        return self._parts_of[ref]


def _values(branch: Json, parts: list[Json], rules: list[Json], listed: list[Any]) -> list[str]:
    """Those that a mapping gives it, by reference or by name, or else its name."""
    if not parts or not isinstance(ref := branch.get("$ref"), str):
        return []
    name, mappings = ref.rpartition("/")[2], objects([rule.get("mapping") for rule in rules])
    mapped = [str(value) for mapping in mappings for value, target in mapping.items() if target in (ref, name)]
    has_subtypes = not parts[0].keys().isdisjoint((DISCRIMINATOR, "oneOf", "anyOf"))
    return list(dict.fromkeys(mapped)) or ([] if has_subtypes or (listed and name not in listed) else [name])
