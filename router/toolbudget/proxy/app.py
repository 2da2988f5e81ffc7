"""The proxy as an ASGI app."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TypeVar, Unpack
from urllib.parse import quote

import httpx2
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from toolbudget.conversation.own_tools import OwnToolLists
from toolbudget.errors import LimitError
from toolbudget.formats.own_keys import json_without_own_keys
from toolbudget.providers.table import PROXIED_APIS
from toolbudget.providers.values import write_json
from toolbudget.proxy.bodies import decompressed
from toolbudget.proxy.exchange import Exchange, json_object, unreachable
from toolbudget.proxy.hidden import KEEP_SECONDS, HiddenTurns
from toolbudget.proxy.rounds import Incoming, Rounds
from toolbudget.proxy.upstream import Content, RawHeaders, Upstream, end_to_end
from toolbudget.proxy.usage import UsageLog
from toolbudget.router.options import RouterSettings
from toolbudget.shared_options import SharedOptions, split_options
from toolbudget.tool import Json

T = TypeVar("T")
MAX_BODY_BYTES = 128 * 2**20
MAX_BATCH_BYTES = 256 * 2**20


class Proxy:
    def __init__(
        self,
        upstream: str,
        *,
        usage: Path | None = None,
        window: int | None = None,
        max_share: float | None = None,
        keep_seconds: float = KEEP_SECONDS,
        **options: Unpack[SharedOptions],
    ) -> None:
        self._upstream = Upstream(upstream)
        ranking, others = split_options({"window": window, "max_share": max_share, **options})
        self._lists = OwnToolLists(RouterSettings().updated(others), ranking, may_retry=True)
        self._hidden = HiddenTurns(keep_seconds)
        self._usage = UsageLog(usage, window) if usage else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
            return
        async with AsyncExitStack() as cleanup:
            try:
                response = await self._respond(Request(scope, receive), cleanup)
            except httpx2.HTTPError as error:
                response = _failure(504 if isinstance(error, httpx2.TimeoutException) else 502, unreachable(error))
            except httpx2.InvalidURL:
                response = _refusal(400, "the path is not valid")
            except LimitError as error:
                response = _refusal(413, str(error))
            except ClientDisconnect:
                return
            if isinstance(response, StreamingResponse):
                await _while_connected(receive, lambda: response.stream_response(send))
            elif response:
                await response(scope, receive, send)

    async def _respond(self, request: Request, cleanup: AsyncExitStack) -> Response | None:
        scope = request.scope
        path, headers = scope["path"], scope["headers"]
        if not path.startswith("/") or ".." in path.split("/"):
            return _refusal(400, "the path must stay under the upstream's")
        query, path = scope["query_string"], path.rstrip("/")
        target, caller = scope["raw_path"] + (b"?" + query if query else b""), self._hidden.caller(headers, query)
        if request.method == "GET" and b"stream=true" not in query and (shown := await self._stored(request, caller)):
            return shown
        api = next((api for api in PROXIED_APIS if api.serves(path)), None)
        if not api or request.method != "POST":
            return await self._pass_on(request.method, target, *await _passed_on(request), cleanup)
        raw = await _read(request, MAX_BODY_BYTES)
        if (content := await _decompressed(request, raw, MAX_BODY_BYTES)) is None:
            return await self._pass_on("POST", target, end_to_end(headers), raw, cleanup)

        async def route() -> Response:
            obstacle = api.unreadable_reply(path, query.decode("latin-1"))
            incoming = Incoming(content, api, caller, api.model_in(path), obstacle)
            rounds = await run_in_threadpool(Rounds, incoming, self._lists, self._hidden)
            if obstacle:
                kept = end_to_end(headers, b"content-length", b"content-encoding")
                passed = await self._pass_on("POST", target, kept, rounds.content, cleanup)
                passed.raw_headers += rounds.headers()
                return passed
            exchange = Exchange(rounds, self._upstream, self._usage, target, end_to_end(headers, b"content-encoding"))
            cleanup.push_async_callback(exchange.close)
            return await exchange.respond()

        return await _while_connected(request.receive, route)

    async def _pass_on(
        self, method: str, target: bytes, headers: RawHeaders, content: Content, cleanup: AsyncExitStack
    ) -> Response:
        answer = await self._upstream.send(method, target, headers, content)
        cleanup.push_async_callback(answer.aclose)
        passed = StreamingResponse(answer.aiter_raw(), answer.status_code)
        passed.raw_headers = end_to_end(answer.headers.raw)
        return passed

    async def _stored(self, request: Request, caller: bytes) -> Response | None:
        """A stored response that took several rounds, as the app was shown it. None for any other request."""
        path, query = request.scope["raw_path"], request.scope["query_string"]
        for api in PROXIED_APIS:
            if (id := api.stored_response_id(path.decode("latin-1"))) and (hidden := self._hidden.stored(caller, id)):
                target = path.removesuffix(id.encode()) + quote(str(hidden.response_id), safe="").encode()
                headers = end_to_end(request.scope["headers"], b"accept-encoding")
                answer = await self._upstream.send("GET", target + (b"?" + query if query else b""), headers, None)
                content = await answer.aread()
                if answer.is_success and (stored := json_object(content)):
                    content = write_json(api.with_reply(stored, id, hidden.reply or []))
                shown = Response(content, answer.status_code)
                shown.raw_headers += end_to_end(answer.headers.raw, b"content-length", b"content-encoding")
                return shown
        return None

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self._upstream.close()
        if self._usage:
            self._usage.close()
        await send({"type": "lifespan.shutdown.complete"})


async def _passed_on(request: Request) -> tuple[RawHeaders, Content]:
    """The headers and body for another path. Token counts and batches take tools too, so JSON is read first."""
    headers = request.scope["headers"]
    if "content-length" not in request.headers and "transfer-encoding" not in request.headers:
        return end_to_end(headers), None
    if "json" not in request.headers.get("content-type", "json").lower():
        return end_to_end(headers), request.stream()
    raw = await _read(request, MAX_BATCH_BYTES)
    content = await _decompressed(request, raw, MAX_BATCH_BYTES)
    if content is None or (cleaned := await run_in_threadpool(json_without_own_keys, content)) is content:
        return end_to_end(headers), raw
    return end_to_end(headers, b"content-length", b"content-encoding"), cleaned


async def _decompressed(request: Request, raw: bytes, most_bytes: int) -> bytes | None:
    encoding = request.headers.get("content-encoding")
    return await run_in_threadpool(decompressed, raw, encoding, most_bytes) if encoding else raw


async def _read(request: Request, most_bytes: int) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > most_bytes:
            raise LimitError(f"the request is larger than {most_bytes // 2**20} MiB")
        chunks.append(chunk)
    return b"".join(chunks)


async def _while_connected(receive: Receive, work: Callable[[], Awaitable[T]]) -> T | None:
    """An app that hangs up stops the model, as it would without a proxy."""

    async def hung_up() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.ensure_future(work()), asyncio.ensure_future(hung_up())
    try:
        await asyncio.wait((working, watching), return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.wait((working, watching))
    return None if working.cancelled() else working.result()


def _refusal(status: int, message: str) -> Response:
    return _failure(status, {"type": "invalid_request_error", "message": f"toolbudget proxy: {message}"})


def _failure(status: int, error: Json) -> Response:
    """In a shape that the providers' SDKs read."""
    return JSONResponse({"type": "error", "error": error}, status)
