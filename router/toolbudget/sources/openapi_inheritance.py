"""Which of an OpenAPI document's named schemas extend which, through `allOf`."""

from collections import defaultdict

from toolbudget.providers.values import objects
from toolbudget.sources.openapi_discriminators import DISCRIMINATOR
from toolbudget.tool import Json
from toolbudget.walk import applicable, properties, resolve_ref, walk


class Inheritance:
    def __init__(self, spec: Json) -> None:
        self.spec = spec
        self._subtypes: defaultdict[int, list[Json]] = defaultdict(list)
        self._wrongly_closed: set[int] = set()
        lists = objects([resolve_ref(spec, ref) for ref in ("#/components/schemas", "#/definitions")])
        for subtype in (one for named in lists for one in objects([*named.values()]) if "allOf" in one):
            parts = applicable(spec, [subtype], always=True)
            fields = {name for part in parts for name in properties(part)}
            is_chosen = any(DISCRIMINATOR in part for part in parts)
            adds_fields = any(map(properties, (subtype, *objects(subtype["allOf"]))))  # or it is a mere alias
            for part in parts:
                if is_chosen and adds_fields and part is not subtype:
                    self._subtypes[id(part)].append(subtype)
                if part.get("additionalProperties") is False and fields > properties(part).keys():
                    self._wrongly_closed.add(id(part))

    def subtype_fields(self, schema: Json) -> Json:
        """The fields of the types that a discriminator lets stand in for `schema`, which a tool does not show."""
        shown = set(map(id, applicable(self.spec, [schema])))
        families = (subtypes for base, subtypes in self._subtypes.items() if base in shown)
        # Where the schema is itself a subtype, the others of its base cannot stand in for it.
        unshown = (one for subtypes in families if shown.isdisjoint(map(id, subtypes)) for one in subtypes)
        parts = applicable(self.spec, unshown, always=True)
        return {name: field for part in parts for name, field in properties(part).items()}

    def allow_inherited(self, original: Json, copy: Json) -> None:
        """In `copy`. Generators forbid other fields in a type and in its base, which no value could satisfy."""
        if not self._wrongly_closed:
            return
        for (_, written), (_, node) in zip(walk(original), list(walk(copy)), strict=True):
            if id(written) in self._wrongly_closed:
                del node["additionalProperties"]
            branches = applicable(self.spec, objects(written.get("oneOf")), always=True)
            if "anyOf" not in node and not self._wrongly_closed.isdisjoint(map(id, branches)):
                node["anyOf"] = node.pop("oneOf")  # a value may now fit several of them
