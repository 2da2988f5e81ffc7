"""`POST /v1/replay`."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from toolbudget.evaluation.walkthrough import walk_through
from toolbudget.formats.request import read_request
from toolbudget.providers.table import APIS
from toolbudget.selection.result import LeftOut
from toolbudget.server.access import grant_of
from toolbudget.server.bodies import ParsedRoute, answer
from toolbudget.server.insight import is_assumed
from toolbudget.server.route import InRegistry, Name, RouteCost, Tokens
from toolbudget.server.service import enter
from toolbudget.tool import Json

router = APIRouter(tags=["routing"], route_class=ParsedRoute)
_EXAMPLE: Json = {"request": [{"role": "user", "content": "refund the last payment"}]}


class ReplayRequest(InRegistry):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    request: Json | list[Any] = Field(description="A request body in any provider's shape, or its list of messages.")
    model: Name | None = Field(default=None, description="In place of the body's own.")
    window: Tokens | None = Field(default=None, description="The context window, in place of the model's own.")


class LoggedCall(BaseModel):
    name: str
    id: str | None = Field(description="Null unless exactly one tool has that name.")
    picked: bool
    is_search: bool = Field(description="Whether it is the search tool, and not one of the registry's.")


class ReplayedStep(BaseModel):
    at: int = Field(description="The number of messages before the step.")
    asked_at: int = Field(description="The index of the user's message that it serves.")
    query: str
    last_result: str | None = Field(description="The start of the tool result that it follows.")
    called: list[LoggedCall] | None = Field(description="Null if the model has not replied yet.")
    selected: list[Json]
    left_out: list[LeftOut]
    repairs: list[Json]
    cost: RouteCost
    confidence: float


class Replay(BaseModel):
    counted_as: str = Field(description="The model whose tokens are counted, even if none was named.")
    assumed: bool = Field(description="Whether no bill of this model was seen, so that its counts are a guess.")
    messages: list[Any]
    steps: list[ReplayedStep]


@router.post("/v1/replay", response_model=Replay)
async def replay(body: ReplayRequest, request: Request) -> Response:
    """Route each step of a conversation, and say whether the tools that the model called were among the picks."""
    registry = await enter(request, "route", body.registry).routable(body.registry)

    def job() -> Response:
        logged = read_request({"messages": body.request} if isinstance(body.request, list) else body.request)
        route = partial(registry.route, model=body.model or logged.model, window=body.window)
        choice = logged.get(*logged.layout.tool_choice)
        steps = walk_through(registry.router, logged.messages, route, grant_of(request).within, choice)
        counted_as = steps[0]["cost"]["model"] or APIS["openai"].usual_model
        return answer(
            {"counted_as": counted_as, "assumed": is_assumed(counted_as), "messages": logged.messages, "steps": steps}
        )

    return await run_in_threadpool(job)  # many steps would hold up the threads that route
