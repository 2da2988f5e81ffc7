"""Write out each `$ref` in place, as OpenAI and Gemini do before they bill a schema."""

import json
from typing import Any

from toolbudget.tool import Json
from toolbudget.walk import DEFINITIONS, children, resolve_ref, walk

# References can double a schema at every step, or chain without end. Past these limits they are left as they are.
_MOST_REPEATED_CHARACTERS = 400_000
_DEEPEST = 100
_SPACED, _COMPACT = (
    json.JSONEncoder(separators=separators, ensure_ascii=False, skipkeys=True, check_circular=False, default=str)
    for separators in (None, (",", ":"))
)


def dumps(value: Any, compact: bool = False) -> str:
    """JSON as a model would be shown it. Never fails on a value that is not JSON."""
    return (_COMPACT if compact else _SPACED).encode(value)


def inlined(schema: Json) -> Json:
    """`schema` without its definitions, each standing where it is used. A recursive one is written out once."""
    if not any("$ref" in node for _, node in walk(schema)):
        return {key: value for key, value in schema.items() if key not in DEFINITIONS}
    return _Inliner(schema).expand(schema, (id(schema),), 0)


class _Inliner:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._targets: dict[str, Json | bool | None] = {}
        self._sizes: dict[int, int] = {}
        self._allowance = _MOST_REPEATED_CHARACTERS

    def expand(self, node: Json, enclosing: tuple[int, ...], depth: int) -> Json:
        while (target := self._target(node.get("$ref"), enclosing)) is not None:
            node = target | {key: value for key, value in node.items() if key != "$ref"}
            enclosing += (id(target),)
        copy = {key: _shallow(value) for key, value in node.items() if key not in DEFINITIONS}
        for (*holder, last), child in children(copy):
            place: Any = copy[str(holder[0])] if holder else copy
            place[last] = self.expand(child, enclosing, depth + 1) if depth < _DEEPEST else {}
        return copy

    def _target(self, ref: object, enclosing: tuple[int, ...]) -> Json | None:
        if not isinstance(ref, str) or len(enclosing) > _DEEPEST:
            return None
        if ref not in self._targets:
            self._targets[ref] = resolve_ref(self._root, ref)
        target = self._targets[ref]
        if not isinstance(target, dict) or id(target) in enclosing:
            return None
        if id(target) not in self._sizes:
            self._sizes[id(target)] = len(dumps(target))
            return target
        self._allowance -= self._sizes[id(target)]
        return target if self._allowance >= 0 else None


def _shallow(value: Any) -> Any:
    return value.copy() if isinstance(value, dict | list) else value
