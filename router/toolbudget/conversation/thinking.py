"""The newest Claude models refuse their own thinking once anything before it has changed, so it then has to go."""

from collections.abc import Sequence
from typing import Any

from toolbudget.conversation.policy import Plan
from toolbudget.formats.thinking import has_thinking


def thinking_cut(plan: Plan, messages: Sequence[Any], *, may_retry: bool, forget: bool) -> int:
    """The index before which thinking must be left out. It may only go from the start, never from the middle.

    Thinking is safe where this process wrote the request that it answered. Elsewhere our part of that request has
    been worked out again, perhaps by another release. A caller that `may_retry` takes that chance, unless the
    messages show that it would fail.
    """
    stock, steps, cut, vouched = plan.stock, plan.steps, 0, 0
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
