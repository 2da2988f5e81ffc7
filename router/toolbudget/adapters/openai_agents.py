"""Routing for the OpenAI Agents SDK."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, TypeGuard, Unpack

from agents import Agent, FunctionTool, Model, ModelProvider, ModelResponse, ModelSettings, RunConfig
from agents.tool_context import ToolContext

from toolbudget.adapters.picker import AdapterOptions, Definition, Picker, carried, finder_beside
from toolbudget.conversation.policy import NOT_ALLOWED, Plan
from toolbudget.errors import ToolCallError
from toolbudget.formats.arguments import parse_arguments
from toolbudget.formats.messages import read_tool_choice
from toolbudget.tool import Tool

_REFUSED = "instead_of_calling"


def route_tools(
    *agents: Agent[Any], run_config: RunConfig | None = None, **options: Unpack[AdapterOptions]
) -> RunConfig:
    """Give each agent `find_tools`, and return the `run_config` under which they see only the tools a turn needs.

    The SDK shows a request's history and its tools together only to the model, and a run's config makes the models.

    Args:
        *agents: Every agent of the run that is to be routed.
        run_config: Your own, of which a changed copy is returned.
        **options: `SharedOptions`, `BudgetOptions` and `on_plan`, which is called with each request's `Plan`.

    Example:
        >>> from agents import Agent
        >>> run_config = route_tools(Agent("desk"), max_share=0.05)  # for `Runner.run`
    """
    picker = Picker(**options)
    config = copy(run_config) if run_config else RunConfig()
    config.model_provider = _RoutedProvider(config.model_provider)
    for agent in agents:
        tools = [tool for tool in agent.tools if not _search_of(tool)]
        finder = finder_beside({tool.name for tool in tools})
        search = FunctionTool(finder.name, finder.description, finder.schema, _Search(picker), strict_json_schema=False)
        agent.tools = [*tools, search]
    holders: list[RunConfig | Agent[Any]] = [config, *agents]
    for holder in holders:
        if isinstance(holder.model, Model) and not isinstance(holder.model, _RoutedModel):
            holder.model = _RoutedModel(holder.model)
    return config


class _Search:
    """What `find_tools` runs. It also marks an agent as routed, and brings that agent's options to the model."""

    def __init__(self, picker: Picker) -> None:
        self.picker = picker

    def allowed(self, tools: list[Any]) -> list[Any]:
        return self.picker.allowed(tools, lambda tool: _read_tool(tool) if _is_function(tool) else None)

    async def __call__(self, context: ToolContext[Any], arguments: str) -> str:
        assert isinstance(context.agent, Agent)
        tools = filter(_is_routed, self.allowed(await context.agent.get_all_tools(context)))  # those enabled now
        model = (context.run_config and context.run_config.model) or context.agent.model

        def answer() -> str:
            plan = self.picker.empty_plan(map(_read_tool, tools), _name_of(model))
            with suppress(ToolCallError):  # the answer says what is wrong with the arguments
                if name := parse_arguments(arguments, context.tool_name).get(_REFUSED):
                    return plan.refusal(str(name)) or NOT_ALLOWED
            return plan.answer(arguments)

        return await asyncio.to_thread(answer)


class _RoutedProvider(ModelProvider):
    def __init__(self, provider: ModelProvider) -> None:
        self._provider: ModelProvider = provider._provider if isinstance(provider, _RoutedProvider) else provider

    def get_model(self, model_name: str | None) -> Model:
        return _RoutedModel(self._provider.get_model(model_name), model_name)

    async def aclose(self) -> None:
        await self._provider.aclose()


class _RoutedModel(Model):
    def __init__(self, model: Model, name: str | None = None) -> None:
        self._model, self._name = model, _name_of(model) or name
        for hook, default in vars(Model).items():
            if callable(default) and not hook.startswith("__") and hook not in vars(_RoutedModel):
                setattr(self, hook, getattr(model, hook))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_model"), name)

    async def get_response(
        self, system_instructions: Any, input: Any, model_settings: Any, tools: Any, *rest: Any, **named: Any
    ) -> ModelResponse:
        plan, sent = await asyncio.to_thread(self._route, input, model_settings, tools, named)
        response = await self._model.get_response(system_instructions, input, model_settings, sent, *rest, **named)
        _divert_unoffered(response.output, tools, sent)
        if plan and (id := named.get("conversation_id") or response.response_id):
            plan.remember(id, response.output)
        return response

    async def stream_response(
        self, system_instructions: Any, input: Any, model_settings: Any, tools: Any, *rest: Any, **named: Any
    ) -> AsyncIterator[Any]:
        plan, sent = await asyncio.to_thread(self._route, input, model_settings, tools, named)
        events = self._model.stream_response(system_instructions, input, model_settings, sent, *rest, **named)
        try:
            async for event in events:
                if event.type == "response.output_item.done":
                    _divert_unoffered([event.item], tools, sent)
                if plan and event.type == "response.completed":
                    _divert_unoffered(event.response.output, tools, sent)
                    plan.remember(named.get("conversation_id") or event.response.id, event.response.output)
                yield event
        finally:
            if close := getattr(events, "aclose", None):
                await close()

    def _route(
        self, input: Any, settings: ModelSettings, tools: list[Any], named: dict[str, Any]
    ) -> tuple[Plan | None, list[Any]]:
        finder: Any = next(filter(_search_of, tools), None)
        if not (search := _search_of(finder)):
            return None, tools
        tools = search.allowed(tools)
        routed = {id(tool): tool for tool in tools if _is_routed(tool)}
        own = {tool.name: tool for tool in routed.values()}
        all_tools = search.picker.all_tools(map(_read_tool, own.values()))
        with all_tools.lock:
            start = all_tools.stored.get(named.get("conversation_id") or named.get("previous_response_id") or "")
        forced = read_tool_choice(settings.tool_choice).names if isinstance(settings.tool_choice, str) else ()
        plan = search.picker.plan(all_tools, _items(input), self._name, forced, start)
        others = [tool for tool in tools if tool is not finder and id(tool) not in routed]
        return plan, [*others, *carried(plan, own, partial(_as_planned, finder), _as_planned)]


def _as_planned(tool: FunctionTool, planned: Tool) -> FunctionTool:
    return replace(tool, description=planned.description, params_json_schema=planned.schema)


def _divert_unoffered(output: list[Any], given: list[Any], sent: list[Any]) -> None:
    """The SDK would run any tool of the agent, so a call of one that was not sent is made a search for it."""
    for item in (one for one in output if one.type == "function_call" and not one.namespace):
        if item.name in _names(given) - _names(sent):
            item.arguments = json.dumps({_REFUSED: item.name, "queries": [item.name]})
            item.name = next(filter(_search_of, given)).name


def _names(tools: list[Any]) -> set[str]:
    return {tool.qualified_name for tool in tools if _is_function(tool)}


def _items(input: Any) -> list[Any]:
    return [input] if isinstance(input, str) else [item for item in input if {"role", "type"} & dict(item).keys()]


def _search_of(tool: Any) -> _Search | None:
    invoke = getattr(tool, "on_invoke_tool", None)
    return invoke if isinstance(invoke, _Search) else None


def _is_function(tool: Any) -> TypeGuard[FunctionTool]:
    return isinstance(tool, FunctionTool) and not _search_of(tool)


def _is_routed(tool: Any) -> TypeGuard[FunctionTool]:
    """Not hosted tools, nor those that OpenAI's own search loads or that the model's code calls."""
    if not _is_function(tool) or tool.qualified_name != tool.name:
        return False
    return not tool.defer_loading and set(tool.allowed_callers or ()) <= {"direct"}


def _read_tool(tool: FunctionTool) -> Definition:
    return Definition(tool.name, tool.description, tool.params_json_schema)


def _name_of(model: object) -> str | None:
    name = model if isinstance(model, str) else getattr(model, "model", None)
    return name if isinstance(name, str) else None
