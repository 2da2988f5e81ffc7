"""Route the tools that a request brings with it."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from toolbudget.catalog import Filter, is_filtered_out
from toolbudget.conversation.planner import SendAll
from toolbudget.conversation.rewriting import RequestWriter
from toolbudget.conversation.tools import RequestTools
from toolbudget.conversation.turn import Turn
from toolbudget.effects import ends_run
from toolbudget.errors import SelectionError
from toolbudget.formats.own_keys import without_own_keys
from toolbudget.formats.read import read_tools
from toolbudget.formats.request import Request
from toolbudget.formats.write import write_entry
from toolbudget.lint.rewrite.file import Rewrites
from toolbudget.providers.parts import ModelCall
from toolbudget.providers.values import plain, write_json
from toolbudget.router.options import RouterSettings
from toolbudget.router.tool_lists import CachedToolList, tool_list
from toolbudget.shared_options import RankingOptions
from toolbudget.sources.document import check_parsed_nesting
from toolbudget.tool import Json, Tool

_APP_CHANGES_TOOLS = "the app adds or removes some of them in its messages"


class SortedList:
    """A request's list, sorted into what is routed, what is always sent, and what is left where it is."""

    def __init__(self, request: Request, filters: Sequence[Filter], rewrites: Rewrites) -> None:
        api, written = request.api, request.get(*request.layout.tools)
        check_parsed_nesting(written, "tools")
        request, lost = request.less_tools(lambda tool: is_filtered_out(tool, filters)) if filters else (request, [])
        self.filtered_out = {tool.id for tool in lost}
        self.entries = without_own_keys(rewrites.apply_to_request(request).get(*request.layout.tools), is_tool=True)
        self.is_changed = self.entries is not written
        functions = [(tool, ("", tool.name), entry) for tool, entry in function_entries(request)]
        rest = []
        for entry in api.ungrouped(request.tool_entries):
            if member := api.group_member(entry):
                (tool,) = read_tools(member[1])
                entry = without_own_keys(entry, is_tool=True)
                functions.append((replace(tool, server=member[0]), (member[0], tool.name), entry))
            else:
                rest.append(entry)
        functions = [(tool, name, rewrites.apply_to_entry(tool, entry)) for tool, name, entry in functions]
        self.has_groups = any(group for _, (group, _), _ in functions)
        self.rest = rewrites.apply_to_request(request.with_tool_list(rest))
        # A call could not say which of two tools of one name it means, and the provider has its own rule for them.
        uses = Counter(name for _, name, _ in functions)
        self.routed = [(tool, entry) for tool, name, entry in functions if uses[name] == 1]
        self.namesakes = [(tool, entry) for tool, name, entry in functions if uses[name] > 1]


class OwnTools:
    """One tool list, read and indexed once for all the requests that bring it."""

    def __init__(self, own: SortedList, listed: CachedToolList, settings: RouterSettings, may_retry: bool) -> None:
        self._entries, self.is_changed, api = own.entries, own.is_changed, own.rest.api
        self.filters = settings.filters
        self.filtered_out = own.filtered_out - {tool.id for tool, _ in (*own.routed, *own.namesakes)}
        taken = [*(str(entry.get("name")) for entry in own.rest.other_tools), *(one.name for one, _ in own.namesakes)]
        self.all_tools = tools = RequestTools(listed, settings, {tool.id: entry for tool, entry in own.routed}, taken)
        self._has_final_tool = bool(tools.pinned) or any(ends_run(tool) for tool, _ in own.namesakes)
        tools.pinned += [one.id for one, entry in own.routed if api.is_called_by_code(entry)]
        self._writer = RequestWriter(tools, settings, own.namesakes, may_retry, edits_messages=not own.has_groups)
        place = api.format.wrap([write_entry(Tool(tools.finder_name), api.format)])
        self._places = own.rest.with_tools(place).get(*api.layout.tools)
        self._can_send_all = len(own.routed) + len(own.namesakes) <= (api.format.max_tools or float("inf"))
        self._has_allow_lists = self._has_stored_changes = False

    def prepare(
        self, request: Request, model: str | None = None, forget_thinking: bool = False, edits_messages: bool = True
    ) -> Turn:
        request = self._with_allowed_choice(request)
        if (names := request.tool_choice.names) and self.filtered_out.issuperset(names):
            raise SelectionError(f"tool_choice names {names[0]:.100}, which a filter excludes")
        writer = self._writer if edits_messages else replace(self._writer, edits_messages=False)
        turn = writer.prepare(
            request.with_tool_list(self._places), model, forget_thinking, self._must_send_all(request)
        )
        if turn.plan.whole:
            turn.request = self.put_in(turn.request)
        return turn

    def put_in(self, request: Request) -> Request:
        """The whole list, less our own keys and the tools that are filtered out."""
        request = self._with_allowed_choice(request)
        return (
            request.without_tools() if self.is_changed and not self._entries else request.with_tool_list(self._entries)
        )

    def _with_allowed_choice(self, request: Request) -> Request:
        """A provider refuses a choice of an unlisted tool. Its list is never emptied, which could allow all."""
        names, paths = set(request.tool_choice.names if self.filtered_out else ()), request.layout.tool_choice
        if names.isdisjoint(self.filtered_out) or names <= self.filtered_out:
            return request
        return request.with_part(paths, request.api.without_names(request.get(*paths), names & self.filtered_out))

    def is_excluded(self, request: Request, call: ModelCall) -> bool:
        """Whether the app declared the tool, in its list or in a message, and a filter excludes it."""
        if self.all_tools.id_of(call.qualified_name):
            return False
        added = (entry for message in request.messages for entry in request.api.added_entries(message))
        later = (tool for entry in added if entry.get("name") == call.name for tool in read_tools(entry))
        is_listed = any(call.qualified_name in (id, id.rpartition("/")[2]) for id in self.filtered_out)
        return is_listed or any(is_filtered_out(tool, self.filters) for tool in later)

    def _must_send_all(self, request: Request) -> SendAll | None:
        if (at := self.all_tools.changed_at(request)) is not None:
            self._has_stored_changes |= request.api.stores_response(request.body)
            return SendAll(_APP_CHANGES_TOOLS, at)
        # A request that continues a stored response does not show the changes that came before.
        if self._has_stored_changes and request.get(*request.layout.previous_response):
            return SendAll(_APP_CHANGES_TOOLS)
        choice = request.tool_choice
        # Such an app narrows the choice from turn to turn, so its requests without a list must match the others.
        self._has_allow_lists |= choice.is_allow_list
        if self._has_allow_lists and self._can_send_all:
            return SendAll("the app narrows them with tool_choice, which keeps the whole list cached")
        if choice.is_required and not choice.names and not self._has_final_tool and self._can_send_all:
            return SendAll("the model must call one, and the one that ends the run is not known; pin it")
        return None


class OwnToolLists:
    """The tool lists of one conversation object or proxy. Their routers are shared, and what it remembers is not."""

    def __init__(
        self, settings: RouterSettings, ranking: RankingOptions | None = None, may_retry: bool = False
    ) -> None:
        self._settings, self._ranking, self._may_retry = settings, ranking or RankingOptions(), may_retry

    def less_excluded_additions(self, request: Request) -> Request:
        filters = self._settings.filters
        return request.less_added_tools(lambda tool: is_filtered_out(tool, filters)) if filters else request

    def of(self, request: Request, written: bytes | None = None) -> OwnTools:
        """`written` is the list as JSON, if the caller has that. A list that was seen before is not parsed again."""
        paths = tuple(path for path in request.layout.tools if request.get(path) is not None)
        as_json = written or write_json(request.get(*paths))
        # Read from a copy, since the app may edit its list for the next request.
        bare, filters, rewrites = Request({}, request.api), self._settings.filters, self._ranking.rewrites
        own = cache(
            lambda: SortedList(bare.with_part(paths or request.layout.tools, json.loads(as_json)), filters, rewrites)
        )
        key = request.format.name, paths, as_json, filters
        listed = tool_list(key, lambda: [tool for tool, _ in own().routed], self._ranking, len(as_json))
        return listed.kept_for(self, lambda: OwnTools(own(), listed, self._settings, self._may_retry))


def function_entries(request: Request) -> Iterator[tuple[Tool, Json]]:
    """Each function tool, with its definition as it was written, less our own keys and any cache mark."""
    api, entries = request.api, request.tool_entries
    for tool in request.tools:
        assert tool.origin
        entry: Any = entries
        for step in tool.origin.pointer:
            entry = plain(entry[step])
        yield tool, api.unmarked(without_own_keys(api.entry_for(request.body, entry), is_tool=True))
