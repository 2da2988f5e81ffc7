"""The tool lists that requests have brought. One that was seen before is known by its bytes, and is not parsed."""

import logging
import threading
from dataclasses import dataclass
from typing import Any

import msgspec
from cachetools import LRUCache

from toolbudget.conversation.own_tools import OwnTools
from toolbudget.errors import InputError
from toolbudget.formats.request import Request, read_request
from toolbudget.proxy.sse import write_json
from toolbudget.router.options import Settings
from toolbudget.tool import Json
from toolbudget.walk import check_nesting

_MOST_BYTES, _LEAST_BYTES = 64 * 2**20, 2**19  # every index takes some room, however short its list
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_log = logging.getLogger("toolbudget")


@dataclass
class ToolList:
    entries: Any
    own: OwnTools | None
    """None if there is nothing in the list that can be routed."""
    _last_sent: tuple[Any, bytes] = (None, b"null")

    def write(self, body: Json) -> bytes:
        """A routed body as JSON. Deferred tools make a long list that seldom changes, so the last one is kept."""
        last = self._last_sent
        if body.get("tools") != last[0]:
            self._last_sent = last = body.get("tools"), write_json(body.get("tools"))
        rest = write_json({name: value for name, value in body.items() if name != "tools"})
        return b"".join((rest[:-1], b',"tools":', last[1], b"}"))


class ToolLists:
    def __init__(self, settings: Settings, encoder: str | None) -> None:
        self._settings, self._encoder = settings, encoder
        self._seen: LRUCache[tuple[str, bytes], tuple[ToolList, int]] = LRUCache(_MOST_BYTES, lambda seen: seen[1])
        self._lock = threading.Lock()

    def read(self, raw: bytes, format: str) -> tuple[Request, ToolList | None]:
        fields = _FIELDS.decode(raw)
        body = {name: None if name == "tools" else msgspec.json.decode(value) for name, value in fields.items()}
        if "tools" not in fields:
            return read_request(body, format), None
        key = format, bytes(fields["tools"])
        with self._lock:
            seen = self._seen.get(key)
        if seen is None:
            seen = self._learn(*key), min(max(len(key[1]), _LEAST_BYTES), _MOST_BYTES)
            with self._lock:
                seen = self._seen.setdefault(key, seen)
        return read_request(body | {"tools": seen[0].entries}, format), seen[0]

    def _learn(self, format: str, written: bytes) -> ToolList:
        entries = msgspec.json.decode(written)
        request = read_request({"tools": entries}, format)
        try:
            check_nesting(entries, "tools")
            own = OwnTools(request, self._settings, may_retry=True, encoder=self._encoder) if request.tools else None
        except InputError as error:
            _log.warning("a tool list is passed on unrouted: %r", str(error))
            own = None
        return ToolList(entries, own)
