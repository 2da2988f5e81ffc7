"""A conversation as the requests that made it: one step for each point at which the model was asked."""

import hashlib
import json
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from toolbudget.formats.base import Part
from toolbudget.formats.messages import plain, read_message, read_parts
from toolbudget.tool import Json

FOUND = "Now available: "
_FOUND = re.compile(f'{FOUND}([^\\n"\\\\]*)')
_CHARS_PER_TOKEN = 4
_MESSAGE_CHARS, _MEDIA_CHARS = 24, 1_000
_SPOKEN, _CALLS = 6, 4  # how much of the past a pick is given


@dataclass(slots=True)
class Step:
    """The model's last reply, and all that was said after it."""

    start: int = 0
    reply_end: int = 0
    """The reply is `messages[start:reply_end]`."""
    end: int = 0
    asked: list[str] = field(default_factory=list)
    """What the user said in it."""
    spoken: Sequence[tuple[int, str, str]] = ()
    """The index, role and text of the last messages before that."""
    calls: Sequence[tuple[int, str]] = ()
    """The index and name of the last calls before it."""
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

    @property
    def query(self) -> str:
        return "\n".join([text.rstrip() for text in self.asked]).lstrip()

    @property
    def context(self) -> list[Json]:
        """The talk before the query."""
        talk: list[tuple[int, Json]] = [(at, {"role": role, "content": text}) for at, role, text in self.spoken]
        talk += ((at, {"role": "assistant", "tool_calls": [{"function": {"name": name}}]}) for at, name in self.calls)
        return [said for _, said in sorted(talk, key=itemgetter(0))]


def read_steps(messages: Sequence[Any], finder: str) -> list[Step]:
    """All of a conversation passes through this loop on every request, so it is written for speed."""
    step = Step()
    steps, chain, chars = [step], hashlib.blake2b(digest_size=16), 0
    spoken: deque[tuple[int, str, str]] = deque(maxlen=_SPOKEN)
    calls: deque[tuple[int, str]] = deque(maxlen=_CALLS)
    not_searches: set[str] = set()
    for at, raw in enumerate(map(plain, messages)):
        role, parts = read_message(raw, at)
        item = raw.get("type") if isinstance(raw, dict) else None
        if item and str(item).endswith(("_output", "_response")):
            role = "tool"
        if role == "assistant":
            if step.reply_end < step.end:
                step.digest = chain.digest()
                steps.append(step := Step(at))
            step.reply_end = at + 1
        texts, has_results = [], False
        for part in parts:
            kind, text, name, call_id, _, content = part
            chars += len(text) or _size(part)
            if kind == "other":
                step.is_open &= name != "server_tool_use"
                continue
            chain.update(f"\0{role}\0{kind}\0{call_id or name}\0{text}".encode("utf-8", "surrogatepass"))
            if kind == "text":
                texts.append(text)
            elif kind == "result":
                has_results = True
                step.loaded += references_in(content)
                # The call itself is not here if the provider stores the conversation.
                if name == finder or not (name or call_id in not_searches):
                    step.found += _names_in(content)
            elif name != finder:
                not_searches.add(call_id)
                step.called.append(name)
                calls.append((at, name))
        if item in ("additional_tools", "tool_search_output"):
            step.loaded += (str(tool.get("name")) for tool in raw.get("tools") or () if isinstance(tool, dict))
        text = "\n".join(texts)
        if role == "user":
            step.is_open |= not has_results
            if text and not text.isspace():
                if not step.asked:
                    step.spoken, step.calls = tuple(spoken), tuple(calls)
                step.asked.append(text)
        if text and role in ("user", "assistant"):
            spoken.append((at, role, text))
        chars += _MESSAGE_CHARS
        step.end, step.tokens = at + 1, chars // _CHARS_PER_TOKEN
    step.digest = chain.digest()
    return steps


def reply_digest(reply: Sequence[Any]) -> bytes:
    """What a reply says and calls, however an app has reshaped it for its history."""
    parts = [part for at, raw in enumerate(reply) for part in read_message(raw, at).parts]
    words = "".join("".join(part.text.split()) for part in parts if part.kind == "text")
    calls = [(part.name, part.call_id, _parsed(part.arguments)) for part in parts if part.kind == "call"]
    return hashlib.blake2b(json.dumps([words, calls], sort_keys=True).encode(), digest_size=16).digest()


def text_tokens(content: Any) -> int:
    return sum(map(_size, read_parts(content))) // _CHARS_PER_TOKEN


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
    if not isinstance(content, list):
        return []
    return [
        str(one.get("tool_name")) for one in content if isinstance(one, dict) and one.get("type") == "tool_reference"
    ]


def _names_in(content: Any) -> list[str]:
    match = _FOUND.search(content if isinstance(content, str) else json.dumps(content, default=str, ensure_ascii=False))
    return match[1].split(", ") if match else []
