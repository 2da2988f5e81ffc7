"""One line of a trim's report."""

from dataclasses import dataclass

from toolbudget.tool import Pointer

DESCRIPTION: Pointer = ("description",)
SCHEMA: Pointer = ("schema",)


@dataclass(frozen=True)
class Removal:
    kind: str
    pointer: Pointer
    """Its place in the tool: `DESCRIPTION`, or `SCHEMA` and then the steps inside the schema."""
    text: str = ""
