"""The gateway's clients: what they can do, and how a server's messages reach them."""

import asyncio
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, get_args

import anyio
from cachetools import LRUCache
from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.subscriptions import event_from_wire
from mcp_types import (
    INVALID_REQUEST,
    LOG_LEVEL_META_KEY,
    InitializeRequestParams,
    LoggingLevel,
    Notification,
    Request,
    Result,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolbudget.tool import Json

LOG_LEVELS: tuple[str, ...] = get_args(LoggingLevel)
LOG_MESSAGE, LIST_ROOTS, ELICIT = "notifications/message", "roots/list", "elicitation/create"
_RELAYED = {"elicitation", "sampling", "roots"}
# No roots: they tell a server which folders it may touch, and one client must not decide that for the others.
_SHARED: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}
_TAKE_ROUNDS = ("tools/call", "prompts/get", "resources/read")
_MOST_CONNECTIONS = 1_000
_GREETING_SECONDS = 3.0


@dataclass(eq=False)
class Peer:
    """What is kept of a client between its requests."""

    session: ServerSession | None = None
    """The way to reach it outside a request, which only the older protocol has."""
    capabilities: Json = field(default_factory=dict)
    log_level: str | None = None
    """Until it sets one, it gets every message."""
    instructed: dict[str, str] = field(default_factory=dict)
    """The instructions that it has been given, by server."""
    active_at: float = 0.0
    """When it last searched or called a pinned tool."""

    async def notify(self, method: str, params: Json | None = None) -> None:
        if self.session and _is_wanted(method, params, self.log_level or LOG_LEVELS[0]):
            with anyio.move_on_after(1):  # a client that has stopped reading holds up no other
                await self.session.send_notification(_notification(method, params))

    async def ask(self, method: str, params: Json, request_id: Any = None) -> Json:
        check_can_answer(self.capabilities, method, params)
        if not self.session:
            raise MCPError(INVALID_REQUEST, "the client can be asked only during one of its own requests")
        if params.get("mode") == "url":  # only the older protocol has this id
            params = {"elicitationId": str(uuid.uuid4())} | params
        request: Any = Request[Json | None, str](method=method, params=params or None)
        related = ServerMessageMetadata(related_request_id=request_id)
        return (await self.session.send_request(request, _Answer, metadata=related)).model_dump(
            by_alias=True, exclude_unset=True
        )


class _Answer(Result, extra="allow"):
    pass


@dataclass
class Question:
    request: Json
    answer: asyncio.Future[Json]


class Caller:
    """One request of a client. On 2026-07-28 it may take several rounds, and has no `context` between them."""

    def __init__(self, context: ServerRequestContext[None], peer: Peer) -> None:
        self.context: ServerRequestContext[None] | None = context
        self.peer = peer
        self.is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.capabilities = capabilities_of(context) if self.is_modern else peer.capabilities
        meta = (context.params or {}).get("_meta") or {}
        self.log_level: str | None = meta.get(LOG_LEVEL_META_KEY) if self.is_modern else peer.log_level or LOG_LEVELS[0]
        self.can_be_asked = not self.is_modern or context.method in _TAKE_ROUNDS
        self.server = ""
        """The server that the request went to."""
        self.questions: list[Question] = []
        """Those that a 2026 client has yet to answer."""
        self.has_news = asyncio.Event()

    async def report_progress(self, progress: float, total: float | None, message: str | None) -> None:
        if self.context:
            await self.context.session.report_progress(progress, total, message)

    async def log(self, params: Json) -> None:
        if self.context and _is_wanted(LOG_MESSAGE, params, self.log_level):
            await self.context.session.send_notification(_notification(LOG_MESSAGE, params), self.context.request_id)

    async def ask(self, method: str, params: Json) -> Json:
        if not self.is_modern:
            return await self.peer.ask(method, params, self.context and self.context.request_id)
        check_can_answer(self.capabilities if self.can_be_asked else {}, method, params)
        question = Question({"method": method, "params": params}, asyncio.get_running_loop().create_future())
        self.questions.append(question)
        self.has_news.set()
        try:
            return await question.answer
        finally:
            self.questions.remove(question)


class Clients:
    """Any number of them, unless `expect_one` is called."""

    def __init__(self) -> None:
        self.bus = InMemorySubscriptionBus()
        """For the streams on which 2026 clients listen."""
        self.only: Peer | None = None
        self.is_only_modern: bool | None = None
        """Whether the only client speaks 2026, once it has spoken."""
        self.listed: set[str] = set()
        """Which of tools, prompts and resources have been asked for. Until then, a change is no news."""
        self.followers: dict[str, dict[str, dict[Hashable, str]]] = {}
        """By server and its own URI, the URI that each follower knows. A follower is a `Peer` or a stream."""
        self.is_ready = asyncio.Event()
        """Set when the only client has finished its handshake."""
        self._sessions: dict[str, Peer] = {}
        self._connections = LRUCache[Hashable, Peer](_MOST_CONNECTIONS)
        self._has_greeted = asyncio.Event()

    def expect_one(self) -> None:
        """Servers are then told what that client can do, as if it had started them itself."""
        self.only = Peer()

    async def capabilities(self) -> Json:
        """What to declare in a handshake with a server."""
        if self.only:
            with anyio.move_on_after(_GREETING_SECONDS):
                await self._has_greeted.wait()
                return self.only.capabilities
        return _SHARED

    def peer_of(self, context: ServerRequestContext[None]) -> Peer:
        """An HTTP client with no session is known by its connection."""
        if self.only:
            return self.only
        if peer := self._sessions.get(session_id(context) or ""):
            return peer
        key = context.request and context.request.client
        return self._connections.get(key) or self._connections.setdefault(key, Peer())

    def greet(self, context: ServerRequestContext[None], on_end: Callable[[Peer], None]) -> None:
        """Take note of any message from a client. `on_end` is called when its HTTP session ends."""
        is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if self.only and not self._has_greeted.is_set():
            self.only.capabilities, self.is_only_modern = capabilities_of(context), is_modern
            self._has_greeted.set()
        if not is_modern and (id := session_id(context)) and id not in self._sessions:
            self._sessions[id] = Peer()
            # The SDK's place for this, to which a request's context has no public way yet.
            context.session._connection.exit_stack.callback(lambda: on_end(self._sessions.pop(id)))
        if not is_modern and context.method != "initialize" and not (peer := self.peer_of(context)).session:
            peer.session, peer.capabilities = context.session, capabilities_of(context)
        if self.only and (is_modern or self.only.session):
            self.is_ready.set()

    async def notify(self, method: str, params: Json | None = None) -> None:
        """Tell them all."""
        if event := event_from_wire(method, params):
            await self.bus.publish(event)
        for peer in self._all():
            await peer.notify(method, params)

    async def announce(self, kind: str) -> None:
        await self.notify(f"notifications/{kind}/list_changed")

    def log_levels(self) -> list[str]:
        return [peer.log_level for peer in self._all() if peer.log_level]

    def _all(self) -> list[Peer]:
        return [self.only] if self.only else [*self._sessions.values(), *self._connections.values()]


def session_id(context: ServerRequestContext[None]) -> str | None:
    return context.request.headers.get("mcp-session-id") if context.request else None


def capabilities_of(context: ServerRequestContext[None]) -> Json:
    declared = context.session.client_capabilities
    if context.method == "initialize":  # the session does not have them yet
        declared = InitializeRequestParams.model_validate(context.params).capabilities
    return declared.model_dump(by_alias=True, exclude_none=True, include=_RELAYED) if declared else {}


def check_can_answer(capabilities: Json, method: str, params: Json) -> None:
    feature = method.partition("/")[0]
    if (declared := capabilities.get(feature)) is None:
        raise MCPError(INVALID_REQUEST, f"the client does not support {feature}")
    if method == ELICIT and (mode := params.get("mode", "form")) not in (declared or ("form",)):
        raise MCPError(INVALID_REQUEST, f"the client does not support elicitation by {mode}")


def _is_wanted(method: str, params: Json | None, log_level: str | None) -> bool:
    if method != LOG_MESSAGE or not params:
        return True
    return log_level in LOG_LEVELS and LOG_LEVELS.index(params["level"]) >= LOG_LEVELS.index(log_level)


def _notification(method: str, params: Json | None) -> Any:
    return Notification[Json | None, str](method=method, params=params)
