"""The gateway apart from any transport: its list, its search and its calls."""

import asyncio
import glob
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import cached_property, partial
from operator import is_
from pathlib import Path
from typing import Unpack

import anyio
import anyio.to_thread

from toolbudget.catalog import Catalog, Filter, matches
from toolbudget.conversation.finder import FIND_TOOLS, listed_service, listing, read_queries
from toolbudget.errors import SelectionError, ToolCallError
from toolbudget.gateway.apps import is_only_for_an_app
from toolbudget.gateway.backend import Backend, Timing, outages, with_outages
from toolbudget.gateway.clients import Caller, Clients, Peer
from toolbudget.gateway.listing import Listing
from toolbudget.gateway.pins import ListLevel, Pins
from toolbudget.gateway.reload import ConfiguredServers
from toolbudget.gateway.search import Search
from toolbudget.gateway.servers import any_tool_of
from toolbudget.gateway.surface import (
    CALL_READ_TOOL,
    CALL_TOOL,
    check_call,
    describe_found,
    fixed_tools,
    instructions_block,
    may_call,
    read_call,
    unknown_tool,
    with_needed_first,
)
from toolbudget.gateway.tool_names import ToolNames
from toolbudget.gateway.uris import fits, with_own_uris
from toolbudget.gateway.usage import IDLE_SECONDS, CallLog
from toolbudget.providers.mcp import SCHEMA_KEY
from toolbudget.selection.prepared_catalog import PreparedCatalog
from toolbudget.shared_options import SharedOptions, pins_and_filter, split_options
from toolbudget.tool import Json, Tool

_NEWS_SECONDS = 1.0
_NEW_PINS_SECONDS = 3.0
CLASH_SECONDS = 1.0  # the wait for other servers' lists, which may have the same name or URI
_INDEX_SECONDS = 15.0  # a first run downloads the model, and then it is better to search by words


class Gateway:
    """Use it inside `async with gateway.running()`. With `list_all`, it lists every tool, trimmed to that level."""

    def __init__(
        self,
        config: str | Path,
        *,
        timing: Timing = Timing(),  # noqa: B008  (frozen)
        workspace: Path | None = None,
        usage: Path | None = None,
        list_all: ListLevel | None = None,
        **options: Unpack[SharedOptions],
    ) -> None:
        ranking, others = split_options(options)
        pinned, filter = pins_and_filter(others)
        path = Path(config).expanduser().absolute()
        self.clients = Clients()
        self._servers = ConfiguredServers(
            path, filter, workspace, lambda one: Backend(one, timing, self._on_change, self.clients)
        )
        self._entries, self.backends = self._servers.entries, self._servers.backends
        for pin in pinned:
            if "/" in pin and not self._owners(pin):
                raise SelectionError(f"cannot pin {pin}: the servers are {', '.join(self.backends)}")
        self._usage = CallLog(usage) if usage else None
        self.pins_changed, self.servers_changed = asyncio.Event(), asyncio.Event()
        self.filter, self.timing, self.lists_all = filter, timing, bool(list_all)
        self._recall_names = partial(ToolNames, path, filter)
        self._names = self._recall_names(list(self._entries.values()))
        self._is_edited = False
        self._pins = Pins(pinned, path, list_all, ranking.rewrites)
        self._began = self._edited_at = time.monotonic()
        self._search = Search(self._on_change, **vars(ranking))
        self._has_waited_in_vain = False
        self._prepared = PreparedCatalog(Catalog([]), rewrites=ranking.rewrites)
        self._named = self._prepared
        self._lists: list[list[Tool] | None] | None = None
        self._changed = asyncio.Event()
        self._on_change()

    @cached_property
    def _fixed(self) -> list[Json]:
        """Settled when it is first asked for, since a list that changes would cost clients their cache."""
        return [] if self.lists_all else fixed_tools(self.backends, self._names.tools)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as group:
            group.start_soon(self._servers.run, self._on_edit)
            if not self.lists_all:
                group.start_soon(self._search.run)
            yield
            group.cancel_scope.cancel()

    async def list_tools(self) -> list[Json]:
        """With a search, at once, except for a moment's wait for pins that no earlier run has seen."""
        if self.lists_all:
            await self.started()
            await self.until(lambda: not any(backend.has_news for backend in self.backends.values()), _NEWS_SECONDS)
        due = self._began + _NEW_PINS_SECONDS
        await self.until(lambda: not self._pins.unmatched or self.are_settled(), due - time.monotonic())
        return self._fixed + self._pins.entries

    def schema_of(self, name: str) -> Json | None:
        """A listed tool's, unless it is the gateway's own, which has no argument that goes in a header."""
        return next((tool[SCHEMA_KEY] for tool in self._pins.entries if tool["name"] == name), None)

    async def call(
        self, name: str, arguments: Json | None, caller: Caller, passed_on: Json, client: str | None = None
    ) -> Json:
        """The result of one of the listed tools. `passed_on` joins the parameters of the server's request.

        `client` tells one caller's calls from another's in the usage log.
        """
        if name == FIND_TOOLS and not self.lists_all:
            return {"content": [{"type": "text", "text": await self._find(arguments, caller.peer, client)}]}
        if self.lists_all:
            await self.until(lambda: name in self._pins.tools or self.are_settled(), self.timing.wait)
            if name not in self._pins.tools:
                raise ToolCallError(f"no tool is named {name!r:.100}")
            name, wanted = CALL_TOOL, self._pins.tools[name].id
        elif name in (CALL_READ_TOOL, CALL_TOOL):
            wanted, arguments = read_call(name, arguments)
        elif name in self._pins.tools:
            wanted = self._pins.tools[name].id
        else:
            raise ToolCallError(f"{name!r:.100} is not a tool of this gateway; pass it as the name to {CALL_TOOL}")
        tool = await self._reach(wanted)
        checked = await self._check(name, tool, with_own_uris(tool.server or "", arguments or {}))
        if self._usage and passed_on.keys() <= {"_meta"}:  # or it carries on a call that asked for more input
            self._usage.add_call(client, tool.id, any(pin.id == tool.id for pin in self._pins.tools.values()))
        params = passed_on | {"name": tool.name, "arguments": checked}
        if not (backend := self.backends.get(tool.server or "")):
            raise ToolCallError(f"{tool.id} was not called, since its server has been taken out of the config")
        result = await backend.call(tool, params, caller)
        needs_no_search = name not in (CALL_READ_TOOL, CALL_TOOL)
        is_last_round = result.get("resultType") != "input_required" and isinstance(result.get("content"), list)
        if needs_no_search and is_last_round and (new := self._new_instructions(caller.peer, [backend.name])):
            result["content"].append(instructions_block(new))
        return result

    async def settle(self) -> None:
        """Wait until every server is up or has failed, and their tools are indexed."""
        await self.until(lambda: self.are_settled() and (self.lists_all or self._search.is_current), None)
        if self.filter != Filter():  # a pattern may be meant for one of these
            await self.read_lists("prompts", "resources")

    async def started(self) -> None:
        """Wait for the servers, but only just after the start or an edit, so that one that hangs costs one wait."""
        await self.until(self.are_settled, self._seconds_to_start())

    async def read_lists(
        self, *kinds: str, again: bool = False, seconds: float | None = None, servers: list[str] | None = None
    ) -> None:
        """Wait for the servers' lists of prompts or resources. One that is late keeps what it last had."""
        listings = (one for one in self._listings(*kinds) if servers is None or one.server in servers)
        awaited = [one for one in listings if one.want(again, seconds)]
        await self.until(lambda: not any(one.is_due for one in awaited), seconds or self.timing.wait)

    async def look_for(self, kind: str, is_found: Callable[[], bool]) -> None:
        """Read each server's list once it is up. When one has the entry, a server that hangs costs only a moment."""
        awaited: set[Listing] = set()

        def are_read() -> bool:
            awaited.update([one for one in self._listings(kind) if one not in awaited and one.want(again=True)])
            return not any(one.is_due for one in awaited)

        await self.until(lambda: (are_read() and self.are_settled()) or is_found(), self._seconds_to_start())
        await self.until(lambda: are_read() or is_found(), self.timing.wait)
        if is_found():
            await self.until(lambda: are_read() and self.are_settled(), CLASH_SECONDS)

    def instructions(self) -> dict[str, str]:
        """By server, but for those whose tools are all filtered out."""
        shown = (one for one in self.backends.values() if not one.tools or any(map(self._allows, one.tools)))
        return {one.name: one.relay.instructions for one in shown if one.relay.instructions}

    def tools_of(self, server: str) -> list[Tool]:
        return [tool for tool in self._prepared.catalog.tools if tool.server == server]

    def mistakes(self) -> list[str]:
        """Pins and filters that match nothing, which is known only when the servers have listed their tools."""
        tools = [tool for backend in self.backends.values() for tool in backend.tools or ()]
        tools += [any_tool_of(server) for server in self._servers.left_out]
        for backend in self.backends.values():
            tools += (one for listed in backend.relay.listings for one in listed.as_tools())
        patterns = [one for one in (*self.filter.include, *self.filter.exclude) if not self._fits_a_template(one)]
        return [
            *(f"cannot pin {name}: {reason}" for name, reason in self._pins.unmatched.items()),
            *(f"the filter {one!r} matches no tool" for one in patterns if not any(matches(t, one) for t in tools)),
            *([f"tools are searched by their words alone: {self._search.error}"] if self._search.error else []),
        ]

    def _fits_a_template(self, pattern: str) -> bool:
        """Whether it may be for some of the resources that a template gives."""
        templates = ((name, one) for name, backend in self.backends.items() for one in backend.relay.templates.entries)
        return any(fits(pattern.removeprefix(f"{server}/"), template) for server, template in templates)

    async def _find(self, arguments: Json | None, peer: Peer, client: str | None) -> str:
        search, backends, phrases = self._search, self.backends.values(), read_queries(arguments)
        search.retry_if_failed()
        for backend in backends:
            backend.hurry_if_signed_in()
        await self.until(self.are_settled, self.timing.wait)
        await self.until(lambda: not any(backend.has_news for backend in backends), _NEWS_SECONDS)
        if search.works or not self._has_waited_in_vain:
            await self.until(lambda: search.is_current, _INDEX_SECONDS)
            self._has_waited_in_vain = not search.works
        reason = search.error or "the search model is still loading"
        warning = None if search.works else f"Only exact words were matched, so try others too. The cause: {reason}"
        missing = {backend.name: backend.trouble for backend in backends if backend.trouble}
        if search.works and not search.is_current:
            unknown = (name for name in self.backends if self.tools_of(name) and not search.knows(name))
            missing = dict.fromkeys(unknown, "its tools are still being indexed") | missing
        hidden = Filter(exclude=tuple(f"server:{glob.escape(name)}" for name in missing)) if missing else None
        found, first = await search.find(phrases, hidden)
        catalog = self._prepared.catalog
        page = listing([tool for tool in catalog.tools if tool.server not in missing], arguments)
        ids = with_needed_first(found, first)
        if self._usage:
            self._usage.add_search(client, ids)
        shown = (catalog.by_id[id].server or "" for id in ids if id in catalog.by_id)
        instructions = self._new_instructions(peer, shown, listed_service(arguments))
        # In a thread, since it trims each schema.
        return await anyio.to_thread.run_sync(
            describe_found, self._prepared, found, first, page, missing, warning, instructions
        )

    def _new_instructions(self, peer: Peer, servers: Iterable[str], listed: str | None = None) -> dict[str, str]:
        """A client outlives its conversations, so they are given again after a long pause, or with a server's list."""
        now, said = time.monotonic(), self.instructions()
        if now - peer.active_at > IDLE_SECONDS:
            peer.instructed.clear()
        new = {name: said[name] for name in servers if name in said and said[name] != peer.instructed.get(name)}
        new |= {name: text for name, text in said.items() if name.lower() == listed}
        peer.active_at, peer.instructed = now, peer.instructed | new
        return new

    async def _check(self, name: str, tool: Tool, arguments: Json) -> Json:
        if self._prepared.is_plainly_valid(tool.id, arguments) and may_call(name, tool):
            return arguments
        # A thread of its own: in the shared pool, a burst of slow checks would hold up every other call and search.
        return await anyio.to_thread.run_sync(
            check_call, self._prepared, name, tool, arguments, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
        )

    async def _reach(self, name: str) -> Tool:
        """The tool that `name` means, once its server can take a call."""
        tool = self._prepared.catalog.by_id.get(name)
        if tool and not (owner := self.backends[tool.server or ""]).trouble and not owner.has_news:
            return tool
        # An id needs only its own server. Whether a bare name is unique depends on them all.
        owners = self._owners(name)
        for backend in owners:
            backend.hurry()
        backends = owners or list(self.backends.values())
        await self.until(lambda: not any(backend.is_coming for backend in backends), self.timing.wait)
        await self.until(lambda: not any(backend.has_news for backend in backends), _NEWS_SECONDS)
        found = [tool for tool in self._prepared.catalog.look_up(name) if not owners or tool.id == name]
        if len(found) > 1:
            raise ToolCallError(f"{name!r:.100} is ambiguous; use one of {', '.join(tool.id for tool in found[:10])}")
        concerned = [self.backends[found[0].server or ""]] if found else backends
        missing = outages(concerned)
        if found and not missing:
            return found[0]
        if found or (owners and missing):
            raise ToolCallError(f"{name:.100} was not called, since {missing}")
        raise ToolCallError(with_outages(unknown_tool(name, self._prepared.catalog), concerned))

    def _allows(self, tool: Tool) -> bool:
        is_offered = self._entries[tool.server or ""].offers(tool.name) and not is_only_for_an_app(tool)
        return is_offered and self.filter.allows(tool)

    def _owners(self, id: str) -> list[Backend]:
        return [backend for name, backend in self.backends.items() if id.startswith(f"{name}/")]

    def _listings(self, *kinds: str) -> list[Listing]:
        return [one for backend in self.backends.values() for one in backend.relay.listings if one.kind in kinds]

    def _seconds_to_start(self) -> float:
        return self._edited_at + self.timing.wait - time.monotonic()

    def are_settled(self) -> bool:
        return not any(backend.is_coming for backend in self.backends.values())

    async def until(self, is_met: Callable[[], bool], seconds: float | None) -> None:
        with anyio.move_on_after(seconds):
            while not is_met():
                await self._changed.wait()

    def _on_edit(self) -> None:
        self._names, self._lists, self._is_edited = self._recall_names(list(self._entries.values())), None, True
        self._edited_at = time.monotonic()
        self.servers_changed.set()
        self._on_change()

    def _on_change(self) -> None:
        lists = [backend.tools for backend in self.backends.values()]
        if self._lists is None or not all(map(is_, lists, self._lists)):  # a backend keeps a list that is unchanged
            self._lists = lists
            unlisted = {name for name, backend in self.backends.items() if backend.tools is None}
            listed = {tool.id: tool for tools in lists for tool in tools or () if self._allows(tool)}
            recalled = [tool for tool in self._pins.remembered if tool.server in unlisted and self._allows(tool)]
            # Tools that the filter refuses stop here, so no search, pin or call can reach them.
            catalog = Catalog([*listed.values(), *recalled])
            self._prepared = PreparedCatalog(catalog, previous=self._prepared, rewrites=self._prepared.rewrites)
            if (len(unlisted) < len(lists) or self._is_edited) and not self.lists_all:
                self._search.follow(tuple(listed.values()))
            if self._pins.match(self._prepared.catalog):
                self.pins_changed.set()
        if self.are_settled() and self._named is not self._prepared:
            self._named = self._prepared
            self._names.update(self._prepared.catalog.tools)
            if self._is_edited and (listed_before := vars(self).pop("_fixed", None)) and listed_before != self._fixed:
                self.pins_changed.set()
            self._is_edited = False
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()
