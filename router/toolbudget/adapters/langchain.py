"""Middleware for LangChain's `create_agent`, which runs on LangGraph."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function

from toolbudget.adapters.picker import (
    AdapterOptions,
    Definition,
    Picker,
    as_rewritten,
    carried,
    returned,
    said,
)
from toolbudget.conversation.policy import NOT_ALLOWED, Plan
from toolbudget.formats.messages import read_tool_choice
from toolbudget.providers.parts import Message
from toolbudget.tool import Tool

_ANSWERS = "toolbudget_found"
_converted: dict[int, Definition] = {}


class ToolBudgetMiddleware(AgentMiddleware[Any, Any]):
    """Shows the model only the tools that a turn needs, and `find_tools` for the rest.

    Put it after any middleware that takes tools away, and before any that marks them for caching.

    Args:
        **options: `SharedOptions`, `BudgetOptions` and `on_plan`, which is called with each request's `Plan`.

    Example:
        >>> middleware = [ToolBudgetMiddleware(exclude=["is:destructive"])]  # for `create_agent`
    """

    def __init__(self, **options: Unpack[AdapterOptions]) -> None:
        self._picker = Picker(**options)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        plan, request = self._route(request)
        return _answer_searches(plan, handler(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        plan, request = await asyncio.to_thread(self._route, request)
        return await asyncio.to_thread(_answer_searches, plan, await handler(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return self._own_result(request) or handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return self._own_result(request) or await handler(request)

    def _own_result(self, request: ToolCallRequest) -> ToolMessage | None:
        """The agent would run a tool that is filtered out, if the model guessed its name."""
        if request.tool and not self._picker.allowed([request.tool], _read_tool):
            return ToolMessage(
                NOT_ALLOWED, tool_call_id=request.tool_call["id"], name=request.tool.name, status="error"
            )
        return _search_result(request)

    def _route(self, request: ModelRequest[Any]) -> tuple[Plan, ModelRequest[Any]]:
        own: dict[str, BaseTool] = {}
        others: list[Any] = []  # the provider's own tools, and those left to its search
        allowed = self._picker.allowed(
            request.tools, lambda one: _read_tool(one) if isinstance(one, BaseTool) else None
        )
        for tool in allowed:
            if isinstance(tool, BaseTool) and not (tool.extras or {}).get("defer_loading"):
                own[tool.name] = tool
            else:
                others.append(tool)
        names = (getattr(request.model, key, None) for key in ("model_name", "model", "model_id"))
        plan = self._picker.plan(
            self._picker.all_tools(map(_read_tool, own.values())),
            [_read_message(message) for message in request.messages],
            next((name for name in names if isinstance(name, str)), None),
            read_tool_choice(request.tool_choice).names,
        )
        if not plan.whole:
            return plan, request.override(tools=[*others, *carried(plan, own, _make_finder, _reword)])
        rewritten = {id(tool): as_rewritten(plan, name, tool, _reword) for name, tool in own.items()}
        return plan, request.override(tools=[rewritten.get(id(tool), tool) for tool in allowed])


def _answer_searches(plan: Plan, response: ModelResponse[Any]) -> ModelResponse[Any]:
    """Only here are this request's tools known, so the answer is made now and saved with the call.

    A call of a tool that was not offered is made a search for it, or the agent would still ask for its approval, or end
    the run on it.
    """
    for message in response.result:
        if isinstance(message, AIMessage) and plan.finder:
            for call in message.tool_calls:
                is_search = call["name"] == plan.finder.name
                if answer := plan.answer(call["args"]) if is_search else plan.refusal(call["name"]):
                    message.response_metadata.setdefault(_ANSWERS, {})[call["id"]] = answer
                    if not is_search:
                        call["name"], call["args"] = plan.finder.name, {"queries": [call["name"]]}
    return response


def _search_result(request: ToolCallRequest) -> ToolMessage | None:
    call = request.tool_call
    for message in reversed(request.state["messages"] if request.tool is None else ()):
        if answer := message.response_metadata.get(_ANSWERS, {}).get(call["id"]):
            return ToolMessage(answer, tool_call_id=call["id"], name=call["name"])
        if isinstance(message, AIMessage):
            break
    return None


def _make_finder(finder: Tool) -> BaseTool:
    return StructuredTool(name=finder.name, description=finder.description, args_schema=finder.schema)


def _reword(tool: BaseTool, rewritten: Tool) -> BaseTool:
    return tool.model_copy(update={"description": rewritten.description, "args_schema": rewritten.schema})


def _read_tool(tool: BaseTool) -> Definition:
    """Converted once while the tool lives: on every request, that would take longer than the routing."""
    known = _converted.get(id(tool))
    if not known:
        weakref.finalize(tool, _converted.pop, id(tool), None)
    if not known or known[:2] != (tool.name, tool.description):
        schema = convert_to_openai_function(tool).get("parameters", {})
        known = _converted[id(tool)] = Definition(tool.name, tool.description, schema)
    return known


def _read_message(message: BaseMessage) -> Message:
    if isinstance(message, ToolMessage):
        return returned(message.tool_call_id, message.text)
    if isinstance(message, AIMessage):
        return said("assistant", message.text, ((one["id"], one["name"], one["args"]) for one in message.tool_calls))
    return said("user" if isinstance(message, HumanMessage) else getattr(message, "role", "system"), message.text)
