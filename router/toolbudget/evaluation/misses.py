"""Say why a needed tool was not among the picks, and what would fix it."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolbudget.effects import is_read_only
from toolbudget.evaluation.runs import FirstCall
from toolbudget.evaluation.suite import Outcome
from toolbudget.formats.history import History
from toolbudget.ranking.links import AFTER, BEFORE
from toolbudget.ranking.run import Run
from toolbudget.router import Router
from toolbudget.router.ranking import called_ids, rank_run
from toolbudget.tool import Json

_PLACES = 40
_ALIKE = 0.75


class Diagnosis(NamedTuple):
    why: str
    fix: str


def missed_request(router: Router, outcome: Outcome, use_searches: bool = False) -> Json:
    case, allowed = outcome.case, router.snapshot.scope(router.settings.filters, None)
    # Needs have no order, so only a tool that changes something is taken for what a look-up leads to.
    needed = (router.snapshot.catalog.find(need[0]) for need in case.needs)
    goals = [tool.id for tool in needed if not is_read_only(tool)]
    missed = [next((id for id in need if id in allowed), need[0]) for need in outcome.missed]
    found = [
        Diagnosis(
            "the row's search phrases do not find it",
            f'add a phrase for it, or words like theirs to the "examples" of {id}',
        )
        if use_searches
        else _diagnose(router, case.query, case.messages, id, goals, outcome.top)
        for id in missed
    ]
    return _as_json(case.fields.get("id"), case.query, outcome.missed, outcome.top, found)


def missed_call(router: Router, call: FirstCall) -> Json:
    messages = call.run.messages[: call.at]
    found = [_diagnose(router, None, messages, call.tool, call.later, call.top)]
    query = Run.of(None, History(messages)).query
    return _as_json(call.run.id, query, [[call.tool]], call.top, found) | {"after": call.earlier}


def _as_json(id: object, query: str, missed: list[list[str]], top: list[str], found: list[Diagnosis]) -> Json:
    why, fix = [one.why for one in found], [one.fix for one in found]
    return {"id": id, "query": query, "missed": missed, "why": why, "fix": fix, "top": top}


def _diagnose(
    router: Router, query: str | None, messages: Sequence[Any], id: str, later: Sequence[str], top: Sequence[str]
) -> Diagnosis:
    """`later` are the other tools that the turn goes on to need, and `top` those that were picked instead."""
    scope, run = router.snapshot.scope(router.settings.filters, None), Run.of(query, History(messages))
    if id not in scope.catalog.by_id:
        return Diagnosis("a filter excludes it", "change the filter")
    ranked, index, tools = rank_run(run, scope, _PLACES, [id], router.learned), scope.index, scope.catalog.by_id
    called = called_ids([name for message in run.since for name in message.calls], scope)
    order = [one for one in ranked.scores if one not in called]

    def example_for(tool: str) -> str:
        if index.traits["has_examples"][index.row_of[tool]]:
            return f'add {json.dumps(run.query[:80], ensure_ascii=False)} to the "examples" of {tool}'
        return f"give {tool} examples"

    def is_linked(tool: str, side: int) -> bool:
        return index.links.is_written_link(index.row_of[tool], side, index.row_of[id])

    if id in ranked.withheld:
        return Diagnosis("it is destructive, and the request does not plainly ask for it", example_for(id))
    goal = next((one for one in later if one != id and one in tools), None)
    if goal and is_read_only(tools[id]) and not is_linked(goal, BEFORE):
        why = f"it is a look-up for {goal}, and no written link says so"
        return Diagnosis(why, f'add "{id}" to the "preceded_by" of {goal}')
    if goal and is_linked(goal, BEFORE) and goal not in top:
        return Diagnosis(f"it is needed first for {goal}, which the request does not match well", example_for(goal))
    if called and called[-1] in tools and not is_linked(called[-1], AFTER):
        why = f"it comes after {called[-1]}, and no written link says so"
        return Diagnosis(why, f'add "{id}" to the "followed_by" of {called[-1]}')
    vector = index.vectors[index.row_of[id]]
    if twin := next((one for one in top if index.vectors[index.row_of[one]] @ vector > _ALIKE), None):
        return Diagnosis(f"it reads much like {twin}, which ranked higher", "say in each description how they differ")
    # Here it was made a candidate, so a place among the picks means that it was none.
    place = f"ranked {order.index(id) + 1}" if id in order[len(top) : _PLACES] else "not among the candidates"
    return Diagnosis(f"the request shares too little with its text: it was {place}", example_for(id))
