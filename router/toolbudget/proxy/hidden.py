"""The searches that the app never saw, kept for a while so that they can be put back into its history."""

import hashlib
import json
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache

from toolbudget.conversation.steps import read_steps, reply_digest
from toolbudget.formats.messages import read_parts
from toolbudget.formats.request import Request
from toolbudget.proxy.upstream import RawHeaders
from toolbudget.tool import Json

KEEP_SECONDS = 3600  # the longest that providers usually cache a prompt
_MOST_BYTES = 256 * 2**20
_ENTRY_BYTES = 500
_OPENING_MESSAGES = 8
_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")


@dataclass(frozen=True)
class Hidden:
    before: Sequence[Json] = ()
    """The rounds that came before the reply that the app saw."""
    reply: Sequence[Json] | None = None
    """That reply as the model wrote it, if the app's differs."""
    owed: Sequence[Json] = ()
    """The results of searches that it made beside the app's own calls."""
    response_id: str | None = None
    """The last round's, where the provider stores the conversation."""


class HiddenTurns:
    """Held in memory under a keyed hash, so that neither a caller's key nor its messages are kept."""

    def __init__(self, seconds: float = KEEP_SECONDS) -> None:
        self._secret = os.urandom(32)
        self._kept: TTLCache[bytes, str] = TTLCache(_MOST_BYTES, seconds, getsizeof=lambda one: len(one) + _ENTRY_BYTES)
        self._lock = threading.Lock()

    def caller(self, headers: RawHeaders) -> bytes:
        keys = b"\n".join(sorted(value for name, value in headers if name in _KEY_HEADERS))
        return hashlib.blake2b(keys, key=self._secret, digest_size=32).digest()

    def keep(self, caller: bytes, request: Request, shown: Sequence[Json], hidden: Hidden) -> None:
        caller, prefix = _under_system(caller, request), read_steps(request.messages, "")[-1].digest
        for mark in (_opening(request), prefix):  # these spare reading the conversations and replies that hid nothing
            self._put(_key(caller, mark), Hidden())
        self._put(_key(caller, prefix + reply_digest(shown)), hidden)

    def keep_stored(self, caller: bytes, shown_id: str, hidden: Hidden) -> None:
        self._put(_key(caller, shown_id.encode()), hidden)

    def restore(self, caller: bytes, request: Request) -> Request:
        """`request` with every hidden turn that is still known."""
        caller, messages = _under_system(caller, request), request.messages
        if not self._kept or not self._get(_key(caller, _opening(request))):
            return request
        restored: list[Any] = []
        steps = read_steps(messages, "")
        for before, step in zip([None, *steps], steps, strict=False):
            reply, rest = messages[step.start : step.reply_end], messages[step.reply_end : step.end]
            is_known = before and self._get(_key(caller, before.digest))
            if before and is_known and (hidden := self._get(_key(caller, before.digest + reply_digest(reply)))):
                reply = [*hidden.before, *(reply if hidden.reply is None else _marked_like(reply, hidden.reply))]
                rest = _with_results(request, rest, hidden.owed)
            restored += (*reply, *rest)
        return request.with_messages(restored) if restored != messages else request

    def resume(self, caller: bytes, request: Request) -> Request:
        """`request` going on from the last round of the stored response that it names, with the results owed to it."""
        previous = request.body.get("previous_response_id")
        if not isinstance(previous, str) or not (stored := self._get(_key(caller, previous.encode()))):
            return request
        request = Request(request.body | {"previous_response_id": stored.response_id}, request.format)
        return request.with_messages([*stored.owed, *request.messages]) if stored.owed else request

    def _put(self, key: bytes, hidden: Hidden) -> None:
        written = json.dumps(vars(hidden))
        with self._lock:
            self._kept[key] = written

    def _get(self, key: bytes) -> Hidden | None:
        with self._lock:
            if (written := self._kept.get(key)) is None:
                return None
            self._kept[key] = written  # its time starts again, as the provider's cache's does
        return Hidden(**json.loads(written))


def _key(caller: bytes, what: bytes) -> bytes:
    return hashlib.blake2b(what, key=caller, digest_size=24).digest()


def _opening(request: Request) -> bytes:
    """The same for every request of a conversation, and quick to read."""
    return b"opening" + read_steps(request.messages[:_OPENING_MESSAGES], "")[0].digest


def _under_system(caller: bytes, request: Request) -> bytes:
    """An app's users share its key, and only the system prompt may tell two of their conversations apart."""
    texts = [part.text for part in read_parts(request.system)]
    return _key(caller, json.dumps(texts).encode())


def _marked_like(seen: Sequence[Any], reply: Sequence[Json]) -> Sequence[Json]:
    """Carry over a cache mark that the app put on the reply."""
    blocks = seen[-1].get("content") if isinstance(seen[-1], dict) else None
    marks = [one for one in blocks if "cache_control" in one] if isinstance(blocks, list) else []
    if marks and isinstance(reply[-1].get("content"), list):
        reply[-1]["content"][-1]["cache_control"] = marks[-1]["cache_control"]
    return reply


def _with_results(request: Request, after: list[Any], results: Sequence[Json]) -> list[Any]:
    if request.format.name != "anthropic" or not results:
        return [*results, *after]
    content = after[0]["content"] if after else []
    blocks = [request.text_block(content)] if isinstance(content, str) else content
    return [{"role": "user", "content": [*results, *blocks]}, *after[1:]]
