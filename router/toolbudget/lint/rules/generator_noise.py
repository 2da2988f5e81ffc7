from collections import Counter
from collections.abc import Iterator

from toolbudget.lint.rule import LOSSLESS_FIX, LintedTool, Rule, Violation
from toolbudget.plural import plural

_KINDS = {
    "title": "removable title",
    "dialect": "needless $schema",
    "no-effect": "idle keyword",
    "white-space": "padded description",
}


def check(entry: LintedTool) -> Iterator[Violation]:
    if noise := entry.removals(*_KINDS):
        counts = Counter(_KINDS[removal.kind] for removal in noise)
        message = ", ".join(plural(count, kind) for kind, count in counts.items())
        yield Violation(entry, noise[0].pointer, message, sum(removal.tokens for removal in noise))


RULE = Rule(
    "generator-noise",
    "advice",
    "A schema generator left keywords and white space that say nothing",
    LOSSLESS_FIX,
    each_tool=check,
)
