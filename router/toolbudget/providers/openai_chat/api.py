"""Requests, messages and responses on Chat Completions."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from toolbudget.providers.base import Endpoint, Layout, ProxiedApi
from toolbudget.providers.openai_chat.merging import ChatMerger
from toolbudget.providers.openai_chat.tools import CHAT
from toolbudget.providers.parts import ModelCall, Part, ToolChoice, Usage, as_list, other_part
from toolbudget.providers.values import objects, value_at
from toolbudget.tool import Json, Pointer

_OWN_FIELDS = {"max_completion_tokens", "parallel_tool_calls", "reasoning_effort", "response_format", "stream_options"}
_RESULT_ROLES = ("tool", "function")


class ChatCompletions(ProxiedApi):
    title = "Chat Completions"
    format = CHAT
    layout = Layout(
        messages=("messages",),
        tools=("tools", "functions"),
        tool_choice=("tool_choice", "function_call"),
        output_limit=("max_completion_tokens", "max_tokens"),
        tool_settings=("parallel_tool_calls",),
        output_schema=("response_format.json_schema",),
        output_model=("response_format",),
        output_type=("response_format.type",),
        thinking_mode=("thinking.type",),
        holds_tools=("tools", "functions", "function", "custom"),
    )
    roles = {"developer": "system", "function": "tool"}  # noqa: RUF012
    usual_model = "gpt-4.1"
    endpoint = Endpoint(
        "OPENAI",
        "https://api.openai.com/v1",
        lambda base: f"{base}/chat/completions",
        lambda key: {"Authorization": f"Bearer {key}"} if key else {},
    )
    merger = ChatMerger
    key_headers = ("authorization", "api-key")
    known_fields = ("parallel_tool_calls", "tool_stream", "disable_tool_validation")

    def signs(self, body: Json) -> Iterator[object]:
        messages = objects(body.get("messages"))
        yield False
        yield any("function" in entry for entry in objects(body.get("tools"))[:1])
        yield any(one.get("role") in ("tool", "developer") or one.get("tool_calls") for one in messages)
        yield False
        yield body.keys() & _OWN_FIELDS or any(message.get("role") == "system" for message in messages[:1])

    def read_tool_choice(self, choice: Any) -> ToolChoice | None:
        match choice:
            case "auto" | "none" | "required" | "any":
                return ToolChoice(is_required=choice in ("required", "any"))
            case {"function": {"name": name}}:
                return ToolChoice([str(name)], is_required=True)
            case {"name": name} if len(choice) == 1:  # of the older `function_call`
                return ToolChoice([str(name)], is_required=True)
            case {"custom": dict()}:
                return ToolChoice(is_required=True)
            case {"allowed_tools": {"tools": list(tools)} as allowed}:
                names = [name for one in filter(None, map(self.read_tool_choice, tools)) for name in one.names]
                return ToolChoice(names, allowed.get("mode") == "required", is_allow_list=True)
        return None

    def entry_for(self, body: Json, written: Json) -> Json:
        return {"type": "function", "function": written} if _is_legacy(body) and "function" not in written else written

    def finished_list(self, body: Json, entries: list[Json]) -> list[Json]:
        return [entry.get("function", entry) for entry in entries] if _is_legacy(body) else entries

    def shown_entries(self, entry: Json, loaded: Collection[str]) -> list[Json] | None:
        match entry:
            case {"type": "custom", "custom": dict(free_form)}:
                return [custom_as_function(free_form)]
            case {"function": dict(function)}:
                return [entry | {"function": function | {"parameters": {}}}]
        return None

    def open_message(self, message: Json) -> tuple[str, Sequence[Any]] | None:
        if message.get("role") in _RESULT_ROLES and "parts" not in message:
            return "tool", [message]
        calls, legacy_call = message.get("tool_calls"), _legacy_call(message)
        if not (calls or legacy_call):
            return None
        blocks = [*as_list(message.get("content")), *as_list(calls), legacy_call and {"function": legacy_call}]
        return str(message.get("role") or "assistant"), blocks

    def read_part(self, block: Json) -> Part | None:
        match block:
            case {"function": {"name": str(name)} as call}:
                return Part("call", name=name, call_id=str(block.get("id", "")), arguments=call.get("arguments"))
            case {"role": "tool" | "function"}:
                name, call_id = str(block.get("name") or ""), str(block.get("tool_call_id", ""))
                return Part("result", name=name, call_id=call_id, content=block.get("content"))
            case {"type": "refusal", "refusal": text}:
                return other_part(block, inner=[text])
            case {"custom": {"name": name, "input": text}}:
                return other_part(block, inner=[name, text])
        return None

    def reasoning_beside(self, message: Any) -> str:
        text = value_at(message, "reasoning_content", "reasoning")  # as the hosts of open models write it
        return text if isinstance(text, str) else ""

    def payloads(self, message: Json) -> Iterator[tuple[Pointer, Any]]:
        if message.get("role") in _RESULT_ROLES and "content" in message:
            yield (), message["content"]

    def with_payload(self, result: Json, payload: Any) -> Json:
        return result | {"content": payload}

    def read_reply(self, response: Any) -> list[Json] | None:
        match response:
            case {"choices": [{"message": dict(message)}, *_]}:
                return [message]
        return None

    def calls(self, reply: Sequence[Json]) -> list[ModelCall]:
        is_legacy = any(map(_legacy_call, reply))
        return [call._replace(is_legacy=is_legacy and not call.id) for call in super().calls(reply)]

    def calls_other_tools(self, reply: Sequence[Json]) -> bool:
        return any("function" not in call for message in reply for call in message.get("tool_calls") or ())

    def write_result(self, call: ModelCall, content: Any, is_error: bool = False) -> Json:
        if call.is_legacy:
            return {"role": "function", "name": call.name, "content": content}
        return {"role": "tool", "tool_call_id": call.id, "content": content}

    def read_usage(self, usage: Json, total: Callable[..., int]) -> Usage | None:
        if "prompt_tokens" not in usage:
            return None
        read = total("prompt_tokens_details.cached_tokens") or total("prompt_cache_hit_tokens")
        written = total("prompt_tokens_details.cache_write_tokens")
        return Usage(total("prompt_tokens"), total("completion_tokens"), read, written)

    def serves(self, path: str) -> bool:
        return path.endswith("/chat/completions")

    def obstacles(self, body: Json) -> Iterator[str]:
        # Several choices would each need a search of their own.
        yield from ["n"] * ((body.get("n") or 1) != 1)
        yield from ["functions"] * bool(body.get("functions"))

    def forbidding_calls(self, choice: Any) -> Any:
        return "none"

    def replayable(self, reply: list[Json], body: Json) -> list[Json]:
        return list(map(_without_blanks, reply))


def _legacy_call(message: Json) -> Any:
    """Snowflake writes one with no name into every reply."""
    call = message.get("function_call")
    return call if call and value_at(call, "name") else None


def _without_blanks(written: Json) -> Json:
    """A message or a call, less the fields that a server wrote with nothing in them and may refuse to take back."""
    kept = {
        key: value
        for key, value in written.items()
        if key in ("content", "id") or (any(value.values()) if isinstance(value, dict) else value)
    }
    return kept | {"tool_calls": list(map(_without_blanks, kept["tool_calls"]))} if "tool_calls" in kept else kept


def _is_legacy(body: Json) -> bool:
    return body.get("tools") is None and body.get("functions") is not None


def custom_as_function(free_form: Json) -> Json:
    """A custom tool is shown as its name, description and grammar."""
    described = filter(None, (free_form.get("description"), free_form.get("format")))
    texts = (one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in described)
    return {"name": str(free_form.get("name")), "description": "\n".join(texts)}
