"""A diff in each of the linter's formats."""

from collections.abc import Callable, Iterator

from toolbudget.errors import printable
from toolbudget.lint.baseline import Difference
from toolbudget.lint.diff.report import BREAKING, COMPATIBLE, DiffChange, DiffReport
from toolbudget.lint.json_out import pretty
from toolbudget.lint.report import Place
from toolbudget.lint.reporters import github, markdown, sarif
from toolbudget.plural import plural

_SHOWN = 10
_MARKDOWN_ROWS = 100  # GitHub refuses a summary over 1 MB


def diff_as_text(report: DiffReport, verbose: bool = False) -> str:
    limit = None if verbose else _SHOWN
    compatible = [_line(one) for one in report.changes if not one.breaking]
    sizes = [f"{_gain(one):>7} {one.tool} ({_sizes(one)})" for one in report.tokens]
    breaking = [_line(one) for one in report.changes if one.breaking]
    lines = []
    for title, rows, shown in (
        ("Tokens", sizes, limit),
        ("Compatible", compatible, limit),
        ("Breaking", breaking, None),
    ):
        more = [f"and {len(rows) - shown:,} more (--verbose lists them)"] if shown and rows[shown:] else []
        lines += [title, *(f"  {row}" for row in rows[:shown] + more), ""] if rows else []
    return "\n".join(map(printable, [*lines, *_closing_lines(report)]))


def diff_as_markdown(report: DiffReport) -> str:
    tokens, verdict = _closing_lines(report)
    lines = ["## toolbudget diff", "", f"**{verdict}**", "", markdown.plain(tokens), ""]
    columns = ["Kind", "Tool", "Where", "What"]
    for title, header, rows in (
        ("Breaking changes", columns, [_cells(one) for one in report.changes if one.breaking]),
        ("Compatible changes", columns, [_cells(one) for one in report.changes if not one.breaking]),
        (
            "Tokens",
            ["Tool", "Change", "Size"],
            [[markdown.plain(one.tool), _gain(one), _sizes(one)] for one in report.tokens],
        ),
    ):
        lines += markdown.table(title, header, rows[:_MARKDOWN_ROWS])
        lines += [f"And {len(rows) - _MARKDOWN_ROWS:,} more.", ""] if rows[_MARKDOWN_ROWS:] else []
    return "\n".join(lines).rstrip()


def diff_as_annotations(report: DiffReport) -> str:
    lines = [
        github.annotation(
            "error" if one.breaking else "notice", one.kind, f"{one.tool}: {one.message}", one.file, one.line
        )
        for one in report.changes
    ]
    return "\n".join([*lines, *map(printable, _closing_lines(report))])


def diff_as_sarif(report: DiffReport) -> str:
    kinds = BREAKING | COMPATIBLE
    levels = {kind: "error" if kind in BREAKING else "note" for kind in kinds}
    advice = {
        "error": "Keep the old form working, or release this as a breaking change.",
        "note": "Old calls stay valid.",
    }
    rules = [sarif.describe_rule(kind, summary, advice[levels[kind]], levels[kind]) for kind, summary in kinds.items()]
    results = [
        {
            "ruleId": one.kind,
            "ruleIndex": list(kinds).index(one.kind),
            "level": levels[one.kind],
            "message": sarif.message(f"{one.tool}: {one.message}"),
            "locations": [sarif.location(_place(one))],
        }
        for one in report.changes
    ]
    # Its own category, or code scanning would take it for a newer lint and close the lint's alerts.
    return sarif.log(rules, results, automationDetails={"id": "toolbudget-diff/"}, properties=vars(report.summary))


DIFF_REPORTERS: dict[str, Callable[[DiffReport], str]] = {
    "text": diff_as_text,
    "json": pretty,
    "sarif": diff_as_sarif,
    "github": diff_as_annotations,
    "markdown": diff_as_markdown,
}


def _closing_lines(report: DiffReport) -> Iterator[str]:
    one = report.summary
    billed = f", as {one.model} bills them" if one.model else ""
    yield (
        f"{one.tools_before:,} -> {plural(one.tools_after, 'tool')}, "
        f"{one.tokens_before:,} -> {one.tokens_after:,} tokens "
        f"({one.tokens_after - one.tokens_before:+,}: {one.tokens_gained:,} gained, {one.tokens_lost:,} lost){billed}."
    )
    yield "Passed: no breaking change." if report.passed else f"Failed: {plural(one.breaking, 'breaking change')}."


def _line(one: DiffChange) -> str:
    return f"{f'{one.file}:{one.line}: ' if one.file else ''}{one.tool}: {one.message} [{one.kind}]"


def _cells(one: DiffChange) -> list[str]:
    return [one.kind, markdown.plain(one.tool), markdown.where(_place(one)), markdown.plain(one.message)]


def _place(one: DiffChange) -> Place:
    return Place(one.tool, one.parameter or "", one.file, one.line, one.message, 0)


def _gain(one: Difference) -> str:
    return f"{(one.after or 0) - (one.before or 0):+,}"


def _sizes(one: Difference) -> str:
    return "new" if one.before is None else "gone" if one.after is None else f"{one.before:,} to {one.after:,}"
