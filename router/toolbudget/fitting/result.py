"""What fitting answers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from toolbudget.budget.shares import Budget
from toolbudget.fitting.memory import Memory
from toolbudget.tokens.request import RequestCount
from toolbudget.tool import Json

if TYPE_CHECKING:
    from toolbudget.selection.result import Selection


@dataclass(frozen=True)
class Omitted:
    """Something that `fit` left out or shortened.

    Example:
        >>> old = [{"role": "user", "content": "word " * 3_000}, {"role": "assistant", "content": "ok"}]
        >>> body = {"model": "gpt-4.1", "messages": [*old, {"role": "user", "content": "hi"}]}
        >>> [(one.section, one.id) for one in fit(body, window=2_000).left_out]
        [('history', 'messages[0:2]')]
    """

    section: Literal["tools", "retrieval", "history"]
    id: str
    """A tool's name, a chunk's id, or a place in the original request: `messages[1:5]` for a turn."""
    tokens: int
    reason: str


@dataclass(frozen=True)
class Fitted:
    """What `fit` gives.

    Example:
        >>> body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "hi"}]}
        >>> fitted = fit(body, window=8_000)
        >>> fitted.request == body, fitted.left_out
        (True, ())
    """

    request: Json
    """The body to send, in the shape that it came in."""
    left_out: tuple[Omitted, ...]
    count: RequestCount
    budget: Budget
    memory: Memory | None = None
    """Pass it to the next `fit` of this conversation, so that another process knows what this one did."""
    selection: "Selection | None" = None
    """The routing, if there was any. Its `resolve` maps the model's calls back to their tools."""
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> Json:
        budget = self.budget
        return {
            "request": self.request,
            "left_out": [dict(vars(one)) for one in self.left_out],
            "count": self.count.to_dict(),
            "budget": {
                "window": budget.size,
                "reserved_output": budget.reserve,
                "safety_margin": budget.margin,
                "available": budget.available,
            },
            "memory": self.memory and self.memory.to_dict(),
            "warnings": list(self.warnings),
        }
