"""Every tool that can be sent: its cost, its form for each provider, and the way back from a call."""

from collections.abc import Sequence
from typing import NamedTuple

from toolbudget.catalog import Catalog
from toolbudget.formats.providers import get_format
from toolbudget.formats.write import Prepared
from toolbudget.selection.offer import Offer
from toolbudget.tokens.counter import Counter
from toolbudget.tool import Json, Tool


class Call(NamedTuple):
    tool: Tool
    arguments: Json


class Shelf:
    def __init__(self, tools: Sequence[Tool], previous: "Shelf | None" = None) -> None:
        self.catalog = Catalog(tools)
        kept = list(previous._offers.items()) if previous else []
        self._offers: dict[str, Offer] = {
            id: offer for id, offer in kept if (tool := self.catalog.by_id.get(id)) is offer.tool or tool == offer.tool
        }

    def tokens(self, id: str, counter: Counter, level: str = "lossless") -> int:
        # Names differ little between providers, so count under the strictest one's.
        return self._offer(id).tokens(level, counter, self.catalog.names("openai")[id])

    def prepared(self, id: str, format: str, level: str = "lossless") -> Prepared:
        """The tool trimmed, named and repaired for a provider."""
        return self._offer(id).prepared(level, get_format(format), self.catalog.names(format)[id])

    def resolve(self, tool: Tool, arguments: Json | str | None) -> Call:
        return Call(tool, self._offer(tool.id).check(arguments))

    def _offer(self, id: str) -> Offer:
        if id not in self._offers:
            self._offers[id] = Offer(self.catalog.by_id[id])
        return self._offers[id]
