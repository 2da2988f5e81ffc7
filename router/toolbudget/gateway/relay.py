"""What passes between one server and the clients, apart from its tools. It outlives the server's restarts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar

import anyio
from anyio.abc import TaskStatus
from mcp import MCPError
from mcp_types import INVALID_REQUEST

from toolbudget.gateway.clients import LIST_ROOTS, LOG_LEVELS, LOG_MESSAGE, Caller, Clients, Peer
from toolbudget.gateway.exchange import ServerExchange
from toolbudget.gateway.listing import Listing
from toolbudget.gateway.subscriptions import Subscriptions
from toolbudget.sources.mcp_connection import Connection
from toolbudget.tool import Json

ROOTS_CHANGED = "notifications/roots/list_changed"
_PER_CONNECTION = ("progressToken", "io.modelcontextprotocol/")
RELATED_TASK = "io.modelcontextprotocol/related-task"
_ROOTS_SECONDS = 0.1
_current: ContextVar[ServerExchange | None] = ContextVar("current", default=None)


class Relay:
    """`patience` is how long a request may be silent, and `wait` how long a client waits for a list."""

    def __init__(
        self, server: str, clients: Clients, on_change: Callable[[], None], patience: float, wait: float
    ) -> None:
        self.server, self.instructions = server, ""
        self.offers: Json = {}
        self.exchanges: list[ServerExchange] = []
        self.prompts = Listing(server, "prompts/list", "prompts", "name", wait)
        self.resources = Listing(server, "resources/list", "resources", "uri", wait)
        self.templates = Listing(server, "resources/templates/list", "resourceTemplates", "uriTemplate", wait)
        self.listings = (self.prompts, self.resources, self.templates)
        self.subscriptions = Subscriptions(server, clients)
        self._clients, self._on_change, self._patience = clients, on_change, patience
        self._connection: Connection | None = None
        self._log_level: str | None = None
        self._roots: Json | None = None
        self._owes_roots = False
        self._url_asked: dict[str, Peer] = {}

    async def serve(self, connection: Connection, task_status: TaskStatus[None]) -> None:
        """For as long as the server is up."""
        self._connection, self.offers, self.instructions = connection, connection.offers, connection.instructions
        self._log_level = None
        try:
            async with anyio.create_task_group() as group:
                for listing in self.listings:
                    listing.attach(connection)
                    group.start_soon(listing.follow, connection, self._on_change, self._clients.announce)
                await group.start(self.subscriptions.serve, connection)
                group.start_soon(self.set_log_level)
                for kind in (self._clients.listed - {"tools"}) & self.offers.keys():
                    group.start_soon(self._clients.announce, kind)
                task_status.started()
        finally:
            self._connection = None
            for listing in self.listings:
                listing.attach(None)

    @contextmanager
    def exchange(self, connection: Connection, caller: Caller) -> Iterator[ServerExchange]:
        exchange = ServerExchange(connection, caller, self._patience)
        caller.server, token = self.server, _current.set(exchange)
        self.exchanges.append(exchange)
        try:
            with exchange.scope:
                yield exchange
        finally:
            self.exchanges.remove(exchange)
            _current.reset(token)

    async def catch_up(self, exchange: ServerExchange) -> None:
        """Tell an older server what a 2026 client says only in its requests."""
        if not exchange.caller.is_modern or exchange.connection.is_modern:
            return
        if exchange.caller.log_level:
            await self.set_log_level(exchange.caller.log_level)
        if self._owes_roots and exchange.caller.can_be_asked:
            self._roots = await exchange.ask(LIST_ROOTS, {})
            if self._owes_roots:  # or another request got them meanwhile
                self._owes_roots = False
                await self.tell_roots_changed()
                await anyio.sleep(_ROOTS_SECONDS)  # nothing says when it has taken them in

    async def set_log_level(self, wanted: str | None = None) -> None:
        """The server sends what any client wants, and each client gets its own part of that."""
        levels = [*self._clients.log_levels(), *([wanted, self._log_level or wanted] if wanted else [])]
        level, connection = min(levels, key=LOG_LEVELS.index, default=None), self._connection
        if level and level != self._log_level and connection and not connection.is_modern and "logging" in self.offers:
            self._log_level = level
            with anyio.move_on_after(1), suppress(MCPError):
                await connection.request("logging/setLevel", {"level": level})

    async def tell_roots_changed(self) -> None:
        if self._connection and not self._connection.is_modern and self._clients.only:
            await self._connection.notify(ROOTS_CHANGED)

    @property
    def is_modern(self) -> bool | None:
        return self._clients.is_only_modern

    async def capabilities(self) -> Json:
        declared = await self._clients.capabilities()
        return declared | {"roots": {"listChanged": True}} if "roots" in declared else declared

    async def answer(self, method: str, params: Json) -> Json:
        """A request that an older server makes of its client."""
        only, related = self._clients.only, params.get("_meta", {}).get(RELATED_TASK)
        params = {key: value for key, value in params.items() if key != "_meta"} | passed_on_meta(params)
        if only:
            await self._clients.is_ready.wait()
        elif method == LIST_ROOTS:
            raise MCPError(INVALID_REQUEST, "a server that clients share has no roots")
        if method == LIST_ROOTS and self._roots:
            answer, self._roots = self._roots, None
            return answer
        causes = self._causes()
        exchange = _likeliest(causes)
        if not (peer := exchange.caller.peer if exchange else only):
            raise MCPError(INVALID_REQUEST, "the gateway cannot tell which of its clients to ask")
        if params.get("mode") == "url" and not only:
            self._url_asked[params.get("elicitationId", "")] = peer
        self._owes_roots |= method == LIST_ROOTS and not exchange and not peer.session
        with ExitStack() as waiting:
            for cause in causes:  # any of them may be the one that waits for the user
                waiting.enter_context(cause.paused())
            answer = await (exchange or peer).ask(method, params)
        return answer | {"_meta": (answer.get("_meta") or {}) | {RELATED_TASK: related}} if related else answer

    async def hear(self, method: str, params: Json) -> None:
        if method == LOG_MESSAGE:
            await self._log(params)
        elif method == "notifications/resources/updated":
            await self.subscriptions.tell(params["uri"])
        elif method == "notifications/elicitation/complete":
            peer = self._url_asked.pop(params["elicitationId"], None)
            await (peer or self._clients).notify(method, params)
        elif method.endswith("/list_changed"):
            kind = method.split("/")[1]
            for listing in self.listings:
                listing.is_stale |= listing.kind == kind
            await self._clients.announce(kind)

    async def _log(self, params: Json) -> None:
        logger = "/".join(filter(None, (self.server, params.get("logger"))))
        params = {key: value for key, value in params.items() if key != "_meta"} | passed_on_meta(params)
        params |= {"logger": logger}
        if exchange := _likeliest(self._causes()):
            await exchange.log(params)
        elif not self.exchanges:  # or it may tell one client of another's call
            if self._clients.only:
                await self._clients.is_ready.wait()
            await self._clients.notify(LOG_MESSAGE, params)

    def _causes(self) -> list[ServerExchange]:
        """The requests that a server's message may belong to. Only HTTP says, so elsewhere one client must wait."""
        if (known := _current.get()) and known in self.exchanges:
            return [known]
        return self.exchanges.copy() if len({one.caller.peer for one in self.exchanges}) == 1 else []


def _likeliest(causes: list[ServerExchange]) -> ServerExchange | None:
    working = [one for one in causes if not one.open_questions] or causes
    return max(reversed(working), key=lambda one: one.caller.can_be_asked, default=None)


def passed_on_meta(params: Json) -> Json:
    """`_meta` without what holds for one connection only, or nothing if that is all there is."""
    meta = {key: item for key, item in (params.get("_meta") or {}).items() if not key.startswith(_PER_CONNECTION)}
    return {"_meta": meta} if meta else {}
