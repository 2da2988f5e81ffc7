"""OpenAPI's `discriminator` in plain JSON Schema: each subtype names the values that choose it."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from toolbudget.providers.values import value_at, without
from toolbudget.tool import Json
from toolbudget.walk import applicable, properties, resolve_ref

_KEY = "discriminator"
_CHOICES = ("anyOf", "oneOf")
_OWN_VALUE = ("x-ms-discriminator-value", "x-discriminator-value")  # Swagger 2 has no mapping


class Discriminators:
    def __init__(self, spec: Json) -> None:
        self._spec = spec
        self._folder = "definitions" if "swagger" in spec else "components.schemas"
        self._parts_of: dict[str, list[Json]] = {}

    def tell_apart(self, node: Json) -> None:
        """In place. A value often fits several subtypes, which `oneOf` would refuse and a discriminator allows."""
        keywords = [key for key in _CHOICES if key in node]
        if len(keywords) == 1 and isinstance(branches := node[keywords[0]], list):
            narrowed = [self._narrowed(branch, node) or branch for branch in branches]
            if narrowed != branches:
                del node[keywords[0]]
                node["anyOf"] = narrowed

    def with_subtypes(self, schema: Json) -> Json:
        """A reference to a base type, as the choice among it and those that extend it."""
        if not (parts := self._parts(schema)) or _is_choice(base := parts[0]) or not (rule := _rule_of(base)):
            return schema
        family = self._families.get(id(base), [])
        branches = [self._chosen_by(one, rule, self._values(one, rule)) or one for one in family]
        return without(schema, "$ref") | {"anyOf": branches} if len(branches) > 1 else schema

    def _narrowed(self, branch: Any, union: Json) -> Json | None:
        if not (parts := self._parts(branch)) or not (rule := next(filter(None, map(_rule_of, (union, *parts))), None)):
            return None
        if (_is_choice(parts[0]) or _KEY in parts[0]) and not (_KEY in union and self._mapped_to(branch, rule)):
            return None  # it stands for subtypes of its own
        family = self._families.get(id(parts[0]), [branch])
        return self._chosen_by(branch, rule, [value for one in family for value in self._values(one, rule)])

    def _chosen_by(self, branch: Json, rule: Json, values: list[str]) -> Json | None:
        """None if the subtype says as much itself, or has values of its own that the discriminator does not know."""
        name = rule["propertyName"]
        for field in applicable(self._spec, (properties(part).get(name) for part in self._parts(branch)), always=True):
            if isinstance(listed := [field["const"]] if "const" in field else field.get("enum"), list):
                if all(one in values for one in listed):
                    return None
                values = [one for one in values if one in listed]
            if field.get("type") in ("integer", "number", "boolean"):
                return None
        return {"allOf": [dict(branch), {"properties": {name: {"enum": values}}}]} if values else None

    def _values(self, branch: Json, rule: Json) -> list[str]:
        stated = value_at(self._parts(branch)[0], *_OWN_VALUE)
        return self._mapped_to(branch, rule) or [str(stated or branch["$ref"].rpartition("/")[2])]

    def _mapped_to(self, branch: Json, rule: Json) -> list[str]:
        """A mapping gives a subtype by reference or by name."""
        mapping, ref = rule.get("mapping"), branch["$ref"]
        pairs = mapping.items() if isinstance(mapping, dict) else ()
        return [str(value) for value, target in pairs if target in (ref, ref.rpartition("/")[2])]

    def _parts(self, branch: Any) -> list[Json]:
        """The schema that `branch` refers to, and then all that this extends."""
        if not isinstance(ref := value_at(branch, "$ref"), str) or not ref.startswith("#/"):
            return []
        if ref not in self._parts_of:
            self._parts_of[ref] = applicable(self._spec, [resolve_ref(self._spec, ref)], always=True)
        return self._parts_of[ref]

    @cached_property
    def _families(self) -> dict[int, list[Json]]:
        """By a schema's `id`, references to the named schemas that are it or extend it."""
        families, named = defaultdict(list), value_at(self._spec, self._folder)
        for name in named if isinstance(named, dict) else ():
            branch = {"$ref": f"#/{self._folder.replace('.', '/')}/{name}"}
            for part in self._parts(branch):
                families[id(part)].append(branch)
        return families


def _rule_of(schema: Json) -> Json | None:
    match schema.get(_KEY):
        case str(name):  # in Swagger 2
            return {"propertyName": name}
        case {"propertyName": str(name), **rest}:
            return {"propertyName": name, "mapping": rest.get("mapping")}
    return None


def _is_choice(schema: Json) -> bool:
    return any(key in schema for key in _CHOICES)
