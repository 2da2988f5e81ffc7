"""Requests, contents and responses on generateContent."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from toolbudget.providers.base import Layout, ProxiedApi
from toolbudget.providers.gemini.merging import GeminiMerger
from toolbudget.providers.gemini.spelling import field, setting, spellings
from toolbudget.providers.gemini.tools import DECLARATION_KEYS, GENERATE_CONTENT
from toolbudget.providers.parts import ModelCall, Part, ToolChoice, Usage, as_list, other_part
from toolbudget.providers.values import objects, value_at, without
from toolbudget.tool import Json

_METHOD = re.compile(r"/([^/:]+):(generateContent|streamGenerateContent)$")
_CALLING, _ALLOWED = "functionCallingConfig", "allowedFunctionNames"
_KNOWN_TOOL_SETTINGS = spellings(_CALLING, _ALLOWED, "mode", "retrievalConfig", "includeServerSideToolInvocations")


class GenerateContent(ProxiedApi):
    title = "Gemini"
    format = GENERATE_CONTENT
    layout = Layout(
        system=setting("systemInstruction"),
        messages=("contents",),
        tools=setting("tools"),
        tool_choice=setting("toolConfig"),
        output_limit=setting("generationConfig.maxOutputTokens"),
        output_schema=setting("generationConfig.responseSchema", "generationConfig.responseJsonSchema"),
        output_model=("config.response_schema",),
        output_type=setting("generationConfig.responseMimeType"),
        stored_context=setting("cachedContent"),
        cached_tools=setting("cachedContent"),
        holds_tools=("tools", *DECLARATION_KEYS),
        leads_to_tools=("config", "requests", "request", "generateContentRequest"),
        usage=spellings("usageMetadata"),
        response_id=spellings("responseId"),
        response_model=spellings("modelVersion"),
    )
    content_key = "parts"
    text_type = None
    roles = {"model": "assistant"}  # noqa: RUF012
    alternates_roles = True
    needs_call_ids = False
    lone_items = (object,)
    usual_model = "gemini-2.5-flash"
    merger = GeminiMerger
    key_headers = ("x-goog-api-key",)
    known_fields = ()
    known_types = spellings("toolCall", "toolResponse")

    def signs(self, body: Json) -> Iterator[object]:
        yield "contents" in body
        yield any(entry.keys() & DECLARATION_KEYS for entry in objects(body.get("tools"))[:1])

    def read_tool_choice(self, choice: Any) -> ToolChoice | None:
        calling = field(choice, _CALLING) or choice
        if not isinstance(calling, dict) or not (choice.keys() | calling.keys()).issubset(_KNOWN_TOOL_SETTINGS):
            return None
        names, is_required = field(calling, _ALLOWED) or (), str(calling.get("mode")).lower().endswith("any")
        return ToolChoice(list(map(str, names)), is_required, is_allow_list=len(names) > is_required)

    def open_message(self, message: Json) -> tuple[str, Sequence[Any]] | None:
        return (str(message.get("role") or "user"), as_list(message["parts"])) if "parts" in message else None

    def read_part(self, block: Json) -> Part | None:
        match block:
            case {"functionCall": {"name": str(name)} as call} | {"function_call": {"name": str(name)} as call}:
                return Part("call", name=name, call_id=str(call.get("id") or ""), arguments=call.get("args"))
            case {"functionResponse": dict(result)} | {"function_response": dict(result)}:
                name, call_id = str(result.get("name", "")), str(result.get("id") or "")
                content, media = result.get("response"), result.get("parts")
                content = [{"json": content}, *media] if isinstance(media, list) and media else content
                return Part("result", name=name, call_id=call_id, content=content)
            case {"thought": True}:
                return Part("other", name="thought", category="reasoning")
            case {"executableCode": value} | {"codeExecutionResult": value}:
                return other_part(block, data=value)
        return None

    def with_payload(self, result: Json, payload: Any) -> Json:
        """Its response must be an object, and media stands beside it."""
        key = next(key for key in spellings("functionResponse") if result.get(key))
        first, *media = as_list(payload)
        response = (
            first if first is payload and isinstance(first, dict) else {"output": value_at(first, "text") or first}
        )
        return result | {
            key: without(result[key], "parts") | {"response": response} | ({"parts": media} if media else {})
        }

    def read_reply(self, response: Any) -> list[Json] | None:
        match response:
            case {"candidates": [dict(candidate), *_]}:
                return [candidate["content"]] if value_at(candidate, "content.parts") else []
            case {"promptFeedback": dict()} | {"prompt_feedback": dict()}:  # the prompt was blocked
                return []
        return None

    def write_result(self, call: ModelCall, content: Any, is_error: bool = False) -> Json:
        answer = {"name": call.name, "response": {"error" if is_error else "output": content}}
        return {"functionResponse": answer | ({"id": call.id} if call.id else {})}

    def read_usage(self, usage: Json, total: Callable[..., int]) -> Usage | None:
        if usage.keys().isdisjoint(spellings("promptTokenCount")):
            return None
        return Usage(
            total(*spellings("promptTokenCount", "toolUsePromptTokenCount")),  # with what built-in tools fed back
            total(*spellings("candidatesTokenCount", "thoughtsTokenCount")),
            total(*spellings("cachedContentTokenCount")),
        )

    def serves(self, path: str) -> bool:
        return bool(_METHOD.search(path))

    def unreadable_reply(self, path: str, query: str) -> str | None:
        """Such a stream is one JSON list that is written bit by bit."""
        is_list = path.endswith(":streamGenerateContent") and "alt=sse" not in query.split("&")
        return "a stream without alt=sse" if is_list else None

    def model_in(self, path: str) -> str | None:
        found = _METHOD.search(path)
        return found and ("publishers/google/" if "/publishers/google/" in path else "") + found[1]

    def obstacles(self, body: Json) -> Iterator[str]:
        yield from ["candidateCount"] * ((field(body, "generationConfig.candidateCount") or 1) != 1)
        yield from ["cachedContent"] * bool(field(body, "cachedContent"))

    def forbidding_calls(self, choice: Any) -> Any:
        return without(choice or {}, *spellings(_CALLING)) | {_CALLING: {"mode": "NONE"}}
