"""One request of a conversation: the body to send, and what to do with the calls that come back."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

from toolbudget.conversation.finder import read_queries
from toolbudget.conversation.policy import Plan
from toolbudget.errors import InputError, SelectionError, ToolCallError
from toolbudget.formats.arguments import check_arguments, parse_arguments
from toolbudget.formats.marked import MarkedBody
from toolbudget.formats.request import Request
from toolbudget.providers.parts import ModelCall
from toolbudget.providers.table import APIS
from toolbudget.providers.values import plain, value_at
from toolbudget.selection.prepared_catalog import Call
from toolbudget.selection.result import Found
from toolbudget.tool import Json, Tool

RunTool = Callable[[Tool, Json], Any]


class Turn:
    """What `Conversation.prepare` gives: the body to send, and the way to answer the calls that come back.

    Attributes:
        ids: The tools that the model can call.
        cost: What they cost.
        mode: `appended`, `listed` or `whole`.
        note: Why, in words.

    Example:
        >>> body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "will it rain in Lisbon?"}]}
        >>> turn = Conversation(Router("schemas/examples")).prepare(body)
        >>> call = {"id": "1", "function": {"name": "get_forecast", "arguments": '{"city": "Faro"}'}}
        >>> response = {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]}  # to `turn.body`
        >>> turn.results(response, lambda tool, arguments: "Dry.")[0]["content"]
        'Dry.'
    """

    def __init__(self, request: Request, plan: Plan, *, searches_natively: bool = False) -> None:
        self.request, self.plan, self._searches_natively = request, plan, searches_natively
        self.format, self._api = request.format.name, request.api
        self.ids, self.cost, self.mode, self.note = plan.ids, plan.cost, plan.mode, plan.note

    @cached_property
    def body(self) -> Json:
        """Ready to send. It shares its parts with the body given and with later ones, so copy what you edit."""
        if not self.plan.whole:
            return self.request.body
        body = MarkedBody(self.request.body)
        body.is_routed = True  # with no search tool in it, `fit` could not tell
        return body

    @property
    def messages(self) -> list[Any]:
        """As they are sent. Keep them as the history, and the next request says for itself what was sent."""
        return [self.request.as_message(message) for message in self.request.messages]

    def reply(self, response: object) -> list[Json]:
        """What the response adds to the history."""
        if (reply := self._api.read_reply(plain(response))) is None:
            found = f"{plain(response)!r:.80}{_advice(response)}"
            raise InputError(f"expected a response in the {self.format} shape, found {found}")
        return reply

    def calls(self, response: object) -> list[ModelCall]:
        return self._api.calls(self.reply(response))

    def results(self, response: object, run: RunTool | None = None) -> list[Json]:
        """The messages that answer every function call of the response; none if it made no call.

        Searches are answered here. Other calls go to `run`, which is given the registered tool and checked arguments;
        with no `run`, to the Python function that the tool was loaded from.
        A call that does not check out, or for which `run` raises `ToolCallError`, gets the error as its result.
        """
        self.remember(response)
        results = [self.answer(call) if self.is_search(call) else self._run(call, run) for call in self.calls(response)]
        return self._api.result_messages(results)

    async def aresults(self, response: object, run: RunTool | None = None) -> list[Json]:
        """`results` for tools that may be async. A reply's calls run together, the sync ones in threads."""
        self.remember(response)
        running = (
            asyncio.to_thread(self.answer, call) if self.is_search(call) else self._arun(call, run)
            for call in self.calls(response)
        )
        # A tool that fails must not leave the others running unseen, or stop them half way.
        results = await asyncio.gather(*running, return_exceptions=True)
        for error in (result for result in results if isinstance(result, BaseException)):
            raise error
        return self._api.result_messages([result for result in results if isinstance(result, dict)])

    def is_search(self, call: ModelCall) -> bool:
        return (
            self._searches_natively if call.is_tool_search else call.qualified_name == self.plan.all_tools.finder_name
        )

    def answer(self, call: ModelCall) -> Json:
        """The result of a search: a message or an item for OpenAI, and a block of the next user message elsewhere."""
        plan, found, is_error = self.plan, Found[str](), False
        try:
            found = plan.find(call.arguments)
            note = plan.note_on(found, call.arguments)
        except ToolCallError as fault:
            note, is_error = str(fault), True
        # If some tools must make room, the matches that are loaded are named again, so that they are not among those.
        staying = plan.ids if plan.has_room_for(found) else plan.listed
        new = [id for id in found if id not in staying]
        if call.is_tool_search:  # its answer can hold no words, and an empty one says that nothing fits
            fits = bool(found) and len(found.unmatched) < len(read_queries(call.arguments))
            new = (new or [id for id in found if id not in plan.listed][:1]) if fits else []
        loading = self._api.loading if call.is_tool_search or (plan.costs.appends_found and not note) else None
        if loading and (result := loading.search_result(call, [plan.all_tools.entry(id, self.format) for id in new])):
            return result
        return self._api.write_result(call, plan.announce(found, note), is_error=is_error)

    def resolve(self, name: str, arguments: Json | str | None = None) -> Call:
        """Map a call back to the registered tool and its arguments, and validate them.

        For a tool that was not offered, the error holds its definition. Give that to the model as the call's result.
        """
        all_tools = self.plan.all_tools
        try:
            # The error is for the model, so it may hint only at tools that the filters leave.
            allowed = all_tools.scope.look_up(name)
            tool = allowed[0] if len(allowed) == 1 else all_tools.scope.catalog.find(name)
        except SelectionError as error:
            raise ToolCallError(str(error)) from None
        if refusal := self.plan.refusal(tool.id):
            raise ToolCallError(refusal)
        return all_tools.prepared.resolve(tool, arguments)

    def remember(self, response: object) -> None:
        """Let a request that names this response as `previous_response_id` carry on from here."""
        if self._api.stores_response(self.body) and not self.plan.whole:
            reply, loading = self.reply(response), self._api.loading
            id = str(value_at(response, *self.request.layout.response_id))
            self.plan.remember(id, reply, loading.called_as_listed(reply) if loading else ())

    def _run(self, call: ModelCall, run: RunTool | None) -> Json:
        try:
            result = _start(*self._checked(call), run)
        except ToolCallError as error:
            return self._api.write_result(call, str(error), is_error=True)
        if inspect.isawaitable(result):
            if inspect.iscoroutine(result):
                result.close()
            raise InputError(f"{call.name} is async; use `await turn.aresults(...)`")
        return self._api.write_result(call, _as_text(result))

    async def _arun(self, call: ModelCall, run: RunTool | None) -> Json:
        try:
            result = await asyncio.to_thread(lambda: _start(*self._checked(call), run))
            result = await result if inspect.isawaitable(result) else result
        except ToolCallError as error:
            return self._api.write_result(call, str(error), is_error=True)
        return self._api.write_result(call, _as_text(result))

    def _checked(self, call: ModelCall) -> Call:
        own = self.plan.all_tools.id_of(call.qualified_name) is None and next(
            (tool for tool in self.request.tools if tool.name == call.name), None
        )
        if not own:
            return self.resolve(call.qualified_name, call.arguments)
        check_arguments(own, arguments := parse_arguments(call.arguments, call.name))
        return Call(own, arguments)


def _advice(response: object) -> str:
    if isinstance(response, Awaitable):
        return "; await it first"
    if "Stream" in type(response).__name__:
        return "; pass the finished response, which the SDK's stream() helper gives"
    fitting = (api for api in APIS.values() if api.read_reply(plain(response)) is not None)
    return next((f'; for {api.title} pass format="{api.format.name}" to prepare' for api in fitting), "")


def _start(tool: Tool, arguments: Json, run: RunTool | None) -> Any:
    if run:
        return run(tool, arguments)
    if not tool.function:
        raise InputError(f"{tool.id} was not loaded from a Python function; pass run(tool, arguments) to run it")
    return tool.function(**arguments)


def _as_text(result: object) -> str:
    if isinstance(result, str):
        return result
    # Escapes would cost several tokens a letter. Only half of a surrogate pair needs one.
    return json.dumps(result, ensure_ascii=False, default=_as_json).encode(errors="backslashreplace").decode()


def _as_json(value: object) -> Any:
    try:
        return to_jsonable_python(value, by_alias=False, fallback=str)
    except ValueError:  # bytes that are not text
        return str(value)
