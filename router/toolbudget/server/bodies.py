"""JSON in and out, with the limits that every endpoint shares."""

import asyncio
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import Receive

from toolbudget.errors import LoadError
from toolbudget.server.settings import MEGABYTE
from toolbudget.sources.document import parse_document
from toolbudget.tool import Json

SMALL_BYTES = 2**15
"""Anything larger is worked on away from the threads that route."""
_SILENCE_SECONDS = 30
_SURROGATES = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_COMPACT = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


class Bodies:
    """Reads request bodies, keeping all those in memory under one limit."""

    def __init__(self, room: int) -> None:
        self._room = room

    @contextmanager
    def holding(self) -> Iterator[bytearray]:
        body = bytearray()
        try:
            yield body
        finally:
            self._room += len(body)

    async def read(self, body: bytearray, receive: Receive, declared: str, limit: int) -> None:
        too_large = HTTPException(413, f"the body is larger than {limit / MEGABYTE:g} MB")
        if declared.isdecimal() and int(declared) > limit:
            raise too_large
        while True:
            try:
                async with asyncio.timeout(_SILENCE_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"no more of the body came for {_SILENCE_SECONDS} seconds") from None
            if message["type"] != "http.request":
                raise HTTPException(400, "the connection closed before the body ended")
            body += (chunk := message.get("body", b""))
            self._room -= len(chunk)
            if len(body) > limit:
                raise too_large
            if self._room < 0 and len(body) > SMALL_BYTES:
                raise HTTPException(429, "too many large requests are in progress")
            if not message.get("more_body"):
                return


async def parse_body(body: bytearray, content_type: str) -> tuple[bytes, list[Any]]:
    """The body as endpoints should see it, and its values: one, or one for each line of JSON Lines."""
    if "json" not in content_type.partition(";")[0].lower():
        raise HTTPException(415, "send the body as JSON, with the header Content-Type: application/json")
    return _parse(body) if len(body) <= SMALL_BYTES else await run_in_threadpool(_parse, body)


def _parse(body: bytearray) -> tuple[bytes, list[Any]]:
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise HTTPException(400, f"the body is not valid UTF-8 at byte {error.start}") from None
    if "\\ud" in text or "\\uD" in text:  # half an emoji, where JavaScript cut a string, cannot be stored or sent on
        text = _SURROGATES.sub(lambda found: "\\ufffd" if found[1] else found[0], text)
    try:
        values = parse_document(text, "body.json").values
    except LoadError as error:
        raise HTTPException(400, str(error)) from None
    return text.encode(), values


def body_values(request: Request) -> list[Any]:
    """The body as the gate parsed it. FastAPI would parse it again on the event loop, which is slow for a large one."""
    values: list[Any] = request.scope["state"].get("values", [])
    if not values:
        raise LoadError("the request needs a JSON body")
    return values


def body_value(request: Request) -> Any:
    first, *rest = body_values(request)
    if rest:
        raise LoadError("the body must be one JSON value")
    return first


def body_rows(request: Request, key: str) -> tuple[list[Any], Json]:
    """A row, a list or JSON Lines of rows, or an object with the rows under `key`; and that object's other keys."""
    match body_values(request):
        case [dict(whole)] if key in whole:
            if not isinstance(whole[key], list):
                raise LoadError(f'"{key}" must be a list')
            return whole[key], whole
        case [list(rows)]:
            return rows, {}
        case rows:
            return rows, {}


def described_body(schema: Json) -> Json:
    """`openapi_extra` for an endpoint that reads its body with the functions above."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def answer(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_COMPACT.encode(value), status, headers, "application/json")


def answer_list(key: str, items: Iterable[Any], rest: Json, headers: Mapping[str, str] | None = None) -> Response:
    """Encoded an item at a time, since one long call of the encoder would hold up every other thread."""
    text = f'{_COMPACT.encode(rest)[:-1]},"{key}":[{",".join(_COMPACT.encode(item) for item in items)}]}}'
    return Response(text, 200, headers, "application/json")
