"""jsonschema under a time limit, with our own form of each keyword that it takes more than linear time over.

jsonschema-rs is faster, but it holds the interpreter's lock, cannot be stopped, and takes exponential time and memory
to say why a value fails a recursive union.
"""

import json
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from toolbudget.formats.patterns import Matcher
from toolbudget.providers.repairs import WELL_FORMED, outside_references
from toolbudget.tool import Json
from toolbudget.walk import UNIONS, copy_json, properties, resolve_ref, walk

_MAX_REPORTED = 5
Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Json], Iterable[ValidationError] | None]


@dataclass
class _Check:
    root: Json
    matcher: Matcher
    followed: dict[tuple[int, int], list[ValidationError]] = field(default_factory=dict)
    """What each `$ref` said of each value."""


_check: ContextVar[_Check] = ContextVar("check")


class Validator:
    """It bears the flaws that real schemas have, and never fetches a `$ref`."""

    def __init__(self, schema: Json) -> None:
        self.schema = schema = copy_json(schema)
        for repairer in (*WELL_FORMED, outside_references):
            list(repairer(schema))
        for _, node in walk(schema):
            if node.get("nullable") is True and isinstance(node.get("type"), str):
                node["type"] = [node["type"], "null"]
            node.pop("$schema", None)  # it would switch to a stock validator
            if isinstance(target := resolve_ref(schema, node.get("$ref")), dict):  # it may be where `walk` does not go
                target.pop("$schema", None)
        self._validator = _Limited(schema, registry=Registry())

    @cached_property
    def may_match_patterns(self) -> bool:
        """A match can run well past a short time limit."""
        return '"pattern' in json.dumps(self.schema)

    def problems(self, value: Any, seconds: float, part: Json | bool | None = None) -> list[str]:
        """The first few things that are wrong with `value`, or `TimeoutError` after `seconds`.

        `part` is a subschema of `self.schema` to check against, in place of the whole.
        """
        validator = self._validator if part is None else self._validator.evolve(schema=part)
        token = _check.set(_Check(self.schema, Matcher(time.monotonic() + seconds)))
        try:
            errors = islice(validator.iter_errors(value), _MAX_REPORTED)
            return [f"{error.json_path}: {_shortened(error.message)}" for error in errors]
        finally:
            _check.reset(token)


def _shortened(message: str) -> str:
    """A message starts with the value, which may be long, and ends with what is wrong with it."""
    return message if len(message) <= 300 else f"{message[:200]}...{message[-97:]}"


def _ref(validator: Any, ref: str, value: Any, schema: Json) -> Errors:
    """Followed once for each value. Each branch of a recursive union would else check all that is below it again."""
    followed, key = _check.get().followed, (id(schema), id(value))
    if key not in followed:
        errors, followed[key] = [], []  # a subtype may extend the very union that lists it
        for error in Draft202012Validator.VALIDATORS["$ref"](validator, ref, value, schema):
            errors.append(error)
            if len(errors) == _MAX_REPORTED:
                break
        followed[key] = errors
    for error in followed[key]:  # copies, since an error's path grows as it is passed up
        yield ValidationError(error.message, path=error.path)


def _enum(validator: Any, allowed: list[Any], value: Any, schema: Json) -> Errors:
    if not (isinstance(value, str) and value in allowed):  # a hundred times faster than jsonschema's own search
        yield from Draft202012Validator.VALIDATORS["enum"](validator, allowed, value, schema)


def _multiple_of(validator: Any, step: float, value: Any, schema: Json) -> Errors:
    """As the numbers were written, since in floating point 19.99 is no multiple of 0.01."""
    for error in Draft202012Validator.VALIDATORS["multipleOf"](validator, step, value, schema):
        if Fraction(str(value)) % Fraction(str(step)):
            yield error


def _unique_items(validator: Any, is_wanted: bool, value: Any, schema: Json) -> Errors:
    first: dict[Hashable, int] = {}
    for at, item in enumerate(value) if is_wanted and isinstance(value, list) else ():
        _check.get().matcher.seconds_left()
        if (earlier := first.setdefault(_hashable(item), at)) != at:
            yield ValidationError(f"items {earlier} and {at} are the same, and each must be unique")


def _hashable(value: Any) -> Hashable:
    """Equal where JSON Schema says so: 1 is 1.0, and is not true."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Errors:
    if isinstance(value, str) and _check.get().matcher.search(pattern, value) is False:
        yield ValidationError(f"{value!r:.100} does not match {pattern!r}")


def _pattern_properties(validator: Any, rules: Json, value: Any, schema: Json) -> Errors:
    for pattern, rule in rules.items() if isinstance(value, dict) else ():
        for key, item in value.items():
            if _check.get().matcher.search(pattern, key):
                yield from validator.descend(item, rule, path=key)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Json) -> Errors:
    return _undeclared(validator, rule, value, [schema]) if isinstance(value, dict) else iter(())


def _unevaluated_properties(validator: Any, rule: Any, value: Any, schema: Json) -> Errors:
    if isinstance(value, dict) and (applied := _applied(validator, value, schema, "additionalProperties")):
        yield from _undeclared(validator, rule, value, applied)


def _undeclared(validator: Any, rule: Any, value: Json, schemas: list[Json]) -> Errors:
    """Hold the keys that none of `schemas` speaks of to `rule`."""
    search = _check.get().matcher.search
    named = {name for schema in schemas for name in properties(schema)}
    patterns = [pattern for schema in schemas for pattern in schema.get("patternProperties", ())]
    others = [key for key in value if key not in named and all(search(one, key) is False for one in patterns)]
    if rule is not False:
        for key in others:
            yield from validator.descend(value[key], rule, path=key)
    elif others:
        listed = f"{', '.join(map(repr, others)):.150} {'were' if others[1:] else 'was'} unexpected"
        allowed = f"; a name must match {' or '.join(map(repr, patterns))}" if patterns else ""
        yield ValidationError(f"Additional properties are not allowed ({listed}){allowed}")


def _unevaluated_items(validator: Any, rule: Any, value: Any, schema: Json) -> Errors:
    if isinstance(value, list) and (applied := _applied(validator, value, schema, "items")):
        contained = [one["contains"] for one in applied if "contains" in one]
        for at in range(max(len(one.get("prefixItems", ())) for one in applied), len(value)):
            if not any(_passes(validator, value[at], one) for one in contained):
                yield from validator.descend(value[at], rule, path=at)


def _applied(validator: Any, value: Any, schema: Json, catch_all: str) -> list[Json]:
    """`schema` and those of its parts that describe `value` itself; none if one of them leaves nothing unevaluated."""
    unevaluated = "unevaluatedItems" if catch_all == "items" else "unevaluatedProperties"
    found: dict[int, Json] = {}
    pending: list[Any] = [schema]
    for node in pending:
        if not isinstance(node, dict) or id(node) in found:
            continue
        if catch_all in node or (unevaluated in node and node is not schema):
            return []
        found[id(node)] = node
        pending += [resolve_ref(_check.get().root, node.get(key)) for key in ("$ref", "$dynamicRef")]
        pending += [one for key in UNIONS for one in node.get(key, ()) if _passes(validator, value, one)]
        if "if" in node:
            pending += [node["if"], node.get("then")] if _passes(validator, value, node["if"]) else [node.get("else")]
        if isinstance(value, dict):
            pending += [one for name, one in node.get("dependentSchemas", {}).items() if name in value]
    return list(found.values())


def _passes(validator: Any, value: Any, schema: Any) -> bool:
    return next(validator.descend(value, schema), None) is None


def _dependencies(validator: Any, rules: Any, value: Any, schema: Json) -> Errors:
    """Draft 7's keyword, which 2020-12 split in two."""
    for name, rule in rules.items() if isinstance(rules, dict) and isinstance(value, dict) else ():
        if name in value:
            yield from validator.descend(value, {"required": rule} if isinstance(rule, list) else rule)


def _timed(keyword: Keyword) -> Keyword:
    def timed(validator: Any, rule: Any, value: Any, schema: Json) -> Iterable[ValidationError] | None:
        _check.get().matcher.seconds_left()
        return keyword(validator, rule, value, schema)

    return timed


_KEYWORDS: dict[str, Any] = {
    **Draft202012Validator.VALIDATORS,
    "$ref": _ref,
    "enum": _enum,
    "multipleOf": _multiple_of,
    "uniqueItems": _unique_items,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
    "unevaluatedItems": _unevaluated_items,
    "dependencies": _dependencies,
}
_Limited = validators.extend(Draft202012Validator, {name: _timed(one) for name, one in _KEYWORDS.items()})  # type: ignore[no-untyped-call]
