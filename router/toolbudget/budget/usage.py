"""The record of one call. It holds counts and names, never the text of a prompt."""

import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field

from toolbudget.budget.billed import is_stream, read_billed
from toolbudget.budget.calls import LONGEST_NAME, Name, ToolCalls
from toolbudget.budget.read_calls import RunCalls, read_calls, reply_in
from toolbudget.budget.shares import Budget
from toolbudget.formats.messages import checked_messages
from toolbudget.formats.request import read_request
from toolbudget.providers.table import get_api
from toolbudget.providers.values import plain
from toolbudget.tokens.models import known_window, prices_of
from toolbudget.tokens.request import RequestCount, count_request
from toolbudget.tool import Json

if TYPE_CHECKING:
    from toolbudget.router import Router

Count = Annotated[int, Field(ge=0, le=2**31 - 1)]


class Tokens(BaseModel, extra="forbid"):
    """A call's tokens by section. A misspelled section is refused, since it would otherwise read as zero.

    Example:
        >>> Tokens(system=200, tools=900, output_actual=50).input
        1100
    """

    system: Count = 0
    tools: Count = 0
    retrieval: Count = 0
    history: Count = 0
    user_message: Count = 0
    scratch: Count = Field(default=0, exclude_if=lambda tokens: not tokens)
    output_reserved: Count = 0
    output_actual: Count = 0

    @property
    def input(self) -> int:
        return self.system + self.tools + self.retrieval + self.history + self.user_message + self.scratch


class UsageRecord(BaseModel):
    """One call of a model. Keys that are not named here are dropped, so that no text reaches a log or a database.

    Example:
        >>> record = usage_record({"model": "gpt-4.1", "messages": [{"role": "user", "content": "hi"}]})
        >>> record.model, record.tokens.tools
        ('gpt-4.1', 0)
    """

    request_id: Name
    model: Name | None
    tokens: Tokens
    latency_ms: Annotated[float, Field(ge=0, le=1e12, allow_inf_nan=False)] | None = None
    cache_hit_tokens: Count = 0
    cache_write_tokens: Count = 0
    billed_input_tokens: Count | None = None
    tool_tokens: Annotated[dict[Name, Count], Field(max_length=10_000, default_factory=dict)]
    window: Annotated[Count, Field(ge=1)] | None = None
    """Where it is not known from the model's name."""
    time: datetime | None = None
    history_lent: Count = Field(default=0, exclude_if=lambda tokens: not tokens)
    """What `fit` let the history take beyond its share. It is no overrun."""
    calls: ToolCalls | None = Field(default=None, exclude_if=lambda calls: not calls)

    @property
    def is_request(self) -> bool:
        """False for a gateway's record, which has calls and no request to a model."""
        return bool(self.model or self.tokens.input or not self.calls)

    @property
    def timestamp(self) -> float | None:
        """A time with no zone is taken for UTC."""
        return self.time.replace(tzinfo=self.time.tzinfo or UTC).timestamp() if self.time else None

    def to_dict(self) -> Json:
        return self.model_dump(mode="json")

    def window_under(self, budget: Budget) -> int | None:
        """The window that its shares are of: the budget's, else its own, else its model's if that is known."""
        return budget.window or self.window or known_window(self.model)

    def usd(self) -> float | None:
        """What the call cost at list prices."""
        billed = self.tokens.input if self.billed_input_tokens is None else self.billed_input_tokens
        prices = prices_of(self.model)
        return prices.usd(billed, self.tokens.output_actual, self.cache_hit_tokens, self.cache_write_tokens)


def usage_record(
    request: RequestCount | object,
    response: object | None = None,
    *,
    latency_ms: float | None = None,
    request_id: str | None = None,
    model: str | None = None,
    budget: Budget | None = None,
    messages: Iterable[Any] | None = None,
    router: "Router | None" = None,
) -> UsageRecord:
    """The record of a call, from its body (or that body's count) and the provider's response or stream events.

    `messages` is the whole conversation before the reply, for a count or a body that does not hold it.
    `router` adds its scores for the step, against which training can then be checked.
    """
    if is_stream(response := plain(response)):
        response = list(response)  # it is read twice
    billed = None if response is None else read_billed(response)
    answered_by = billed.model if billed else None
    is_whole = False
    if not isinstance(request, RequestCount):
        body = read_request(request)
        if is_whole := not body.get(*body.layout.previous_response):
            messages = body.messages if messages is None else messages
        # Gemini's and Bedrock's bodies name no model, and Azure's name a deployment.
        request = count_request(request, model or answered_by)
    api, run = get_api(request.format), None if messages is None else RunCalls()
    offered = request.per_tool if is_whole else ()
    calls = read_calls(api, checked_messages(messages or ()), reply_in(response, api), run, offered, router)
    budget = budget or Budget()
    record = UsageRecord(
        request_id=(request_id or str((billed and billed.id) or uuid.uuid4()))[:LONGEST_NAME],
        model=model or answered_by or request.model,
        tokens=Tokens(**request.sections, output_actual=billed.output if billed else 0),
        latency_ms=billed.latency_ms if billed and latency_ms is None else latency_ms,
        cache_hit_tokens=billed.cache_read if billed else 0,
        cache_write_tokens=billed.cache_write if billed else 0,
        billed_input_tokens=billed.input if billed else None,
        tool_tokens={name[:LONGEST_NAME]: tokens for name, tokens in request.per_tool.items()},
        history_lent=request.history_lent,
        window=budget.window,
        time=datetime.now(UTC),
        calls=calls,
    )
    reserves = (
        request.output_limit,
        budget.reserved_output,
        round((record.window_under(budget) or 0) * budget.headroom.low),
    )
    record.tokens.output_reserved = next(tokens for tokens in reserves if tokens is not None)
    return record
