"""Alert when a section runs well over its share on more than a few of the recent requests."""

import heapq
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from toolbudget.budget.shares import SHARES, Budget
from toolbudget.budget.usage import Tokens, UsageRecord
from toolbudget.errors import InputError
from toolbudget.tool import Json

RECENT_REQUESTS = 1000
TOLERANCE = 0.20
RATE = 0.05
_MOST_TOOLS_REMEMBERED = 50_000


@dataclass(frozen=True)
class Growth:
    """The tool that an `Alert` about the tools names as its likeliest cause.

    Example:
        >>> print(Growth("search", before=200, after=1_400))
        search grew from 200 to 1,400 tokens
    """

    tool: str
    before: int
    """0 for a tool that is new, and equal to `after` where no tool grew and this is the largest."""
    after: int

    def __str__(self) -> str:
        if self.before == self.after:
            return f"the largest tool is {self.tool}, at {self.after:,} tokens"
        change = f"grew from {self.before:,} to" if self.before else "is new, at"
        return f"{self.tool} {change} {self.after:,} tokens"


@dataclass(frozen=True)
class Alert:
    """A section that keeps going over its share of the window.

    Example:
        >>> watch = Watch(Budget(window=1_000))
        >>> body = {"model": "gpt-4.1", "system": "Be brief. " * 100, "messages": []}
        >>> for _ in range(50):
        ...     watch.add(usage_record(body))
        >>> watch.active()[0].section
        'system'
    """

    section: str
    over: int
    """How many of `requests` were more than 20% over the section's share."""
    requests: int
    share: float
    """The section's mean share of the window in those."""
    limit: float
    first_request_id: str
    grew: Growth | None = None
    active: bool = True

    @property
    def message(self) -> str:
        return (
            f"{self.section} was more than {TOLERANCE:.0%} over its {self.limit * 100:g}% share on {self.over:,} of "
            f"{self.requests:,} requests ({self.over / self.requests:.1%}), taking {self.share:.1%} of the window"
            + (f"; {self.grew}" if self.grew else "")
        )

    def to_dict(self) -> Json:
        return asdict(self) | {"message": self.message}


class _Overrun(NamedTuple):
    share: float
    request_id: str
    tools: dict[str, int]


@dataclass
class _Section:
    name: str
    threshold: float
    recent: dict[int, _Overrun] = field(default_factory=dict)
    """By the number of their request."""
    worst: tuple[_Overrun, ...] = ()
    is_worst: bool = False
    """Whether `recent` has passed `worst`. It is copied only before it shrinks, not each time that it grows."""


def shares_of(tokens: Tokens, window: int) -> list[float]:
    """The fraction of the window that each section took, in the order of `SHARES`."""
    used = (tokens.system, tokens.tools, tokens.retrieval, tokens.history, tokens.scratch, tokens.output_actual)
    return [count / window for count in used]


class Watch:
    """Follows the latest records by their time, in memory that does not grow. Not safe to share by threads.

    Args:
        budget: The shares to hold them to.
        recent: How many of the latest requests count.

    Example:
        >>> watch = Watch()
        >>> watch.add(usage_record({"model": "gpt-4.1", "messages": [{"role": "user", "content": "hi"}]}))
        >>> watch.active()
        []
    """

    def __init__(self, budget: Budget | None = None, recent: int = RECENT_REQUESTS) -> None:
        if recent < 1:
            raise InputError(f"the rolling window must hold at least 1 request, not {recent}")
        self._budget, self._recent = budget or Budget(), recent
        # Rounded, so that a share exactly 20% over is not taken for more.
        thresholds = (round(self._budget.share(name).high * (1 + TOLERANCE), 12) for name in SHARES)
        self._sections = list(map(_Section, SHARES, thresholds))
        self._seen, self._newest = 0, 0.0
        self._latest: list[tuple[float, int]] = []
        self._first_sizes: dict[str, int] = {}

    def add(self, record: UsageRecord) -> None:
        """A record whose window is not known has no shares, and is passed over."""
        if window := record.window_under(self._budget):
            self.add_shares(record, shares_of(record.tokens, window))

    def add_shares(self, record: UsageRecord, shares: list[float]) -> None:
        self._seen += 1
        leaving = self._admit(record.timestamp)
        for section, share in zip(self._sections, shares, strict=True):
            lent = record.history_lent / max(1, record.tokens.history) if section.name == "history" else 0
            is_over, recent = share * (1 - lent) > section.threshold, section.recent
            if section.name == "tools" and not self._first_sizes.keys() >= record.tool_tokens.keys():
                self._remember(record.tool_tokens, is_new=is_over and self._seen > 1)
            if leaving in recent:
                if section.is_worst:
                    section.worst, section.is_worst = tuple(recent.values()), False
                del recent[leaving]
            if is_over and leaving != self._seen:
                recent[self._seen] = _Overrun(share, record.request_id, record.tool_tokens)
                if len(recent) > len(section.worst) and _fires(len(recent), self._recent):
                    section.is_worst = True

    def active(self) -> list[Alert]:
        """The alerts that are firing now."""
        return [alert for alert in self.alerts() if alert.active]

    def alerts(self) -> list[Alert]:
        """For each section, the alert that is firing now, or else the worst that has ended."""
        requests = min(self._seen, self._recent)
        alerts = []
        for section in self._sections:
            is_active = _fires(len(section.recent), requests)
            if overruns := tuple(section.recent.values()) if is_active else section.worst:
                share = sum(overrun.share for overrun in overruns) / len(overruns)
                limit = self._budget.share(section.name).high
                grew = self._growth(overruns) if section.name == "tools" else None
                first = overruns[0].request_id
                alerts.append(Alert(section.name, len(overruns), requests, share, limit, first, grew, is_active))
        return alerts

    def _admit(self, made: float | None) -> int:
        """The number of the request that leaves the rolling window, or 0. It may be this one, from an old log."""
        if made is None or made > time.time():  # a clock that is ahead would keep its records the newest for ever
            made = self._newest
        self._newest = max(self._newest, made)
        heapq.heappush(self._latest, (made, self._seen))
        return heapq.heappop(self._latest)[1] if len(self._latest) > self._recent else 0

    def _remember(self, sizes: dict[str, int], is_new: bool) -> None:
        """A tool first seen in an overrun may be its cause, so all of its size counts as growth."""
        if len(self._first_sizes) < _MOST_TOOLS_REMEMBERED:
            for name, tokens in sizes.items():
                self._first_sizes.setdefault(name, 0 if is_new else tokens)

    def _growth(self, overruns: tuple[_Overrun, ...]) -> Growth | None:
        grown: Counter[str] = Counter()
        largest: dict[str, int] = {}
        for overrun in overruns:
            for name, tokens in overrun.tools.items():
                grown[name] += max(0, tokens - self._first_sizes.get(name, 0))
                largest[name] = max(tokens, largest.get(name, 0))
        if not largest:
            return None
        name = max(largest, key=lambda name: (grown[name], largest[name]))
        return Growth(name, min(self._first_sizes.get(name, 0), largest[name]), largest[name])


def find_alerts(
    records: Iterable[UsageRecord], budget: Budget | None = None, recent: int = RECENT_REQUESTS
) -> list[Alert]:
    """The alerts that are firing after `records`, oldest first. Older records tell what size each tool used to be."""
    watch = Watch(budget, recent)
    for record in records:
        watch.add(record)
    return watch.active()


def _fires(over: int, requests: int) -> bool:
    """One request is no trend, however few there have been."""
    return over > 1 and over / requests > RATE
