"""Amazon Bedrock Converse."""

from collections.abc import Iterator
from typing import Any

from toolbudget.formats import anthropic, repairs
from toolbudget.formats.base import Format, NameRule, Part, Repair
from toolbudget.tool import Json


def _read_part(block: Json) -> Part | None:
    match block:
        case {"toolUse": {"name": str(name)} as call}:
            return Part("call", name=name, call_id=str(call.get("toolUseId", "")), arguments=call.get("input"))
        case {"toolResult": dict(result)}:
            return Part("result", call_id=str(result.get("toolUseId", "")), content=result.get("content"))
    return None


def _forced_names(choice: Json) -> list[Any] | None:
    match choice:
        case {"tool": {"name": name}}:
            return [name]
    return None


def _limit_strict(entries: list[Json]) -> Iterator[tuple[int, Repair]]:
    return anthropic.limit_strict((entry["toolSpec"], entry["toolSpec"]["inputSchema"]["json"]) for entry in entries)


CONVERSE = Format(
    name="bedrock",
    matches=lambda entry: isinstance(entry.get("toolSpec"), dict),
    wrapper="toolSpec",
    schema_at=(("inputSchema", "json"),),
    tool_names=NameRule("A-Za-z0-9_-", 64),
    parameter_names=anthropic.PARAMETER_NAMES,  # Claude applies its own rule behind Bedrock
    repairs=repairs.PLAIN_OBJECT,
    strict_faults=anthropic.strict_faults,
    list_repairs=(_limit_strict,),
    read_part=_read_part,
    forced_names=_forced_names,
)
