"""What changed between two versions of one tool."""

from collections.abc import Iterator
from typing import Any

from toolbudget.errors import LimitError
from toolbudget.formats.validation import Validator
from toolbudget.lint.diff.narrowing import Narrowing, SchemaComparison
from toolbudget.lint.diff.report import BREAKING, ChangeKind, DiffChange
from toolbudget.lint.diff.values import ValueSet
from toolbudget.lint.json_out import compact
from toolbudget.lint.places import locate
from toolbudget.providers.mcp.clients import OUTPUT_KEY
from toolbudget.tool import Json, Pointer, Tool, is_same_json
from toolbudget.walk import applicable, properties, walk

# The value with which each hint reassures. One that is not stated has the other.
_SAFE_HINTS = {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": False}


def change(kind: ChangeKind, tool: Tool, message: str, at: Pointer = (), path: tuple[str, ...] = ()) -> DiffChange:
    parameter = _dotted(path)
    message = f"`{parameter}` {message}" if parameter else message
    return DiffChange(kind, kind in BREAKING, tool.id, parameter, message, *locate(tool, at))


def tool_changes(old: Tool, new: Tool) -> Iterator[DiffChange]:
    if not is_same_json(old.schema, new.schema):
        yield from _argument_changes(old, new)
    yield from _hint_changes(old, new)
    before, after = old.extras.get(OUTPUT_KEY), new.extras.get(OUTPUT_KEY)
    # A result goes the other way: it is the new schema's values that the old one has to take.
    if isinstance(before, dict) and not is_same_json(before, after):
        results = _values(after if isinstance(after, dict) else {})
        if found := [one for one in _narrowings(results, _values(before)) if one.kind != "parameter-removed"]:
            names = ", ".join(dict.fromkeys(f"`{_dotted(one.path)}`" for one in found[:5] if one.path))
            message = f"its result may no longer fit the old output schema{names and f', at {names}'}"
            yield change("output-changed", new, message, (OUTPUT_KEY,))
    if old.description.split() != new.description.split():
        yield change("description-changed", new, "its description changed", ("description",))
    texts = _keyword_changes(old, new, "description") if old.schema != new.schema else ()
    if paths := [path for path, was, now in texts if path and str(was).split() != str(now).split()]:
        names = ", ".join(f"`{_dotted(path)}`" for path in paths[:5]) + ", and more" * bool(paths[5:])
        yield change("description-changed", new, f"the description changed for {names}", _pointer(paths[0]))


def _dotted(path: tuple[str, ...]) -> str | None:
    return ".".join(path).replace(".[", "[") or None


def _values(schema: Json) -> ValueSet:
    owner = Validator(schema | {"type": "object"})  # arguments are an object, whether or not the schema says so
    return ValueSet(owner, (owner.schema,))


def _narrowings(old: ValueSet, new: ValueSet) -> list[Narrowing]:
    try:
        return SchemaComparison().narrowings(old, new)
    except (LimitError, RecursionError, TimeoutError):
        return [Narrowing("may-be-narrower", "changed, and is too intricate to compare")]
    except Exception as error:  # on a broken schema, such as multipleOf 0, jsonschema raises whatever it runs into
        return [Narrowing("may-be-narrower", f"changed, and cannot be compared: {error!s:.100}")]


def _argument_changes(old: Tool, new: Tool) -> Iterator[DiffChange]:
    before, after = _values(old.schema), _values(new.schema)
    pointers = {id(node): at for at, node in walk(after.owner.schema, ("schema",))}
    narrower = _narrowings(before, after)
    for one in narrower:
        message = one.message if one.path else f"its schema {one.message}"
        yield change(one.kind, new, message, pointers.get(id(one.node), ("schema",)), one.path)
    told = {one.path for one in narrower}
    for one in _narrowings(after, before):
        at = _pointer(one.path)
        if one.path in told or one.kind in ("parameter-renamed", "may-be-narrower"):
            continue
        told.add(one.path)
        if one.kind == "parameter-removed":
            yield change("parameter-added", new, "is new", at, one.path)
        else:
            message = "is no longer required" if one.kind == "now-required" else "takes more than it did"
            yield change("wider", new, message if one.path else f"its schema {message}", at, one.path)
    for path, was, now in _keyword_changes(old, new, "default"):
        if not is_same_json(was, now):
            message = f"defaults to {_default(now)}, not {_default(was)}"
            yield change("default-changed", new, message, (*_pointer(path), "default"), path)


def _default(value: Any) -> str:
    return "nothing" if value is None else f"{compact(value):.80}"


def _pointer(path: tuple[str, ...]) -> Pointer:
    return ("schema", *(step for name in path for step in ("properties", name)))


def _keyword_changes(old: Tool, new: Tool, keyword: str) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """For the parameters that both versions have: the path, and the old and new values, with None for no value.

    The branches of a union may each have a value, and one that is still there has not changed.
    """
    before = _keyword_values(old.schema, keyword)
    for path, values in _keyword_values(new.schema, keyword).items():
        if path in before:
            now = values or {"null": None}
            if gone := [value for text, value in (before[path] or {"null": None}).items() if text not in now]:
                yield path, gone[0], next(iter(now.values()))


def _keyword_values(root: Json, keyword: str) -> dict[tuple[str, ...], Json]:
    found: dict[tuple[str, ...], Json] = {}
    seen = set()
    pending: list[tuple[tuple[str, ...], object]] = [((), root)]
    for path, schema in pending:
        for node in applicable(root, [schema]):
            values = found.setdefault(path, {})
            if (value := node.get(keyword)) is not None:
                values[compact(value)] = value
            if id(node) not in seen:
                seen.add(id(node))
                pending += (((*path, name), child) for name, child in properties(node).items())
                pending.append(((*path, "[]"), node.get("items")))
    return found


def _hint_changes(old: Tool, new: Tool) -> Iterator[DiffChange]:
    if old.format != new.format and "annotations" not in new.extras:  # another provider's shape has no hints
        return
    before, after = _hints(old), _hints(new)
    for name, safe in _SAFE_HINTS.items():
        was, now = before.get(name), after.get(name)
        if was == now or (now is None and was != safe):
            continue
        # Destructive is the default, but clients single out the tools that say so.
        is_added = was is None and not (name == "destructiveHint" and now)
        message = f"{name} is {_stated(now)}, and was {_stated(was)}"
        yield change("hint-added" if is_added else "hint-changed", new, message, ("annotations", name))


def _hints(tool: Tool) -> dict[str, bool]:
    hints = tool.extras.get("annotations")
    return {name: one for name, one in hints.items() if isinstance(one, bool)} if isinstance(hints, dict) else {}


def _stated(hint: bool | None) -> str:
    return "not stated" if hint is None else compact(hint)
