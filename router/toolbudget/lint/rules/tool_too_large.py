from collections.abc import Iterator

from toolbudget.lint.rule import Catalog, Problem, Rule
from toolbudget.lint.size import tool_tokens


def check(catalog: Catalog) -> Iterator[Problem]:
    limit = catalog.settings.max_tool_tokens
    for entry in catalog.entries:
        if entry.tokens > limit:
            trimmed = tool_tokens(entry.concise.tool, entry.model)
            message = f"{entry.tokens:,} tokens, over the limit of {limit:,}; {trimmed:,} after a concise trim"
            yield Problem(entry, ("name",), message, entry.tokens - trimmed, measure=entry.tokens)


RULE = Rule(
    "tool-too-large",
    "error",
    "A tool takes more tokens than the limit",
    "Run `toolbudget trim`, move reference text out of the description, or split the tool.",
    check,
)
