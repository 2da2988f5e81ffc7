"""Answer an older client's request with plain JSON when nothing has to be said before the result.

The SDK does so only on 2026-07-28. Before that it always opens an event stream, which takes longer to read, and after
which the Python SDK's client drops its connection.
"""

import re

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# A result as the SDK writes it. Errors stay streams: a cancelled request ends in one, and the Python SDK's client
# crashes if plain JSON arrives while it is closing.
_RESULT = re.compile(rb'event: message\r\ndata: (?=\{"jsonrpc":"2\.0","id":(?:\d+|"[^"\\]*"),"result":)')


def with_plain_answers(app: ASGIApp) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        await app(scope, receive, _HeldHeaders(send).send if scope.get("method") == "POST" else send)

    return answer


class _HeldHeaders:
    """A stream's headers wait for its first event, which at the latest is the SDK's ping after 15 s."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._start: Message | None = None
        self._is_answered = False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            if MutableHeaders(scope=message).get("content-type", "").startswith("text/event-stream"):
                self._start = message
                return
        elif start := self._start:
            self._start = None
            if event := _RESULT.match(message["body"]):
                await self._send_plain(start, message["body"][event.end() :])
            else:
                await self._send(start)
        if not self._is_answered:
            await self._send(message)

    async def _send_plain(self, start: Message, body: bytes) -> None:
        self._is_answered = True
        MutableHeaders(scope=start).update({"content-type": "application/json", "content-length": str(len(body))})
        await self._send(start)
        await self._send({"type": "http.response.body", "body": body})
