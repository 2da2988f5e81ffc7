"""A conversation as the requests that made it: one step for each point at which the model was asked."""

import hashlib
import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from toolbudget.formats.base import Part
from toolbudget.formats.messages import Message, plain, read_message, read_parts
from toolbudget.tool import Json

FOUND = "Now available: "
_FOUND = re.compile(f'{FOUND}([^\\n"\\\\]*)')
_CHARS_PER_TOKEN = 4
_MESSAGE_CHARS, _MEDIA_CHARS = 24, 1_000
_SPOKEN, _CALLS = 6, 4  # how much of the past a pick is given


@dataclass
class Step:
    """The model's last reply, and all that was said after it."""

    start: int = 0
    reply_end: int = 0
    """The reply is `messages[start:reply_end]`."""
    end: int = 0
    query: str = ""
    context: list[Json] = field(default_factory=list)
    """The talk before the query."""
    called: list[str] = field(default_factory=list)
    found: list[str] = field(default_factory=list)
    """Named in the result of a search."""
    loaded: list[str] = field(default_factory=list)
    """Added in the provider's own way, by a message of this step."""
    is_open: bool = True
    """False where the provider is in the middle of its own work, and nothing may be put after the step."""
    tokens: int = 0
    """Of the messages up to `end`, roughly."""
    digest: bytes = b""
    """Of what the messages up to `end` say, whatever their shape and cache marks."""


def read_steps(messages: Sequence[Any], finder: str) -> list[Step]:
    steps, chain, chars = [Step()], hashlib.blake2b(digest_size=16), 0
    spoken: deque[tuple[int, Json]] = deque(maxlen=_SPOKEN)
    calls: deque[tuple[int, Json]] = deque(maxlen=_CALLS)
    not_searches: set[str] = set()
    for at, raw in enumerate(map(plain, messages)):
        message, step = _read(raw, at), steps[-1]
        if message.role == "assistant":
            if step.reply_end < step.end:
                steps.append(step := Step(at))
            step.reply_end = at + 1
        for part in message.parts:
            chars += _size(part)
            if part.kind == "call" and part.name != finder:
                not_searches.add(part.call_id)
                step.called.append(part.name)
                calls.append((at, {"role": "assistant", "tool_calls": [{"function": {"name": part.name}}]}))
            elif part.kind == "result":
                step.loaded += references_in(part.content)
                # The call itself is not here if the provider stores the conversation.
                if part.name == finder or not (part.name or part.call_id in not_searches):
                    step.found += _names_in(part.content)
            elif part.name == "server_tool_use":
                step.is_open = False
        if isinstance(raw, dict) and raw.get("type") in ("additional_tools", "tool_search_output"):
            step.loaded += (str(tool.get("name")) for tool in raw.get("tools") or () if isinstance(tool, dict))
        text = message.text
        if message.role == "user":
            step.is_open |= all(part.kind != "result" for part in message.parts)
            if text.strip() and not step.query:
                step.context = [said for _, said in sorted((*spoken, *calls), key=lambda one: one[0])]
            step.query = f"{step.query}\n{text}".strip()
        if text and message.role in ("user", "assistant"):
            spoken.append((at, {"role": message.role, "content": text}))
        for said in _said(message):
            chain.update(said.encode(errors="surrogatepass"))
        chars += _MESSAGE_CHARS
        step.end, step.tokens, step.digest = at + 1, chars // _CHARS_PER_TOKEN, chain.digest()
    return steps


def reply_digest(reply: Sequence[Any]) -> bytes:
    """What a reply says and calls, however an app has reshaped it for its history."""
    parts = [part for at, raw in enumerate(reply) for part in _read(plain(raw), at).parts]
    words = "".join("".join(part.text.split()) for part in parts if part.kind == "text")
    calls = [(part.name, part.call_id, _parsed(part.arguments)) for part in parts if part.kind == "call"]
    return hashlib.blake2b(json.dumps([words, calls], sort_keys=True).encode(), digest_size=16).digest()


def text_tokens(content: Any) -> int:
    return sum(map(_size, read_parts(content))) // _CHARS_PER_TOKEN


def _read(raw: Any, at: int) -> Message:
    message = read_message(raw, at)
    is_answer = isinstance(raw, dict) and str(raw.get("type")).endswith(("_output", "_response"))
    return Message("tool", message.parts) if is_answer else message


def _said(message: Message) -> Iterator[str]:
    for part in message.parts:
        if part.kind != "other":
            yield f"\0{message.role}\0{part.kind}\0{part.call_id or part.name}\0{part.text}"


def _size(part: Part) -> int:
    if part.kind == "other":
        return _MEDIA_CHARS
    if part.kind != "result":
        return len(part.text or str(part.arguments))
    return sum(map(_size, read_parts(part.content))) if isinstance(part.content, list) else len(str(part.content))


def _parsed(arguments: Any) -> Any:
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def references_in(content: Any) -> list[str]:
    blocks = content if isinstance(content, list) else ()
    return [
        str(one.get("tool_name")) for one in blocks if isinstance(one, dict) and one.get("type") == "tool_reference"
    ]


def _names_in(content: Any) -> list[str]:
    match = _FOUND.search(content if isinstance(content, str) else json.dumps(content, default=str, ensure_ascii=False))
    return match[1].split(", ") if match else []
