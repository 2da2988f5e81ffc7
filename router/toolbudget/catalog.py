"""A list of tools, looked up by id, name or filter."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import count
from operator import attrgetter

from toolbudget.columns import Columns
from toolbudget.effects import is_destructive, is_read_only
from toolbudget.errors import InputError, SelectionError
from toolbudget.formats.names import implied_id, is_valid_name, name_tools, server_of
from toolbudget.providers.table import FORMATS, get_format
from toolbudget.providers.tool_format import NameRule
from toolbudget.tool import Tool

EFFECT_PATTERNS = {"is:read-only": is_read_only, "is:destructive": is_destructive}
_ID, _NAME = attrgetter("id"), attrgetter("name")
_TOKEN = re.compile(r"\w(?:[\w./:-]*\w)?")
_IDENTIFIER = re.compile(r"\w[_./:-]\w|[a-z0-9][A-Z]")
# Each run is tried once, and never given back: a pasted rule of dashes would else take cubic time.
_POINTED_AT = re.compile(
    r"`([\w./:-]++)(?:\(\))?`"
    r"|(?<![\w-])-*+([\w-]++)(?:\(\)|[\"']? tool\b)"
    r"|^\W*+(?:[Uu]se |[Cc]all )?([\w-]++)\W*+$"
)


@dataclass(frozen=True)
class Filter:
    """Which tools a caller may see, for `within=`. Exclusion wins.

    A pattern is `server:GLOB`, `tag:GLOB`, `is:read-only`, `is:destructive`, or a glob on the id, name, server or tags.

    Args:
        include: Only tools that match one of these patterns; with none, all tools.
        exclude: Never a tool that matches one of these.

    Example:
        >>> Filter(include=("server:billing",), exclude=("refund_*",)).allows(Tool("refund_payment", server="billing"))
        False
    """

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("include", "exclude"):
            object.__setattr__(self, name, names_or_patterns(getattr(self, name) or None))
        for pattern in (*self.include, *self.exclude):  # permissions need not match a tool, so a typo would go unseen
            if pattern.startswith("is:") and pattern not in EFFECT_PATTERNS:
                raise SelectionError(f"the filter {pattern!r:.100} is no glob, nor {' or '.join(EFFECT_PATTERNS)}")

    def allows(self, tool: Tool) -> bool:
        included = not self.include or any(matches(tool, pattern) for pattern in self.include)
        return included and not any(matches(tool, pattern) for pattern in self.exclude)


class SharedFilter(Filter):
    """For many lists at once, so that a pattern need not match in each, and their tools may have no server."""

    def allows(self, tool: Tool) -> bool:
        return not is_filtered_out(tool, self._plain)

    @cached_property
    def _plain(self) -> list[Filter]:
        return [Filter(self.include, self.exclude)]


def names_or_patterns(value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    texts = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"pins and filters must be names or patterns, not {value!r:.80}")
    return texts


def is_filtered_out(tool: Tool, filters: Sequence[Filter]) -> bool:
    """For the tools of a request or a framework, whose server is known only if their name shows it."""
    server, _, name = implied_id(tool.name).partition("/")
    if name and not tool.server:
        tool = replace(tool, server=server, tags=(*tool.tags, name, f"{server}/{name}"))
    elif not tool.server and any(id.partition("/")[2] == tool.name for one in filters for id in one.exclude):
        return True  # by the id that it has in a file
    return not all(one.allows(tool) for one in filters)


def pins_among(pinned: Sequence[str], catalog: "Catalog") -> tuple[str, ...]:
    """The pins that name a tool of a request, as that request names it. Other requests may have the rest."""
    names = []
    for pin in pinned:
        if catalog.look_up(pin):
            names.append(pin)
        elif (bare := pin.partition("/")[2]) in catalog.by_id:
            names.append(bare)
    return tuple(names)


def check_patterns(filters: Iterable[Filter], tools: Sequence[Tool]) -> None:
    own = (one for one in filters if not isinstance(one, SharedFilter))
    for pattern in (pattern for one in own for pattern in (*one.include, *one.exclude)):
        if pattern not in EFFECT_PATTERNS and not any(matches(tool, pattern) for tool in tools):
            raise SelectionError(f"the filter {pattern!r:.100} matches no tool, server or tag")


def matches(tool: Tool, pattern: str) -> bool:
    if has_effect := EFFECT_PATTERNS.get(pattern):
        return has_effect(tool)
    kind, _, glob = pattern.partition(":")
    fields: Iterable[str | None]
    if kind in ("server", "tag") and glob:
        fields = (tool.server,) if kind == "server" else tool.tags
    else:
        fields, glob = (tool.id, tool.name, tool.server, *tool.tags), pattern
    return any(text and (text == glob or fnmatchcase(text, glob)) for text in fields)


class _Names:
    def __init__(self, ids: Sequence[str], names: Sequence[str]) -> None:
        self.row_of_id = dict(zip(ids, count()))
        self.last_row = dict(zip(names, count()))
        self.earlier_rows: dict[str, list[int]] = {}
        """Of the names that several tools have."""
        for row, name in enumerate(names):
            if self.last_row[name] != row:
                self.earlier_rows.setdefault(name, []).append(row)
        # The names that models see are worked out on first use.
        self.sent: dict[NameRule, dict[str, str]] = {}
        self.id_of_sent: dict[str, str] | None = None


class Catalog:
    def __init__(self, tools: Sequence[Tool], previous: "Catalog | None" = None) -> None:
        self.tools = tuple(tools)
        self.columns: Columns = Columns(self.tools, previous.columns if previous else None)
        self.ids: tuple[str, ...] = self.columns(_ID)
        self.by_id = dict(zip(self.ids, tools, strict=True))
        names = self.columns(_NAME)
        # A change to what a tool says keeps all that follows from ids and names.
        has_same_ids = previous and (previous.ids, previous.columns(_NAME)) == (self.ids, names)
        self._names: _Names = previous._names if previous and has_same_ids else _Names(self.ids, names)
        self.row_of: dict[str, int] = self._names.row_of_id

    def names(self, format: str) -> dict[str, str]:
        """The name that a model sees in `format`, by id."""
        rule = get_format(format).tool_names
        if rule not in self._names.sent:
            self._names.sent[rule] = name_tools(self.tools, rule)
        return self._names.sent[rule]

    def name_of(self, id: str, format: str) -> str:
        """One entry of `names`, without naming every tool where this one keeps its own."""
        name = self.by_id[id].name
        is_own = name not in self._names.earlier_rows and is_valid_name(name, get_format(format).tool_names)
        return name if is_own else self.names(format)[id]

    def find(self, name: str) -> Tool:
        """The tool that a user means by an id, a unique bare name, or the name that a model saw."""
        found = self.look_up(name)
        if len(found) == 1:
            return found[0]
        if found:
            raise SelectionError(f"{name!r} is ambiguous; use one of {', '.join(tool.id for tool in found[:10])}")
        known = difflib.get_close_matches(name[:100], list(self._names.last_row)[:5_000], n=1, cutoff=0.8)
        raise SelectionError(f"no tool is named {name!r:.100}" + (f"; did you mean {known[0]!r}?" if known else ""))

    def look_up(self, name: str) -> list[Tool]:
        if not isinstance(name, str):
            raise InputError(
                f"expected a tool's name, not {type(name).__name__}; for a call, give its name and arguments"
            )
        # No name that we make has a space, and naming every tool would hold up the first search.
        if name not in self.by_id and name not in self._names.last_row and " " not in name:
            if self._names.id_of_sent is None:
                self._names.id_of_sent = {sent: id for format in FORMATS for id, sent in self.names(format).items()}
            name = self._names.id_of_sent.get(name, name)
        return self._as_typed(name)

    def linked(self, tool: Tool, name: str) -> Tool | None:
        """The tool that one of `tool`'s links means. A bare name is looked for on its own server first."""
        beside = f"{server_of(tool)}/{name}"
        found = [own] if (own := self.by_id.get(beside) or self._serverless.get(beside)) else self._as_typed(name)
        if not found and not tool.server:  # the link may have been written when both had servers
            return self._serverless.get(name) or self._serverless.get(name.partition("/")[2])
        return found[0] if len(found) == 1 else None

    @cached_property
    def _serverless(self) -> dict[str, Tool]:
        """By the id that a name implies, and by its part after the server where that is unique."""
        by_id = {implied_id(tool.name): tool for tool in self.tools if not tool.server}
        uses = Counter(id.rpartition("/")[2] for id in by_id)
        return {name: tool for id, tool in by_id.items() if uses[name := id.rpartition("/")[2]] == 1} | by_id

    def named_in(self, query: str) -> list[list[Tool]]:
        """The tools behind each name in `query`. A plain word such as `search` counts only if it is pointed at."""
        pointed_at = {word for groups in _POINTED_AT.findall(query) for word in groups}
        return [
            tools
            for token in dict.fromkeys(_TOKEN.findall(query))
            if (token in pointed_at or _IDENTIFIER.search(token)) and (tools := self._as_typed(token))
        ]

    def _as_typed(self, name: str) -> list[Tool]:
        if name in self._names.last_row and name not in self.by_id:
            return [self.tools[row] for row in (*self._names.earlier_rows.get(name, ()), self._names.last_row[name])]
        tool = self.by_id.get(name) or self.by_id.get(implied_id(name))
        return [tool] if tool else []
