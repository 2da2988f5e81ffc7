"""A server's list of prompts, resources or resource templates. It is read only when a client needs it."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

from mcp import MCPError
from mcp_types.methods import serialize_server_result
from mcp_types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from toolbudget.errors import InputError
from toolbudget.sources.mcp_connection import Connection
from toolbudget.tool import Json, Tool

_log = logging.getLogger("toolbudget")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)")


class Listing:
    """`key` holds the entries in a page, and `id_key` tells them apart. A read is waited for for `patience` seconds."""

    def __init__(self, server: str, method: str, key: str, id_key: str, patience: float) -> None:
        self.server, self.method, self.key, self.id_key = server, method, key, id_key
        self.kind = method.partition("/")[0]
        self.entries: dict[str, Json] = {}
        """By name or URI. They are kept while the server is down."""
        self.is_read = self.is_due = False
        self.is_stale, self._is_offered = True, False
        self._wanted = asyncio.Event()
        self._patience, self._due_at = patience, 0.0

    def want(self, again: bool = False, seconds: float | None = None) -> bool:
        """Have it read, and say whether that is worth waiting for: not if it has been due for `seconds` already."""
        if self._is_offered and (again or self.is_stale):
            if not self.is_due:
                self.is_due, self._due_at = True, time.monotonic()
            self.is_stale = False
            self._wanted.set()
        return self.is_due and time.monotonic() < self._due_at + (seconds or self._patience)

    def attach(self, connection: Connection | None) -> None:
        self._is_offered, self.is_due = bool(connection and self.kind in connection.offers), False
        self._wanted.clear()
        self.is_stale = True

    async def follow(
        self, connection: Connection, on_read: Callable[[], None], announce: Callable[[str], Awaitable[None]]
    ) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            before = self.entries
            try:
                listed = await connection.list_all(self.method, self.key)
                self.entries = {entry[self.id_key]: entry for entry in map(self._mended, listed) if entry}
                self.is_read = True
            except (MCPError, InputError) as error:
                self.is_stale = True
                _log.warning(
                    "server %s keeps its last list of %s: %s", self.server, self.key, connection.explain(error)
                )
            is_late = time.monotonic() > self._due_at + self._patience
            self.is_due, self._due_at = self._wanted.is_set(), time.monotonic()
            on_read()
            if is_late and self.entries != before:  # a client was answered without it
                await announce(self.kind)

    def as_tools(self) -> list[Tool]:
        return [as_tool(self.server, entry["name"], id) for id, entry in self.entries.items()]

    def _mended(self, entry: Any) -> Json | None:
        """One flawed entry would make a client refuse those of every server.

        TypeScript's clients are stricter than Python's: they take no null, and no time without its zone.
        """
        try:
            (read,) = serialize_server_result(self.method, LATEST_HANDSHAKE_VERSION, {self.key: [entry]})[self.key]
        except ValidationError:
            _log.warning("left out one of the %s of server %s, since it is not valid MCP", self.key, self.server)
            return None
        mended: Json = _with_unknown_fields(read, entry)
        if "lastModified" in (hints := read.get("annotations", {})) and not _is_zoned_time(hints["lastModified"]):
            del mended["annotations"]["lastModified"]
        return mended


def _with_unknown_fields(read: Any, sent: Any) -> Any:
    if isinstance(read, dict) and isinstance(sent, dict):
        known = {key: _with_unknown_fields(value, sent.get(key)) for key, value in read.items()}
        return {key: value for key, value in sent.items() if value is not None} | known
    return list(map(_with_unknown_fields, read, sent)) if isinstance(read, list) and isinstance(sent, list) else read


def _is_zoned_time(text: str) -> bool:
    try:
        return bool(_TIME.fullmatch(text) and datetime.fromisoformat(text))
    except ValueError:
        return False


def as_tool(server: str, name: str, *aliases: str) -> Tool:
    """A prompt or a resource as a filter sees it."""
    tags = tuple(tag for alias in aliases for tag in (alias, f"{server}/{alias}"))
    return Tool(name, server=server, tags=tags, format="mcp", extras={"annotations": {"readOnlyHint": True}})
