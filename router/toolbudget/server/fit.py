"""`POST /v1/fit`."""

import os
from functools import cache, partial
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from toolbudget.errors import InputError, LimitError
from toolbudget.fitting.fit import fit as fit_request
from toolbudget.fitting.memory import Memory
from toolbudget.fitting.result import Omitted
from toolbudget.fitting.retrieval import MOST_CANDIDATES, MOST_CHUNKS
from toolbudget.formats.request import read_request
from toolbudget.llm import ChatModel
from toolbudget.server.access import grant_of
from toolbudget.server.bodies import ParsedRoute, answer
from toolbudget.server.count import AboutRequest
from toolbudget.server.service import enter, service_of
from toolbudget.store.registry import NAME_PATTERN
from toolbudget.tokens.request import RequestCount
from toolbudget.tool import Json

router = APIRouter(tags=["budget"], route_class=ParsedRoute)
MAX_OWN_TOOLS = 2000
Amount = Annotated[int, Field(ge=0, le=10**9)]


class FitRequest(AboutRequest):
    registry: str | None = Field(default=None, pattern=NAME_PATTERN, description="Route these, not the body's tools.")
    reserved_output: Amount | None = None
    safety_margin: Amount | None = None
    system_and_tools: Amount | None = None
    chunks: list[Any] = Field(default=[], max_length=10_000, description="Each with `text`, `score` and perhaps `id`.")
    max_chunks: int = Field(default=MOST_CHUNKS, ge=0, le=MOST_CANDIDATES)
    rerank: bool = False
    summarise: bool = Field(default=True, description="Whether to use the service's summary model, if it has one.")
    memory: Json | None = Field(default=None, description="From the last answer for this conversation.")
    keep_turns: Amount = 4
    refresh_every: int = Field(default=4, ge=1, le=10**9)


class FitAnswer(BaseModel):
    request: Json
    left_out: list[Omitted]
    count: RequestCount
    budget: dict[str, int]
    memory: Memory | None
    warnings: list[str]


@router.post("/v1/fit", response_model=FitAnswer)
async def fit(body: FitRequest, request: Request) -> Response:
    """A request that fits its budget, and all that was left out of it; or 422 if it cannot fit."""
    service, route = service_of(request), None
    if body.rerank and not service.reranker:
        raise InputError("this service has no reranker; its operator can name one in TOOLBUDGET_RERANKER")
    if "registry" in request.query_params and not body.registry:
        raise InputError('name the registry as "registry" in the body, not in the URL')
    if body.registry:
        registry = await enter(request, "route", body.registry).routable(body.registry)
        route = partial(registry.route, within=grant_of(request).within)

    def job() -> Response:
        if not route and len(read_request(body.request, body.format).tools) > MAX_OWN_TOOLS:
            raise LimitError(f"a request may bring at most {MAX_OWN_TOOLS:,} tools; put more in a registry")
        # The operator names the models: a caller who could would have the service call any address.
        summary_model, summary_url = (os.environ.get(f"TOOLBUDGET_SUMMARY_{name}") for name in ("MODEL", "URL"))
        fitted = fit_request(
            body.request,
            body.model_or(service.settings.model),
            budget=body.budget(service.settings.budget),
            router=route,
            rerank=service.reranker if body.rerank and service.reranker else False,
            summariser=_chat_model(summary_model, summary_url) if summary_model and body.summarise else None,
            **{name: getattr(body, name) for name in _PASSED_ON},
            **({} if route else {**vars(service.ranking), **service.pins_and_filters}),
        )
        return answer(fitted.to_dict())

    # Not on the routing threads, since a summary can take many seconds.
    return await run_in_threadpool(job)


_PASSED_ON = ("chunks", "max_chunks", "memory", "keep_turns", "refresh_every", "format")
_chat_model = cache(ChatModel)
