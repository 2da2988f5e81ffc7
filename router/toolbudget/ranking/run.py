"""The run so far: the user's request, what was said before it, and the calls and results since."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from toolbudget.errors import InputError
from toolbudget.formats.history import History
from toolbudget.formats.messages import read_parts
from toolbudget.providers.media import is_content_block
from toolbudget.providers.parts import Message, Part
from toolbudget.providers.values import plain
from toolbudget.ranking.glossary import gloss
from toolbudget.ranking.profile import name_key, start_key
from toolbudget.ranking.words import split_name, terms

_MESSAGES_READ = 40  # on each side of the request
_RECENT_TURNS = 3
_RESULTS_READ, RESULT_CHARS, _RESULT_TERMS = 8, 1_000, 48
_BLOCKS_READ = 4
_KEY = re.compile(r"(?<![\w-])([A-Za-z][\w-]*+)\\?[\"']?\s*[:=]")
_NAME = re.compile(r"[A-Za-z][\w.-]*\w")
_ERROR = re.compile(r"error|fail|invalid|denied|not found|cannot|can't|unable|refused|must|blocked", re.IGNORECASE)
_EMPTY = re.compile(r"\[\s*\]|^\W*$|\bno (?:results?|match)", re.IGNORECASE)
_EXTENSIONS = "md|txt|csv|json|pdf|docx?|xlsx?|pptx?|png|jpe?g|svg|html|py|js|ya?ml|log|zip"
_ADDRESSES = {
    "url": re.compile(r"://|www\."),
    "path": re.compile(rf"/(?<![\w:/]/)[\w.-]++/|:\\\w|\.(?:{_EXTENSIONS})\b"),
}


class Result(NamedTuple):
    """A tool's answer, as words to match. It is untrusted, so it only ever feeds features."""

    terms: tuple[int, ...] = ()
    value_terms: tuple[int, ...] = ()
    keys: tuple[int, ...] = ()
    key_starts: tuple[int, ...] = ()
    names: tuple[int, ...] = ()
    """Words that may name a tool."""
    addresses: tuple[str, ...] = ()
    """The kinds that it holds: "url", "path"."""
    is_error: bool = False
    is_empty: bool = False


@dataclass(frozen=True)
class Run:
    query: str
    history: History
    asked_at: int
    """The place of the request in `history`, or its length if the request is not in it."""

    @classmethod
    def of(cls, query: str | None, history: History) -> "Run":
        """With no `query`, the request is the last user turn. A `query` that repeats that turn is no new one."""
        last = next((at for at in reversed(range(len(history))) if history[at].is_user_turn), None)
        if query is None:
            if last is None:
                raise InputError("give a query, or messages with a user turn")
            return cls(history[last].text, history, last)
        is_under_way = last is not None and history[last].text == query and history[-1].role != "assistant"
        return cls(query, history, last if is_under_way and last is not None else len(history))

    @property
    def has_calls(self) -> bool:
        return self.history.has_calls

    def alone(self) -> "Run":
        """As if the request had opened the conversation."""
        return Run(self.query, History([*self.history[self.asked_at : self.asked_at + 1], *self.since]), 0)

    @cached_property
    def before(self) -> Sequence[Message]:
        return self.history[max(0, self.asked_at - _MESSAGES_READ) : self.asked_at]

    @cached_property
    def since(self) -> Sequence[Message]:
        """The agent's work on the request."""
        return self.history[max(self.asked_at + 1, len(self.history) - _MESSAGES_READ) :]

    @cached_property
    def earlier_requests(self) -> list[str]:
        """The last two before this one, latest first, and then the one that opened the task."""
        asked = [message.text for message in self.before if message.is_user_turn]
        return [*asked[:-3:-1], *asked[:-2][:1]]

    @property
    def reply(self) -> str:
        """What the agent said just before the request."""
        return next((message.text for message in self.before[-1:] if message.role == "assistant"), "")

    @property
    def narration(self) -> str:
        """The agent's latest words since the request."""
        return next(filter(None, (one.text for one in reversed(self.since) if one.role == "assistant")), "")

    @cached_property
    def typed_addresses(self) -> tuple[str, ...]:
        return _addresses_in(self.query[:RESULT_CHARS])

    @cached_property
    def results(self) -> list[Result]:
        """The latest first."""
        recent = [*self.before, *self.history[self.asked_at : self.asked_at + 1], *self.since]
        parts = (part for message in reversed(recent) for part in reversed(message.parts) if part.kind == "result")
        return [_read_result(start_of_result(part)) for part in islice(parts, _RESULTS_READ)]

    def recent_calls(self) -> list[str]:
        """The names called for this request and the few before it."""
        names, turns = list[str](), 0
        for at in reversed(range(len(self.history))):
            names += reversed(self.history[at].calls)
            turns += at < self.asked_at and self.history[at].is_user_turn
            if turns == _RECENT_TURNS:
                break
        return names[::-1]


def calls_in(messages: Sequence[Message]) -> list[str]:
    return [name for message in messages for name in message.calls]


def start_of_result(result: Part) -> str:
    """All that a ranking reads of it."""
    return _text_of(result.content)[:RESULT_CHARS]


def _text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list | tuple) and all(map(_is_block, content[:_BLOCKS_READ])):
        return "\n".join(map(_block_text, read_parts(content[:_BLOCKS_READ])))
    # Only the start is read, so a large object is not written out whole, and one that holds itself comes to an end.
    encoder = json.JSONEncoder(ensure_ascii=False, default=str, skipkeys=True, check_circular=False)
    return "".join(islice(encoder.iterencode(content), RESULT_CHARS // 4))


def _is_block(item: object) -> bool:
    return is_content_block(item) if isinstance(item := plain(item), dict) else isinstance(item, str)


def _block_text(block: Part) -> str:
    return block.text[:RESULT_CHARS] if block.data is None else _text_of(block.data)


@lru_cache(maxsize=1_024)  # every later step of a run reads it again
def _read_result(text: str) -> Result:
    keys = dict.fromkeys(_KEY.findall(text))
    english = text if text.isascii() else f"{text} {gloss(text)}"
    return Result(
        terms=tuple(dict.fromkeys(terms(english)))[:_RESULT_TERMS],
        value_terms=tuple(dict.fromkeys(terms(_KEY.sub(" ", english))))[:_RESULT_TERMS],
        keys=tuple(map(name_key, keys)),
        key_starts=tuple(start for key in keys for start in _key_starts(key)),
        names=tuple(
            map(name_key, {name for name in _NAME.findall(text) if not name[1:].isalpha() or not name[1:].islower()})
        ),
        addresses=_addresses_in(text),
        is_error=bool(_ERROR.search(text, 0, 200)),
        is_empty=bool(_EMPTY.search(text[:120])),
    )


def _addresses_in(text: str) -> tuple[str, ...]:
    return tuple(kind for kind, pattern in _ADDRESSES.items() if pattern.search(text))


@lru_cache(maxsize=20_000)
def _key_starts(key: str) -> tuple[int, ...]:
    return tuple(map(start_key, split_name(key).split()))
