"""The newest Claude models refuse their own thinking once anything before it has changed, so it then has to go."""

from collections.abc import Sequence
from typing import Any

from toolbudget.conversation.policy import Plan
from toolbudget.conversation.steps import Step


def is_thinking(block: Any) -> bool:
    return isinstance(block, dict) and (
        block.get("type") in ("thinking", "redacted_thinking") or "reasoningContent" in block
    )


def has_thinking(message: Any) -> bool:
    content = message.get("content") if isinstance(message, dict) else None
    return isinstance(content, list) and any(map(is_thinking, content))


def without_thinking(message: Any) -> Any:
    if not has_thinking(message):
        return message
    filler = {"type": "text", "text": "..."} if "type" in message["content"][0] else {"text": "..."}
    return message | {"content": [block for block in message["content"] if not is_thinking(block)] or [filler]}


def thinking_cut(plan: Plan, messages: Sequence[Any], steps: Sequence[Step], *, may_retry: bool, forget: bool) -> int:
    """The index before which thinking must be left out. It may only go from the start, never from the middle.

    Thinking is safe where this process wrote the request that it answered. Elsewhere our part of that request has
    been worked out again, perhaps by another release. A caller that `may_retry` takes that chance, unless the
    messages show that it would fail.
    """
    stock, cut, vouched = plan.stock, 0, 0
    with stock.lock:
        for at in reversed(range(len(steps))):
            if (known := stock.thinking_cuts.get(steps[at].digest)) is not None:
                cut, vouched = known, steps[at + 1].end if at + 1 < len(steps) else len(messages)
                break
        is_doubtful = not may_retry or plan.carried.surprised_at > vouched
        if forget or (is_doubtful and any(map(has_thinking, messages[vouched:]))):
            cut = len(messages)
        stock.thinking_cuts[steps[-1].digest] = cut = max(cut, plan.carried.changed_at)
    return cut
