"""Sum up the calls in usage records: how often a tool was ready, and which were searched for or never used."""

from collections import Counter
from dataclasses import dataclass

from toolbudget.budget.calls import is_search_tool
from toolbudget.budget.usage import UsageRecord
from toolbudget.catalog import Catalog

_MOST_SEARCHED = 10


@dataclass(frozen=True)
class SearchedTool:
    name: str
    searched_for: int
    first_calls: int


@dataclass(frozen=True)
class ToolUse:
    calls: int
    first_calls: int
    ready_share: float | None
    """Of each run's first calls of a tool, the share that needed no search."""
    searches: int
    most_searched: tuple[SearchedTool, ...]
    never_used: tuple[str, ...]
    """Of the given tools, or else of those that requests offered."""


class ToolTally:
    """With `tools`, a tool goes by its id under whichever name a model saw it."""

    def __init__(self, tools: Catalog | None) -> None:
        self._tools = tools
        self._called, self._first, self._searched = Counter[str](), Counter[str](), Counter[str]()
        self._offered: set[str] = set()
        self._searches = 0

    def add(self, record: UsageRecord) -> None:
        self._offered.update(record.tool_tokens)
        if not (calls := record.calls):
            return
        self._searches += calls.searches
        if calls.called:
            self._called.update(calls.called)
            self._first.update(first := calls.first)
            self._searched.update(name for name in first if name in calls.searched_for)

    def result(self) -> ToolUse | None:
        """None if no record shows a call or a search."""
        if not (self._called or self._searches):
            return None
        called, first, searched = map(self._by_id, (self._called, self._first, self._searched))
        known = self._tools.by_id if self._tools else self._offered
        used = {*called, *(() if self._tools else (name.rpartition("/")[2] for name in called))}  # less a namespace
        return ToolUse(
            calls=called.total(),
            first_calls=first.total(),
            ready_share=1 - searched.total() / first.total() if first else None,
            searches=self._searches,
            most_searched=tuple(SearchedTool(id, n, first[id]) for id, n in searched.most_common(_MOST_SEARCHED)),
            never_used=tuple(sorted(name for name in known if name not in used and not is_search_tool(name))),
        )

    def _by_id(self, counts: Counter[str]) -> Counter[str]:
        merged: Counter[str] = Counter()
        for name, count in counts.items():
            found = self._tools.look_up(name) if self._tools else []
            merged[found[0].id if len(found) == 1 else name] += count
        return merged
