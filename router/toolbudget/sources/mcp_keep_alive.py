"""Keep the connection to a server that answers each request with an event stream.

The SDK closes the stream at the result, just before its end. The connection would go with it, and every call would
then pay for new TCP and TLS handshakes.
"""

from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
import httpx2

from toolbudget.formats.http_operation import essence

_END_SECONDS = 0.1  # a server need not end the stream after the result, and its connections must not pile up


def keep_alive(response: httpx2.Response) -> None:
    is_stream = essence(response.headers.get("content-type", "")) == "text/event-stream"
    if is_stream and response.request.method == "POST" and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _ReadToEnd(response.stream)


class _ReadToEnd(httpx2.AsyncByteStream):
    """A cancelled request still closes at once, which is how a 2026 server learns of it."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream, self._chunks = stream, aiter(stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._chunks

    async def aclose(self) -> None:
        try:
            with anyio.move_on_after(_END_SECONDS), suppress(httpx2.TransportError):
                async for _ in self._chunks:
                    pass
        finally:
            await self._stream.aclose()
