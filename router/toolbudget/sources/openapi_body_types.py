"""Tell which of a union's types a request's body is, well enough to know the fields that it may have."""

from collections.abc import Collection
from typing import Any, NamedTuple

from toolbudget.providers.values import objects
from toolbudget.sources.openapi_discriminators import described_values, listed_values
from toolbudget.tool import Json
from toolbudget.walk import applicable, properties, required_names, types_of

_FORBIDDEN: tuple[Any, ...] = (False, {"not": {}})


class _Type(NamedTuple):
    is_object: bool
    fields: set[str]
    required: set[str]
    allowed_values: dict[str, list[Any]]
    unions: list[list[Any]]


class _Match(NamedTuple):
    is_possible: bool
    fields: set[str]


class BodyTypes:
    """What a body holds for a field in `ignored`, or that it lacks the field, says nothing of its type."""

    def __init__(self, root: Json, schema: Any, ignored: Collection[str]) -> None:
        self._root, self._schema, self._ignored = root, schema, set(ignored)
        self._types: dict[int, _Type] = {}

    def fields_of(self, body: Json) -> set[str]:
        """Where it fits several branches equally well, the fields that they share."""
        return self._match(body, self._schema, {}).fields

    def _match(self, body: Json, schema: Any, known: dict[int, _Match]) -> _Match:
        if id(schema) not in self._types:
            self._types[id(schema)] = self._read(schema)
        type = self._types[id(schema)]
        chosen = [self._choose(body, union, known) for union in type.unions]
        is_possible = (
            type.is_object
            and type.required <= body.keys()
            and all(body[name] in values for name, values in type.allowed_values.items() if name in body)
            and all(one.is_possible for one in chosen)
        )
        return _Match(is_possible, type.fields.union(*(one.fields for one in chosen)))

    def _choose(self, body: Json, union: list[Any], known: dict[int, _Match]) -> _Match:
        if id(union) not in known:
            known[id(union)] = _Match(True, set())  # a subtype may extend the union that lists it
            matches = [self._match(body, one, known) for one in objects(union)]
            ranks = [(one.is_possible, len(one.fields & body.keys())) for one in matches]
            best = max(ranks)
            tied = (one.fields for one, rank in zip(matches, ranks, strict=True) if rank == best)
            known[id(union)] = _Match(best[0], set.intersection(*tied))
        return known[id(union)]

    def _read(self, schema: Any) -> _Type:
        parts = applicable(self._root, [schema], always=True)
        fields = [(name, one) for part in parts for name, one in properties(part).items() if one not in _FORBIDDEN]
        required = {name for part in parts for name in required_names(part)}
        listed = ((name, listed_values(applicable(self._root, [one], always=True))) for name, one in reversed(fields))
        allowed = {name: values for name, values in listed if values} | (described_values(schema) if parts else {})
        return _Type(
            all("object" in (types_of(part) or ["object"]) for part in parts),
            {name for name, _ in fields},
            required - self._ignored,
            {name: values for name, values in allowed.items() if values and name not in self._ignored},
            [part[key] for part in parts for key in ("anyOf", "oneOf") if objects(part.get(key))],
        )
