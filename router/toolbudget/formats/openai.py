"""OpenAI Chat Completions and Responses."""

from collections.abc import Iterator
from typing import Any

from toolbudget.formats import repairs
from toolbudget.formats.base import Format, NameRule, Part
from toolbudget.tool import Json, Pointer
from toolbudget.walk import properties, walk

_NAMES = NameRule("A-Za-z0-9_-", 64)
_REPAIRS = (*repairs.PLAIN_OBJECT, repairs.root_properties, repairs.array_items, repairs.unicode_patterns)
_NOT_STRICT = (
    *("allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas"),
    *("propertyNames", "minProperties", "maxProperties", "unevaluatedProperties"),
    *("uniqueItems", "contains", "unevaluatedItems"),
)


def _strict_faults(schema: Json) -> Iterator[tuple[Pointer, str]]:
    yield from repairs.strict_faults(schema, _NOT_STRICT)
    totals = {"properties": 0, "enum": 0}
    for pointer, node in walk(schema):
        if optional := [name for name in properties(node) if name not in node.get("required", ())]:
            yield pointer, f"every property must be required, and {', '.join(optional)} is not"
        if properties(node) and pointer.count("properties") == 10:
            yield pointer, "objects nest more than 10 deep"
        totals = {keyword: total + len(node.get(keyword, ())) for keyword, total in totals.items()}
    if totals["properties"] > 5000 or totals["enum"] > 1000:
        yield (), "there are more than 5,000 properties or 1,000 enum values"


def _read_chat_part(block: Json) -> Part | None:
    match block:
        case {"function": {"name": str(name)} as call}:
            return Part("call", name=name, call_id=str(block.get("id", "")), arguments=call.get("arguments"))
        case {"role": "tool" | "function"}:
            name, call_id = str(block.get("name") or ""), str(block.get("tool_call_id", ""))
            return Part("result", name=name, call_id=call_id, content=block.get("content"))
    return None


def _read_responses_part(block: Json) -> Part | None:
    match block:
        case {"type": "function_call", "name": str(name)}:
            return Part("call", name=name, call_id=str(block.get("call_id", "")), arguments=block.get("arguments"))
        case {"type": "function_call_output"}:
            return Part("result", call_id=str(block.get("call_id", "")), content=block.get("output"))
    return None


def _forced_in_chat(choice: Json) -> list[Any] | None:
    match choice:
        case {"function": {"name": name}}:
            return [name]
        case {"allowed_tools": {"tools": list(tools)}}:
            return [name for tool in tools for name in _forced_in_chat(tool) or ()]
    return None


def _forced_in_responses(choice: Json) -> list[Any] | None:
    match choice:
        case {"type": "function", "name": name}:
            return [name]
        case {"type": "allowed_tools", "tools": list(tools)}:
            return [name for tool in tools for name in _forced_in_responses(tool) or ()]
    return None


CHAT = Format(
    name="openai",
    matches=lambda entry: isinstance(entry.get("function"), dict),
    wrapper="function",
    entry_type="function",
    schema_at=(("parameters",),),
    tool_names=_NAMES,
    repairs=_REPAIRS,
    strict_faults=_strict_faults,
    max_tools=128,
    read_part=_read_chat_part,
    forced_names=_forced_in_chat,
)

RESPONSES = Format(
    name="openai-responses",
    matches=lambda entry: entry.get("type") == "function",
    entry_type="function",
    schema_at=(("parameters",),),
    # Left out, the server tries to make the schema strict, which changes what it accepts.
    defaults=(("strict", False),),
    tool_names=_NAMES,
    repairs=_REPAIRS,
    strict_faults=_strict_faults,
    list_repairs=(repairs.deferred_entries,),
    read_part=_read_responses_part,
    forced_names=_forced_in_responses,
)
