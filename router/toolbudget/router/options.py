"""What a caller may set for a router, and again for one turn."""

from dataclasses import dataclass, replace
from typing import Literal, TypedDict

from toolbudget.budget.shares import Budget, Share
from toolbudget.catalog import Filter
from toolbudget.errors import InputError
from toolbudget.lint.trim import TrimLevel
from toolbudget.providers.table import get_format
from toolbudget.providers.tool_format import FormatName
from toolbudget.shared_options import PinsAndFilters, SharedOptions, pins_and_filter, refuse_unknown
from toolbudget.tokens.counter import Counter, counter_for

_TOOLS_BAND = Budget().tools
MAX_TOOLS = 512


class BudgetOptions(TypedDict, total=False):
    """How many tokens the tools may take.

    Attributes:
        model: The model whose tokens, window and prices count.
        window: The context window, in place of the model's own.
        max_share: The fraction of the window that tools may take; 0.08 by default.
        max_tokens: A ceiling in tokens, where it is lower than the share's.

    Example:
        >>> options: BudgetOptions = {"window": 8_000, "max_share": 0.05}
        >>> Router("schemas/examples").route("will it rain in Lisbon?", **options).cost.tokens <= 400
        True
    """

    model: str | None
    window: int | None
    max_share: float | None
    max_tokens: int | None


class ConversationOptions(BudgetOptions, SharedOptions):
    """All the keywords of `BudgetOptions`, `PinsAndFilters` and `SharedOptions`."""


class Options(BudgetOptions, PinsAndFilters, total=False):
    """The keywords of a router and of a turn, besides those of `BudgetOptions` and `PinsAndFilters`.

    None leaves a setting as it was. A turn's pins and filters add to the router's.

    Attributes:
        format: The API that the tools are sent on, where a model bills them differently on each.
        min_tools: How many tools to send when sure; 3 by default.
        max_tools: How many to send when not; 5 by default.
        trim: The level to start from; `none` sends tools as they are, whatever the budget.
        abstain: Whether plain chat may get no tools.

    Example:
        >>> options: Options = {"max_tools": 2, "trim": "concise"}
        >>> len(Router("schemas/examples").route("will it rain in Lisbon?", **options).ids)
        2
    """

    format: FormatName | None
    min_tools: int | None
    max_tools: int | None
    trim: TrimLevel | Literal["none"] | None
    abstain: bool | None


@dataclass(frozen=True)
class RouterSettings:
    model: str | None = None
    format: str | None = None
    window: int | None = None
    min_tools: int = 3
    max_tools: int = 5
    max_share: float = _TOOLS_BAND.high
    max_tokens: int | None = None
    trim: TrimLevel | Literal["none"] = "lossless"
    abstain: bool = True
    pinned: tuple[str, ...] = ()
    filters: tuple[Filter, ...] = ()

    @property
    def band(self) -> Share:
        return Share(min(_TOOLS_BAND.low, self.max_share), self.max_share)

    @property
    def counter(self) -> Counter:
        return counter_for(self.model, self.format if self.model else None)

    def updated(self, options: Options) -> "RouterSettings":
        refuse_unknown(options, Options.__annotations__)
        given = {name: value for name, value in options.items() if value is not None}
        if not given:
            return self
        pinned, filter = pins_and_filter({name: given.pop(name, None) for name in PinsAndFilters.__annotations__})
        filters = self.filters if filter == Filter() else (*self.filters, filter)
        if self.model and given.get("model", self.model) != self.model:
            given.setdefault("window", None)  # the router's window was for its own model
        new = replace(self, pinned=self.pinned + pinned, filters=filters, **given)  # type: ignore[arg-type]
        for name in given.keys() & {"min_tools", "max_tools", "max_tokens"}:
            if not isinstance(value := given[name], int) or value < 0:
                raise InputError(f"{name} must be a whole number that is not negative, not {value!r}")
        if new.format:
            get_format(new.format)
        if "min_tools" not in given:
            new = replace(new, min_tools=min(new.min_tools, new.max_tools))
        elif "max_tools" not in given:
            new = replace(new, max_tools=max(new.min_tools, new.max_tools))
        if not 0 <= new.min_tools <= new.max_tools <= MAX_TOOLS:
            raise InputError(
                f"min_tools ({new.min_tools}) and max_tools ({new.max_tools}) must be in order, from 0 to {MAX_TOOLS}"
            )
        if not 0 < new.max_share <= 1:
            raise InputError(f"max_share is a fraction of the window, such as 0.08, not {new.max_share}")
        return new
