"""Anthropic Messages."""

from toolbudget.formats import repairs
from toolbudget.formats.base import Format, NameRule, Part
from toolbudget.tool import Json

PARAMETER_NAMES = NameRule("A-Za-z0-9_.-", 64)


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
    read_part=_read_part,
    forced_names=lambda choice: [choice.get("name")] if choice.get("type") == "tool" else None,
)
