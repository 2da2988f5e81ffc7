"""Requests, messages and responses on the Messages API."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from toolbudget.providers.anthropic.loading import ToolReferences, closing_system_messages, references_in
from toolbudget.providers.anthropic.merging import THINKING, MessagesMerger
from toolbudget.providers.anthropic.tools import MESSAGES
from toolbudget.providers.base import Endpoint, Layout, ProxiedApi, Refusal, ToolChange
from toolbudget.providers.parts import ModelCall, Part, ToolChoice, Usage, as_list, other_part
from toolbudget.providers.values import objects, value_at, without
from toolbudget.tool import Json

_OWN_BLOCKS = ("tool_use", "tool_result", "image", "document", "thinking")
_SYSTEM_MESSAGE_KEYS = {"role", "content", "clear_at", "output_config"}
_THINKING_REFUSED = re.compile(rb"different conversation|Invalid .signature.|cannot be modified")


class Messages(ProxiedApi):
    title = "Anthropic Messages"
    format = MESSAGES
    layout = Layout(
        system=("system",),
        messages=("messages",),
        tools=("tools",),
        tool_choice=("tool_choice",),
        output_limit=("max_tokens",),
        output_schema=("output_config.format.schema", "output_format.schema"),
        output_model=("output_format",),
        output_type=("output_config.format.type", "output_format.type"),
        thinking_mode=("thinking.type",),
        stored_context=("mcp_servers", "thread.previous_message_id"),
        leads_to_tools=("requests", "params"),
        response_in_event=("message",),
    )
    alternates_roles = True
    needs_cache_marks = True
    usual_model = "claude-sonnet-4-5"
    endpoint = Endpoint(
        "ANTHROPIC",
        "https://api.anthropic.com",
        lambda base: f"{base.removesuffix('/v1')}/v1/messages",
        lambda key: {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {}),
        {"max_tokens": 4096},
    )
    loading = ToolReferences()
    merger = MessagesMerger
    key_headers = ("x-api-key",)
    known_fields = ("context_management", "compaction")
    known_types = ("mcp_tool_use", "mcp_tool_listing")
    body_bound_fields = ("fallback_credit_token",)
    volatile_system_prefix = ("x-anthropic-billing-header:",)  # Claude Code's

    def signs(self, body: Json) -> Iterator[object]:
        yield False
        yield any("input_schema" in entry for entry in objects(body.get("tools"))[:1])
        yield any(block.get("type") in _OWN_BLOCKS for block in _blocks(objects(body.get("messages"))))
        yield body.keys() & {"system", "anthropic_version", "stop_sequences"}
        yield False
        yield str(body.get("model")).startswith("claude")

    def read_tool_choice(self, choice: Any) -> ToolChoice | None:
        match choice:
            case {"type": "auto" | "none" | "any" | "tool" as kind}:
                names = [str(choice.get("name"))] * (kind == "tool")
                is_single_call = choice.get("disable_parallel_tool_use") is True
                return ToolChoice(names, kind in ("any", "tool"), is_single_call=is_single_call)
        return None

    def shown_entries(self, entry: Json, loaded: Collection[str]) -> list[Json] | None:
        return [entry] * (str(entry.get("name")) in loaded) if "input_schema" in entry else None

    def read_part(self, block: Json) -> Part | None:
        match block:
            case {"type": "tool_use", "name": str(name)}:
                return Part("call", name=name, call_id=str(block.get("id", "")), arguments=block.get("input"))
            case {"type": "tool_result"}:
                call_id, content = str(block.get("tool_use_id", "")), block.get("content")
                return Part("result", call_id=call_id, content=content, loads=references_in(content))
            case {"type": "thinking" | "redacted_thinking"}:
                return other_part(block, "reasoning", [block["thinking"]] if "thinking" in block else None)
            case {"type": "tool_reference"}:
                return other_part(block, "instruction", loads=[str(block.get("tool_name"))])
            case {"type": "tool_addition" | "tool_removal"}:
                return other_part(block, "" if value_at(block, "tool.definition") else "instruction")
            case {"type": "server_tool_use" | "mcp_tool_use"}:
                return other_part(block, "provider_call", call_id=str(block.get("id", "")))
            case {"type": str(kind), "tool_use_id": str(call_id)} if kind.endswith("_tool_result"):
                return other_part(block, call_id=call_id)
            case {"type": "compaction"}:  # with no summary, it has failed and changes nothing
                return other_part(block, "compaction" if block.get("content") else "")
            case {"type": "document", "source": {"type": "text", "data": body} | {"type": "content", "content": body}}:
                return other_part(block, "document", [block.get("title"), block.get("context"), *as_list(body)])
            case {"type": "search_result"}:
                inner = [block.get("title"), block.get("source"), *as_list(block.get("content"))]
                return other_part(block, "document", inner)
        return None

    def with_payload(self, result: Json, payload: Any) -> Json:
        return result | {"content": payload}

    def without_thinking(self, message: Any) -> Any:
        return self.without_blocks(message, lambda block: block.get("type") in THINKING)

    def tool_changes(self, messages: Sequence[Any]) -> Iterator[ToolChange]:
        for at, message in enumerate(messages):
            if isinstance(message, dict) and (names := _switched(objects(message.get("content")))):
                yield ToolChange(at, names)

    def referenced_tools(self, messages: Sequence[Any]) -> set[str]:
        blocks = list(_blocks(objects(messages)))
        results = (value_at(block, "content.tool_references", "content") for block in blocks)
        return {*_switched(blocks), *(name for content in results for name in references_in(content))}

    def after_cut(
        self, messages: list[Any], entries: list[Any], gone: Sequence[Any], is_needed: Callable[[str], bool]
    ) -> tuple[list[Any], list[Any]]:
        lost = set(filter(is_needed, self.referenced_tools(gone) - self.referenced_tools(messages)))
        entries = [without(entry, "defer_loading") if entry.get("name") in lost else entry for entry in entries]
        # A system message may only follow the user's, so one that has outlived its turn moves.
        first = next(at for at, message in enumerate(messages) if message.get("role") != "system")
        lasting = [message for message in messages[:first] if not _is_for_one_turn(message)]
        return self.after_first_question(messages[first:], lasting), entries

    def repeated_after_search(self, messages: Sequence[Any]) -> list[Any]:
        return list(filter(_is_for_one_turn, closing_system_messages(messages)))

    def read_reply(self, response: Any) -> list[Json] | None:
        match response:
            case {"content": list(blocks)}:
                return [{"role": "assistant", "content": blocks}] if blocks else []
        return None

    def write_result(self, call: ModelCall, content: Any, is_error: bool = False) -> Json:
        result = {"type": "tool_result", "tool_use_id": call.id, "content": content}
        return result | ({"is_error": True} if is_error else {})

    def read_usage(self, usage: Json, total: Callable[..., int]) -> Usage | None:
        """Its count of input leaves out what is cached."""
        if "input_tokens" not in usage:
            return None
        read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
        return Usage(total("input_tokens") + read + written, total("output_tokens"), read, written)

    def serves(self, path: str) -> bool:
        return path.endswith("/messages") and "/threads/" not in path  # those are OpenAI's

    def obstacles(self, body: Json) -> Iterator[str]:
        # A thread would keep our turns, and a later request would not show them.
        yield from ["thread"] * bool(body.get("thread"))
        # A paused turn goes on from a token, and what that is bound to is not documented.
        yield from ["resumption"] * (value_at(body, "resumption.type") == "enabled")
        for message in objects(body.get("messages")):
            yield from sorted(message.keys() - _SYSTEM_MESSAGE_KEYS) if message.get("role") == "system" else ()

    def forbidding_calls(self, choice: Any) -> Any:
        return {"type": "none"}

    def read_refusal(self, refusal: bytes, asked: bytes) -> Refusal:
        of_loading = any(word in refusal and word not in asked for word in (b"defer_loading", b"tool_reference"))
        return Refusal(bool(_THINKING_REFUSED.search(refusal)), of_loading)


def _blocks(messages: list[Json]) -> Iterator[Json]:
    return (block for message in messages for block in objects(message.get("content")))


def _switched(blocks: Sequence[Json]) -> list[str]:
    """The tools that blocks add or withdraw by name. A compaction repeats the changes that it stands for."""
    changes = (one for block in blocks for one in (block, *objects(block.get("tool_changes"))))
    tools = (one.get("tool") for one in changes if one.get("type") in ("tool_addition", "tool_removal"))
    return [str(tool.get("name")) for tool in objects(list(tools)) if tool.get("type") == "tool_reference"]


def _is_for_one_turn(message: Json) -> bool:
    return message.get("clear_at") == "next_user_message"
