"""The gateway as an MCP server, on both the older handshake and the 2026-07-28 protocol."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import anyio
from mcp import MCPError
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.caching import CacheHint
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import ListenHandler
from mcp_types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    SERVER_INFO_META_KEY,
    NotificationParams,
    RequestParams,
    SetLevelRequestParams,
    SubscribeRequestParams,
    SubscriptionsListenRequestParams,
    SubscriptionsListenResult,
    UnsubscribeRequestParams,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolbudget import __version__
from toolbudget.errors import ToolbudgetError
from toolbudget.gateway.backend import Backend
from toolbudget.gateway.clients import Caller, session_id
from toolbudget.gateway.core import Gateway
from toolbudget.gateway.prompts import Prompts
from toolbudget.gateway.relay import RELATED_TASK, ROOTS_CHANGED, passed_on_meta
from toolbudget.gateway.resources import Resources
from toolbudget.gateway.rounds import OpenRequests
from toolbudget.gateway.subscriptions import Subscriptions
from toolbudget.gateway.uris import with_own_uris
from toolbudget.sources.mcp_connection import blank_result
from toolbudget.tool import Json

_log = logging.getLogger("toolbudget")
_OLDER_NOT_FOUND = -32002
_NOT_CACHED: Json = {"ttlMs": 0, "cacheScope": "private"}
_whole: ContextVar[Json] = ContextVar("whole")
_Context = ServerRequestContext[None]


class GatewayServer(Server[None]):
    """The servers behind it run for as long as its lifespan. It has one client, unless it `is_shared`."""

    def __init__(self, gateway: Gateway, is_shared: bool = False) -> None:
        self._gateway, self._clients = gateway, gateway.clients
        self._prompts, self._resources, self._rounds = Prompts(gateway), Resources(gateway), OpenRequests()
        self._stream_changes = ListenHandler(self._clients.bus)
        if not is_shared:
            self._clients.expect_one()
        super().__init__(
            "toolbudget",
            version=__version__,
            lifespan=lambda _: self._running(),
            cache_hints={"tools/list": CacheHint(ttl_ms=0, scope="private")},
            get_tool_input_schema=gateway.schema_of,
            on_subscriptions_listen=self._listen,
        )
        self._relayed: dict[str, Callable[[str, Json, Caller], Coroutine[Any, Any, Json]]] = {
            "tools/call": self._call_tool,
            "prompts/list": self._list,
            "prompts/get": self._get_prompt,
            "resources/list": self._list,
            "resources/templates/list": self._list,
            "resources/read": self._read_resource,
            "completion/complete": self._complete,
        }
        for method in self._relayed:
            self.add_request_handler(method, RequestParams, self._relay)
        self.add_request_handler("tools/list", RequestParams, self._list_tools)
        self.add_request_handler("resources/subscribe", SubscribeRequestParams, self._subscribe)
        self.add_request_handler("resources/unsubscribe", UnsubscribeRequestParams, self._unsubscribe)
        self.add_request_handler("logging/setLevel", SetLevelRequestParams, self._set_log_level)
        self.add_notification_handler(ROOTS_CHANGED, NotificationParams, self._on_roots_changed)
        self.middleware += [self._greet, self._unwrap]

    def create_initialization_options(self, *arguments: Any, **options: Any) -> InitializationOptions:
        """Everything is offered, since the handshake does not wait to see what the servers have."""
        changes = NotificationOptions(tools_changed=True, prompts_changed=True, resources_changed=True)
        return super().create_initialization_options(changes)

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        async with self._gateway.running(), anyio.create_task_group() as group:
            group.start_soon(self._announce, self._gateway.pins_changed, {"tools"})
            group.start_soon(self._announce, self._gateway.servers_changed, {"prompts", "resources"})
            group.start_soon(self._warn)
            try:
                yield
            finally:
                self._rounds.close()
            group.cancel_scope.cancel()

    async def _warn(self) -> None:
        await self._gateway.settle()
        for mistake in self._gateway.mistakes():
            _log.warning("%s", mistake)

    async def _announce(self, changed: asyncio.Event, kinds: set[str]) -> None:
        while await changed.wait():
            changed.clear()
            for kind in kinds & self._clients.listed:
                await self._clients.announce(kind)

    async def _list_tools(self, context: _Context, _: RequestParams) -> Json:
        tools = await self._gateway.list_tools()
        self._clients.listed.add("tools")
        return {"tools": tools, "resultType": "complete"}

    async def _relay(self, context: _Context, _: RequestParams) -> Json:
        method, params = context.method, dict(context.params or {})
        caller = Caller(context, self._clients.peer_of(context))
        try:
            caller, result = await self._rounds.run(
                context, caller, partial(self._relayed[method], method, params, caller)
            )
            await self._resources.publish_in(result, caller.server, params.get("uri"))
        except ToolbudgetError as error:
            if method != "tools/call":
                raise MCPError(INTERNAL_ERROR, str(error)) from None
            result = _failure(str(error))
        _whole.set(result)
        return blank_result(method)

    async def _call_tool(self, _: str, params: Json, caller: Caller) -> Json:
        client = session_id(caller.context) if caller.context else None
        return await self._gateway.call(params["name"], params.get("arguments"), caller, _passed_on(params), client)

    async def _list(self, method: str, params: Json, _: Caller) -> Json:
        if params.get("cursor") is not None:
            raise MCPError(INVALID_PARAMS, "the list has one page, so there is no such cursor")
        kind = method.partition("/")[0]
        listed = await (self._prompts.entries() if kind == "prompts" else self._resources.entries(method))
        self._clients.listed.add(kind)
        return listed | _NOT_CACHED

    async def _get_prompt(self, method: str, params: Json, caller: Caller) -> Json:
        backend, name = await self._prompts.locate(params["name"])
        own = {"name": name} | {
            key: with_own_uris(backend.name, params[key]) for key in ("arguments",) if key in params
        }
        return await self._send(backend, method, _passed_on(params) | own, caller)

    async def _read_resource(self, method: str, params: Json, caller: Caller) -> Json:
        try:
            backend, uri = await self._resources.locate(params["uri"])
        except MCPError as error:
            raise MCPError(error.code if caller.is_modern else _OLDER_NOT_FOUND, error.message, error.data) from None
        try:
            result = await self._send(backend, method, _passed_on(params) | {"uri": uri}, caller)
        except MCPError as error:
            if caller.is_modern and error.code == _OLDER_NOT_FOUND:
                raise MCPError(INVALID_PARAMS, error.message, error.data) from None
            raise
        return _NOT_CACHED | result if result.get("resultType", "complete") == "complete" else result

    async def _complete(self, method: str, params: Json, caller: Caller) -> Json:
        reference = params["ref"]
        key = "name" if reference["type"] == "ref/prompt" else "uri"
        backend, own = await (self._prompts if key == "name" else self._resources).locate(reference[key])
        if "completions" not in backend.relay.offers:
            return {"completion": {"values": []}}
        asked = {key: params[key] for key in ("argument", "context") if key in params}
        own_params = passed_on_meta(params) | asked | {"ref": reference | {key: own}}
        result = await self._send(backend, method, own_params, caller)
        return self._resources.filter_completions(backend.relay, own, params, result) if key == "uri" else result

    async def _send(self, backend: Backend, method: str, params: Json, caller: Caller) -> Json:
        backend.hurry()
        await self._gateway.until(lambda: not backend.is_coming, self._gateway.timing.wait)
        return await backend.request(method, params, caller, method)

    async def _subscribe(self, context: _Context, params: SubscribeRequestParams) -> Json:
        await self._follow(self._clients.peer_of(context), params.uri)
        return {}

    async def _unsubscribe(self, context: _Context, params: UnsubscribeRequestParams) -> Json:
        self._unfollow(self._clients.peer_of(context), params.uri)
        return {}

    async def _listen(self, context: _Context, params: SubscriptionsListenRequestParams) -> SubscriptionsListenResult:
        """The client is told which of its URIs are followed."""
        stream, followed = object(), []
        self._clients.listed.add("tools")
        try:
            for uri in params.notifications.resource_subscriptions or ():
                with suppress(MCPError):
                    await self._follow(stream, uri)
                    followed.append(uri)
            params.notifications.resource_subscriptions = followed
            return await self._stream_changes(context, params)
        finally:
            self._unfollow(stream)

    async def _follow(self, follower: object, uri: str) -> None:
        backend, own = await self._resources.locate(uri)
        await backend.relay.subscriptions.add(follower, own, uri)

    def _unfollow(self, follower: object, uri: str | None = None) -> None:
        for server in self._clients.followers:  # which outlast a server's time out of the config
            backend = self._gateway.backends.get(server)
            (backend.relay.subscriptions if backend else Subscriptions(server, self._clients)).remove(follower, uri)

    async def _set_log_level(self, context: _Context, params: SetLevelRequestParams) -> Json:
        self._clients.peer_of(context).log_level = params.level
        async with anyio.create_task_group() as group:
            for backend in self._gateway.backends.values():
                group.start_soon(backend.relay.set_log_level)
        return {}

    async def _on_roots_changed(self, context: _Context, _: NotificationParams) -> None:
        async with anyio.create_task_group() as group:
            for backend in self._gateway.backends.values():
                group.start_soon(backend.relay.tell_roots_changed)

    async def _greet(self, ctx: _Context, call_next: Any) -> Any:
        self._clients.greet(ctx, self._unfollow)
        answer = await call_next(ctx)
        if self._gateway.lists_all and ctx.method in ("initialize", "server/discover"):
            await self._gateway.started()
            is_alone, said = len(self._gateway.backends) == 1, self._gateway.instructions()
            if parts := [text if is_alone else f"# {server}\n\n{text}" for server, text in said.items()]:
                return answer | {"instructions": "\n\n".join(parts)}
        return answer

    async def _unwrap(self, ctx: _Context, call_next: Any) -> Any:
        """The SDK drops the fields of a result that it does not know, so the whole one is put in after its check."""
        answer = await call_next(ctx)
        if ctx.method not in self._relayed or ctx.request_id is None:
            return answer
        result = _whole.get()
        meta = dict(result["_meta"]) if isinstance(result.get("_meta"), dict) else {}
        for key in (SERVER_INFO_META_KEY, RELATED_TASK):
            meta.pop(key, None)
        result.pop("_meta", None)
        if meta := meta | answer.get("_meta", {}):
            result["_meta"] = meta
        if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return {"resultType": "complete"} | result
        return _for_older_client(result)


def _passed_on(params: Json) -> Json:
    return {key: params[key] for key in ("inputResponses", "requestState") if key in params} | passed_on_meta(params)


def _for_older_client(result: Json) -> Json:
    for key in ("resultType", *_NOT_CACHED):
        result.pop(key, None)
    if not isinstance(result.get("structuredContent", {}), dict):  # before 2026 it could only be an object
        text = json.dumps(result.pop("structuredContent"), ensure_ascii=False)
        result["content"] = result.get("content") or [{"type": "text", "text": text}]
    return result


def _failure(message: str) -> Json:
    """A result, not a protocol error, so that the model reads it."""
    return {"content": [{"type": "text", "text": message}], "isError": True}
