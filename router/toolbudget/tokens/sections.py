"""Sort all that a request is billed for into the sections of a budget."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from toolbudget.errors import LimitError
from toolbudget.formats.messages import read_parts
from toolbudget.formats.read import read_tools
from toolbudget.formats.request import Request
from toolbudget.providers.parts import Message, Part
from toolbudget.tokens import blocks
from toolbudget.tokens.counter import Counter
from toolbudget.tokens.inlining import dumps
from toolbudget.tokens.marks import Marks, is_documents
from toolbudget.tokens.tally import Tally
from toolbudget.tool import Tool

SECTIONS = ("system", "tools", "retrieval", "history", "user_message", "scratch")
_SECTION_OF = {"reasoning": "scratch", "document": "retrieval"}


@dataclass(frozen=True)
class Uncounted:
    """A part whose tokens cannot be known from the body: media, a built-in tool, reasoning or stored state.

    Example:
        >>> (part,) = count_request({"model": "gpt-4.1", "input": "hi", "tools": [{"type": "web_search"}]}).uncounted
        >>> part.what, part.where
        ('built-in tool web_search', 'tools')
    """

    what: str
    where: str
    allowance: int
    """What it adds to the high end of the count."""


class Sections:
    """The tallies of one request. `tallies["tools"]` holds what is paid once, and `tools` the tools themselves."""

    def __init__(self, request: Request, counter: Counter, marks: Marks, are_past: bool = False) -> None:
        """`are_past` says that a later turn will follow these messages."""
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self.uncounted: list[Uncounted] = []
        self.tools: list[Tool] = list(request.tools)
        self._request, self._counter, self._marks = request, counter, marks
        self._are_past = are_past
        self._called: dict[str, str] = {}
        self._referenced: set[str] = set()
        try:
            self._add_messages(list(request.history))
            self._add_other_tools()
            self._add_settings()
        except RecursionError:
            raise LimitError("the request is nested too deeply") from None

    def _add_messages(self, messages: Sequence[Message]) -> None:
        layout, section = self._request.layout, "tools" if self.tools else "user_message"
        if parts := read_parts(self._request.system):
            self._add_message(Message("system", tuple(parts)), section := "system", layout.system[0])
        latest = next((at for at in reversed(range(len(messages))) if messages[at].is_user_turn), None)
        calls_before = 0
        for at, message in enumerate(messages):
            usual = "system" if message.role == "system" else "user_message" if at == latest else "history"
            section = self._marks.messages.get(at, usual)
            if message.role == "assistant":
                # Most providers drop the reasoning of earlier turns, and do not bill it.
                if (self._are_past or at < (latest or 0)) and not self._counter.keeps_reasoning:
                    message = _without_reasoning(message)
                elif reasoning := self._request.api.reasoning_beside(self._request.messages[at]):
                    self.tallies["scratch"].texts.append(reasoning)
            calls = self._add_message(message, section, f"{layout.messages[0]}[{at}]")
            # Calls made at once stand in one message or, on Responses, in a row of items.
            if calls and calls + calls_before > 1:
                self.tallies[section].things["parallel_call"] += calls + (calls_before == 1)
                self.tallies[section].things["parallel_turn"] += calls_before < 2
            calls_before = calls + calls_before if calls else 0
        self.tallies[section].things["request"] = 1

    def _add_message(self, message: Message, section: str, where: str) -> int:
        calls, has_text = 0, False
        for part in message.parts:
            calls += part.kind == "call"
            has_text |= part.kind in ("text", "other") and part.category != "instruction"
            self._add_part(part, section, where)
        if has_text:
            section = "retrieval" if len(message.parts) == 1 and is_documents(message.parts[0].text) else section
            self.tallies[section].things["system_message" if message.role == "system" else "message"] += 1
        return calls

    def _add_part(self, part: Part, section: str, where: str) -> None:
        if part.kind == "text":
            for marked, text in self._marks.split(part.text, section):
                self.tallies[marked].texts.append(text)
        elif part.kind == "call":
            self._add_call(part, self.tallies[section])
        elif part.kind == "result":
            name = part.name or self._called.get(part.call_id, "")
            section = self._marks.tools.get(name, "history" if section == "user_message" else section)
            self.tallies[section].things["result_name"] += self._counter.raw_count(name)
            self._add_content(dumps(part.content) if isinstance(part.content, dict) else part.content, section, where)
        else:
            self._add_block(part, section, where)

    def _add_call(self, call: Part, tally: Tally) -> None:
        self._called[call.call_id] = call.name
        tally.things["call"] += 1
        tally.texts.append(call.name)
        if isinstance(call.arguments, dict):
            tally.things["argument"] += len(call.arguments)
            tally.texts += map(_as_text, (*call.arguments, *call.arguments.values()))
        elif call.arguments:
            tally.texts.append(_as_text(call.arguments))

    def _add_block(self, block: Part, section: str, where: str) -> None:
        inner = blocks.inner_content(block)
        self._referenced.update(block.loads)
        if block.category == "reasoning" or (inner is None and block.category != "instruction"):
            self.uncounted.append(Uncounted(block.name, where, blocks.allowance(block, self._counter.model)))
        self._add_content(inner, _SECTION_OF.get(block.category, section), where)

    def _add_content(self, content: Any, section: str, where: str) -> None:
        for part in read_parts(content):
            self._add_part(part, section, where)

    def _add_other_tools(self) -> None:
        api = self._request.api
        self.tools += (tool for message in self._request.messages for tool in read_tools(api.added_entries(message)))
        for entry in self._request.other_tools:
            if (shown := api.shown_entries(entry, self._referenced)) is not None:
                self.tools += read_tools(shown)
            else:
                what = f"built-in tool {entry.get('type') or next(iter(entry))}"
                self.uncounted.append(Uncounted(what, api.layout.tools[0], blocks.USUAL_ALLOWANCE))

    def _add_settings(self) -> None:
        request, layout = self._request, self._request.layout
        self.uncounted += [Uncounted("stored context", path, 0) for path in layout.stored_context if request.get(path)]
        # The SDKs' `parse` methods take a pydantic model, and send its schema.
        models = (one for one in map(request.get, layout.output_model) if hasattr(one, "model_json_schema"))
        if schema := next((one.model_json_schema() for one in models), None) or request.get(*layout.output_schema):
            self.tallies["system"].texts.append(dumps(schema, compact=True))
        if request.get(*layout.thinking_mode) == "enabled":
            self.tallies["system"].things["thinking"] = 1
        if not self.tools:
            return
        things = self.tallies["tools"].things
        names, is_required, is_allow_list, is_single_call = request.tool_choice
        is_named = is_required and len(names) == 1 and not is_allow_list
        things["tools"] = 1
        things["tools_with_system"] = "system_message" in self.tallies["system"].things
        things["named_choice"] = is_named
        things["chosen_name"] = self._counter.raw_count(names[0]) if is_named else 0
        things["only_tool_required"] = is_required and not names and len(self.tools) == 1
        things["one_forced_call"] = is_required and is_single_call
        things["tool_prompt"] = self._counter.tool_prompt[is_required]


def _without_reasoning(message: Message) -> Message:
    if all(part.kind != "other" for part in message.parts):
        return message
    return Message(message.role, tuple(part for part in message.parts if part.category != "reasoning"))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)
