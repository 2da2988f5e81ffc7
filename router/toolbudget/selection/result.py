"""What routing answers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from toolbudget.budget.shares import Share, Status
from toolbudget.errors import ToolCallError
from toolbudget.formats.write import ProviderTool, repair_entries, wrap_entries, write_tools
from toolbudget.lint.trim import TrimLevel
from toolbudget.lint.trim.dedupe import dedupe_tools
from toolbudget.providers.table import get_format
from toolbudget.providers.tool_format import FormatName, Repair
from toolbudget.selection.prepared_catalog import Call, PreparedCatalog
from toolbudget.tokens.models import ModelInfo
from toolbudget.tool import Json

T = TypeVar("T")
Reason = Literal["ranked", "named", "pinned", "forced", "history"]


class Match(NamedTuple):
    """A tool's id, and the estimated chance that it is needed.

    Example:
        >>> Router("schemas/examples").rank("will it rain in Lisbon?")[0].id
        'web/get_forecast'
    """

    id: str
    score: float


class Found(list[T]):
    """The answer to a search, best first.

    Example:
        >>> found = Router("schemas/examples").search(["weather forecast", "tune a piano"])
        >>> found[0].id, list(found.unmatched)
        ('web/get_forecast', ['tune a piano'])
    """

    def __init__(self, best_first: Iterable[T] = (), unmatched: Iterable[str] = ()) -> None:
        super().__init__(best_first)
        self.unmatched = tuple(unmatched)
        """The phrases that no tool fits well. Their nearest tools are listed all the same."""


@dataclass(frozen=True)
class Picked:
    """One tool of a selection: why it is there, and its tokens at the level that it was trimmed to.

    Example:
        >>> picked = Router("schemas/examples").route("will it rain in Lisbon?").selected[0]
        >>> picked.id, picked.reason, picked.trim
        ('web/get_forecast', 'ranked', 'lossless')
    """

    id: str
    score: float
    """The estimated chance that the rest of the turn needs this tool."""
    tokens: int
    reason: Reason
    trim: TrimLevel | Literal["none"]


@dataclass(frozen=True)
class LeftOut:
    """A tool that was wanted and did not fit.

    Example:
        >>> picked = Router("schemas/examples").route("will it rain in Lisbon?", max_tokens=20)
        >>> picked.left_out[0].id
        'web/get_forecast'
    """

    id: str
    tokens: int
    reason: str


@dataclass(frozen=True)
class Cost:
    """The tokens of a request's tools, against the band of the window that they may take.

    Example:
        >>> cost = Router("schemas/examples").route("will it rain in Lisbon?", model="gpt-4.1").cost
        >>> cost.status, cost.saved > 0
        ('under', True)
    """

    tokens: int
    """The picked tools, plus `overhead`."""
    overhead: int
    """What the provider bills once for having tools."""
    model: ModelInfo
    band: Share
    method: str
    error: float
    count_all: Callable[[], int] = field(repr=False, compare=False)

    @property
    def window(self) -> int:
        return self.model.window

    @property
    def share(self) -> float:
        return self.tokens / self.window

    @property
    def status(self) -> Status:
        return self.band.status(self.share)

    @property
    def all_tokens(self) -> int:
        """What every allowed tool would cost untrimmed. Counted on first use."""
        return self.count_all()

    @property
    def saved(self) -> int:
        return self.all_tokens - self.tokens

    @property
    def usd_per_1000(self) -> float | None:
        """US dollars for these tools on 1,000 uncached requests."""
        price = self.model.prices.input
        return None if price is None else round(self.tokens * price / 1000, 4)

    def to_dict(self) -> Json:
        names = ("tokens", "share", "status", "window", "overhead", "all_tokens", "saved", "usd_per_1000")
        return {name: getattr(self, name) for name in (*names, "method", "error")} | {
            "model": self.model.name,
            "window_source": self.model.window_source,
            "band": [self.band.low, self.band.high],
        }


@dataclass(frozen=True)
class Selection:
    """The tools that `Router.route` picked, and what they cost.

    Example:
        >>> picked = Router("schemas/examples").route("will it rain in Lisbon?")
        >>> picked.tools("anthropic")[0]["name"]
        'get_forecast'
        >>> picked.resolve("get_forecast", '{"city": "Lisbon"}').arguments
        {'city': 'Lisbon'}
    """

    selected: tuple[Picked, ...]
    """Best first."""
    left_out: tuple[LeftOut, ...]
    cost: Cost
    confidence: float
    """The chance that the tool for the agent's next call is here."""
    prepared: PreparedCatalog = field(repr=False, compare=False)

    @property
    def ids(self) -> list[str]:
        return [picked.id for picked in self.selected]

    def tools(self, format: FormatName = "openai", *, dedupe: bool = False) -> list[Json]:
        """The value of the request's `tools`; for Bedrock, of `toolConfig.tools`.

        With `dedupe`, text that they repeat is said once. They must then all be sent, and `cost` is an upper bound.
        """
        if dedupe:
            noted = dedupe_tools([prepared.tool for prepared in self._prepared(format)])
            return write_tools([one.tool for one in noted], get_format(format))
        return wrap_entries([prepared.entry() for prepared in self._prepared(format)], get_format(format))

    def repairs(self, format: FormatName = "openai") -> dict[str, tuple[Repair, ...]]:
        """What had to change in each tool for this provider to accept it."""
        prepared = self._prepared(format)
        made = [one.repairs for one in prepared]
        for at, repair in repair_entries([one.entry() for one in prepared], get_format(format)):
            made[at] += (repair,)
        return {id: repairs for id, repairs in zip(self.ids, made, strict=True) if repairs}

    def resolve(self, name: str, arguments: Json | str | None = None) -> Call:
        """Map a model's call back to the original tool and arguments. Only a tool that was offered resolves."""
        offered = [tool for tool in self.prepared.catalog.look_up(name) if tool.id in self.ids]
        if len(offered) != 1:
            raise ToolCallError(f"{name!r:.100} is not one of the tools offered: {', '.join(self.ids) or 'none'}")
        return self.prepared.resolve(offered[0], arguments)

    def to_dict(self, format: FormatName = "openai") -> Json:
        """The answer of `POST /v1/route`."""
        return {
            "selected": [
                vars(picked) | {"name": self.prepared.catalog.name_of(picked.id, format)} for picked in self.selected
            ],
            "tools": self.tools(format),
            "format": format,
            "cost": self.cost.to_dict(),
            "confidence": self.confidence,
            "left_out": [dict(vars(one)) for one in self.left_out],
            "repairs": [
                {"id": id, "kind": repair.kind, "pointer": list(repair.pointer), "message": repair.message}
                for id, repairs in self.repairs(format).items()
                for repair in repairs
            ],
        }

    def _prepared(self, format: str) -> list[ProviderTool]:
        return [self.prepared.for_provider(picked.id, format, picked.trim) for picked in self.selected]
