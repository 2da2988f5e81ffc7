"""The values that a config fixes: their types, and their places in a body that the model writes as one argument."""

from contextlib import suppress
from typing import Any

import msgspec

from toolbudget.sources.openapi_body_types import BodyTypes
from toolbudget.tool import Json
from toolbudget.walk import applicable, copy_json, drop_properties, properties, required_names, resolve_ref, types_of

_SCALARS = {"integer": int, "number": int | float, "boolean": bool}


def typed(value: Any, root: Json, schema: Any) -> Any:
    """A variable always gives text, which becomes the number or boolean that `schema` asks for."""
    kinds = [kind for part in applicable(root, [schema]) for kind in types_of(part)]
    if not isinstance(value, str) or "string" in kinds:
        return value
    for kind, scalar in _SCALARS.items():
        if kind in kinds:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(value, type=scalar)
    return value


class FixedFields:
    """A field is filled in if the body's type has it, and hidden unless a union has it. Any other is replaced if given.

    `in_subtypes` are the values for fields of subtypes that the schema does not show.
    """

    def __init__(self, schema: Json, argument: str, values: Json, in_subtypes: Json | None = None) -> None:
        self._root, self._body = schema, properties(schema).get(argument)
        every, some = (applicable(schema, [self._body], always=always) for always in (True, False))
        self.values = (in_subtypes or {}) | {
            name: typed(values[name], schema, field)
            for part in some
            for name, field in properties(part).items()
            if name in values
        }
        self._hidden = {name for part in every for name in properties(part) if name in values}
        self._types = BodyTypes(schema, self._body, self.values)
        self._is_whole = bool(self._hidden) and all(self._hidden.issuperset(required_names(part)) for part in every)

    def fill(self, body: Any) -> Any:
        body = {} if body is None and self._is_whole else body
        if not isinstance(body, dict) or not self.values:
            return body
        fields = self._types.fields_of(body)
        return body | {name: value for name, value in self.values.items() if name in fields or name in body}

    def shown_schema(self) -> Any:
        return self._without_hidden(self._body, set()) if self._hidden else self._body

    def _without_hidden(self, node: Any, followed: set[str]) -> Any:
        """Definitions are copied in, since a nested object may use them too."""
        if not isinstance(node, dict):
            return node
        node = copy_json(node)
        if str(ref := node.get("$ref")) not in followed and isinstance(target := resolve_ref(self._root, ref), dict):
            followed.add(node.pop("$ref"))
            is_alone = node.keys() <= {"description"}
            return self._without_hidden(target | node if is_alone else {"allOf": [target, node]}, followed)
        drop_properties(node, self._hidden)
        if isinstance(node.get("allOf"), list):
            node["allOf"] = [self._without_hidden(part, followed) for part in node["allOf"]]
        return node
