"""Read a model's reply, and write the results of its calls, in each provider's shape."""

from collections import Counter
from collections.abc import Awaitable, Sequence
from typing import Any, NamedTuple

from toolbudget.errors import InputError
from toolbudget.formats.messages import plain, read_message
from toolbudget.tool import Json

TOOL_SEARCH = "tool_search"


class ModelCall(NamedTuple):
    id: str
    name: str
    """`tool_search` for a call of OpenAI's client-side search."""
    arguments: Any
    is_tool_search: bool = False


def read_reply(response: object, format: str) -> list[Json]:
    """The messages that a response adds to the history."""
    match format, plain(response):
        case ("openai", {"choices": [{"message": dict(message)}, *_]}) | (
            "bedrock",
            {"output": {"message": dict(message)}},
        ):
            return [message]
        case "openai-responses", {"output": list(items)}:
            return items
        case "anthropic", {"content": list(blocks)}:
            return [{"role": "assistant", "content": blocks}] if blocks else []
        case "gemini", {"candidates": [dict(candidate), *_]}:
            return [candidate["content"]] if candidate.get("content") else []
    raise InputError(f"expected a response in the {format} shape, found {plain(response)!r:.80}{_advice(response)}")


def _advice(response: object) -> str:
    if isinstance(response, Awaitable):
        return "; await it first"
    if "Stream" in type(response).__name__:
        return "; pass the finished response, which the SDK's stream() helper gives"
    match plain(response):
        case {"choices": [{"message": _}, *_]}:
            return '; for Chat Completions pass format="openai" to prepare'
        case {"type": "message", "stop_reason": _}:
            return '; for Anthropic Messages pass format="anthropic" to prepare'
    return ""


def calls_in(reply: Sequence[Json]) -> list[ModelCall]:
    calls = []
    for message in reply:
        if message.get("type") == "tool_search_call" and message.get("execution") == "client":
            calls.append(ModelCall(str(message.get("call_id")), TOOL_SEARCH, message.get("arguments"), True))
        parts = read_message(message).parts
        calls += (ModelCall(part.call_id, part.name, part.arguments) for part in parts if part.kind == "call")
    return calls


def calls_other_tools(reply: Sequence[Json]) -> bool:
    """Whether an OpenAI reply waits for the app to run a tool that is no function, such as a custom tool or a shell."""
    uses = Counter(item.get("call_id") for item in reply)  # the provider's own work comes with its output
    return any(
        item.get("type") == "mcp_approval_request"
        or (item.get("call_id") and uses[item["call_id"]] == 1 and not calls_in([item]))
        or any("function" not in call for call in item.get("tool_calls") or ())
        for item in reply
    )


def write_result(call: ModelCall, content: Any, format: str, *, is_error: bool = False) -> Json:
    """One result: a message or an item for OpenAI, and a block of a message elsewhere."""
    match format:
        case "openai" if not call.id:
            return {"role": "function", "name": call.name, "content": content}
        case "openai":
            return {"role": "tool", "tool_call_id": call.id, "content": content}
        case "openai-responses":
            return {"type": "function_call_output", "call_id": call.id, "output": content}
        case "anthropic":
            result = {"type": "tool_result", "tool_use_id": call.id, "content": content}
            return result | ({"is_error": True} if is_error else {})
        case "gemini":
            answer = {"name": call.name, "response": {"error" if is_error else "output": content}}
            return {"functionResponse": answer | ({"id": call.id} if call.id else {})}
    blocks = [{"text": content}] if isinstance(content, str) else content
    return {"toolResult": {"toolUseId": call.id, "content": blocks} | ({"status": "error"} if is_error else {})}


def result_messages(results: list[Json], format: str) -> list[Json]:
    if format.startswith("openai") or not results:
        return results
    return [{"role": "user", "parts" if format == "gemini" else "content": results}]
