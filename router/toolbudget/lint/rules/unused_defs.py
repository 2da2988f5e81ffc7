from collections.abc import Iterator

from toolbudget.lint.rule import LOSSLESS_FIX, LintedTool, Rule, Violation
from toolbudget.plural import plural


def check(entry: LintedTool) -> Iterator[Violation]:
    if unused := entry.removals("unused-definition"):
        message = f"{plural(len(unused), 'unused definition')}: {', '.join(str(one.pointer[-1]) for one in unused):.80}"
        yield Violation(entry, unused[0].pointer, message, sum(removal.tokens for removal in unused))


RULE = Rule("unused-defs", "advice", "Nothing refers to a definition", LOSSLESS_FIX, each_tool=check)
