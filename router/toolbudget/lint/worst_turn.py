"""The most that a router could send in one turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest

from toolbudget.budget.shares import Budget
from toolbudget.tokens.counter import counter_for
from toolbudget.tokens.models import model_info
from toolbudget.tool import Tool

_TOOLS_A_TURN = 5


@dataclass(frozen=True)
class WorstTurn:
    """The five largest tools together, against the tools' share of a window.

    Example:
        >>> worst = lint_tools(load_tools("schemas/examples")).worst_turn
        >>> len(worst.tools), worst.tokens < worst.ceiling
        (5, True)
    """

    tools: list[str]
    tokens: int
    model: str | None
    window: int
    ceiling: int


def worst_turn(sizes: Sequence[tuple[Tool, int]], model: str | None, window: int | None) -> WorstTurn:
    """`sizes` are counted for `model`, whose charge for having tools at all is added."""
    window = model_info(model, window).window
    worst = nlargest(_TOOLS_A_TURN, ((size, tool.id) for tool, size in sizes))
    tokens = sum(cost for cost, _ in worst) + (counter_for(model).overhead() if model and worst else 0)
    return WorstTurn([name for _, name in worst], tokens, model, window, Budget(window).ceiling("tools"))
