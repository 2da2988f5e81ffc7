"""One conversation, step by step: what is picked and why, beside what the model really called."""

from collections.abc import Callable, Sequence
from typing import Any

from toolbudget.budget.calls import is_search_tool
from toolbudget.catalog import Filter
from toolbudget.errors import InputError, LimitError
from toolbudget.evaluation.runs import RunStep, steps_in
from toolbudget.formats.messages import read_messages, read_tool_choice
from toolbudget.ranking.run import calls_in, start_of_result
from toolbudget.router import Router
from toolbudget.selection.result import Selection
from toolbudget.tool import Json

MAX_STEPS = 200


def walk_through(
    router: Router,
    messages: Sequence[Any],
    route: Callable[..., Selection],
    within: Filter | None = None,
    tool_choice: Any = None,
) -> list[Json]:
    """`route` is the router's own, with the caller's options bound. `tool_choice` is for the reply still to come."""
    read, scope = read_messages(messages), router.snapshot.scope((), within)
    if not (steps := list(steps_in(read))):
        raise InputError("the conversation has no message from the user")
    if len(steps) > MAX_STEPS:
        raise LimitError(f"the conversation has {len(steps):,} steps, and at most {MAX_STEPS} can be replayed at once")

    if not all(len(scope.look_up(name)) == 1 for name in read_tool_choice(tool_choice).names):
        tool_choice = None  # it names one of the app's own tools

    def call_of(name: str, sent: list[str]) -> Json:
        id = tools[0].id if len(tools := scope.look_up(name)) == 1 else None
        return {"name": name, "id": id, "picked": id in sent, "is_search": not id and is_search_tool(name)}

    def describe(step: RunStep) -> Json:
        before, reply = messages[: step.at], read[step.at : step.end]
        picked = route(messages=before, within=within, tool_choice=None if reply else tool_choice)
        reasons = router.explain(None, picked.ids, before, within)
        sent = [*picked.ids, *scope.prepared.registered_ids(picked.ids)]
        result = next((part for part in reversed(read[step.at - 1].parts) if part.kind == "result"), None)
        return {
            "at": step.at,
            "asked_at": step.asked_at,
            "query": read[step.asked_at].text,
            "last_result": result and start_of_result(result),
            "called": [call_of(name, sent) for name in dict.fromkeys(calls_in(reply))] if reply else None,
            "selected": [vars(one) | {"why": reasons.get(one.id)} for one in picked.selected],
            "left_out": [vars(one) for one in picked.left_out],
            "repairs": picked.to_dict()["repairs"],
            "cost": picked.cost.to_dict(),
            "confidence": picked.confidence,
        }

    return [describe(step) for step in steps]
