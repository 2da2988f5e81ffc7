"""A connection to one MCP server, over any transport and on either era of the protocol."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from typing import Any, Protocol

import anyio
import httpx2
from mcp import ClientSession, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost, listen
from mcp.shared.dispatcher import CallOptions, ProgressFnT
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    CreateMessageResultWithTools,
    ElicitResult,
    Implementation,
    ListRootsResult,
    Notification,
    PaginatedRequestParams,
    Request,
    Result,
    Root,
    ToolListChangedNotification,
)
from mcp_types.methods import validate_server_result
from pydantic import BaseModel, ValidationError

from toolbudget import __version__
from toolbudget.errors import LoadError
from toolbudget.providers.mcp import CONTENTS_KEY
from toolbudget.providers.values import objects
from toolbudget.sources.mcp_config import ServerEntry
from toolbudget.sources.mcp_keep_alive import keep_alive
from toolbudget.sources.mcp_oauth import SignInError, auth_for
from toolbudget.sources.mcp_process import MAX_MESSAGE_BYTES, Child
from toolbudget.sources.openapi_server import api_streams
from toolbudget.tool import Json

MAX_TOOLS_LISTED = 100_000
_MAX_PAGES = 10_000
_LISTEN_AGAIN_SECONDS = 2.0
_PROBE_SECONDS = 5.0  # an older server that ignores the probe can still start while a first search waits
_IDLE_SECONDS = 3.0  # uvicorn and Node close a connection after 5, and a request must not meet that on its way
_BLANKS: dict[str, Json] = {
    "tools/call": {"content": []},
    "prompts/get": {"messages": []},
    "prompts/list": {"prompts": []},
    "resources/read": {CONTENTS_KEY: []},
    "resources/list": {"resources": []},
    "resources/templates/list": {"resourceTemplates": []},
    "completion/complete": {"completion": {"values": []}},
}
_as_sent: ContextVar[Json] = ContextVar("as_sent")
_declared: ContextVar[Json | None] = ContextVar("declared", default=None)


class ClientSide(Protocol):
    """Where a server's own requests and notifications go."""

    @property
    def is_modern(self) -> bool | None:
        """Whether the client speaks 2026, once `capabilities` has returned. None if there is no single client."""

    async def capabilities(self) -> Json: ...
    async def answer(self, method: str, params: Json) -> Json: ...
    async def hear(self, method: str, params: Json) -> None: ...


class Connection:
    """Good for one `async with connection.open()`.

    A server that has both generations of the protocol can do other things on each, so it gets its client's.
    `may_probe` is False for a local server that cannot bear being asked for 2026 first.
    """

    def __init__(
        self,
        entry: ServerEntry,
        on_list_changed: Callable[[], None] = lambda: None,
        client: ClientSide | None = None,
        may_probe: bool = True,
    ) -> None:
        self.entry = entry
        self.offers: Json = {}
        """The server's capabilities."""
        self.is_probing = False
        """Whether it has been asked for 2026 first, and has agreed on no protocol yet."""
        self._on_list_changed, self._client, self._may_probe = on_list_changed, client, may_probe
        self._capabilities: Json = {}
        self._child = Child(entry) if entry.transport == "stdio" else None
        self._refusal: int | None = None
        self.closed = self._child.closed if self._child else asyncio.Event()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        if self.entry.problem:
            raise LoadError(self.entry.problem)
        async with AsyncExitStack() as stack:
            self._dispatcher = JSONRPCDispatcher[Any](*await stack.enter_async_context(await self._transport(stack)))
            self.session = ClientSession(
                dispatcher=self._dispatcher,
                client_info=Implementation(name="toolbudget", version=__version__),
                message_handler=self._on_message,
                middleware=[self._with_capabilities],
                sampling_callback=self._callback("sampling/createMessage", CreateMessageResultWithTools.model_validate),
                elicitation_callback=self._callback("elicitation/create", ElicitResult.model_validate),
                list_roots_callback=self._callback("roots/list", _valid_roots),
            )
            await stack.enter_async_context(self.session)
            self._capabilities = await self._client.capabilities() if self._client else {}
            await self._negotiate()
            offered = _dump(self.session.server_capabilities)
            self.offers = {kind: one for kind, one in offered.items() if one is not None}
            yield

    @property
    def is_modern(self) -> bool:
        return bool(self.session.discover_result)

    @property
    def instructions(self) -> str:
        return self.session.instructions or ""

    async def _negotiate(self) -> None:
        wants_modern = self._client.is_modern if self._client else None
        if self._child and wants_modern and self._may_probe:
            self.is_probing = True
            with anyio.move_on_after(_PROBE_SECONDS), suppress(MCPError, ValidationError, RuntimeError):
                await self.session.discover()
        if not self.is_modern:  # one that was only slow to start may refuse the handshake, and is then asked again
            await self._try_both(modern_first=self.entry.transport == "http" and wants_modern is not False)
        self.is_probing = False

    async def _try_both(self, modern_first: bool) -> None:
        ways = [self.session.initialize, self.session.discover]
        first, second = reversed(ways) if modern_first else ways
        try:
            await first()
        except (MCPError, ValidationError, RuntimeError) as refusal:
            try:
                await second()
            except MCPError as error:
                raise (refusal if first == self.session.initialize else error) from None

    async def request(
        self, method: str, params: Json, on_progress: ProgressFnT | None = None, capabilities: Json | None = None
    ) -> Json:
        """The result as it was sent. The request goes out once, and cancelling the caller cancels it.

        A 2026 server is told the `capabilities` that hold for this request.
        """
        if not self.is_modern:  # the session has nothing to add to such a request, and takes its time over it
            options: CallOptions = {"on_progress": on_progress} if on_progress else {}
            return await self._dispatcher.send_raw_request(method, params, options)
        request, token = Request[Json, str](method=method, params=params), _declared.set(capabilities)
        try:
            await self.session.send_request(request, Result, progress_callback=on_progress)
        finally:
            _declared.reset(token)
        return _as_sent.get()

    async def notify(self, method: str) -> None:
        notification: Any = Notification[None, str](method=method, params=None)
        await self.session.send_notification(notification)

    async def listen(self, uris: Sequence[str] = (), on_listening: Callable[[], None] | None = None) -> None:
        """Hear of changes to these resources, or else to the lists, from a 2026 server. Older ones tell unasked."""
        kinds = () if uris else ("tools", "prompts", "resources")
        lists: Json = {f"{kind}_list_changed": True for kind in kinds if self.offers.get(kind, {}).get("listChanged")}
        while self.is_modern and (lists or uris):
            try:
                async with listen(self.session, resource_subscriptions=uris, **lists) as changes:
                    (on_listening or self._on_list_changed)()  # for what changed while nobody listened
                    async for _ in changes:  # each also reaches `_on_message`
                        pass
            except SubscriptionLost:
                pass
            except MCPError:
                return
            await asyncio.sleep(_LISTEN_AGAIN_SECONDS)

    async def list_tools(self) -> list[Any]:
        return await self.list_all("tools/list", "tools")

    async def list_all(self, method: str, key: str) -> list[Any]:
        """Every page of one of the server's lists, as it was sent."""
        entries: list[Any] = []
        cursors: set[str] = set()
        cursor = first = None
        while True:
            try:
                page = await self._page(method, cursor)
            except MCPError as error:
                if error.code == METHOD_NOT_FOUND and not (key == "tools" and "tools" in self.offers):
                    return []
                if error.code == INVALID_PARAMS and cursor == "":
                    return entries
                raise
            if not isinstance(listed := page.get(key), list) or not isinstance(page.get("nextCursor"), str | None):
                raise LoadError(f"its answer to {method} is not valid MCP")
            # An empty cursor is a cursor. But some servers mean the end by it, and refuse it or start over.
            if cursor == "" and listed == first:
                return entries
            entries += listed
            first = listed if cursor is None else first
            if (cursor := page.get("nextCursor")) is None or (cursor == "" and cursor in cursors):
                return entries
            if cursor in cursors or len(cursors) >= _MAX_PAGES or len(entries) > MAX_TOOLS_LISTED:
                raise LoadError(f"its list of {key} does not end (stopped after {len(cursors) + 1:,} pages)")
            cursors.add(cursor)

    async def _page(self, method: str, cursor: str | None) -> Json:
        if method != "tools/list":
            return await self.request(method, {} if cursor is None else {"cursor": cursor})
        await self.session.list_tools(params=None if cursor is None else PaginatedRequestParams(cursor=cursor))
        return _as_sent.get()

    def explain(self, error: BaseException) -> str:
        """Why the connection failed, in words that hold no URL, argument or header."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._child and self._child.exit_reason():
            return self._child.exit_reason()
        if isinstance(error, SignInError):
            return str(error)
        if self._refusal in (401, 403):
            return f'it answered HTTP {self._refusal}; give it a valid token under "headers" in a config file'
        if self._refusal:
            return f"it answered HTTP {self._refusal}"
        if isinstance(error, httpx2.HTTPError):
            return f"it cannot be reached ({type(error).__name__})"
        if isinstance(error, OSError) and error.filename:
            return f"it cannot be started: {error.filename}: {error.strerror}"
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            return f"its answer is not valid MCP: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        return self.entry.redact(f"{error!s:.20000}")[:400] or type(error).__name__

    async def _transport(self, stack: AsyncExitStack) -> Any:
        if self._child:
            return self._child.streams()
        if self.entry.api:
            return api_streams(self.entry, self.entry.api, _trusted_certificates())
        if self.entry.transport == "sse":
            group = await stack.enter_async_context(anyio.create_task_group())
            group.start_soon(self._end_when_refused)
            stack.callback(group.cancel_scope.cancel)
            return sse_client(self.entry.url, httpx_client_factory=self._http, max_sse_event_size=MAX_MESSAGE_BYTES)
        http = await stack.enter_async_context(self._http())
        return streamable_http_client(self.entry.url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES)

    def _http(self, headers: Any = None, timeout: Any = None, auth: Any = None) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self.entry.headers,
            auth=auth_for(self.entry),
            timeout=httpx2.Timeout(10, read=None),  # a call may take as long as its caller waits
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS),
            verify=_trusted_certificates(),
            event_hooks={"response": [self._on_response]},
        )

    async def _on_response(self, response: httpx2.Response) -> None:
        keep_alive(response)
        # The SDK words every refusal alike.
        if response.request.method == "POST" or self.entry.transport == "sse":
            self._refusal = response.status_code if response.is_error else None
        if response.is_error and response.request.method == "POST" and self.entry.transport == "sse":
            # The SDK would log the URL, which may hold a key, and leave the request waiting for ever.
            response.status_code = httpx2.codes.ACCEPTED
            self.closed.set()

    async def _end_when_refused(self) -> None:
        await self.closed.wait()
        raise LoadError("it refused a message")

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._on_list_changed()
        elif self._client and not isinstance(message, Exception):
            await self._client.hear(message.method, _dump(message.params))

    def _callback(self, method: str, read: Callable[[Json], Result]) -> Any:
        async def callback(_: Any, params: Any = None) -> Result:
            assert self._client
            return read(await self._client.answer(method, _dump(params)))

        return callback if self._client else None

    async def _with_capabilities(self, message: Any, call_next: Any) -> Any:
        """The SDK would declare whatever it has a callback for, and that is more than the real client may do."""
        if message.method == "initialize":
            message = replace(message, params={**message.params, "capabilities": self._capabilities})
        elif CLIENT_CAPABILITIES_META_KEY in message.meta:
            declared = self._capabilities if _declared.get() is None else _declared.get()
            message = message.with_meta({CLIENT_CAPABILITIES_META_KEY: declared})
        return await _keep_as_sent(message, call_next)


def blank_result(method: str) -> Json:
    """The least that passes the SDK's check, on either protocol."""
    return _BLANKS[method] | {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def _valid_roots(answer: Json) -> ListRootsResult:
    """MCP allows only `file:` URIs, and the SDK would refuse the whole list for one other."""
    roots = []
    for root in objects(answer.get("roots")):
        with suppress(ValidationError):
            roots.append(Root.model_validate(root))
    return ListRootsResult.model_validate(answer | {"roots": roots})


def _dump(model: BaseModel | None) -> Json:
    return model.model_dump(by_alias=True, mode="json", exclude_unset=True) if model else {}


@cache
def _trusted_certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _keep_as_sent(message: Any, call_next: Any) -> Any:
    """The SDK drops fields that it does not know, and refuses a whole page for one flawed tool.

    So it is shown only what it needs, and the task that asked reads the answer from `_as_sent`.
    """
    result = await call_next(message)
    _as_sent.set(result)
    if message.method in _BLANKS:
        return blank_result(message.method)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    with_headers = []  # on 2026-07-28 the SDK copies some arguments into HTTP headers
    for entry in result["tools"] if message.context.discover_result else ():
        if "x-mcp-header" in repr(entry):
            with suppress(ValidationError):
                validate_server_result("tools/list", message.context.protocol_version, {**result, "tools": [entry]})
                with_headers.append(entry)
    return {**result, "tools": with_headers}
