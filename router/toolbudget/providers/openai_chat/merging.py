"""Hide searches in Chat Completions responses and streams."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from toolbudget.providers.merging import ReplyMerger
from toolbudget.providers.sse import Event, write_event
from toolbudget.providers.values import without
from toolbudget.tool import Json

_SENT_IN_PIECES = ("content", "refusal", "reasoning", "reasoning_content", "arguments", "input")
_BLOCKS_IN_PIECES = ("reasoning_details", "thinking_blocks")
# Deltas have other keys too, such as Groq's `channel`, which no server takes back.
_MESSAGE_KEYS = (*_SENT_IN_PIECES, *_BLOCKS_IN_PIECES, "role", "extra_content")


@dataclass
class _StreamedCall:
    whole: Json = field(default_factory=dict)
    is_hidden: bool = False
    place: int | None = None
    """Among the calls that the app is shown, once it is one of them."""


class ChatMerger(ReplyMerger):
    def start_round(self) -> None:
        super().start_round()
        self._message: Json = {"role": "assistant", "content": None}
        self._choice: Json = {"message": self._message}
        self._open: dict[Any, _StreamedCall] = {}
        """The latest call under each index."""
        self._shown_calls = 0
        self._has_held_a_call = False
        self._held: list[Event] = []
        self._needs_break = self.has_shown_earlier
        self.response["choices"] = [self._choice]

    def next_round(self, response: Json) -> None:
        self.has_shown_earlier |= bool(self._message["content"])
        super().next_round(response)

    def is_cut_short(self, response: Json) -> bool:
        """Some servers give no reason at all when a reply ends well, but their streams still have an end."""
        if reason := response["choices"][0].get("finish_reason"):
            return reason not in ("tool_calls", "stop")
        return response is self.response and not self.is_over

    def shown(self, response: Json) -> Json:
        choice = response["choices"][0]
        calls = choice["message"].get("tool_calls") or []
        if len(kept := [call for call in calls if not self._is_hidden(call)]) < len(calls):
            message = without(choice["message"], "tool_calls")
            message |= {"tool_calls": kept} if kept else {"content": message.get("content") or ""}
            finish = self._finish(choice.get("finish_reason"), bool(kept))
            response = response | {"choices": [choice | {"message": message, "finish_reason": finish}]}
        return response

    def has_words(self, shown: Json) -> bool:
        return bool(shown["choices"][0]["message"].get("content"))

    def joined(self, shown: Sequence[Json]) -> Json:
        contents = [one["choices"][0]["message"]["content"] for one in shown if self.has_words(one)]
        words = reduce(lambda one, other: _join(_join(one, "\n\n"), other), contents or [""])
        choice = shown[-1]["choices"][0]
        return shown[-1] | {"choices": [choice | {"message": choice["message"] | {"content": words}}]}

    def feed(self, event: Event) -> list[bytes]:
        chunk = event.data
        if chunk == "[DONE]":
            self.is_over = True
            self._held.append(event)
            return []
        if not isinstance(chunk, dict) or "choices" not in chunk:
            if isinstance(chunk, dict) and chunk.get("error"):
                self._choice["finish_reason"] = "error"
            return [event.raw]
        self.response |= {key: chunk[key] for key in ("id", "model", "usage") if chunk.get(key)}
        if not chunk["choices"]:
            is_closing = chunk.get("usage") or self._held or self._choice.get("finish_reason")
            return self._hold(event) if is_closing else [event.raw] * (not self.earlier)
        choice = chunk["choices"][0]
        delta = self._visible(choice.get("delta") or {})
        if not (self.earlier or self._has_held_a_call):
            self._choice["finish_reason"] = choice.get("finish_reason") or self._choice.get("finish_reason")
            return [event.raw]
        is_ended = self._choice.get("finish_reason") or not any(delta.values())
        if choice.get("finish_reason") or (is_ended and chunk.get("usage")):
            # Some servers send the usage last with an empty choice, in place of none.
            self._choice["finish_reason"] = choice.get("finish_reason") or self._choice.get("finish_reason")
            self._held.append(Event(b"", chunk | {"choices": [choice | {"delta": {}}]}))
            chunk = without(chunk, "usage")
        shown = self._as_first(chunk) | {"choices": [choice | {"delta": delta, "finish_reason": None}]}
        return [write_event(shown)] if any(delta.values()) else []

    def closing(self) -> list[bytes]:
        written = []
        for raw, chunk in self._held:
            if isinstance(chunk, dict) and (self.earlier or not raw):
                choices = [
                    choice | {"finish_reason": self._finish(choice.get("finish_reason"), bool(self._shown_calls))}
                    for choice in chunk["choices"] or ()
                ]
                raw = write_event(self._as_first(chunk) | {"choices": choices})
            written.append(raw)
        return written

    def _hold(self, event: Event) -> list[bytes]:
        self._held.append(event)
        return []

    def _visible(self, delta: Json) -> Json:
        """Add a delta to the message, and give what the app may see of it."""
        shown = without(delta, "tool_calls")
        _merge(self._message, {key: delta[key] for key in _MESSAGE_KEYS if key in delta})
        if self.earlier:
            shown.pop("role", None)
        if self._needs_break and shown.get("content"):
            shown["content"], self._needs_break = _join("\n\n", shown["content"]), False
        for piece in delta.get("tool_calls") or ():
            call = self._call_of(piece)
            _merge(call.whole, without(piece, "index"))
            if call.place is None and not call.is_hidden and _is_named(call.whole):
                call.is_hidden = self._is_hidden(call.whole)
                if not call.is_hidden:
                    piece, call.place = deepcopy(call.whole), self._shown_calls  # with what came before its name
                    self._shown_calls += 1
            if call.place is None:
                self._has_held_a_call = True
            else:
                shown.setdefault("tool_calls", []).append(piece | {"index": call.place})
        return shown

    def _call_of(self, piece: Json) -> _StreamedCall:
        """Some servers give no index, and some give every call the same one."""
        key = piece.get("index", piece.get("id") or next(reversed(self._open), 0))
        known = self._open.get(key)
        if known:
            has_new_id = piece.get("id") and piece["id"] != known.whole.get("id")
            if not (has_new_id and _is_named(piece) and _is_named(known.whole)):
                return known
        self._open[key] = call = _StreamedCall()
        self._message.setdefault("tool_calls", []).append(call.whole)
        return call

    def _as_first(self, chunk: Json) -> Json:
        return chunk | {"id": self.earlier[0].get("id")} if self.earlier else chunk

    def _is_hidden(self, call: Json) -> bool:
        return self._is_search_named((call.get("function") or {}).get("name"))

    @staticmethod
    def _finish(reason: str | None, has_calls: bool) -> str | None:
        return "stop" if reason == "tool_calls" and not has_calls else reason


def _is_named(call: Json) -> bool:
    return any(isinstance(part, dict) and part.get("name") for part in call.values())


def _join(start: Any, rest: Any) -> Any:
    """Content is text or a list of blocks, and Mistral sends both in one reply."""
    if isinstance(start, str) == isinstance(rest, str):
        return start + rest
    match start:
        case [*earlier, {"type": "text", "text": str(text)} as last]:
            return [*earlier, last | {"text": text + rest}]
    return _as_blocks(start) + _as_blocks(rest)


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] * bool(content) if isinstance(content, str) else content


def _merge(into: Json, delta: Json) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        elif key in _BLOCKS_IN_PIECES and isinstance(value, list):
            for piece in value:
                _add_piece(into.setdefault(key, []), piece)
        elif into.get(key) and (isinstance(value, list) or (isinstance(value, str) and key in _SENT_IN_PIECES)):
            into[key] = _join(into[key], value)
        elif value is not None and not into.get(key):
            into[key] = value


def _add_piece(blocks: list[Json], piece: Json) -> None:
    """A block's signature comes last and covers all of its text, so the pieces are refused unless they are joined."""
    last = blocks[-1] if blocks else {}
    text_key = next((key for key in ("text", "summary", "thinking") if isinstance(last.get(key), str)), None)
    if text_key and not last.get("signature") and all(last.get(key) == piece.get(key) for key in ("type", "index")):
        text = last[text_key] + (piece.get(text_key) or "")
        last |= {key: value for key, value in piece.items() if value} | {text_key: text}
    else:
        blocks.append(dict(piece))
