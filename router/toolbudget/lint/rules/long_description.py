from collections.abc import Iterator

from toolbudget.lint.rule import LintedTool, Rule, Violation
from toolbudget.plural import plural


def check(entry: LintedTool) -> Iterator[Violation]:
    if spare := entry.removals("sentence", "example", "heading"):
        longest = max(spare, key=lambda one: len(one.text))
        message = f"{plural(len(spare), 'sentence')} could go, such as {longest.text!r:.80}"
        yield Violation(entry, longest.pointer, message, sum(removal.tokens for removal in spare))


RULE = Rule(
    "long-description",
    "advice",
    "Text runs past two sentences and an example without stating a rule",
    "Run `toolbudget trim`.",
    each_tool=check,
)
