"""Serve the gateway on standard input and output."""

import asyncio
import os
import queue
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from mcp.server.stdio import stdio_server

from toolbudget.gateway.protocol import GatewayServer
from toolbudget.sources.mcp_lines import LineWriter

_FLUSH_SECONDS = 1.0


async def serve_stdio(server: GatewayServer) -> None:
    pipes: Any = _Pipes()
    try:
        async with stdio_server(pipes, pipes) as (read, refusals), refusals:
            await server.run(read, LineWriter(pipes.put), server.create_initialization_options())
    finally:
        pipes.finish()


class _Pipes:
    """A thread for each direction. The SDK's own take three trips to a pool per call, and cannot be interrupted."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._incoming: asyncio.Queue[str] = asyncio.Queue()
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, args=(os.dup(1),), daemon=True)
        os.dup2(2, 1)  # whatever a library prints stays out of the protocol
        self._writer.start()
        threading.Thread(target=self._read, daemon=True).start()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            if not line.isspace():
                yield line

    def put(self, line: bytes) -> None:
        self._outgoing.put(line)

    async def write(self, text: str) -> None:
        """The SDK's own answer to a malformed message."""
        self.put(text.encode())

    async def flush(self) -> None:
        """The thread flushes each message."""

    def finish(self) -> None:
        self.put(b"")
        self._writer.join(_FLUSH_SECONDS)

    def _read(self) -> None:
        with suppress(OSError, RuntimeError), open(0, encoding="utf-8-sig", errors="replace", closefd=False) as lines:
            for line in lines:
                self._loop.call_soon_threadsafe(self._incoming.put_nowait, line)
        self._end()

    def _write(self, descriptor: int) -> None:
        with suppress(OSError), open(descriptor, "wb") as output:
            while line := self._outgoing.get():
                output.write(line)
                output.flush()
        self._end()

    def _end(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._incoming.put_nowait, "")
