"""Run the rules over a catalog, and group what they find."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import itemgetter

from toolbudget.errors import InputError
from toolbudget.lint.baseline import Baseline, Found
from toolbudget.lint.breakdown import break_down
from toolbudget.lint.places import locate, show_pointer
from toolbudget.lint.report import REPORT_VERSION, Finding, LintReport, Place, Summary
from toolbudget.lint.rule import SEVERITIES, LintedCatalog, LintedTool, Rule, Severity, Violation
from toolbudget.lint.rules import RULES
from toolbudget.lint.settings import Settings, suggestion
from toolbudget.plural import plural
from toolbudget.tool import Json, Tool

# One rule over many tools runs faster than many rules over one, and a batch bounds what is held for them.
_BATCH = 50
_TOOLS_A_PROCESS = 150  # with fewer, a fork costs what it saves
_MOST_PROCESSES = 8
_Row = tuple[int, str, Json]


def lint_tools(tools: Iterable[Tool], settings: Settings | None = None, baseline: Baseline | None = None) -> LintReport:
    """Check tool definitions for size and faults.

    Nothing is read, run or contacted: `settings.paths` and `settings.baseline` are for the caller to load.

    Example:
        >>> lint_tools(load_tools("schemas/examples"), Settings(max_tool_tokens=20)).passed
        False
    """
    return lint_in_processes(tools, settings, baseline, 1)


def lint_in_processes(
    tools: Iterable[Tool], settings: Settings | None, baseline: Baseline | None, processes: int
) -> LintReport:
    """`lint_tools` for a command that owns its process: a large catalog is shared among forks."""
    catalog = _catalog(tools, settings)
    if baseline:
        baseline.check_measure(catalog.settings.model)
    found = list(_problems(catalog, processes))
    shown = list(baseline.new_or_grown(found)) if baseline else found
    findings = sorted(_grouped(shown), key=lambda finding: SEVERITIES.index(finding.severity))
    tokens = break_down(catalog)
    counts = [sum(finding.severity == severity for finding in findings) for severity in SEVERITIES]
    return LintReport(
        version=REPORT_VERSION,
        passed=not counts[0],
        summary=Summary(len(catalog.entries), tokens.total.tokens, catalog.settings.max_tool_tokens, *counts),
        findings=findings,
        worst_turn=catalog.worst_turn,
        tokens=tokens,
        baseline=baseline.compare(catalog, len(found) - len(shown)) if baseline else None,
    )


def make_baseline(tools: Iterable[Tool], settings: Settings | None = None) -> Baseline:
    """Record the tools' findings and sizes, so that `lint_tools` reports only what is new or has grown.

    Example:
        >>> report = lint_tools([Tool("cancel"), Tool("pay")], baseline=make_baseline([Tool("cancel")]))
        >>> [place.tool for finding in report.findings for place in finding.places]
        ['pay']
    """
    catalog = _catalog(tools, settings)
    return Baseline.of(catalog, _problems(catalog))


def _catalog(tools: Iterable[Tool], settings: Settings | None) -> LintedCatalog:
    settings = settings or Settings()
    per_tool = (rule for rules in settings.per_tool_ignores.values() for rule in rules if rule != "*")
    for rule in (*settings.ignore, *settings.fail_on, *per_tool):
        if rule not in RULES:
            raise InputError(f"unknown rule {rule!r:.60}{suggestion(rule, list(RULES))}")
    return LintedCatalog([LintedTool(tool, settings) for tool in tools], settings)


def _problems(catalog: LintedCatalog, processes: int = 1) -> Iterator[Found]:
    settings = catalog.settings
    rules = [rule for rule in RULES.values() if rule.id not in settings.ignore]
    found = _check(catalog, rules, min(processes, len(catalog.entries) // _TOOLS_A_PROCESS, _MOST_PROCESSES))
    invalid = set()  # every provider refuses these, which need not be said again
    for rule in rules:
        for problem in found.pop(rule.id):
            is_said = rule.id in ("provider-refuses", "client-refuses") and (problem.entry, problem.pointer) in invalid
            if is_said or settings.ignores(rule.id, problem.entry.tool):
                continue
            severity = "error" if rule.id in settings.fail_on else problem.severity or rule.severity
            yield rule.id, replace(problem, severity=severity)
            if rule.id == "invalid-schema":
                invalid |= {(problem.entry, problem.pointer), (problem.entry, (*problem.pointer, "type"))}


def _check(catalog: LintedCatalog, rules: list[Rule], processes: int) -> dict[str, list[Violation]]:
    """Each rule's violations in the order of the tools, however many processes found them."""
    entries = catalog.entries
    starts, of_catalog = range(0, len(entries), _BATCH), partial(_check_catalog, catalog, rules)
    if processes > 1:
        from toolbudget.lint.forking import run_in_forks

        _ = entries[0].tokens  # loads the vocabulary once for all
        jobs = [partial(_check_tools, entries, starts[at::processes], rules) for at in range(processes)]
        last, *parts = run_in_forks([of_catalog, *jobs])
    else:
        parts, last = [_check_tools(entries, starts, rules)], of_catalog()
    found: dict[str, list[Violation]] = {rule.id: [] for rule in rules}
    for at, rule_id, fields in chain(sorted(chain(*parts), key=itemgetter(0)), last):
        found[rule_id].append(replace(Violation(**fields), entry=entries[at]))
    return found


def _check_catalog(catalog: LintedCatalog, rules: list[Rule]) -> list[_Row]:
    places = {entry: at for at, entry in enumerate(catalog.entries)}
    for entry in catalog.entries:
        entry.release()
    return [_row(places[one.entry], rule, one) for rule in rules for one in rule.whole_catalog(catalog)]


def _check_tools(entries: list[LintedTool], starts: range, rules: list[Rule]) -> list[_Row]:
    rows: list[_Row] = []
    for start in starts:
        batch = entries[start : start + _BATCH]
        for rule in rules:
            for at, entry in enumerate(batch, start):
                rows += [_row(at, rule, violation) for violation in rule.each_tool(entry)]
        for entry in batch:
            entry.release()
    return rows


def _row(at: int, rule: Rule, violation: Violation) -> _Row:
    """It names its tool by index, so that it is cheap to send from a fork."""
    return at, rule.id, vars(violation) | {"entry": None}


def _grouped(found: list[Found]) -> Iterator[Finding]:
    groups: dict[tuple[str, Severity, object], list[Place]] = defaultdict(list)
    ranks = {rule: rank for rank, rule in enumerate(RULES)}
    for at, (rule, problem) in enumerate(sorted(found, key=lambda one: (ranks[one[0]], -one[1].measure))):
        place = _place(problem)
        severity = problem.severity or "error"
        groups[rule, severity, at if severity == "error" else place.file or problem.entry.tool.server].append(place)
    for (rule, severity, _), places in groups.items():
        places.sort(key=lambda place: -place.tokens_saved)
        first = places[0]
        message = f"{first.tool}: {first.message}"
        if places[1:]:
            message = f"{RULES[rule].summary} ({plural(len(places), 'place')}). {message}"
        saved = sum(place.tokens_saved for place in places)
        yield Finding(rule, severity, message, first.tool, first.file, first.line, saved, places)


def _place(problem: Violation) -> Place:
    tool = problem.entry.tool
    return Place(
        tool.id, show_pointer(problem.pointer), *locate(tool, problem.pointer), problem.message, problem.tokens
    )
