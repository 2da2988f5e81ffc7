"""For a terminal: every error, the few other findings that are worth an edit, and one line for the rest."""

from collections.abc import Iterator

from toolbudget.errors import printable
from toolbudget.lint.report import LintReport, Place
from toolbudget.lint.reporters.common import COLUMNS, by_rule, cells, closing_lines, describe
from toolbudget.lint.rule import SEVERITIES, Severity
from toolbudget.lint.rules import RULES
from toolbudget.plural import plural

_ROWS = 5
_WARNINGS = 10
_ADVICE_RULES = 3
_ADVICE_PLACES = 2
_WORTH_AN_EDIT = 100  # tokens, or a tenth of a small catalog

Groups = dict[tuple[Severity, str], list[Place]]


def as_text(report: LintReport, verbose: bool = False) -> str:
    groups = by_rule(report)
    shown = groups if verbose else _worth_showing(groups, report.summary.tokens)
    lines = list(_table(report, None if verbose else _ROWS))
    # Errors come last, where the eye lands.
    for severity, rule in sorted(shown, key=lambda key: (-SEVERITIES.index(key[0]), -_saving(groups[key]))):
        lines += _group(severity, rule, groups[severity, rule], shown[severity, rule])
    return "\n".join(map(printable, [*lines, *_folded(groups, shown), *closing_lines(report)]))


def _saving(places: list[Place]) -> int:
    return sum(place.tokens_saved for place in places)


def _worth_showing(groups: Groups, tokens: int) -> Groups:
    errors, warnings, advice = ([key for key in groups if key[0] == severity] for severity in SEVERITIES)
    least = min(_WORTH_AN_EDIT, tokens / 10)
    advice = sorted((key for key in advice if _saving(groups[key]) >= least), key=lambda key: -_saving(groups[key]))
    return {
        **{key: groups[key] for key in errors},
        **{key: groups[key][: max(1, _WARNINGS // len(warnings))] for key in warnings},
        **{key: groups[key][:_ADVICE_PLACES] for key in advice[:_ADVICE_RULES]},
    }


def _group(severity: Severity, rule: str, places: list[Place], shown: list[Place]) -> Iterator[str]:
    count = f"{len(shown)} of " * (len(shown) < len(places)) + plural(len(places), "place")
    saving = f", about {plural(saved, 'token')} to save" if (saved := _saving(places)) else ""
    yield f"{severity}[{rule}] {RULES[rule].summary} ({count}{saving})"
    for place in shown:
        yield f"  {f'{place.file}:{place.line}: ' if place.file else ''}{describe(place)}"
    yield from (f"  Fix: {RULES[rule].fix}", "")


def _folded(groups: Groups, shown: Groups) -> Iterator[str]:
    if rest := sum(map(len, groups.values())) - sum(map(len, shown.values())):
        unseen = ", ".join(rule for severity, rule in groups if (severity, rule) not in shown)
        among = f", with all of {unseen}" if unseen else ""
        yield f"Not shown: {plural(rest, 'more finding')}{among}. --verbose lists them."


def _table(report: LintReport, limit: int | None) -> Iterator[str]:
    tokens = report.tokens
    sections = {"server": tokens.servers if tokens.servers[1:] else [], "tool": tokens.tools, "": [tokens.total]}
    rows: list[list[str]] = []
    for title, section in sections.items():
        rows += [[f"largest {title}s" if section[limit or len(section) :] else title, *COLUMNS]] * bool(
            title and section
        )
        rows += [[printable(row.name)[:60], *cells(row)] for row in section[:limit]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *counts in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, counts, widths[1:])])
    yield ""
