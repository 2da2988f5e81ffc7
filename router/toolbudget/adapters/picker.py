"""What the adapters share: an agent's own tools, indexed once, and the plan for each request."""

import os
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypedDict, TypeVar, Unpack

from toolbudget.conversation.carrying import Carried, Frame
from toolbudget.conversation.finder import finder_name, finder_tool
from toolbudget.conversation.policy import Plan
from toolbudget.conversation.stock import OwnStock
from toolbudget.conversation.terms import terms_for
from toolbudget.ranking.encoders import Encoder
from toolbudget.router.options import Settings
from toolbudget.tool import Json, Tool

T = TypeVar("T")
Definition = tuple[str, str, Json] | tuple[str, str, Json, Json]
"""A tool's name, description and schema, and perhaps its MCP annotations. One is made for each tool on each request."""
_TOOL_LISTS = 16


class SearchOptions(TypedDict, total=False):
    pinned: Sequence[str]
    encoder: Encoder | str | os.PathLike[str]
    bundled_examples: bool


class AdapterOptions(SearchOptions, total=False):
    model: str
    """In place of the name that the framework gives."""
    window: int
    max_share: float
    max_tokens: int
    on_plan: Callable[[Plan], None]
    """Called before each request with what it carries and costs."""


@dataclass(frozen=True)
class _ToolList:
    names: tuple[str, ...]
    definitions: list[Definition] = field(hash=False)


class Picker:
    """Keeps nothing that a conversation depends on, so one serves them all."""

    def __init__(self, **options: Unpack[AdapterOptions]) -> None:
        if unknown := options.keys() - AdapterOptions.__optional_keys__:
            raise TypeError(f"unknown option {min(unknown)!r}")
        rest: Any = dict(options)
        self._on_plan = rest.pop("on_plan", None)
        self._router = {name: rest.pop(name) for name in ("encoder", "bundled_examples") if name in rest}
        self.settings = Settings().updated(rest)
        self._stock = lru_cache(_TOOL_LISTS)(self._read)

    def stock(self, tools: Iterable[Definition]) -> OwnStock:
        """Tools may differ by user or by step, and each list knows only its own."""
        by_name = {tool[0]: tool for tool in tools}
        return self._stock(_ToolList(tuple(by_name), list(by_name.values())))

    def plan(
        self,
        stock: OwnStock,
        messages: Sequence[Any],
        model: object,
        forced: Sequence[str] = (),
        start: Carried | None = None,
    ) -> Plan:
        """`start` is what was carried before `messages`, where the provider stores the rest of the conversation."""
        frame = Frame(forced=stock.ids_of(forced), start=start)
        plan = self._plan(stock, frame, messages, model)
        if self._on_plan:
            self._on_plan(plan)
        return plan

    def answer(self, tools: Iterable[Definition], arguments: Json | str | None, model: object) -> str:
        """`Plan.answer`, where the plan is no longer at hand."""
        return self._plan(self.stock(tools), Frame(), (), model).answer(arguments)

    def _plan(self, stock: OwnStock, frame: Frame, messages: Sequence[Any], model: object) -> Plan:
        settings = self.settings
        if not settings.model and isinstance(model, str) and model:
            settings = settings.updated({"model": model})
        return Plan(stock, terms_for(settings), frame, messages)

    def _read(self, listed: _ToolList) -> OwnStock:
        tools = [
            Tool(name, description, schema, extras={"annotations": hints[0]} if hints else {})
            for name, description, schema, *hints in listed.definitions
        ]
        return OwnStock([(tool, {}) for tool in tools], (), self.settings, **self._router)


def finder_beside(names: Container[str]) -> Tool:
    """The search tool to register beside tools with these names. Each plan words its description."""
    return finder_tool((), finder_name(names.__contains__))


def carried(plan: Plan, own: dict[str, T], make_finder: Callable[[Tool], T]) -> list[T]:
    """The framework's own objects for what the plan carries. New ones come last, which keeps the most of a cache."""
    return [*([make_finder(plan.finder)] if plan.finder else []), *(own[id] for id in plan.ids)]


def said(role: str, text: str, calls: Iterable[tuple[str | None, str, Any]] = ()) -> Json:
    """A message as the policy reads it. A call is its id, name and arguments."""
    listed = [{"id": id, "function": {"name": name, "arguments": arguments}} for id, name, arguments in calls]
    return {"role": role, "content": text} | ({"tool_calls": listed} if listed else {})


def returned(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}
