"""The searches that the app never saw, kept for a while so that they can be put back into its history."""

import hashlib
import json
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache

from toolbudget.conversation.steps import lasting_system_parts, read_steps, reply_digest
from toolbudget.formats.history import History
from toolbudget.formats.request import Request
from toolbudget.providers.base import Api
from toolbudget.providers.table import PROXIED_APIS
from toolbudget.providers.values import objects
from toolbudget.proxy.upstream import RawHeaders
from toolbudget.tool import Json

KEEP_SECONDS = 3600  # the longest that providers usually cache a prompt
_MOST_BYTES = 256 * 2**20
_ENTRY_BYTES = 500
_OPENING_MESSAGES = 8
_KEY_HEADERS = {name.encode() for api in PROXIED_APIS for name in api.key_headers}


@dataclass(frozen=True)
class Hidden:
    before: Sequence[Json] = ()
    """The rounds that came before the reply that the app saw."""
    reply: Sequence[Json] | None = None
    """That reply as the model wrote it, if the app's differs. For a stored response, as the app saw it."""
    pending: Sequence[Json] = ()
    """The results of searches that it made beside the app's own calls."""
    response_id: str | None = None
    """The last round's, where the provider stores the conversation."""


class HiddenTurns:
    """Held in memory under a keyed hash, so that neither a caller's key nor its messages are kept."""

    def __init__(self, seconds: float = KEEP_SECONDS) -> None:
        self._secret = os.urandom(32)
        self._kept: TTLCache[bytes, str] = TTLCache(_MOST_BYTES, seconds, getsizeof=lambda one: len(one) + _ENTRY_BYTES)
        self._lock = threading.Lock()

    def caller(self, headers: RawHeaders, query: bytes) -> bytes:
        in_query = (pair for pair in query.split(b"&") if pair.partition(b"=")[0] in (b"key", b"access_token"))
        keys = b"\n".join(sorted([*(value for name, value in headers if name in _KEY_HEADERS), *in_query]))
        return hashlib.blake2b(keys, key=self._secret, digest_size=32).digest()

    def keep(self, caller: bytes, request: Request, shown: Sequence[Json], hidden: Hidden) -> None:
        caller, prefix = _under_system(caller, request), read_steps(request.history, "")[-1].digest
        for mark in (_opening(request), prefix):  # these spare reading the conversations and replies that hid nothing
            self._put(_key(caller, mark), Hidden())
        self._put(_key(caller, prefix + reply_digest(shown)), hidden)
        for item in shown if request.api.stores_response(request.body) else ():
            self.keep_stored(caller, str(item.get("id")), Hidden(reply=[item]))

    def keep_stored(self, caller: bytes, shown_id: str, hidden: Hidden) -> None:
        self._put(_key(caller, shown_id.encode()), hidden)

    def stored(self, caller: bytes, shown_id: object) -> Hidden | None:
        return self._get(_key(caller, shown_id.encode(errors="replace"))) if isinstance(shown_id, str) else None

    def restore(self, caller: bytes, request: Request) -> Request:
        """`request` with every hidden turn that is still known."""
        caller, messages = _under_system(caller, request), request.messages
        if not self._kept or not self._get(_key(caller, _opening(request))):
            return request
        restored: list[Any] = []
        steps = read_steps(request.history, "")
        for before, step in zip([None, *steps], steps, strict=False):
            reply, rest = messages[step.start : step.reply_end], messages[step.reply_end : step.end]
            is_known = before and self._get(_key(caller, before.digest))
            if before and is_known and (hidden := self._hidden_by(caller, before.digest, request.api, reply)):
                reply = [
                    *hidden.before,
                    *(reply if hidden.reply is None else _marked_like(request.api, reply, hidden.reply)),
                ]
                rest = _with_results(request.api, rest, hidden.pending)
            restored += (*reply, *rest)
        return request.with_messages(restored) if restored != messages else request

    def resume(self, caller: bytes, request: Request) -> Request:
        """`request` going on from the last round of the response that it names, with the results that this lacks."""
        paths = request.layout.previous_response
        if not (stored := self.stored(caller, request.get(*paths))):
            return request
        request = request.with_part(paths, stored.response_id)
        return request.with_messages([*stored.pending, *request.messages]) if stored.pending else request

    def _hidden_by(self, caller: bytes, prefix: bytes, api: Api, reply: Sequence[Any]) -> Hidden | None:
        """An app may send back a reference to a stored item in place of the item."""
        stored = [self.stored(caller, api.referenced_item(item)) for item in reply]
        seen = [known.reply[0] if known and known.reply else item for item, known in zip(reply, stored, strict=True)]
        hidden = self._get(_key(caller, prefix + reply_digest(seen)))
        if hidden or api.needs_call_ids:
            return hidden
        return self._get(_key(caller, prefix + reply_digest(seen, with_ids=False)))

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
    return b"opening" + read_steps(History(request.messages[:_OPENING_MESSAGES]), "")[0].digest


def _under_system(caller: bytes, request: Request) -> bytes:
    """An app's users share its key, and only the system prompt may tell two of their conversations apart.

    The API counts too, since messages that were hidden in one API's shape are not valid in another's.
    """
    texts = [part.text for part in lasting_system_parts(request)]
    return _key(caller, json.dumps([request.format.name, texts]).encode())


def _marked_like(api: Api, seen: Sequence[Any], reply: Sequence[Json]) -> Sequence[Json]:
    """Carry over a cache mark that the app put on the reply."""
    key = api.content_key
    marked = [block for message in objects(seen[-1:]) for block in objects(message.get(key))]
    if reply and isinstance(reply[-1].get(key), list):
        reply[-1][key] = api.with_cache_mark(marked, reply[-1][key])
    return reply


def _with_results(api: Api, after: list[Any], results: Sequence[Json]) -> list[Any]:
    if api.alternates_roles and results and after:
        return [api.with_blocks_first(after[0], results), *after[1:]]
    return [*api.result_messages(list(results)), *after]
