"""Read, from a request and its response, which tools the model called and whether it had to search for them."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from toolbudget.budget.billed import is_stream
from toolbudget.budget.calls import LONGEST_NAME, MOST_NAMES, ToolCalls, is_search_tool
from toolbudget.errors import InputError
from toolbudget.formats.history import History
from toolbudget.providers.base import Api
from toolbudget.providers.parts import ModelCall
from toolbudget.providers.values import objects, plain
from toolbudget.tool import Json

if TYPE_CHECKING:
    from toolbudget.router import Router

_RANKED = 20
# A model can write anything where a name belongs, and a record must hold none of the prompt.
_NAME = re.compile(rf"[\w.:/-]{{1,{LONGEST_NAME}}}", re.ASCII)


@dataclass
class RunCalls:
    """What one run has called and searched for so far."""

    called: list[str] = field(default_factory=list)
    """Each at the place of its last call."""
    found: set[str] = field(default_factory=set)
    """The names in the results of the model's searches."""
    search_ids: set[str] = field(default_factory=set)

    def next_step(self, called: Sequence[str], not_offered: Collection[str] = ()) -> ToolCalls:
        """The record of these calls, if they come next."""
        calls = ToolCalls(called=list(called), earlier=self.called)
        calls.searched_for = [name for name in calls.first if name in self.found or name in not_offered]
        return calls

    def add_call(self, name: str) -> None:
        self.called = [*(one for one in self.called if one != name), name][-MOST_NAMES:]

    def add_messages(self, messages: Sequence[Any], api: Api) -> None:
        for given, message in zip(messages, History(messages), strict=True):
            if api.loading and api.loading.addition_id(plain(given), lambda _: True) is not None:
                continue  # tools that were added ahead of need, though it may look like a search
            for part in message.parts:
                self.found.update(part.loads)
                if part.kind == "call" and is_search_tool(part.name):
                    self.search_ids.add(part.call_id)
                elif part.kind == "call" and _NAME.fullmatch(part.qualified_name):
                    self.add_call(part.qualified_name)
                elif part.kind == "result" and (
                    is_search_tool(part.name) if part.name else part.call_id in self.search_ids
                ):
                    self.found.update(_NAME.findall(json.dumps(part.content, default=str).replace("\\n", " ")))


def reply_in(response: object, api: Api) -> list[Json]:
    """What a response, or the events of a streamed one, adds to the history. Nothing, if it holds only usage."""
    response = plain(response)
    with suppress(LookupError, TypeError, AttributeError):  # a stream with events left out
        return (api.read_stream(objects(response)) if is_stream(response) else api.read_reply(response)) or []
    return []


def read_calls(
    api: Api,
    messages: Sequence[Any],
    reply: Sequence[Json],
    run: RunCalls | None,
    offered: Collection[str] = (),
    router: "Router | None" = None,
    is_excluded: Callable[[ModelCall], bool] = lambda _: False,
) -> ToolCalls | None:
    """None if the reply called nothing.

    `run` is what came before `messages`, or None if that is not known. It is brought up to the end of the reply.
    `offered` names all the tools that the model could see, if they are known.
    Calls of excluded tools are left out, since they never ran and no search could have found them.
    """
    made = [call for call in api.calls(reply) if not is_excluded(call)]
    searches = sum(map(_is_search, made))
    named = [call for call in made if not _is_search(call) and _NAME.fullmatch(call.qualified_name)][:MOST_NAMES]
    called = [call.qualified_name for call in named]
    calls = ToolCalls(called=called)
    if run:
        run.add_messages(messages, api)
        calls = run.next_step(called, [call.qualified_name for call in named if offered and call.name not in offered])
        run.add_messages(reply, api)
    calls.searches = searches
    if router and calls.first:
        calls.ranked = _ranked(router, _before_searches(messages, api), calls.earlier or ())
    return calls if called or searches else None


def _is_search(call: ModelCall) -> bool:
    return call.is_tool_search or is_search_tool(call.name)


def _before_searches(messages: Sequence[Any], api: Api) -> Sequence[Any]:
    """A search's result names the tool, and a ranking that had seen it would hide the miss."""
    history, end = History(messages), len(messages)
    for step in reversed(list(history.steps())):
        calls = api.calls(objects(messages[step.start : step.reply_end]))
        if not (calls and all(map(_is_search, calls))) or any(one.is_user_turn for one in history[step.start : end]):
            break
        end = step.start
    return messages[:end]


def _ranked(router: "Router", messages: Sequence[Any], earlier: Sequence[str]) -> dict[str, float]:
    with suppress(InputError):  # the user's turn is not among the messages, or is too long to route
        limit = min(_RANKED + len(earlier), MOST_NAMES)
        matches = router.rank(messages=messages, limit=limit, call_counts=False)
        return {one.id: round(one.score, 4) for one in matches if len(one.id) <= LONGEST_NAME}
    return {}
