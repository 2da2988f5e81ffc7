"""A request body in any provider's shape: which one it is, where its parts stand, and how to put new ones back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

from toolbudget.errors import InputError
from toolbudget.formats.history import History
from toolbudget.formats.messages import read_tool_choice
from toolbudget.formats.read import InMemory, format_of, read_tools
from toolbudget.providers.base import Api, Layout, Paths
from toolbudget.providers.parts import ToolChoice
from toolbudget.providers.table import APIS, get_api, paths_of
from toolbudget.providers.tool_format import Format
from toolbudget.providers.values import plain, value_at, with_value, without
from toolbudget.tool import Json, Origin, Tool

_SDK_UNSET = ("NotGiven", "Omit")  # what the OpenAI and Anthropic SDKs take for an argument that is left out
_MODEL_PATHS = paths_of(lambda layout: layout.model)
_REQUEST_KEYS = {
    path.partition(".")[0]
    for path in paths_of(lambda one: (*one.messages, *one.tools, *one.system[:1], *one.previous_response[:1]))
}


@dataclass(frozen=True)
class Request:
    """A view of a body. The body is never edited: each `with_` method gives a new one that shares the rest."""

    body: Json
    api: Api

    @property
    def format(self) -> Format:
        return self.api.format

    @property
    def layout(self) -> Layout:
        return self.api.layout

    @property
    def model(self) -> str | None:
        name = self.get(*_MODEL_PATHS)
        return name if isinstance(name, str) and name else None

    @property
    def system(self) -> Any:
        """The system prompt that stands outside the messages, as text or blocks."""
        system = plain(self.get(*self.layout.system))
        return system.get(self.api.content_key, system) if isinstance(system, dict) else system

    @cached_property
    def messages(self) -> list[Any]:
        """The messages as written. Where the provider takes a lone string, that is the only one."""
        return self._list(self.layout.messages)

    @cached_property
    def history(self) -> History:
        return History(self.messages)

    @property
    def tool_choice(self) -> ToolChoice:
        return read_tool_choice(self.get(*self.layout.tool_choice))

    @property
    def output_limit(self) -> int | None:
        limit = self.get(*self.layout.output_limit)
        if limit is not None and (type(limit) is not int or limit < 0):
            raise InputError(f"{self._path(self.layout.output_limit)}: expected a count of tokens, found {limit!r:.40}")
        return limit

    @cached_property
    def tools(self) -> list[Tool]:
        """The function tools that the model sees, which are the ones to route."""
        origin = Origin(InMemory(self._path(self.layout.tools)), ())
        routable = ((at, entry) for at, entry in enumerate(self.tool_entries) if self._is_routable(entry))
        return [tool for at, entry in routable for tool in read_tools(entry, origin.child(at))]

    @property
    def tool_entries(self) -> list[Any]:
        return self._list(self.layout.tools)

    @property
    def other_tools(self) -> list[Json]:
        """The entries that routing leaves alone: built-in tools, deferred tools and cache points."""
        return [rest for entry in self.tool_entries if (rest := self._unroutable(entry))]

    def get(self, *paths: str) -> Any:
        """The value at the first of these dotted paths that has one."""
        return value_at(self.body, *paths)

    def with_part(self, paths: Paths, value: Any) -> "Request":
        """Put exactly `value` at the one of these paths that the body uses."""
        return replace(self, body=with_value(self.body, self._path(paths), value))

    def with_messages(self, messages: Sequence[Any]) -> "Request":
        return self.with_part(self.layout.messages, [self.as_message(message) for message in messages])

    def with_tool_list(self, entries: Any) -> "Request":
        return self.with_part(self.layout.tools, entries)

    def with_tools(self, tools: Sequence[Json]) -> "Request":
        """Put `tools`, as `write_tools` gives them, in place of the function tools. Other entries stay as they are."""
        entries = self.tool_entries
        first = next((at for at, entry in enumerate(entries) if self._is_routable(entry)), 0)
        kept = entries[:first] + self.api.with_cache_mark(list(filter(self._is_routable, entries)), tools)
        for entry in entries[first:]:
            if (rest := self._unroutable(entry)) and kept[-1:] != [rest]:
                kept.append(rest)
        kept = self.api.finished_list(self.body, kept)
        return self.with_tool_list(kept) if kept else self.without_tools()

    def less_tools(self, is_unwanted: Callable[[Tool], bool]) -> tuple["Request", list[Tool]]:
        """Without these function tools, wherever in the list they stand, and the tools that went.

        With none of them, the request is the same object.
        """
        kept: list[Any] = []
        lost: list[Tool] = []
        for entry in (entries := self.tool_entries):
            lost += (unwanted := list(filter(is_unwanted, self._members(entry))))
            if rest := _less_members(entry, unwanted):
                kept.append(rest)
            elif kept and self._is_routable(kept[-1]):
                kept[-1:] = self.api.with_cache_mark([entry], kept[-1:])
        if kept == entries:
            return self, lost
        return self.with_tool_list(kept) if kept else self.without_tools(), lost

    def less_added_tools(self, is_unwanted: Callable[[Tool], bool]) -> "Request":
        """The same for the tools that its messages bring."""

        def less(entries: list[Any]) -> list[Any]:
            return [rest for entry in entries if (rest := less_members(entry))]

        def less_members(entry: Any) -> Any:
            try:
                return _less_members(entry, filter(is_unwanted, self._members(entry)))
            except InputError:  # it is the provider's to refuse, and must not cost the others their filter
                return entry

        messages = [kept for message in self.messages for kept in self.api.with_added(message, less)]
        return self if messages == self.messages else self.with_messages(messages)

    def with_edited_tools(self, edit: Callable[[Tool, Json], Json]) -> "Request":
        """`edit` gets each function tool, wherever in the list it stands, and gives its definition."""
        entries = [_with_edited_members(entry, self._members(entry), edit) for entry in self.tool_entries]
        return self if entries == self.tool_entries else self.with_tool_list(entries)

    def without_tools(self) -> "Request":
        """Providers refuse an empty list, and settings for tools that are not there."""
        body = self.body
        for path in (*self.layout.tools, *self.layout.tool_choice, *self.layout.tool_settings):
            body = with_value(body, path, None)
        return replace(self, body=body)

    def as_message(self, message: Any) -> Any:
        """A lone string as the user's message that it stands for; anything else as it is."""
        if not isinstance(message, str):
            return message
        return {"role": "user", self.api.content_key: [self.api.text_block(message)]}

    def preceded(self, message: Any, text: str) -> list[Any]:
        """The user's `message` with `text` before it: in the same message, where roles have to alternate."""
        api, message = self.api, self.as_message(message)
        if api.alternates_roles and message.get("role", "user") == "user":
            return [api.with_blocks_first(message, [api.text_block(text)])]
        return [api.text_message("user", text), message]

    def _path(self, paths: Paths) -> str:
        taken = [path for path in paths if self.get(path) is not None]
        beside_others = [path for path in paths if "." in path and path.partition(".")[0] in self.body]
        return (*taken, *beside_others, *paths)[0]

    def _list(self, paths: Paths) -> list[Any]:
        value = plain(self.get(*paths))
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if value is None:
            return []
        if isinstance(value, self.api.lone_items):
            return [value]
        raise InputError(f"{self._path(paths)}: expected a list, found {type(value).__name__} {value!r:.40}")

    def _members(self, entry: Any) -> Iterable[Tool]:
        """Of an entry, which may be one tool, a namespace of them, or a list of declarations."""
        if not isinstance(entry, dict) or not (format_of(entry) or entry.keys() & {"tools", *self.format.declared_in}):
            return ()
        return read_tools(entry, server=entry.get("name") if "tools" in entry else None)

    def _is_routable(self, entry: object) -> bool:
        """A malformed entry is routable, so that reading it says what is wrong with it."""
        if not isinstance(entry, dict) or entry.keys() & self.format.declared_in:
            return True
        if self.api.is_set_aside(entry):
            return False
        return format_of(entry) is not None or not entry

    def _unroutable(self, entry: Any) -> Json:
        """What routing leaves of an entry: Gemini may declare functions and built-in tools in the same one."""
        if isinstance(entry, dict) and entry.keys() & (declarations := self.format.declared_in):
            return {key: value for key, value in entry.items() if key not in declarations and value is not None}
        return {} if self._is_routable(entry) else dict(entry)


def _less_members(entry: Any, tools: Iterable[Tool]) -> Any:
    unwanted = {tool.origin.pointer for tool in tools if tool.origin}
    if not unwanted or () in unwanted:
        return None if unwanted else entry
    key = str(min(unwanted)[0])
    members = [member for at, member in enumerate(entry[key]) if (key, at) not in unwanted]
    return entry | {key: members} if members else key != "tools" and without(entry, key)


def _with_edited_members(entry: Any, members: Iterable[Tool], edit: Callable[[Tool, Json], Json]) -> Any:
    for tool in members:
        match tool.origin and tool.origin.pointer:
            case ():
                return edit(tool, entry)
            case (key, int(at)):
                entry = entry | {key: [*entry[key][:at], edit(tool, entry[key][at]), *entry[key][at + 1 :]]}
    return entry


def read_request(body: object, format: str | None = None) -> Request:
    """View `body` in the named format, or else in the one that its shape shows."""
    body = plain(body)
    if not isinstance(body, dict):
        raise InputError(f"expected a request body, which is an object; found {type(body).__name__}")
    if unset := [key for key, value in body.items() if type(value).__name__ in _SDK_UNSET]:
        body = without(body, *unset)
    return Request(body, _detect(body) if format is None else get_api(format))


def turns_in(value: Any) -> list[Any] | None:
    """The messages of a saved request in any provider's shape, or of a bare list of them."""
    if isinstance(value, dict):
        value = value_at(value, *paths_of(lambda layout: layout.messages))
    return value if isinstance(value, list) else None


def _detect(body: Json) -> Api:
    """Several APIs share keys, so the surest sign of any of them counts before the next surest."""
    if _REQUEST_KEYS.isdisjoint(body):
        raise InputError(f"expected a request with messages, input or contents; found keys {list(body)[:8]}")
    apis = list(APIS.values())
    stages = zip_longest(*(api.signs(body) for api in apis))
    return next((api for signs in stages for api, sign in zip(apis, signs, strict=True) if sign), apis[0])
