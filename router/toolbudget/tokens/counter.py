"""What one model bills for a tool, and for having tools at all."""

import json
from dataclasses import dataclass
from functools import lru_cache

from toolbudget.tokens.text import count_text
from toolbudget.tool import Tool


@dataclass(frozen=True)
class Counter:
    family: str = "json"
    method: str = "o200k_base over compact JSON"
    error: float = 0.3

    def tool(self, tool: Tool) -> int:
        return count_text(json.dumps([tool.name, tool.description, tool.schema], separators=(",", ":"), default=str))

    def overhead(self, forced: bool = False) -> int:
        return 0

    def high(self, tokens: int) -> int:
        return tokens


@lru_cache(maxsize=1024)
def counter_for(model: str | None) -> Counter:
    return Counter()
