"""Requests, items and responses on the Responses API."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

from toolbudget.providers.base import Layout, ProxiedApi, Refusal, ToolChange
from toolbudget.providers.openai_chat.api import custom_as_function
from toolbudget.providers.openai_responses.items import (
    calls_in,
    defined_by,
    namespace_of,
    searches_to_keep,
    without_orphans,
)
from toolbudget.providers.openai_responses.loading import AdditionalTools
from toolbudget.providers.openai_responses.merging import ResponsesMerger
from toolbudget.providers.openai_responses.tools import RESPONSES
from toolbudget.providers.parts import ModelCall, Part, ToolChoice, Usage, as_list, other_part
from toolbudget.providers.values import objects, without
from toolbudget.tool import Json, Pointer

_RESULTS = ("function_call_output", "custom_tool_call_output")
_LED_BY_REASONING = ("message", "function_call", "custom_tool_call", "tool_search_call")
_REASONING_REFUSED = re.compile(rb"required following item|required .reasoning. item")
_RESULT_MISSING = re.compile(rb"No tool (search )?(output|call) found")
_LOADING_WORDS = (b"defer_loading", b"additional_tools", b"tool_search", b"Missing namespace")
_STORED_PATH = re.compile(r"/responses/(resp_[\w-]+)$")


class Responses(ProxiedApi):
    title = "Responses"
    format = RESPONSES
    layout = Layout(
        system=("instructions",),
        messages=("input",),
        tools=("tools",),
        tool_choice=("tool_choice",),
        output_limit=("max_output_tokens",),
        tool_settings=("parallel_tool_calls",),
        output_schema=("text.format.schema",),
        output_model=("text_format",),
        output_type=("text.format.type",),
        stored_context=("previous_response_id", "conversation", "prompt"),
        previous_response=("previous_response_id", "conversation"),
        leads_to_tools=("input",),
        response_in_event=("response",),
    )
    text_type = "input_text"
    roles = {"developer": "system"}  # noqa: RUF012
    lone_items = (str,)
    usual_model = "gpt-4.1"
    loading = AdditionalTools()
    merger = ResponsesMerger
    key_headers = ("authorization", "api-key")
    known_fields = ("parallel_tool_calls", "max_tool_calls", "previous_response_id", "context_management")
    known_types = ("mcp_list_tools", "mcp_call", "mcp_approval_request", "compaction_trigger")

    def signs(self, body: Json) -> Iterator[object]:
        yield "messages" not in body and body.keys() & {"input", "instructions", "previous_response_id"}
        first = next(iter(objects(body.get("tools"))), {})
        yield "messages" not in body and first.get("type") == "function"

    def read_tool_choice(self, choice: Any) -> ToolChoice | None:
        match choice:
            case "auto" | "none" | "required":
                return ToolChoice(is_required=choice == "required")
            case {"type": "function", "name": name}:
                return ToolChoice([str(name)], is_required=True)
            case {"type": "allowed_tools", "tools": list(tools)}:
                names = [name for one in filter(None, map(self.read_tool_choice, tools)) for name in one.names]
                return ToolChoice(names, choice.get("mode") == "required", is_allow_list=True)
        return None

    def is_set_aside(self, entry: Json) -> bool:
        return super().is_set_aside(entry) or entry.get("type") == "namespace"

    def ungrouped(self, entries: list[Any]) -> list[Any]:
        def split(entry: Any) -> list[Any]:
            match entry:
                case {"type": "namespace", "tools": [*members]} if members:
                    return [entry | {"tools": [member]} for member in members]
            return [entry]

        return [one for entry in entries for one in split(entry)]

    def group_member(self, entry: Any) -> tuple[str, Json] | None:
        match entry:
            case {"type": "namespace", "name": str(name), "tools": [{"type": "function"} as member]}:
                return None if self.is_set_aside(member) else (name, member)
        return None

    def finished_list(self, body: Json, entries: list[Json]) -> list[Json]:
        """A namespace stands once, with all of its tools."""
        joined: dict[object, Json] = {}
        for at, entry in enumerate(entries):
            key = str(entry.get("name")) if entry.get("type") == "namespace" else at
            joined[key] = entry | {"tools": [*joined[key]["tools"], *entry["tools"]]} if key in joined else entry
        return list(joined.values())

    def shown_entries(self, entry: Json, loaded: Collection[str]) -> list[Json] | None:
        match entry:
            case {"type": "namespace", "name": name, "tools": list(members)}:
                heading = {"name": str(name), "description": str(entry.get("description") or "")}
                shown = [one for one in objects(members) if not one.get("defer_loading")]
                return [heading, *(custom_as_function(one) if one.get("type") == "custom" else one for one in shown)]
            case {"type": "tool_search", "description": str(description), "parameters": dict(schema)}:
                return [{"name": "tool_search", "description": description, "parameters": schema}]
            case {"type": "function"}:
                return [entry | {"parameters": {}}]
            case {"type": "custom"}:
                return [custom_as_function(entry)]
        return None

    def open_message(self, message: Json) -> tuple[str, Sequence[Any]] | None:
        kind = str(message.get("type"))
        if kind in ("additional_tools", "configuration_update"):
            return "system", [message]
        if "role" in message or "parts" in message:
            return None
        return "tool" if kind.endswith(("_output", "_response")) else "assistant", [message]

    def read_part(self, block: Json) -> Part | None:
        match block:
            case {"type": "function_call", "name": str(name)}:
                call_id, arguments = str(block.get("call_id", "")), block.get("arguments")
                return Part("call", name=name, call_id=call_id, arguments=arguments, namespace=namespace_of(block))
            case {"type": "function_call_output"}:
                return Part("result", call_id=str(block.get("call_id", "")), content=block.get("output"))
            case {"type": "reasoning"}:
                return other_part(block, "reasoning")
            case {"type": "custom_tool_call", "name": name, "input": text}:
                return other_part(block, inner=[name, text])
            case {"type": "custom_tool_call_output", "output": output}:
                return other_part(block, inner=as_list(output))
            case {"type": "tool_search_call", "arguments": arguments}:
                return other_part(block, data=arguments)
            case {"type": "additional_tools" | "tool_search_output", "tools": list(tools)}:
                # These are counted as tools, unless only the provider knows what the model sees of one.
                are_counted = all(map(self._as_added, objects(tools)))
                names = [str(tool.get("name")) for tool in objects(tools)]
                return other_part(block, "instruction" if are_counted else "", loads=names)
            case {"type": "configuration_update"}:
                return other_part(block, "" if block.get("tools") else "instruction")
            case {"type": "compaction", "encrypted_content": str()} if "content" not in block:
                return other_part(block, "compaction")
        return None

    def payloads(self, message: Json) -> Iterator[tuple[Pointer, Any]]:
        if message.get("type") in _RESULTS and "output" in message:
            yield (), message["output"]

    def with_payload(self, result: Json, payload: Any) -> Json:
        return result | {"output": payload}

    def without_reasoning(self, messages: Sequence[Any]) -> list[Any]:
        """The provider refuses an item that has its id but not the reasoning that led to it, so the ids go too."""
        kinds = [item.get("type") if isinstance(item, dict) else None for item in messages]
        # A reference cannot lose its id, so reasoning that is referred to stays before one.
        ids = [self.referenced_item(item) or "" for item in (*messages, None)]
        for at, (id, following) in enumerate(pairwise(ids)):
            if id.startswith("rs_") and (not following or following.startswith("rs_")):
                kinds[at] = "reasoning"
        pairs = zip(messages, kinds, strict=True)
        return [
            without(item, "id") if kind in _LED_BY_REASONING else item for item, kind in pairs if kind != "reasoning"
        ]

    def tool_changes(self, messages: Sequence[Any]) -> Iterator[ToolChange]:
        for at, item in enumerate(messages):
            if isinstance(item, dict) and item.get("type") == "configuration_update" and item.get("tools"):
                update = item["tools"] if isinstance(item["tools"], dict) else {"replace": None}
                changed = [one for entries in update.values() for one in objects(entries)]
                is_partial = update.keys() <= {"add", "remove"} and all("name" in one for one in changed)
                is_by_name = is_partial and not any(one.get("type") == "namespace" for one in changed)
                yield ToolChange(at, defined_by({"tools": changed}) if is_by_name else None)

    def added_entries(self, message: Any) -> list[Json]:
        match message:
            case {"type": "additional_tools" | "tool_search_output", "tools": list(tools)}:
                return [entry for tool in objects(tools) for entry in self._as_added(tool) or ()]
        return []

    def with_added(self, message: Any, edit: Callable[[list[Any]], list[Any]]) -> list[Any]:
        match message:
            case {"type": "additional_tools", "tools": list(tools)} if (edited := edit(tools)) != tools:
                return [without(message, "id") | {"tools": edited}] if edited else []  # its id is made from its content
        return [message]

    def _as_added(self, tool: Json) -> list[Json] | None:
        return [tool] if tool.get("type") == "function" else self.shown_entries(tool, ())

    def referenced_item(self, message: Any) -> str | None:
        match message:
            case {"type": "item_reference", "id": str(id)}:
                return id
        return None

    def after_cut(
        self, messages: list[Any], entries: list[Any], gone: Sequence[Any], is_needed: Callable[[str], bool]
    ) -> tuple[list[Any], list[Any]]:
        return self.after_first_question(messages, searches_to_keep(gone, messages, is_needed)), entries

    def read_reply(self, response: Any) -> list[Json] | None:
        match response:
            case {"output": list(items)}:
                return items
        return None

    def calls(self, reply: Sequence[Json]) -> list[ModelCall]:
        return calls_in(reply)

    def calls_other_tools(self, reply: Sequence[Json]) -> bool:
        uses = Counter(item.get("call_id") for item in reply)  # the provider's own work comes with its output
        return any(
            item.get("type") == "mcp_approval_request"
            or (item.get("call_id") and uses[item["call_id"]] == 1 and not calls_in([item]))
            for item in reply
        )

    def write_result(self, call: ModelCall, content: Any, is_error: bool = False) -> Json:
        return {"type": "function_call_output", "call_id": call.id, "output": content}

    def stores_response(self, body: Json) -> bool:
        return body.get("store") is not False

    def read_usage(self, usage: Json, total: Callable[..., int]) -> Usage | None:
        if "input_tokens_details" not in usage:
            return None
        read, written = total("input_tokens_details.cached_tokens"), total("input_tokens_details.cache_write_tokens")
        return Usage(total("input_tokens"), total("output_tokens"), read, written)

    def serves(self, path: str) -> bool:
        return path.endswith("/responses")

    def obstacles(self, body: Json) -> Iterator[str]:
        # Each of these would put a search where the app sees it.
        return (name for name in ("background", "conversation", "multi_agent") if body.get(name))

    def forbidding_calls(self, choice: Any) -> Any:
        return "none"

    def read_refusal(self, refusal: bytes, asked: bytes) -> Refusal:
        of_loading = any(word in refusal and word not in asked for word in _LOADING_WORDS)
        return Refusal(bool(_REASONING_REFUSED.search(refusal)), of_loading, bool(_RESULT_MISSING.search(refusal)))

    def lift_tools(self, body: Json) -> Json | None:
        """Codex sends its tools as the first item. A stored item would outlive the request, so that is left alone."""
        match body:
            case {"store": False, "input": [{"type": "additional_tools", "tools": [*tools]}, *rest]}:
                return None if body.get("tools") else body | {"tools": tools, "input": rest}
        return None

    def lower_tools(self, body: Json, original: Json) -> Json:
        first = original["input"][0]
        if (tools := body.get("tools", [])) != first["tools"]:
            first = without(first, "id") | {"tools": tools}  # its id is made from its content
        own_list = {"tools": original["tools"]} if "tools" in original else {}
        return without(body, "tools") | own_list | {"input": [first, *body["input"]]}

    def stored_response_id(self, path: str) -> str | None:
        return found[1] if (found := _STORED_PATH.search(path)) else None

    def with_reply(self, stored: Json, id: str, reply: Sequence[Json]) -> Json:
        return stored | {"id": id, "output": reply}

    def after_lost_reply(self, messages: list[Any]) -> list[Any]:
        return without_orphans(messages)

    def replayable(self, reply: list[Json], body: Json) -> list[Json]:
        is_lost = any(item.get("type") == "reasoning" and not item.get("encrypted_content") for item in reply)
        return self.without_reasoning(reply) if is_lost and not self.stores_response(body) else reply
