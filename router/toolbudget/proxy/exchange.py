"""Carry one routed request to the upstream and its answer back, whole or as a stream."""

import json
import logging
import time
from collections.abc import AsyncIterator
from urllib.parse import quote

import httpx2
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from toolbudget.providers.sse import Event, read_events
from toolbudget.providers.values import write_json
from toolbudget.proxy.rounds import Rounds
from toolbudget.proxy.upstream import RawHeaders, Upstream, end_to_end
from toolbudget.proxy.usage import UpstreamCall, UsageLog
from toolbudget.tool import Json

_SHAPE_FAULTS = (LookupError, TypeError, AttributeError, ValueError)
_log = logging.getLogger("toolbudget")


class Exchange:
    def __init__(
        self, rounds: Rounds, upstream: Upstream, usage: UsageLog | None, target: bytes, headers: RawHeaders
    ) -> None:
        self._rounds, self._merger, self._upstream, self._usage = rounds, rounds.merger, upstream, usage
        self._target = target
        self._headers = [*end_to_end(headers, b"content-length", b"accept-encoding"), (b"accept-encoding", b"gzip")]
        self._answer: httpx2.Response | None = None
        self._started = 0.0
        self._is_streaming = False
        self._call: UpstreamCall | None = None

    async def respond(self) -> Response:
        answer = await self._send()
        self._rounds.is_streamed = answer.headers.get("content-type", "").startswith("text/event-stream")
        if answer.is_success and self._rounds.is_streamed:
            return self._like(answer, StreamingResponse(self._stream(answer), answer.status_code))
        while True:
            content = await answer.aread()
            response = json_object(content) if answer.is_success else None
            if response is None or not await self._continues(response):
                break
            answer = await self._send()
        if response is not None and self._rounds.hides_calls:
            try:
                shown = self._merger.shown_whole(response)
                content = content if shown is response else write_json(shown)
            except _SHAPE_FAULTS:
                _log.warning("a response of an unknown shape is passed on as it is")
        return self._like(answer, Response(content, answer.status_code))

    async def close(self) -> None:
        if self._is_streaming:  # it was cut short, but the request was still sent and billed
            self._note_call(self._merger.response)
        self._record_call()
        await self._close_answer()

    def _note_call(self, response: Json) -> None:
        self._is_streaming = False
        rounds, seconds = self._rounds, time.perf_counter() - self._started
        if rounds.sent:
            self._call = UpstreamCall(rounds.sent, rounds.turn, rounds.model, rounds.is_excluded, response, seconds)

    def _record_call(self) -> None:
        """Only once the app has the end of the response, since counting would take the interpreter from it."""
        if self._usage and self._call:
            self._usage.add(self._call)
        self._call = None

    async def _close_answer(self) -> None:
        if self._answer:
            await self._answer.aclose()

    async def _send(self) -> httpx2.Response:
        self._record_call()
        while True:
            await self._close_answer()
            self._started = time.perf_counter()
            self._answer = answer = await self._upstream.send("POST", self._target, self._headers, self._rounds.content)
            self._headers = end_to_end(self._headers, b"idempotency-key")  # any further request is another one
            if answer.status_code != httpx2.codes.BAD_REQUEST or not await self._recover_from_400(await answer.aread()):
                return answer

    async def _recover_from_400(self, refusal: bytes) -> bool:
        if not (id := self._rounds.response_with_pending_searches(refusal)):
            return await run_in_threadpool(self._rounds.retries, refusal)
        path, mark, query = self._target.partition(b"?")
        target = path.rstrip(b"/") + b"/" + quote(id, safe="").encode() + mark + query
        answer = await self._upstream.send("GET", target, self._headers, None)
        stored = json_object(await answer.aread())
        return bool(stored and await run_in_threadpool(self._rounds.answer_pending_searches, stored))

    async def _continues(self, response: Json) -> bool:
        rounds = self._rounds
        self._note_call(response)
        try:
            return rounds.hides_calls and await run_in_threadpool(rounds.continues, response)
        except _SHAPE_FAULTS:
            return False

    async def _stream(self, answer: httpx2.Response) -> AsyncIterator[bytes]:
        merger = self._merger
        try:
            while True:
                self._is_streaming = True
                async for event in (events := read_events(answer.aiter_bytes())):
                    if shown := self._feed(event):
                        yield shown
                    if merger.is_over:
                        break
                # What was hidden is kept before the app learns of the end, since it may ask again at once.
                if not await self._continues(merger.response):
                    yield b"".join(merger.closing())
                    self._record_call()
                    async for event in events:
                        yield event.raw
                    return
                async for _ in events:  # so that the connection can be used again
                    pass
                answer = await self._send()
                if not answer.is_success:
                    yield merger.failure(_error_in(await answer.aread(), answer.status_code))
                    return
        except httpx2.HTTPError as error:
            yield merger.failure(unreachable(error))

    def _feed(self, event: Event) -> bytes:
        try:
            return b"".join(self._merger.feed(event))
        except _SHAPE_FAULTS:
            return event.raw

    def _like(self, answer: httpx2.Response, response: Response) -> Response:
        theirs = end_to_end(answer.headers.raw, b"content-length", b"content-encoding")
        response.raw_headers += (*theirs, *self._rounds.headers())
        return response


def unreachable(error: httpx2.HTTPError) -> Json:
    # A protocol error on our side may quote a header, and so a key.
    detail = "" if isinstance(error, httpx2.LocalProtocolError) else str(error)
    return {
        "type": "api_error",
        "message": f"toolbudget proxy: the upstream failed: {type(error).__name__} {detail}".strip(),
    }


def _error_in(content: bytes, status: int) -> Json:
    error = (json_object(content) or {}).get("error")
    return error if isinstance(error, dict) else {"type": "api_error", "message": f"the upstream answered {status}"}


def json_object(content: bytes) -> Json | None:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
