"""Anthropic Messages."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from toolbudget.formats import repairs
from toolbudget.formats.base import Format, NameRule, Part
from toolbudget.tool import Json, Pointer
from toolbudget.walk import resolve_ref, walk

PARAMETER_NAMES = NameRule("A-Za-z0-9_.-", 64)


def strict_faults(schema: Json) -> Iterator[tuple[Pointer, str]]:
    bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength")
    yield from repairs.strict_faults(schema, ("oneOf", "not", *bounds))
    yield from (((*at, "minItems"), "minItems is over 1") for at, node in walk(schema) if node.get("minItems", 0) > 1)
    refers_to = {
        id(target): [id(resolve_ref(schema, node["$ref"])) for _, node in walk(target) if "$ref" in node]
        for target in {
            id(one): one for one in (resolve_ref(schema, node.get("$ref")) for _, node in walk(schema))
        }.values()
        if isinstance(target, dict)
    }
    try:
        TopologicalSorter(refers_to).prepare()
    except CycleError:
        yield (), "the schema is recursive"


def _read_part(block: Json) -> Part | None:
    match block:
        case {"type": "tool_use", "name": str(name)}:
            return Part("call", name=name, call_id=str(block.get("id", "")), arguments=block.get("input"))
        case {"type": "tool_result"}:
            return Part("result", call_id=str(block.get("tool_use_id", "")), content=block.get("content"))
    return None


MESSAGES = Format(
    name="anthropic",
    matches=lambda entry: "input_schema" in entry,
    schema_at=(("input_schema",),),
    tool_names=NameRule("A-Za-z0-9_-", 128),
    parameter_names=PARAMETER_NAMES,
    repairs=repairs.PLAIN_OBJECT,
    strict_faults=strict_faults,
    read_part=_read_part,
    forced_names=lambda choice: [choice.get("name")] if choice.get("type") == "tool" else None,
)
