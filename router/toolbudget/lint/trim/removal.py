"""One line of a trim's report."""

from typing import NamedTuple

from toolbudget.lint.json_out import compact
from toolbudget.lint.size import json_tokens
from toolbudget.lint.words import remember_short
from toolbudget.tokens.text import count_text
from toolbudget.tool import Json, Pointer

DESCRIPTION: Pointer = ("description",)
SCHEMA: Pointer = ("schema",)
_count = remember_short(count_text)  # generators repeat themselves


class Removal(NamedTuple):
    """Something that trimming took out of a tool.

    Example:
        >>> trim_with_report(Tool("wipe_disk", "Wipe a disk. Useful for tidying up.")).removals[0].text
        'Useful for tidying up.'
    """

    kind: str
    pointer: Pointer
    """Its place in the tool: `DESCRIPTION`, or `SCHEMA` and then the steps inside the schema."""
    text: str
    rest: str = ""
    """What stands in place of `text`."""

    @property
    def tokens(self) -> int:
        """About what it saves."""
        if self.kind in ("white-space", "indentation"):
            return max(0, json_tokens(self.text) - json_tokens(self.rest))
        return _count(self.text)

    @classmethod
    def pop(cls, kind: str, holder: Json, at: Pointer, key: str) -> "Removal":
        """Take `key` out of `holder`, which stands at `at` in the schema."""
        return cls(kind, (*SCHEMA, *at, key), compact({key: holder.pop(key)})[1:-1])
