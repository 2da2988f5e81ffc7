"""How a context window is divided."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["under", "within", "over"]


@dataclass(frozen=True)
class Share:
    """A band, as fractions of the window. Only going over it is a fault."""

    low: float
    high: float

    def status(self, share: float) -> Status:
        return "under" if share < self.low else "over" if share > self.high else "within"


@dataclass(frozen=True)
class Budget:
    system: Share = Share(0.02, 0.05)
    tools: Share = Share(0.02, 0.08)
