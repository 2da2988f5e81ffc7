"""Which tools a reply called, and after which. It holds names and numbers, never a word of a prompt or an argument."""

import re
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

LONGEST_NAME, MOST_NAMES = 300, 200
Name = Annotated[str, StringConstraints(max_length=LONGEST_NAME)]
Names = Annotated[list[Name], Field(max_length=MOST_NAMES)]
_SEARCH_TOOL = re.compile(r"find_(more_)*tools")


class ToolCalls(BaseModel):
    """Which tools a reply called, and after which.

    Example:
        >>> ToolCalls(called=["get_order", "refund"], earlier=["get_order"]).first
        ['refund']
    """

    called: Names = []
    """In order. Searches are not among them."""
    earlier: Names | None = None
    """The tools that the run had called before, each at the place of its last call. None if that is not known."""
    searched_for: Names = []
    """Those of `first` that the model had to search for, or called without having been offered."""
    searches: Annotated[int, Field(ge=0, le=2**31 - 1)] = 0
    ranked: Annotated[dict[Name, Annotated[float, Field(ge=0, le=1)]], Field(max_length=MOST_NAMES)] = {}
    """The router's best scores just before, without call counts, so that training can replay the step."""

    @property
    def first(self) -> list[str]:
        """The tools that this reply was the first in its run to call."""
        if self.earlier is None:
            return []
        return [name for name in dict.fromkeys(self.called) if name not in self.earlier]


def is_search_tool(name: str) -> bool:
    return bool(_SEARCH_TOOL.fullmatch(name))
