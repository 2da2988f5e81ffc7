"""The result of a diff. Its JSON form is published as schemas/diff-report.schema.json."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from toolbudget.lint.baseline import Difference
from toolbudget.tool import Json

DIFF_VERSION = 1
ChangeKind = Literal[
    "tool-removed",
    "tool-renamed",
    "parameter-removed",
    "parameter-renamed",
    "now-required",
    "narrower-type",
    "narrower-enum",
    "tighter-limit",
    "may-be-narrower",
    "hint-changed",
    "hint-added",
    "tool-added",
    "parameter-added",
    "wider",
    "default-changed",
    "output-changed",
    "description-changed",
]
BREAKING: dict[ChangeKind, str] = {
    "tool-removed": "A tool is gone",
    "tool-renamed": "A tool has another name or server",
    "parameter-removed": "A parameter is gone",
    "parameter-renamed": "A parameter has another name",
    "now-required": "A call must send more",
    "narrower-type": "A parameter takes fewer types",
    "narrower-enum": "A parameter takes fewer values",
    "tighter-limit": "A bound, length, pattern or format is new or tighter",
    "may-be-narrower": "A rule changed in a way that cannot be shown to be safe",
    "hint-changed": "A hint that clients approve or retry calls by has changed",
}
COMPATIBLE: dict[ChangeKind, str] = {
    "hint-added": "A hint is stated for the first time",
    "tool-added": "A tool is new",
    "parameter-added": "An optional parameter is new",
    "wider": "A parameter takes more, or is no longer required",
    "default-changed": "A call that leaves a parameter out may now do something else",
    "output-changed": "A result may no longer fit the old output schema",
    "description-changed": "A tool's description has changed",
}


@dataclass(frozen=True)
class DiffChange:
    """One change to one tool.

    Example:
        >>> (change,) = diff_tools([Tool("pay"), Tool("cancel")], [Tool("pay")]).changes
        >>> change.tool, change.kind, change.breaking
        ('cancel', 'tool-removed', True)
    """

    kind: ChangeKind
    breaking: bool
    tool: str
    """Its id in the new list, or in the old one if it is gone or renamed."""
    parameter: str | None
    """Such as `filter.tags[]`."""
    message: str
    file: str | None
    line: int | None


@dataclass(frozen=True)
class DiffSummary:
    """The totals of a `DiffReport`.

    Example:
        >>> summary = diff_tools([Tool("pay"), Tool("cancel")], [Tool("pay")]).summary
        >>> summary.tools_before, summary.tools_after, summary.breaking
        (2, 1, 1)
    """

    tools_before: int
    tools_after: int
    tokens_before: int
    tokens_after: int
    tokens_gained: int
    tokens_lost: int
    breaking: int
    model: str | None


@dataclass(frozen=True)
class DiffReport:
    """What `toolbudget diff --format json` prints.

    Example:
        >>> report = diff_tools([Tool("pay")], [Tool("pay"), Tool("cancel")])
        >>> report.passed, report.summary.tools_after
        (True, 2)
    """

    __pydantic_config__: ClassVar[Json] = {"use_attribute_docstrings": True}  # for the published schema

    version: int
    passed: bool
    """Whether no change is breaking."""
    summary: DiffSummary
    changes: list[DiffChange]
    """The breaking ones first."""
    tokens: list[Difference]
    """The tools whose size changed, by the size of the change."""
