from collections.abc import Iterator

from toolbudget.lint.prose.cues import states_firm_rule
from toolbudget.lint.prose.outline import outline
from toolbudget.lint.rule import LintedTool, Rule, Violation
from toolbudget.lint.size import json_tokens
from toolbudget.plural import plural
from toolbudget.providers.mcp import DESCRIPTION_CUT


def check(entry: LintedTool) -> Iterator[Violation]:
    text = entry.tool.description
    if len(text) > DESCRIPTION_CUT:
        lost = [one.text for one in outline(text) if one.end > DESCRIPTION_CUT and states_firm_rule(one.text)]
        message = f"the description has {len(text):,} characters, "
        message += f"past the {DESCRIPTION_CUT:,} at which some clients cut it"
        if lost:
            message += f"; beyond the cut: {plural(len(lost), 'rule')}, ending with {' '.join(lost[-2:])!r:.260}"
        yield Violation(
            entry, ("description",), message, json_tokens(text) - json_tokens(entry.concise.tool.description)
        )


RULE = Rule(
    "description-cut",
    "warning",
    "A description is so long that a client may cut off its end",
    "Run `toolbudget trim`, and put the rules first.",
    each_tool=check,
)
