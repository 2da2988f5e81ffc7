"""What each piece of a request takes from its budget."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from toolbudget.formats.request import Request
from toolbudget.tokens.counter import Counter
from toolbudget.tokens.marks import Marks
from toolbudget.tokens.request import RequestCount, count_with
from toolbudget.tokens.sections import Sections
from toolbudget.tokens.tally import Tally


class Size(NamedTuple):
    tokens: int
    high: float
    """The high end of `tokens`, which is what must fit. It is not rounded, so that many sizes add up true."""


class Meter:
    def __init__(self, request: Request, counter: Counter, model: str | None) -> None:
        self.counter, self.model = counter, model
        self._empty = replace(request, body={})

    def count(self, request: Request) -> RequestCount:
        return count_with(self.counter, request, self.model)

    def messages(self, messages: Sequence[Any], are_past: bool = False) -> Size:
        """What adding these to a request adds to its count."""
        found = Sections(self._empty.with_messages(messages), self.counter, Marks(0), are_past)
        tokens = sum(map(self.counter.weigh, found.tallies.values())) - self.counter.weights.get("request", 0)
        return self._size(tokens, sum(part.allowance for part in found.uncounted))

    def text(self, text: str) -> Size:
        return self._size(self.counter.weigh(Tally([text])))

    def _size(self, tokens: float, allowance: int = 0) -> Size:
        return Size(round(tokens), tokens * (1 + self.counter.margin) + allowance)
