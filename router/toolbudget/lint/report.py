"""The result of a lint. Its JSON form is published as schemas/lint-report.schema.json."""

from dataclasses import dataclass
from typing import ClassVar

from toolbudget.lint.baseline import Comparison
from toolbudget.lint.breakdown import Breakdown
from toolbudget.lint.rule import Severity
from toolbudget.lint.worst_turn import WorstTurn
from toolbudget.tool import Json

REPORT_VERSION = 1


@dataclass(frozen=True)
class Place:
    """One spot in one tool.

    Example:
        >>> (place,) = lint_tools([Tool("cancel")]).findings[0].places
        >>> place.tool, place.path
        ('cancel', 'description')
    """

    tool: str
    path: str
    """A JSON Pointer without its first slash, into {name, description, schema}."""
    file: str | None
    line: int | None
    message: str
    tokens_saved: int


@dataclass(frozen=True)
class Finding:
    """One error, or all of one rule's warnings or advice for one file. Its own place is the first of `places`.

    Example:
        >>> finding = lint_tools([Tool("cancel")]).findings[0]
        >>> finding.tool, finding.rule
        ('cancel', 'missing-description')
    """

    rule: str
    severity: Severity
    message: str
    tool: str
    file: str | None
    line: int | None
    tokens_saved: int
    """About what the fix would save."""
    places: list[Place]


@dataclass(frozen=True)
class Summary:
    """The totals of a `LintReport`, and the limit that each tool was held to.

    Example:
        >>> summary = lint_tools([Tool("cancel", "Cancel an order.")], Settings(max_tool_tokens=5)).summary
        >>> summary.tools, summary.max_tool_tokens, summary.errors
        (1, 5, 1)
    """

    tools: int
    tokens: int
    max_tool_tokens: int
    errors: int
    warnings: int
    advice: int


@dataclass(frozen=True)
class LintReport:
    """What `toolbudget lint --format json` prints and `POST /v1/lint` answers.

    Example:
        >>> report = lint_tools([Tool("cancel", "Cancel an order.")])
        >>> report.passed, report.summary.errors
        (True, 0)
    """

    __pydantic_config__: ClassVar[Json] = {"use_attribute_docstrings": True}  # for the published schema

    version: int
    passed: bool
    summary: Summary
    findings: list[Finding]
    worst_turn: WorstTurn
    tokens: Breakdown
    baseline: Comparison | None
