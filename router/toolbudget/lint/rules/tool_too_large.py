from collections.abc import Iterator

from toolbudget.lint.rule import Entry, Problem, Rule
from toolbudget.lint.size import tool_tokens


def check(entry: Entry) -> Iterator[Problem]:
    limit = entry.settings.max_tool_tokens
    if entry.tokens > limit:
        trimmed = tool_tokens(entry.concise.tool, entry.settings.model)
        message = f"{entry.tokens:,} tokens, over the limit of {limit:,}; {trimmed:,} after a concise trim"
        yield Problem(entry, ("name",), message, entry.tokens - trimmed, measure=entry.tokens)


RULE = Rule(
    "tool-too-large",
    "error",
    "A tool takes more tokens than the limit",
    "Run `toolbudget trim`, move reference text out of the description, or split the tool.",
    each_tool=check,
)
