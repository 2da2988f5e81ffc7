"""One request to a server, with all that passes between it and the client until the result."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

import anyio
from mcp import MCPError
from mcp_types import LOG_LEVEL_META_KEY

from toolbudget.errors import ToolCallError
from toolbudget.gateway.clients import Caller
from toolbudget.sources.mcp_connection import Connection
from toolbudget.tool import Json

_MOST_ROUNDS = 10  # as the SDKs' clients allow
_RETRY_SECONDS = 0.1
_POLL_SECONDS = 1.0


class ServerExchange:
    """Its `scope` is cancelled when the server has been silent for `patience` seconds."""

    def __init__(self, connection: Connection, caller: Caller, patience: float) -> None:
        self.connection, self.caller = connection, caller
        self.scope = anyio.move_on_after(patience)
        self.open_questions = self._pauses = 0
        self._patience = patience
        self._in_order = asyncio.Lock()

    async def complete(self, method: str, params: Json, as_task: bool = False) -> Json:
        if self.connection.is_modern and self.caller.log_level:
            params = params | {"_meta": params.get("_meta", {}) | {LOG_LEVEL_META_KEY: self.caller.log_level}}
        is_task = as_task and "tasks" in self.connection.offers and not self.connection.is_modern
        try:
            result = await (self._run_task if is_task else self._run_rounds)(method, params)
        except MCPError:
            async with self._in_order:  # neither an error nor a result may overtake progress or logs
                raise
        async with self._in_order:
            return result

    async def ask(self, method: str, params: Json) -> Json:
        self.open_questions += 1
        try:
            with self.paused():
                return await self.caller.ask(method, params)
        finally:
            self.open_questions -= 1

    async def log(self, params: Json) -> None:
        async with self._in_order:
            await self.caller.log(params)

    async def _send(self, method: str, params: Json) -> Json:
        return await self.connection.request(method, params, self._on_progress, self.caller.capabilities)

    async def _run_rounds(self, method: str, params: Json) -> Json:
        """A 2026 server puts its questions in a result, and an older client expects them as requests."""
        retry: Json = {}
        for _ in range(_MOST_ROUNDS + 1):
            result = await self._send(method, params | retry)
            if result.get("resultType") != "input_required" or self.caller.is_modern:
                return result
            retry = {key: result[key] for key in ("requestState",) if key in result}
            if questions := _questions_in(result):
                retry["inputResponses"] = {key: await self.ask(*question) for key, question in questions.items()}
            else:
                await anyio.sleep(_RETRY_SECONDS)
        raise ToolCallError(f"the server still asked for more input after {_MOST_ROUNDS} rounds")

    async def _run_task(self, method: str, params: Json) -> Json:
        """To the client it is a plain call that takes a while."""
        match result := await self._send(method, params | {"task": {}}):
            case {"task": {"taskId": str(id)}}:
                watching = asyncio.create_task(self._watch_task(id))
            case _:
                return result
        try:
            return await self._send("tasks/result", {"taskId": id})
        except asyncio.CancelledError:
            with anyio.move_on_after(1, shield=True), suppress(MCPError):
                await self.connection.request("tasks/cancel", {"taskId": id})
            raise
        finally:
            watching.cancel()

    async def _watch_task(self, id: str) -> None:
        """A task that the server still knows is alive, and each new status is progress."""
        steps, last = count(1), None
        with suppress(MCPError):
            while True:
                status = (await self.connection.request("tasks/get", {"taskId": id})).get("statusMessage")
                self._renew()
                if isinstance(status, str) and status != last:
                    await self._on_progress(next(steps), None, last := status)
                await anyio.sleep(_POLL_SECONDS)

    async def _on_progress(self, progress: float, total: float | None, message: str | None) -> None:
        self._renew()
        async with self._in_order:
            await self.caller.report_progress(progress, total, message)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The time that a person takes to answer is not the server's."""
        self._pauses += 1
        self._renew()
        try:
            yield
        finally:
            self._pauses -= 1
            self._renew()

    def _renew(self) -> None:
        self.scope.deadline = math.inf if self._pauses else anyio.current_time() + self._patience


def _questions_in(result: Json) -> dict[str, tuple[str, Json]]:
    try:
        return {
            key: (str(one["method"]), dict(one.get("params") or {}))
            for key, one in (result.get("inputRequests") or {}).items()
        }
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ToolCallError("the server asked for more input in a way that is not valid MCP") from None
