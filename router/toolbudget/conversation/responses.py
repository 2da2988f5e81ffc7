"""OpenAI's append-only way: `additional_tools` items, and a `tool_search` that the client answers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from toolbudget.conversation.policy import Plan
from toolbudget.conversation.stock import Stock
from toolbudget.tool import Json, Tool

_FORMAT = "openai-responses"
_FOLLOWERS = ("message", "function_call", "custom_tool_call", "tool_search_call")


def search_entry(finder: Tool) -> Json:
    return {
        "type": "tool_search",
        "execution": "client",
        "description": finder.description,
        "parameters": finder.schema,
    }


def search_output(stock: Stock, call_id: str, ids: Sequence[str]) -> Json:
    tools = [stock.deferred(id, _FORMAT) for id in ids]
    return {
        "type": "tool_search_output",
        "execution": "client",
        "call_id": call_id,
        "status": "completed",
        "tools": tools,
    }


def is_ours(item: Any, stock: Stock) -> bool:
    is_addition = isinstance(item, dict) and item.get("type") == "additional_tools"
    return is_addition and any(stock.id_of(str(tool.get("name"))) for tool in item.get("tools") or ())


def write_items(plan: Plan, items: Sequence[Any], *, has_search: bool) -> list[Any]:
    """Add the tools picked for each step after it, and take out those that are no longer carried."""
    stock, ahead = plan.stock, defaultdict(list)
    for id, at in plan.carried.appended.items():
        if id not in plan.listed:
            ahead[at].append(stock.entry(id, _FORMAT))
    written: list[Any] = []
    for at, item in enumerate(items):
        written += _brought_up_to_date(plan, item, at, has_search) if isinstance(item, dict) else [item]
        if tools := ahead.get(at + 1):
            written.append({"type": "additional_tools", "role": "developer", "tools": tools})
    return written


def _brought_up_to_date(plan: Plan, item: Json, at: int, has_search: bool) -> list[Json]:
    match item:
        case {"type": "tool_search_call" | "tool_search_output"} if not has_search:
            return []
        case {"type": "additional_tools" | "tool_search_output" as kind, "tools": list(tools)}:
            names = [str(tool.get("name")) for tool in tools]
            live = [
                tool
                for tool, name in zip(tools, names, strict=True)
                if not (id := plan.stock.id_of(name)) or (plan.still_adds(name, at) and id not in plan.listed)
            ]
            return [item | {"tools": live}] if live or kind == "tool_search_output" else []
        case {"type": "function_call", "name": str(name)} if id := plan.stock.id_of(name):
            # A tool added in the input stands in a namespace of its own name, and a call of it must say so.
            if id in plan.carried.appended and id not in plan.listed:
                return [item if item.get("namespace") else item | {"namespace": name}]
            return [without_own_namespace(item)]
    return [item]


def without_own_namespace(item: Json) -> Json:
    is_own = item.get("type") == "function_call" and item.get("namespace") == item.get("name")
    return {key: value for key, value in item.items() if key != "namespace"} if is_own else item


def without_reasoning(items: Sequence[Any]) -> list[Any]:
    """The provider refuses an item that has its id but not the reasoning that led to it, so the ids go too."""
    return [
        {key: value for key, value in item.items() if key != "id"} if _kind(item) in _FOLLOWERS else item
        for item in items
        if _kind(item) != "reasoning"
    ]


def _kind(item: Any) -> Any:
    return item.get("type") if isinstance(item, dict) else None
