"""Route a request's tools into the room that its budget has for them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from toolbudget.budget.shares import Budget
from toolbudget.catalog import Catalog, Filter, is_filtered_out, pins_among
from toolbudget.effects import ends_run
from toolbudget.errors import InputError
from toolbudget.fitting.meter import Meter
from toolbudget.fitting.result import Omitted
from toolbudget.formats.marked import FINDER_PURPOSE, MarkedBody
from toolbudget.formats.request import Request
from toolbudget.providers.parts import ToolChoice
from toolbudget.providers.values import write_json
from toolbudget.shared_options import RankingOptions, SharedOptions, pins_and_filter, refuse_unknown, split_options
from toolbudget.tool import Tool

if TYPE_CHECKING:
    from toolbudget.selection.result import Selection

Route = Callable[..., "Selection"]
"""`Router.route`, perhaps with some options already set."""

_FEW_TOOLS = 5


@dataclass(frozen=True)
class Routing:
    """The caller's router, or else the options under which a request's own tools are routed."""

    route: Route | None
    ranking: RankingOptions
    pinned: tuple[str, ...]
    filter: Filter

    @classmethod
    def of(cls, route: Route | None, options: SharedOptions) -> "Routing":
        refuse_unknown(options, SharedOptions.__annotations__)
        ranking, others = split_options(options)
        if not route:
            return cls(None, ranking, *pins_and_filter(others))
        if ranking.examples or ranking.learned or ranking.rewrites.entries:
            raise TypeError("set examples=, learned= and rewrites= on the Router")
        return cls(partial(route, **others), ranking, (), Filter())

    def filtered(self, request: Request) -> tuple[Request, list[Tool]]:
        """With the tools that it lost."""
        if self.filter == Filter():
            return request, []
        return request.less_tools(
            lambda tool: is_filtered_out(tool, [self.filter]) and not _is_finder(tool.description)
        )


@dataclass(frozen=True)
class KeptTools:
    request: Request
    selection: "Selection | None" = None
    left_out: list[Omitted] = field(default_factory=list)


def is_prepared(request: Request) -> bool:
    """Whether a `Conversation` chose its tools. The model's searches and the prompt cache depend on that list."""
    described = (
        *(tool.description for tool in request.tools),
        *(one.get("description") for one in request.other_tools),
    )
    return (isinstance(request.body, MarkedBody) and request.body.is_routed) or any(map(_is_finder, described))


def _is_finder(description: object) -> bool:
    return str(description).startswith(FINDER_PURPOSE)


def keep_tools(request: Request, routing: Routing, most: int, budget: Budget, meter: Meter) -> KeptTools:
    """`most` is all that could be spent on tools. Only those that must be kept can take them over their share."""
    route, room = routing.route, min(budget.ceiling("tools"), most)

    def excess(candidate: Request) -> int:
        return meter.counter.high(meter.count(candidate.with_messages([])).tools) - room

    if is_prepared(request):
        if excess(request) <= most - room:
            return KeptTools(request)
        route = None
    if route is None and len(request.tools) <= _FEW_TOOLS:
        whole = routing.ranking.rewrites.apply_to_request(request)
        if not request.tools or excess(whole) <= 0:
            return KeptTools(whole)
    if route and request.get(*request.layout.cached_tools):
        raise InputError("Gemini refuses tools beside cachedContent, so none can be routed; put them in the cache")
    if not any(message.is_user_turn for message in request.history):
        # Only tool results, as after previous_response_id: what the user asked is stored with the provider.
        if request.tools and excess(whole := routing.ranking.rewrites.apply_to_request(request)) <= 0:
            return KeptTools(whole)
        raise InputError("the request holds no message from the user to route by; send the tools of its last call")
    are_own, route = route is None, route or _own_route(request, routing.ranking)
    unrouted = {entry["name"] for entry in request.other_tools if isinstance(entry.get("name"), str)}
    referenced = request.api.referenced_tools(request.messages)
    pinned = pins_among(routing.pinned, Catalog(request.tools)) if routing.pinned else ()
    kept = {*referenced, *pinned}
    needed = [
        tool.name
        for tool in request.tools
        if tool.name in kept or _is_finder(tool.description) or (are_own and ends_run(tool))
    ]
    choice = request.tool_choice
    forced = [name for name in dict.fromkeys([*choice.names, *needed]) if name not in unrouted]
    defers = any(map(request.api.is_deferred, request.other_tools))  # then one tool must be loaded
    options: dict[str, Any] = {
        "messages": request.messages,
        "tool_choice": ToolChoice(forced),
        "abstain": False if choice.is_required or defers else None,
        "model": meter.model,
        "window": budget.size,
        "max_share": max(budget.tools.high, 1e-9),
    }
    ceiling = room
    while True:
        selection = route(max_tokens=max(0, ceiling), **options)
        routed = request.with_tools(selection.tools(request.format.name))
        # The router knows nothing of the request's other tools, or of repairs, so it may have to go lower.
        if (over := excess(routed)) <= 0 or ceiling <= 0:
            return KeptTools(routed, selection, _left_out(request, selection, meter, are_own))
        ceiling = min(ceiling, meter.counter.high(selection.cost.tokens)) - over


def _left_out(request: Request, selection: "Selection", meter: Meter, are_own: bool) -> list[Omitted]:
    left_out = [Omitted("tools", one.id, one.tokens, one.reason) for one in selection.left_out]
    known = {id.rpartition("/")[2] for id in (*selection.ids, *(one.id for one in left_out))} | set(selection.ids)
    for picked in selection.selected:
        if picked.trim not in ("none", "lossless"):
            saved = selection.prepared.tokens(picked.id, meter.counter, "none") - picked.tokens
            left_out.append(Omitted("tools", picked.id, saved, f"sent, with its descriptions trimmed to {picked.trim}"))
    for tool in request.tools:
        if tool.name not in known:
            # A router remembers its own tools' counts from turn to turn.
            tokens = selection.prepared.tokens(tool.id, meter.counter, "none") if are_own else meter.counter.tool(tool)
            left_out.append(Omitted("tools", tool.id, tokens, "not picked for this turn"))
    return left_out


def _own_route(request: Request, ranking: RankingOptions) -> Route:
    from toolbudget.router.tool_lists import tool_list  # loads the embedding model

    written = write_json(request.tool_entries)
    # Read from a copy, since the caller may edit its body for the next request.
    return tool_list(
        ("functions", request.format.name, written),
        lambda: request.with_tool_list(json.loads(written)).tools,
        ranking,
        len(written),
    ).router.route
