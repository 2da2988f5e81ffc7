"""Wording and tables that the reporters share."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from toolbudget.lint.breakdown import Row
from toolbudget.lint.report import LintReport, Place
from toolbudget.lint.rule import Severity
from toolbudget.plural import plural

_CHANGES_SHOWN = 10
COLUMNS = ("tools", "tokens", "description", "parameter text", "enums", "structure")


def by_rule(report: LintReport) -> dict[tuple[Severity, str], list[Place]]:
    """Every place, across files, with the largest saving first."""
    groups: dict[tuple[Severity, str], list[Place]] = defaultdict(list)
    for finding in report.findings:
        groups[finding.severity, finding.rule] += finding.places
    return {
        key: places if key[0] == "error" else sorted(places, key=lambda place: -place.tokens_saved)
        for key, places in groups.items()
    }


def cells(row: Row) -> list[str]:
    counts = (row.tools, row.tokens, row.description, row.parameter_text, row.enums, row.structure)
    return [f"{count:,}" for count in counts]


def describe(place: Place) -> str:
    path = "" if place.path in ("", "name", "description") else f" at {place.path}"
    return f"{place.tool}{path}: {place.message}"


def repository_path(file: str) -> str:
    """Code hosts match a finding to a file by its path from the root of the repository, and follow no link."""
    here = Path.cwd().resolve()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    path = Path(os.path.realpath(file))
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def closing_lines(report: LintReport) -> Iterator[str]:
    worst, summary = report.worst_turn, report.summary
    window = f"{worst.model}'s window" if worst.model else "a window"
    yield (
        f"The largest {plural(len(worst.tools), 'tool')}: {worst.tokens:,} tokens, {worst.tokens / worst.window:.1%} "
        f"of {window} of {worst.window:,} (the share is {worst.ceiling:,})."
    )
    if report.baseline:
        known = plural(report.baseline.known, "known finding")
        yield f"Since the baseline: {report.baseline.token_difference:+,} tokens; {known} not shown."
        for one in report.baseline.changed[:_CHANGES_SHOWN]:
            state = "new" if one.before is None else "removed" if one.after is None else f"now {one.after:,}"
            yield f"{(one.after or 0) - (one.before or 0):+,} {one.tool} ({state})"
    billed = f", as {worst.model} bills them" if worst.model else ""
    yield (
        f"{'Passed' if report.passed else 'Failed'}: {plural(summary.errors, 'error')} "
        f"in {plural(summary.tools, 'tool')} of {summary.tokens:,} tokens{billed}."
    )
