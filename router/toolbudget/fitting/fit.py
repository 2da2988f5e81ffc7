"""Make a whole request fit its budget, or say why it cannot."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from toolbudget.budget.shares import Budget
from toolbudget.errors import InputError
from toolbudget.fitting.history import History, KeptHistory
from toolbudget.fitting.memory import Memory, Summariser, read_memory
from toolbudget.fitting.meter import Meter
from toolbudget.fitting.rerank import CrossEncoder
from toolbudget.fitting.result import DoesNotFitError, Fitted
from toolbudget.fitting.retrieval import FEWEST_CHUNKS, MOST_CHUNKS, Chunk, Reranker, Retrieval, documents, read_chunks
from toolbudget.fitting.thinking import without_bound_thinking
from toolbudget.fitting.tools import KeptTools, Route, keep_tools
from toolbudget.fitting.turns import Turn, split_turns
from toolbudget.formats.messages import read_messages
from toolbudget.formats.request import Request, read_request
from toolbudget.tokens.counter import counter_for
from toolbudget.tokens.request import RequestCount
from toolbudget.tool import Json

if TYPE_CHECKING:
    from toolbudget.router import Router

_CHARACTERS_A_TOKEN = 4


def fit(
    body: object,
    model: str | None = None,
    *,
    window: int | None = None,
    budget: Budget | None = None,
    router: "Router | Route | None" = None,
    encoder: str | None = None,
    chunks: Iterable[Any] | None = None,
    rerank: Reranker | str | bool = False,
    max_chunks: int = MOST_CHUNKS,
    summariser: Summariser | None = None,
    memory: Memory | Json | None = None,
    keep_turns: int = 4,
    refresh_every: int = 4,
    format: str | None = None,
) -> Fitted:
    """A copy of `body` that fits, with a list of all that was left out; or `DoesNotFitError`.

    Tools come from `router`, or else are routed among the body's own with `encoder`. The best of `chunks` are added,
    after reranking by a function, a cross-encoder's name or, for True, the default one. Turns before the last
    `keep_turns` go to `summariser`, `refresh_every` at a time; without one they are dropped only for lack of room.
    """
    request = read_request(body, format)
    model = model or request.model
    budget = budget or Budget()
    budget = replace(budget, window=budget.window if window is None else window).for_request(
        model, request.output_limit
    )
    meter = Meter(request, counter_for(model, request.format.name), model)
    messages = read_messages(request.messages)
    turns = split_turns(messages)
    candidates = read_chunks(() if chunks is None else chunks)
    if not turns and (candidates or not messages):
        raise InputError("the request has no message from the user")
    *past, current = turns or [Turn((), ())]
    fixed = {at for at, message in enumerate(messages) if message.role == "system"} | set(current.places)

    route = router if router is None or callable(router) else router.route
    tools, core = _fit_core(request, sorted(fixed), route, encoder, budget, meter)
    query = "\n".join(message.text for message in current.messages if message.is_user_turn)
    retrieval = Retrieval(candidates, query, _reranker(rerank), max_chunks, meter)
    history = History(
        request,
        past,
        meter,
        budget.ceiling("history"),
        keep_turns=keep_turns,
        refresh_every=refresh_every,
        summariser=summariser,
        memory=None if memory is None else read_memory(memory),
    )
    room, retrieval_share = budget.available - core.high, budget.ceiling("retrieval") - core.retrieval
    # Most requests fit as they are, and then their turns need not be counted one by one as well.
    tries_whole = not (candidates or summariser or memory) and _may_fit(request.messages, room)
    while True:
        kept, dropped, used = retrieval.keep(0 if tries_whole else min(retrieval_share, room - history.claim(room)))
        recalled = history.keep_all() if tries_whole else history.keep(room - used)
        fitted = _assemble(tools.request, fixed, recalled, kept, current)
        count = meter.count(fitted)
        if count.high <= budget.available:
            break
        if not tries_whole:
            room -= count.high - budget.available  # pieces count a little differently once they are joined
        tries_whole = False

    fitted, unbound = without_bound_thinking(request, fitted, meter)
    count = meter.count(fitted) if unbound else count
    warnings = [*history.warnings, *_warnings(count, len(kept), min(len(retrieval.ranked), max_chunks))]
    left_out = (*tools.left_out, *dropped, *recalled.left_out, *unbound)
    return Fitted(fitted.body, left_out, count, budget, history.memory, tools.selection, tuple(dict.fromkeys(warnings)))


def _may_fit(messages: Sequence[Any], room: int) -> bool:
    try:
        return len(repr(messages)) < _CHARACTERS_A_TOKEN * room
    except RecursionError:  # counting them gives the clear error
        return False


def _fit_core(
    request: Request, fixed: Sequence[int], route: Route | None, encoder: str | None, budget: Budget, meter: Meter
) -> tuple[KeptTools, RequestCount]:
    """The tools, and their count together with the system prompt and the current turn."""
    messages = [request.messages[at] for at in fixed]
    bare = meter.count(request.without_tools().with_messages(messages))
    _check(bare, budget, meter)
    under_ceiling = budget.system_and_tools - meter.counter.high(bare.system)
    room = min(budget.ceiling("tools"), under_ceiling, budget.available - bare.high)
    tools = keep_tools(request, route, encoder, room, budget, meter)
    core = meter.count(tools.request.with_messages(messages))
    _check(core, budget, meter)
    # Without tools a demand for a call would be lost, and Bedrock refuses a history that has calls in it.
    has_calls = request.format.name == "bedrock" and any(message.calls for message in read_messages(request.messages))
    if (
        tools.selection
        and not core.per_tool
        and not tools.request.other_tools
        and (request.demands_a_call or has_calls)
    ):
        raise DoesNotFitError(f"the request needs a tool, and none fits in the {room:,} tokens that are left for tools")
    return tools, core


def _check(count: RequestCount, budget: Budget, meter: Meter) -> None:
    tools = f", the tools that must be kept {count.tools:,}" if count.tools else ""
    if count.high > budget.available:
        raise DoesNotFitError(
            f"the system prompt takes {count.system:,} tokens{tools} and the current turn "
            f"{count.total - count.system - count.tools:,}: up to {count.high:,} in all, and none of it may be cut. "
            f"There are {budget.available:,} to spend (a window of {budget.size:,}, less {budget.reserve:,} for output "
            f"and a margin of {budget.margin:,})"
        )
    if meter.counter.high(count.system + count.tools) > budget.system_and_tools:
        raise DoesNotFitError(
            f"the system prompt takes {count.system:,} tokens{tools}, against a ceiling of {budget.system_and_tools:,} "
            "for system and tools together; shorten it, or raise system_and_tools (--system-and-tools)"
        )


def _reranker(rerank: Reranker | str | bool) -> Reranker | None:
    if isinstance(rerank, bool):
        return CrossEncoder() if rerank else None
    return CrossEncoder(rerank) if isinstance(rerank, str) else rerank


def _assemble(request: Request, fixed: set[int], history: KeptHistory, chunks: list[Chunk], current: Turn) -> Request:
    if len(fixed | history.places) == len(request.messages) and not history.opening and not chunks:
        return request
    first_turn = min(history.places, default=current.places[0])
    messages: list[Any] = []
    for at in sorted(fixed | history.places):
        messages += history.opening if at == first_turn else []
        # Chunks change with every turn, so they stand after all that the provider can cache.
        is_asking = chunks and at == current.places[0]
        messages += request.preceded(request.messages[at], documents(chunks)) if is_asking else [request.messages[at]]
    return request.with_messages(messages)


def _warnings(count: RequestCount, kept: int, offered: int) -> Iterable[str]:
    if kept < min(offered, FEWEST_CHUNKS):
        yield f"only {kept} of the chunks fit, fewer than the usual {FEWEST_CHUNKS}"
    if count.uncounted:
        kinds = ", ".join(dict.fromkeys(part.what for part in count.uncounted))
        yield f"not counted, with {sum(part.allowance for part in count.uncounted):,} tokens allowed for it: {kinds}"
