"""What the adapters share: an agent's own tools, indexed once, and the plan for each request."""

import threading
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, Unpack

from cachetools import LRUCache, cached

from toolbudget.catalog import Filter, is_filtered_out
from toolbudget.conversation.costs import cost_model_for
from toolbudget.conversation.finder import finder_name, finder_tool
from toolbudget.conversation.planner import RequestContext
from toolbudget.conversation.policy import Plan
from toolbudget.conversation.state import ToolListState
from toolbudget.conversation.tools import RequestTools
from toolbudget.formats.history import History
from toolbudget.providers.parts import Message, Part
from toolbudget.router.options import ConversationOptions, RouterSettings
from toolbudget.router.tool_lists import tool_list
from toolbudget.shared_options import refuse_unknown, split_options
from toolbudget.tool import Json, Tool

T = TypeVar("T")
_KEPT_VERDICTS = 20_000


class Definition(NamedTuple):
    """One is made for each tool on each request, which for a `Tool` would take too long."""

    name: str
    description: str
    schema: Json
    annotations: tuple[tuple[str, bool | None], ...] = ()
    tags: tuple[str, ...] = ()

    def tool(self) -> Tool:
        extras = {"annotations": dict(self.annotations)} if self.annotations else {}
        return Tool(self.name, self.description, self.schema, tags=self.tags, extras=extras)


class AdapterOptions(ConversationOptions, total=False):
    on_plan: Callable[[Plan], None]
    """Called before each request with what it carries and costs."""


@dataclass(frozen=True)
class _Definitions:
    names: tuple[str, ...]
    definitions: list[Definition] = field(hash=False)

    def read(self) -> list[Tool]:
        return [one.tool() for one in self.definitions]


class Picker:
    """Keeps nothing that a conversation depends on, so one serves them all."""

    def __init__(self, **options: Unpack[AdapterOptions]) -> None:
        refuse_unknown(options, AdapterOptions.__annotations__)
        self.ranking, others = split_options(options)
        self._on_plan = others.pop("on_plan", None)
        self.settings = RouterSettings().updated(others)

    def allowed(self, tools: Iterable[T], read: Callable[[T], Definition | None]) -> list[T]:
        """Those that the filters leave. `read` gives None for what is no function tool, which always stays."""
        filters = self.settings.filters
        return [tool for tool in tools if not (filters and (one := read(tool)) and _is_filtered_out(one, filters))]

    def all_tools(self, tools: Iterable[Definition]) -> RequestTools:
        """Tools may differ by user or by step, and each list knows only its own."""
        by_name = {tool.name: tool for tool in tools}
        definitions = _Definitions(tuple(by_name), list(by_name.values()))
        listed = tool_list(definitions, definitions.read, self.ranking)
        return listed.kept_for(self, lambda: RequestTools(listed, self.settings))

    def plan(
        self,
        all_tools: RequestTools,
        messages: Sequence[Any],
        model: object,
        forced: Sequence[str] = (),
        start: ToolListState | None = None,
    ) -> Plan:
        """`start` is what was carried before `messages`, where the provider stores the rest of the conversation."""
        context = RequestContext(forced=all_tools.ids_of(forced), start=start)
        plan = self._plan(all_tools, context, messages, model)
        if self._on_plan:
            self._on_plan(plan)
        return plan

    def empty_plan(self, tools: Iterable[Definition], model: object) -> Plan:
        """For answering a search where its request's plan is no longer at hand."""
        return self._plan(self.all_tools(tools), RequestContext(), (), model)

    def _plan(self, all_tools: RequestTools, context: RequestContext, messages: Sequence[Any], model: object) -> Plan:
        settings = self.settings
        if not settings.model and isinstance(model, str) and model:
            settings = settings.updated({"model": model})
        return Plan(all_tools, cost_model_for(settings), context, History(messages))


@cached(
    LRUCache(_KEPT_VERDICTS), key=lambda tool, filters: (tool._replace(schema=None), filters), lock=threading.Lock()
)
def _is_filtered_out(tool: Definition, filters: tuple[Filter, ...]) -> bool:
    return is_filtered_out(tool.tool(), filters)


def finder_beside(names: Container[str]) -> Tool:
    """The search tool to register beside tools with these names. Each plan words its description."""
    return finder_tool((), finder_name(names.__contains__))


def carried(plan: Plan, own: dict[str, T], make_finder: Callable[[Tool], T], reword: Callable[[T, Tool], T]) -> list[T]:
    """The framework's own objects for what the plan carries. New ones come last, which keeps the most of a cache."""
    tools = (as_rewritten(plan, id, own[id], reword) for id in plan.ids)
    return [*([make_finder(plan.finder)] if plan.finder else []), *tools]


def as_rewritten(plan: Plan, id: str, own: T, reword: Callable[[T, Tool], T]) -> T:
    """The framework's own object, or a copy of it that is only shown to the model."""
    rewritten = plan.all_tools.prepared.rewritten(id)
    return reword(own, rewritten) if rewritten else own


def said(role: str, text: str, calls: Iterable[tuple[str | None, str, Any]] = ()) -> Message:
    """A call is its id, name and arguments."""
    called = (Part("call", name=name, call_id=id or "", arguments=arguments) for id, name, arguments in calls)
    return Message(role, (*[Part("text", text)] * bool(text), *called))


def returned(call_id: str, text: str) -> Message:
    return Message("tool", (Part("result", call_id=call_id, content=text),))
