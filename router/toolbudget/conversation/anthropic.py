"""Claude's append-only way: tools are declared as deferred, and a `tool_reference` in a result loads one."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from toolbudget.conversation.policy import Plan
from toolbudget.conversation.steps import references_in
from toolbudget.conversation.stock import Stock
from toolbudget.tool import Json

_FORMAT = "anthropic"
_AHEAD = "toolu_ahead_"
_MOST_DECLARED = 1_000
_QUERY_WORDS = 8
_UNLOADED = "These tools are no longer loaded. Search again if they are needed."


def deferred_entries(plan: Plan) -> list[Json]:
    """All of a registry, so that `tools` never changes. Of a huge one, only what is loaded, which is as safe."""
    stock, listed = plan.stock, set(plan.listed)

    def declare(ids: Iterable[str]) -> list[Json]:
        return [stock.deferred(id, _FORMAT) for id in dict.fromkeys(ids) if id not in listed]

    if len(stock.ids) > _MOST_DECLARED:
        return declare([stock.ids[0], *plan.carried.appended])  # going from none to one would change the prompt
    return declare(stock.ids) if listed != set(stock.pinned) else stock.once("deferred", lambda: declare(stock.ids))


def references(stock: Stock, ids: Sequence[str]) -> list[Json]:
    """The content of a result that loads tools. The provider refuses any text beside them."""
    return [{"type": "tool_reference", "tool_name": stock.name(id, _FORMAT)} for id in ids]


def is_ours(message: Any) -> bool:
    """Whether this is one of the two messages in which tools were handed over ahead of need."""
    return _call_id(message).startswith(_AHEAD)


def is_outdated(messages: Sequence[Any], stock: Stock, declared: Collection[str]) -> bool:
    """Whether the registry has changed under what these messages load."""
    for message in messages:
        for names in _references(message):
            ids = stock.ids_of(names)
            if any(name not in declared and not stock.id_of(name) for name in names):
                return True
            if is_ours(message) and not _call_id(message).endswith(_fingerprint(stock, ids)):
                return True
    return False


def write_messages(plan: Plan, messages: Sequence[Any], declared: Collection[str]) -> list[Any]:
    """Add a search and its result after each step that was picked for, and unload what is no longer carried."""
    stock, ahead = plan.stock, defaultdict(list)
    for id, at in plan.carried.appended.items():
        ahead[at].append(id)
    messages = [_unloaded(plan, one, at, declared) if _references(one) else one for at, one in enumerate(messages)]
    if not ahead:
        return messages
    written: list[Any] = []
    for step in plan.steps:
        written += messages[step.start : step.end]
        if ids := ahead.get(step.end):
            call_id = f"{_AHEAD}{step.digest.hex()[:12]}{_fingerprint(stock, ids)}"
            query = " ".join(step.query[:100].split()[:_QUERY_WORDS]) or stock.name(ids[0], _FORMAT)
            call = {"type": "tool_use", "id": call_id, "name": stock.finder.name, "input": {"queries": [query]}}
            result = {"type": "tool_result", "tool_use_id": call_id, "content": references(stock, ids)}
            written += ({"role": "assistant", "content": [call]}, {"role": "user", "content": [result]})
    return written


def _unloaded(plan: Plan, message: Any, at: int, declared: Collection[str]) -> Any:
    def is_live(block: Json) -> bool:
        name = str(block.get("tool_name"))
        return block.get("type") != "tool_reference" or name in declared or plan.still_adds(name, at)

    blocks = []
    for block in message["content"]:
        if isinstance(block, dict) and (names := references_in(block.get("content"))):
            listed = [id for id in plan.stock.ids_of(names) if id in plan.listed]
            live = list(filter(is_live, block["content"]))
            block = block | {"content": live or (plan.announce(listed) if listed else _UNLOADED)}
        blocks.append(block)
    return message | {"content": blocks}


def _fingerprint(stock: Stock, ids: Sequence[str]) -> str:
    """Of the definitions that thinking after these tools is bound to."""

    def work_out() -> str:
        bound = [stock.finder.description, *(stock.entry(id, _FORMAT) for id in (*stock.pinned, *ids))]
        return hashlib.sha256(json.dumps(bound).encode()).hexdigest()[:8]

    return stock.once(("fingerprint", *ids), work_out)


def _references(message: Any) -> list[list[str]]:
    """The tools that each result in a message loads."""
    blocks = message.get("content") if isinstance(message, dict) else None
    if not isinstance(blocks, list) or message.get("role") == "assistant":
        return []
    return [
        names
        for block in blocks
        if isinstance(block, dict) and block.get("type") == "tool_result"
        if (names := references_in(block.get("content")))
    ]


def _call_id(message: Any) -> str:
    match message.get("content") if isinstance(message, dict) else None:
        case [dict(block)]:
            return str(block.get("id") or block.get("tool_use_id"))
    return ""
