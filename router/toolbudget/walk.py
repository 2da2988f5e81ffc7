"""The one JSON Schema walker. It follows keywords, so a parameter named `title` is never taken for one."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urljoin

from toolbudget.config import MAX_NESTING
from toolbudget.errors import LimitError
from toolbudget.tool import Json, Pointer

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
UNIONS = ("anyOf", "oneOf", "allOf")
DEFINITIONS = ("$defs", "definitions")
SCHEMA_MAPS = frozenset({"properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS})
SCHEMA_LISTS = frozenset({"prefixItems", "items", *UNIONS})
SINGLE_SCHEMAS = frozenset(
    {"items", "additionalItems", "unevaluatedItems", "contains", "contentSchema", "not", "if", "then", "else"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
_NESTING = SCHEMA_MAPS | SCHEMA_LISTS | SINGLE_SCHEMAS


def children(schema: Json, at: Pointer = ()) -> list[tuple[Pointer, Json]]:
    """The direct subschemas of the schema that stands `at`, less `true`, `false` and malformed ones."""
    found: list[tuple[Pointer, Json]] = []
    for keyword, value in schema.items():
        if keyword not in _NESTING:
            continue
        if isinstance(value, dict) and keyword in SINGLE_SCHEMAS:
            found.append(((*at, keyword), value))
        elif isinstance(value, dict) and keyword in SCHEMA_MAPS:
            found += [((*at, keyword, name), child) for name, child in value.items() if isinstance(child, dict)]
        elif isinstance(value, list) and keyword in SCHEMA_LISTS:
            found += [((*at, keyword, index), child) for index, child in enumerate(value) if isinstance(child, dict)]
    return found


def walk(schema: Json, at: Pointer = ()) -> Iterator[tuple[Pointer, Json]]:
    """Every subschema, parents first, without following `$ref`. The caller may edit the node it is handed."""
    pending: list[tuple[Pointer, Json]] = [(at, schema)]
    while pending:
        yield (found := pending.pop())
        if not _NESTING.isdisjoint(found[1]):
            pending += children(found[1], found[0])[::-1]


def properties(schema: Json) -> Json:
    """The declared properties, or none if the keyword is absent or malformed."""
    declared = schema.get("properties")
    return declared if isinstance(declared, dict) else {}


def required_names(schema: Json) -> list[str]:
    """What `required` lists, or none if the keyword is absent or malformed."""
    listed = schema.get("required")
    return list(map(str, listed)) if isinstance(listed, list) else []


def types_of(schema: Json) -> list[Any]:
    """What `type` names, whether it is one name or a list."""
    named = schema.get("type", [])
    return named if isinstance(named, list) else [named]


def resolve_ref(root: Json, ref: object) -> Json | bool | None:
    """What a `$ref` points at inside `root`, or None. Nothing outside `root` is ever opened."""
    if not isinstance(ref, str):
        return None
    base, _, fragment = ref.partition("#")
    target: Any = _with_id(root, base) if base else root
    if target is not None and fragment and not fragment.startswith("/"):
        names = (("$anchor", fragment), ("$dynamicAnchor", fragment), ("$id", f"#{fragment}"), ("$id", ref))
        return next((node for _, node in walk(target) if any(node.get(key) == name for key, name in names)), None)
    for step in unquote(fragment).split("/")[1:]:
        if isinstance(target, list) and step.isdecimal() and len(step) < 10 and int(step) < len(target):
            target = target[int(step)]
        elif isinstance(target, dict):
            target = target.get(step.replace("~1", "/").replace("~0", "~"))
        else:
            return None
    return target if isinstance(target, dict | bool) else None


def _with_id(root: Json, uri: str) -> Json | None:
    """The subschema whose `$id` is `uri`. Either may be relative to the root's, as in a bundled schema."""
    base, last_step = str(root.get("$id", "")), uri.rpartition("/")[2]
    for _, node in walk(root):
        if isinstance(own := node.get("$id"), str) and (own := own.removesuffix("#")).endswith(last_step):
            with suppress(ValueError):  # not a URI
                if own == uri or urljoin(base, own) == urljoin(base, uri):
                    return node
    return None


def applicable(root: Json, schemas: Iterable[object], *, always: bool = False) -> list[Json]:
    """`schemas` and all that may describe the same value through `$ref`, unions and conditions, each once.

    With `always`, only those that hold for every value.
    """
    keywords = ("allOf",) if always else (*UNIONS, "then", "else")
    found: dict[int, Json] = {}
    pending = list(schemas)
    for node in pending:
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = node
            pending.append(resolve_ref(root, node.get("$ref")))
            pending += (child for steps, child in children(node) if steps[0] in keywords)
    return list(found.values())


def drop_properties(node: Json, names: Collection[str]) -> None:
    """In place, and from `required` too."""
    for name in names:
        properties(node).pop(name, None)
    if isinstance(node.get("required"), list):
        node["required"] = [name for name in node["required"] if not (isinstance(name, str) and name in names)]


def nullable_as_union(node: Json) -> None:
    """Rewrite OpenAPI's `nullable` in place, as JSON Schema says it."""
    if node.pop("nullable", False) is True:
        notes: Json = {key: node.pop(key) for key in ("description", "title", "default") if key in node}
        value = dict(node)
        node.clear()
        node.update(notes, anyOf=[value, {"type": "null"}])


def copy_json(value: Any) -> Any:
    """A deep copy in which no two places share an object, several times faster than `copy.deepcopy`."""
    if isinstance(value, dict):
        return {key: item if type(item) is str else copy_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [item if type(item) is str else copy_json(item) for item in value]
    return value


def check_nesting(value: object, what: str) -> None:
    """Refuse a value too deep to recurse into, which includes one that contains itself."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        inner = (item for node in level for item in (node.values() if isinstance(node, dict) else node))
        level = list({id(item): item for item in inner if isinstance(item, (dict, list))}.values())
        if not level:
            return
    raise LimitError(f"{what}: nested more than {MAX_NESTING} levels deep")
