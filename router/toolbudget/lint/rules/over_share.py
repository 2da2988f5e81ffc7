from collections.abc import Iterator

from toolbudget.lint.rule import LintedCatalog, Rule, Severity, Violation
from toolbudget.plural import plural


def check(catalog: LintedCatalog) -> Iterator[Violation]:
    worst = catalog.worst_turn
    if worst.tokens > worst.ceiling:
        largest = next(entry for entry in catalog.entries if entry.tool.id == worst.tools[0])
        message = (
            f"the largest {plural(len(worst.tools), 'tool')} ({', '.join(worst.tools)}) take {worst.tokens:,} tokens, "
            f"over the {worst.ceiling:,} that are {worst.ceiling / worst.window:.0%} of a window of {worst.window:,}"
        )
        is_named = catalog.settings.model or catalog.settings.window
        severity: Severity | None = None if is_named else "warning"
        yield Violation(largest, ("name",), message, worst.tokens - worst.ceiling, severity, worst.tokens)


RULE = Rule(
    "over-share",
    "error",
    "The five largest tools together pass the tools' share of the window",
    "Shrink the largest tools. It is only a warning until you name a --model or --window.",
    whole_catalog=check,
)
