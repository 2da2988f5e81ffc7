"""One request's count beside the shares of its window."""

from dataclasses import dataclass

from toolbudget.budget.shares import SHARES, Budget, Status
from toolbudget.tokens.models import known_window
from toolbudget.tokens.request import RequestCount
from toolbudget.tool import Json


@dataclass(frozen=True)
class Standing:
    count: RequestCount
    window: int | None
    """None for a model whose window is not known. Such a request is counted all the same."""
    status: dict[str, Status]

    def to_dict(self) -> Json:
        return self.count.to_dict() | {"window": self.window, "status": self.status}


def standing(count: RequestCount, budget: Budget) -> Standing:
    window = budget.window or known_window(count.model)
    sections = {name: tokens for name, tokens in count.sections.items() if name in SHARES}
    status = {name: budget.share(name).status(tokens / window) for name, tokens in sections.items()} if window else {}
    return Standing(count, window, status)
