"""What a provider says that it billed, from its response or from the events of its stream."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from toolbudget.errors import InputError
from toolbudget.formats.messages import plain
from toolbudget.formats.request import value_at
from toolbudget.tool import Json

# Streams wrap the response: Responses in `response`, Anthropic in `message`, Bedrock in `metadata`.
_WRAPPERS = ("response", "message", "metadata")


@dataclass(frozen=True)
class Billed:
    input: int
    """All input, cache reads and writes included."""
    output: int
    """All output, reasoning included."""
    cache_read: int = 0
    cache_write: int = 0
    id: str | None = None
    model: str | None = None
    latency_ms: float | None = None


def read_billed(response: object) -> Billed:
    """Read a response as a dict or an SDK's object, or the events of a streamed one in order."""
    response = plain(response)
    is_stream = isinstance(response, Iterable) and not isinstance(response, Mapping | str | bytes)
    usage: Json = {}
    facts: Json = {}
    for event in map(plain, response if is_stream else [response]):
        for holder in (event, *(value_at(event, key) for key in _WRAPPERS)):
            found = value_at(holder, "usage") or value_at(holder, "usageMetadata") or value_at(holder, "usage_metadata")
            if isinstance(found, dict):
                usage |= {key: value for key, value in found.items() if value is not None}
                facts |= _facts(holder)
    if not (tokens := _tokens(usage)):
        raise InputError("the response holds no usage; a chat stream needs stream_options={'include_usage': True}")
    return Billed(*tokens, **facts)


def _facts(holder: Any) -> Json:
    places = {
        "id": ("id", "responseId", "response_id", "ResponseMetadata.RequestId"),
        "model": ("model", "modelVersion", "model_version"),
        "latency_ms": ("metrics.latencyMs",),
    }
    kinds: Json = {"id": str | int, "model": str, "latency_ms": int | float}
    found = ((name, value_at(holder, path)) for name, paths in places.items() for path in paths)
    return {name: value for name, value in found if value and isinstance(value, kinds[name])}


def _tokens(usage: Json) -> tuple[int, int, int, int] | None:
    def total(*paths: str) -> int:
        values = [value_at(usage, path) or 0 for path in paths]
        if not all(type(value) is int and value >= 0 for value in values):
            raise InputError(f"the response's usage is not in whole tokens: {usage!r:.200}")
        return sum(values)

    if "prompt_tokens" in usage:
        read = total("prompt_tokens_details.cached_tokens") or total("prompt_cache_hit_tokens")
        return (
            total("prompt_tokens"),
            total("completion_tokens"),
            read,
            total("prompt_tokens_details.cache_write_tokens"),
        )
    if "input_tokens_details" in usage:
        read, written = total("input_tokens_details.cached_tokens"), total("input_tokens_details.cache_write_tokens")
        return total("input_tokens"), total("output_tokens"), read, written
    # Anthropic and Bedrock leave what is cached out of their input.
    if "input_tokens" in usage:
        read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
        return total("input_tokens") + read + written, total("output_tokens"), read, written
    if "inputTokens" in usage:
        read, written = total("cacheReadInputTokens"), total("cacheWriteInputTokens")
        return total("inputTokens") + read + written, total("outputTokens"), read, written
    if usage.keys() & {"promptTokenCount", "prompt_token_count"}:
        output = total("candidatesTokenCount", "thoughtsTokenCount", "candidates_token_count", "thoughts_token_count")
        read = total("cachedContentTokenCount", "cached_content_token_count")
        by_tools = total("toolUsePromptTokenCount", "tool_use_prompt_token_count")  # what built-in tools fed back
        return total("promptTokenCount", "prompt_token_count") + by_tools, output, read, 0
    return None
