"""Who follows which of a server's resources. The server sees one subscription to each, renewed when it restarts."""

import asyncio
from collections.abc import Hashable
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup, TaskStatus
from mcp import MCPError
from mcp.server.subscriptions import ResourceUpdated

from toolbudget.gateway.clients import Clients, Peer
from toolbudget.sources.mcp_connection import Connection

_ANSWER_SECONDS = 10.0


class Subscriptions:
    def __init__(self, server: str, clients: Clients) -> None:
        self._clients, self._followers = clients, clients.followers.setdefault(server, {})
        self._streams: dict[str, anyio.CancelScope] = {}
        self._link: tuple[Connection, TaskGroup] | None = None

    async def serve(self, connection: Connection, task_status: TaskStatus[None]) -> None:
        try:
            async with anyio.create_task_group() as group:
                self._link = connection, group
                for uri in self._followers:
                    group.start_soon(self._try, connection, uri, True)
                task_status.started()
                await anyio.sleep_forever()
        finally:
            self._link = None
            self._streams.clear()

    async def add(self, follower: Hashable, uri: str, known_as: str) -> None:
        """Raises the server's own refusal."""
        followers = self._followers.setdefault(uri, {})
        is_first, followers[follower] = not followers, known_as
        try:
            if is_first and self._link:
                await self._subscribe(self._link[0], uri)
        except BaseException:
            self.remove(follower, known_as)
            raise

    def remove(self, follower: Hashable, known_as: str | None = None) -> None:
        """One of its subscriptions, or all."""
        for uri, followers in list(self._followers.items()):
            if follower in followers and known_as in (None, followers[follower]):
                del followers[follower]
                if not followers:
                    del self._followers[uri]
                    if stream := self._streams.pop(uri, None):
                        stream.cancel()
                    elif self._link:
                        self._link[1].start_soon(self._try, self._link[0], uri, False)

    async def tell(self, updated: str) -> None:
        """It may be a part of a resource that is followed."""
        on_streams = set()
        for uri, followers in list(self._followers.items()):
            if updated == uri or updated.startswith((uri.removesuffix("/") + "/", f"{uri}#", f"{uri}?")):
                for follower, known_as in list(followers.items()):
                    if isinstance(follower, Peer):
                        await follower.notify(
                            "notifications/resources/updated", {"uri": known_as + updated[len(uri) :]}
                        )
                    else:
                        on_streams.add(known_as)
        for known_as in on_streams:
            await self._clients.bus.publish(ResourceUpdated(known_as))

    async def _try(self, connection: Connection, uri: str, is_followed: bool) -> None:
        """Unless that has changed meanwhile. Nobody waits for this, so nobody is told of a refusal."""
        with suppress(MCPError), anyio.move_on_after(_ANSWER_SECONDS):
            if is_followed and uri in self._followers:
                await self._subscribe(connection, uri)
            elif not is_followed and uri not in self._followers and not connection.is_modern:
                await connection.request("resources/unsubscribe", {"uri": uri})

    async def _subscribe(self, connection: Connection, uri: str) -> None:
        if not connection.offers.get("resources", {}).get("subscribe"):
            return  # like a resource that never changes
        with anyio.move_on_after(_ANSWER_SECONDS):
            if not connection.is_modern:
                await connection.request("resources/subscribe", {"uri": uri})
            elif self._link:
                self._streams[uri], is_open = anyio.CancelScope(), asyncio.Event()
                self._link[1].start_soon(_listen, connection, uri, self._streams[uri], is_open)
                await is_open.wait()


async def _listen(connection: Connection, uri: str, scope: anyio.CancelScope, is_open: asyncio.Event) -> None:
    with scope:
        await connection.listen([uri], is_open.set)
    is_open.set()
