"""Server-sent events, kept as bytes so that those that need no change go on exactly as they came."""

import json
import re
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any, NamedTuple

from toolbudget.formats.wire import write_json
from toolbudget.tool import Json

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_DATA = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)


class Event(NamedTuple):
    raw: bytes
    data: Any
    """Parsed, or the text itself where it is not JSON."""

    def written_as(self, data: Json) -> bytes:
        return self.raw if data == self.data else write_event(data)


def write_event(data: Json) -> bytes:
    name = f"event: {data['type']}\n" if re.fullmatch(r"[\w.]+", str(data.get("type", ""))) else ""
    return f"{name}data: ".encode() + write_json(data) + b"\n\n"


async def read_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[Event]:
    pending = bytearray()
    async for chunk in chunks:
        searched = max(0, len(pending) - 3)
        pending += chunk
        start = 0
        for end in [match.end() for match in _EVENT_END.finditer(pending, searched)]:
            yield _event(bytes(pending[start:end]))
            start = end
        del pending[:start]
    if pending:
        yield _event(bytes(pending))


def _event(raw: bytes) -> Event:
    text = b"\n".join(_DATA.findall(raw)).decode(errors="replace")
    try:
        return Event(raw, json.loads(text))
    except ValueError:
        return Event(raw, text)
