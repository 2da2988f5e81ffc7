"""Run an MCP server as a child that cannot outlive this process.

The SDK's own transport leaves behind what a server started, and all of it if this process is killed.
"""

import asyncio
import json
import logging
import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Any

import anyio
from mcp import StdioServerParameters, stdio_client
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, JSONRPCMessage, JSONRPCRequest, jsonrpc_message_adapter
from pydantic import TypeAdapter

from toolbudget.sources.mcp_config import ServerEntry
from toolbudget.sources.mcp_lines import LineWriter

MAX_MESSAGE_BYTES = 256 * 2**20
_log = logging.getLogger("toolbudget.servers")
_GRACE_SECONDS = 0.7  # twice this is inside the 2 s that clients give the gateway itself
_LINE_CHARS = 2_000
_BACKLOG = 1_000
_MESSAGE_START = re.compile(r'\{\s*+"(?:jsonrpc|id|result|error|method|params)"')
_MOST_STARTS = 10
_ANY_JSON: TypeAdapter[Any] = TypeAdapter(Any)
# `read` returns when this process is gone, however it went.
_WARDEN = 'read _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


class Child(asyncio.SubprocessProtocol):
    """One run of a server: `async with child.streams()` starts it, and leaving ends its whole process group."""

    def __init__(self, entry: ServerEntry) -> None:
        self._entry = entry
        self._deliver, self._messages = anyio.create_memory_object_stream[SessionMessage | Exception](float("inf"))
        self._unfinished = {1: bytearray(), 2: bytearray()}
        self._said: deque[str] = deque(maxlen=3)
        self._replies: deque[JSONRPCMessage] = deque(maxlen=100)
        self._ending = ""
        self._is_stopping = False
        self._exited = asyncio.Event()
        self.closed = asyncio.Event()

    def exit_reason(self) -> str:
        """How it ended, if it did so by itself, with its last words."""
        return self._ending + (f": {' | '.join(self._said)[-400:]}" if self._ending and self._said else "")

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        entry = self._entry
        program, *arguments = entry.command
        with self._deliver, self._messages:
            if sys.platform == "win32":  # where the SDK puts the child in a job that ends with this process
                parameters = StdioServerParameters(command=program, args=arguments, env=entry.env, cwd=entry.cwd)
                async with stdio_client(parameters) as streams:
                    yield streams
                return
            with anyio.CancelScope(shield=True):
                self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                    lambda: self, program, *arguments, env=entry.env, cwd=entry.cwd, start_new_session=True
                )
            warden = None
            try:
                warden = subprocess.Popen(
                    ["/bin/sh", "-c", _WARDEN, str(self._process.get_pid())],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
                yield self._messages, _Writer(self._process.get_pipe_transport(0), self._replies)
            finally:
                with anyio.CancelScope(shield=True):
                    await self._stop()
                if warden:
                    with warden:
                        warden.kill()

    async def _stop(self) -> None:
        self._is_stopping = True
        if stdin := self._process.get_pipe_transport(0):
            stdin.close()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with anyio.move_on_after(_GRACE_SECONDS):
                await self._exited.wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), number)
        with anyio.move_on_after(_GRACE_SECONDS):
            await self._exited.wait()
        self._process.close()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        unfinished = self._unfinished[fd]
        more, *rest = data.split(b"\n") if b"\n" in data else [data]  # `in` is far quicker than `split`
        unfinished += more
        if rest:
            self._unfinished[fd] = bytearray(rest.pop())
            for line in (bytes(unfinished), *rest):
                self._read(line) if fd == 1 else self._note(line)
            if fd == 1 and self._deliver.statistics().current_buffer_used > _BACKLOG:
                asyncio.get_running_loop().call_soon(self._throttle)
        elif len(unfinished) > MAX_MESSAGE_BYTES:
            unfinished.clear()
            self._close(f"it wrote a line of over {MAX_MESSAGE_BYTES // 2**20} MB")

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._close_soon()
        elif fd == 2:
            self._note(bytes(self._unfinished[2]))

    def process_exited(self) -> None:
        self._exited.set()
        self._close_soon()  # a process that it started may keep the pipe open

    def _close_soon(self) -> None:
        """The exit, the last answer and the last words come in any order."""
        if not self._is_stopping:
            asyncio.get_running_loop().call_later(0.1, self._close)

    def _close(self, cause: str = "") -> None:
        code = self._process.get_returncode()
        exit = f"it exited with code {code}" if code is None or code >= 0 else f"it was killed by signal {-code}"
        self._ending = self._ending or cause or ("it closed its output" if code is None else exit)
        self._deliver.close()
        self.closed.set()

    def _read(self, line: bytes) -> None:
        text = line.decode(errors="replace")
        if message := _parse(text) or self._after_stray_text(text):
            with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                self._deliver.send_nowait(SessionMessage(message))
        else:
            self._note(line)  # many servers print a banner here

    def _after_stray_text(self, line: str) -> JSONRPCMessage | None:
        """A server that prints `Working...` with no line break puts that in front of its next message."""
        for start in islice(_MESSAGE_START.finditer(line, 1), _MOST_STARTS):
            if '"jsonrpc"' in (rest := line[start.start() :]) and (message := _parse(rest)):
                # A server that logs what it receives writes the same kind of line, with our own message in it.
                if isinstance(message, JSONRPCRequest) or message in self._replies:
                    return None
                self._note(line[: start.start()].encode())
                return message
        return None

    def _throttle(self) -> None:
        """A server that floods its output waits on its pipe, and does not fill our memory."""
        pipe: Any = self._process.get_pipe_transport(1)
        if self._deliver.statistics().current_buffer_used > _BACKLOG and not self._is_stopping:
            pipe.pause_reading()
            asyncio.get_running_loop().call_later(0.05, self._throttle)
        else:
            pipe.resume_reading()

    def _note(self, line: bytes) -> None:
        text = self._entry.redact(line[: 10 * _LINE_CHARS].decode(errors="replace"))[:_LINE_CHARS]
        if text := "".join(char if char.isprintable() else " " for char in text).strip():
            self._said.append(text)
            _log.info("[%s] %s", self._entry.name, text)


def _parse(line: str) -> JSONRPCMessage | None:
    """A flawed answer still ends its request, which would otherwise wait for another."""
    with suppress(ValueError):
        # Parsed first: from text, each kind of message that is tried would build the whole value again.
        return jsonrpc_message_adapter.validate_python(_ANY_JSON.validate_json(line), by_name=False)
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    with suppress(ValueError, RecursionError):  # JavaScript servers cut text in the middle of an emoji
        mended = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return jsonrpc_message_adapter.validate_json(mended, by_name=False)
    if isinstance(value, dict) and type(value.get("id")) is int and value.keys() & {"result", "error"}:
        error = ErrorData(code=PARSE_ERROR, message="the server's answer is not valid MCP")
        return JSONRPCError(jsonrpc="2.0", id=value["id"], error=error)
    return None


class _Writer(LineWriter):
    def __init__(self, pipe: Any, replies: deque[JSONRPCMessage]) -> None:
        super().__init__(lambda line: pipe.is_closing() or pipe.write(line))
        self._replies = replies

    async def send(self, item: SessionMessage) -> None:
        if not hasattr(item.message, "method"):
            self._replies.append(item.message)
        await super().send(item)
