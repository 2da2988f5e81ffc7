import re
from collections.abc import Iterator

from toolbudget.lint.rule import LintedTool, Rule, Violation
from toolbudget.plural import plural
from toolbudget.tokens.text import count_text
from toolbudget.tool import Json

_STATED = re.compile(
    r"\b(default|min|max)(?:s|imum)?(?: to| is| value| of|:| =)* ['\"`]?([\w.-]*\w)['\"`]?", re.IGNORECASE
)
_KEYWORDS = {
    "default": ("default",),
    "min": ("minimum", "minLength", "minItems"),
    "max": ("maximum", "maxLength", "maxItems"),
}


def _restated(node: Json) -> Iterator[str]:
    """Phrases such as "default: 25" beside `"default": 25`. They state rules, so a trim leaves them to the author."""
    text = node.get("description")
    if isinstance(text, str) and any(key in node for keys in _KEYWORDS.values() for key in keys):
        for found in _STATED.finditer(text):
            if any(str(node[key]).lower() == found[2].lower() for key in _KEYWORDS[found[1].lower()] if key in node):
                yield found[0]


def check(entry: LintedTool) -> Iterator[Violation]:
    repeats = [(one.pointer, one.text) for one in entry.removals("repeats-name", "repeats-text")]
    repeats += [((*at, "description"), phrase) for at, node in entry.nodes for phrase in _restated(node)]
    if repeats:
        message = f"{plural(len(repeats), 'repeat')}, such as {repeats[0][1]!r:.80}"
        yield Violation(entry, repeats[0][0], message, sum(count_text(text) for _, text in repeats))


RULE = Rule(
    "redundant-text",
    "advice",
    "A parameter's text repeats its name or its schema",
    "Run `toolbudget trim` for text that repeats a name or a default; delete restated bounds yourself.",
    each_tool=check,
)
