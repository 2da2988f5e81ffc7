"""Keep one server running, and pass calls to it."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from toolbudget.errors import InputError, ToolbudgetError, ToolCallError
from toolbudget.gateway.clients import Caller, Clients
from toolbudget.gateway.relay import Relay
from toolbudget.notes import inline_notes
from toolbudget.plural import plural
from toolbudget.providers.mcp import needs_task
from toolbudget.sources.mcp_config import ServerEntry
from toolbudget.sources.mcp_connection import Connection
from toolbudget.sources.mcp_oauth import sign_in_written_at
from toolbudget.sources.mcp_servers import START_SECONDS, server_tool
from toolbudget.tool import Json, Tool, is_same_json

_log = logging.getLogger("toolbudget")
_FIRST_PAUSE, _SHORT_PAUSE, _LONGEST_PAUSE = 0.1, 2.0, 60.0
_STEADY_SECONDS = 30.0
_FALSE_ALARMS = 4  # some servers announce a change whenever they are asked for their list
_MAY_HAVE_RUN = "The call was not retried, and may or may not have taken effect."


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    wait: float = 10.0
    """How long a search or call waits for a server that is starting."""
    start: float = START_SECONDS
    call: float = 300.0
    """How long a call may go without an answer or progress."""
    check_every: float = 30.0
    check_within: float = 10.0


class Backend:
    def __init__(self, entry: ServerEntry, timing: Timing, on_change: Callable[[], None], clients: Clients) -> None:
        self.name = entry.name
        self.tools: list[Tool] | None = None
        """Its last list, which is kept while it is down."""
        self.trouble: str | None = entry.problem or "it is still starting"
        self.is_coming = not entry.problem
        """Whether it is down, but worth waiting for."""
        self.has_news = False
        """Whether it has announced a change that has not been read yet."""
        self.relay = Relay(entry.name, clients, on_change, timing.call, timing.wait)
        self._entry, self._timing, self._on_change = entry, timing, on_change
        self._listed: list[Any] | None = None
        self._connection: Connection | None = None
        self._calls = self.relay.exchanges
        self._wake = asyncio.Event()
        self._pause = _FIRST_PAUSE
        self._sign_in_written_at: float | None = None
        self._is_announced, self._false_alarms = False, 0

    @property
    def is_busy(self) -> bool:
        return bool(self._calls)

    async def run(self) -> None:
        """Until cancelled. Nothing that the server does gets out of here."""
        if self._entry.problem:
            _log.warning("server %s cannot be started: %s", self.name, self._entry.problem)
            return
        may_probe = True
        while True:
            connection, began = Connection(self._entry, self._on_news, self.relay, may_probe), anyio.current_time()
            try:
                with anyio.fail_after(self._timing.start) as starting:
                    async with connection.open():
                        self._take(await connection.list_tools())
                        starting.deadline = math.inf
                        await self._serve(connection)
            except TimeoutError:
                self._fail(f"it did not start within {self._timing.start:g} s")
            except Exception as error:
                if connection.is_probing:  # some older servers exit when `initialize` is not the first request
                    continue
                self._fail(connection.explain(error))
            finally:
                if not self._connection:  # if it fails without a probe too, that was not the cause
                    may_probe = not connection.is_probing
            if self._connection and anyio.current_time() - began > _STEADY_SECONDS:
                self._pause = _FIRST_PAUSE
            self.is_coming = bool(self._connection) and self._pause < _SHORT_PAUSE
            self._connection, self.has_news = None, False
            self._sign_in_written_at = sign_in_written_at(self._entry)
            self._wake.clear()
            self._on_change()
            await self._sleep(self._pause)
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)

    def hurry(self) -> None:
        """A call needs it, so do not sit out the pause between two starts."""
        if self.trouble and not self._entry.problem:
            self.is_coming = True
            self._wake.set()

    def hurry_if_signed_in(self) -> None:
        """Or a search would go on telling the user to sign in until the pause is over."""
        if not self._connection and sign_in_written_at(self._entry) != self._sign_in_written_at:
            self.hurry()

    async def call(self, tool: Tool, params: Json, caller: Caller) -> Json:
        return await self.request("tools/call", params, caller, tool.id, needs_task(tool.extras))

    async def request(self, method: str, params: Json, caller: Caller, what: str, as_task: bool = False) -> Json:
        """`what` names the request in errors."""
        if not (connection := self._connection):
            raise ToolCallError(f"{what} was not called, since server {self.name} is unavailable: {self.trouble}")
        try:
            with self.relay.exchange(connection, caller) as exchange:
                await self.relay.catch_up(exchange)
                return await exchange.complete(method, params, as_task)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self._wake.set()
            if connection.closed.is_set() and not self.trouble and connection is self._connection:
                self._fail(connection.explain(error))  # now, so that the next call waits for the restart
                self.is_coming = True
            raise ToolCallError(
                f"server {self.name} was lost during {what}: {connection.explain(error)}. {_MAY_HAVE_RUN}"
            ) from None
        except asyncio.CancelledError:
            self._wake.set()  # a client gives up on a server that hangs
            raise
        self._wake.set()
        if anyio.current_time() < exchange.scope.deadline:
            raise ToolCallError(f"server {self.name} was lost during {what}: {self.trouble}. {_MAY_HAVE_RUN}")
        raise ToolCallError(
            f"{what} gave no answer or progress for {self._timing.call:g} s and was cancelled. {_MAY_HAVE_RUN}"
        )

    async def _serve(self, connection: Connection) -> None:
        self._connection = connection
        count = len(self.tools or ())
        _log.info("server %s is up with %s", self.name, plural(count, "tool"))
        try:
            async with anyio.create_task_group() as group:
                await group.start(self.relay.serve, connection)
                self._set_trouble(None)
                group.start_soon(connection.listen)
                group.start_soon(self._watch, connection)
                await connection.closed.wait()
                raise ToolbudgetError("the connection closed")
        except Exception as error:
            self._fail(connection.explain(error))  # now, since stopping a hung process takes a while
            self.is_coming = True
            raise

    async def _watch(self, connection: Connection) -> None:
        """Read its list now and then. That also shows it to be alive, on either protocol: 2026 has no ping."""
        while True:
            await self._sleep(self._timing.check_every)
            before, answered = self._listed, asyncio.Event()
            was_announced, self._is_announced = self._is_announced, False
            async with anyio.create_task_group() as group:
                group.start_soon(self._await_answer, answered)
                try:
                    self._take(await connection.list_tools())
                except (ConnectionClosedError, SessionNotFoundError):
                    raise
                except (MCPError, ValidationError, InputError) as error:
                    _log.warning("server %s keeps its last list: %s", self.name, connection.explain(error))
                answered.set()
            self._false_alarms = self._false_alarms + was_announced if self._listed is before else 0
            self.has_news &= self._is_announced
            self._set_trouble(None)
            if was_announced and self._false_alarms >= _FALSE_ALARMS:
                await anyio.sleep(_SHORT_PAUSE)

    async def _await_answer(self, answered: asyncio.Event) -> None:
        """A server that works on a call may be deaf until it is done, so only an idle one is taken for hung."""
        while True:
            was_idle = not self._calls
            with anyio.move_on_after(self._timing.check_within):
                await answered.wait()
                return
            if was_idle and not self._calls:
                raise ToolbudgetError("it stopped answering")
            if not self.trouble:
                self._set_trouble("it is not answering")

    def _take(self, listed: list[Any]) -> None:
        if is_same_json(listed, self._listed):
            return
        tools: dict[str, Tool] = {}
        for at, entry in enumerate(listed):
            try:
                tool = server_tool(entry, self.name, at)
                tools.setdefault(tool.name, tool)
            except InputError as error:
                _log.warning("left out a tool: %s", error)
        self._listed, self.tools = listed, inline_notes(list(tools.values()))

    def _fail(self, reason: str) -> None:
        if reason != self.trouble:
            _log.warning("server %s is down, and will be started again: %s", self.name, reason)
        self._set_trouble(reason)
        for call in self._calls:
            call.scope.cancel()

    def _set_trouble(self, trouble: str | None) -> None:
        self.trouble, self.is_coming = trouble, False
        self._on_change()

    def _on_news(self) -> None:
        self._is_announced, self.has_news = True, self._false_alarms < _FALSE_ALARMS
        self._wake.set()

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._wake.wait()
        self._wake.clear()


def outages(backends: Iterable[Backend]) -> str:
    return "; ".join(f"server {one.name} is unavailable: {one.trouble}" for one in backends if one.trouble)


def with_outages(not_found: str, backends: Iterable[Backend]) -> str:
    """What was asked for may belong to a server that is down."""
    return f"{not_found} ({down})" if (down := outages(backends)) else not_found
