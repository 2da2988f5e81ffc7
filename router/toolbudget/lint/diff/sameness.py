"""Whether two schemas state the same rules, whatever their descriptions say and their definitions are called."""

from typing import Any

from toolbudget.lint.diff.values import ValueSet
from toolbudget.tool import is_same_json
from toolbudget.walk import DEFINITIONS, SCHEMA_LISTS, SCHEMA_MAPS, SINGLE_SCHEMAS, resolve_ref

_REFERENCES = {"$ref", "$dynamicRef"}
_NESTING = (SCHEMA_MAPS | SCHEMA_LISTS | SINGLE_SCHEMAS) - {*DEFINITIONS, "contentSchema"}
_RULES = {
    *_NESTING,
    *_REFERENCES,
    *"""type enum const format pattern required dependentRequired uniqueItems multipleOf minimum maximum
    exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems minProperties maxProperties minContains
    maxContains""".split(),
}


def same_rules(first: ValueSet, second: ValueSet) -> bool:
    pending: list[tuple[Any, Any]] = [(list(first.parts), list(second.parts))]
    seen = set()
    for one, other in pending:
        if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
            pending += zip(one, other, strict=True)
        elif not (isinstance(one, dict) and isinstance(other, dict)):
            if not is_same_json(one, other):
                return False
        elif (id(one), id(other)) not in seen:
            seen.add((id(one), id(other)))
            if (keywords := one.keys() & _RULES) != other.keys() & _RULES:
                return False
            for key in keywords:
                a, b = one[key], other[key]
                if key in _REFERENCES:
                    pending.append((resolve_ref(first.owner.schema, a), resolve_ref(second.owner.schema, b)))
                elif key in SCHEMA_MAPS and isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
                    pending += ((a[name], b[name]) for name in a)
                elif key in _NESTING and key not in SCHEMA_MAPS:
                    pending.append((a, b))
                elif not is_same_json(a, b):
                    return False
    return True
