import re
from collections.abc import Iterator

from toolbudget.lint.rule import LintedTool, Rule, Violation
from toolbudget.plural import plural

# Control codes, direction overrides, tag characters and runs of variation selectors can carry or disguise text.
_SMUGGLING = re.compile(
    "[\0-\x08\x0b\x0e-\x1f\x7f\u202d\u202e\U000e0000-\U000e007f]|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2,}"
    "|[\u200b-\u200f\u2060-\u2064\ufeff]{4,}"
)
_INVISIBLE = re.compile(
    "[\x80-\x9f\xad\u115f\u1160\u180e\u200b\u202a-\u202c\u2060-\u2069\u3164\ufeff\uffa0\ud800-\udfff]"
    "|(?<![^ -~])[\u200c-\u200f](?![^ -~])"  # joiners and direction marks have work to do in other scripts
)
_FLAG = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")  # such as Scotland's, an emoji made of tags


def check(entry: LintedTool) -> Iterator[Violation]:
    for pointer, text in entry.texts:
        if text.isascii() and text.replace("\n", "").isprintable():
            continue
        smuggled = "".join(_SMUGGLING.findall(_FLAG.sub("", text)))
        if hidden := smuggled or "".join(_INVISIBLE.findall(text)):
            codes = ", ".join(f"U+{ord(char):04X}" for char in list(dict.fromkeys(hidden))[:4])
            spelled = "".join(chr(ord(char) - 0xE0000) for char in hidden if "\U000e0020" <= char < "\U000e007f")
            message = f"{plural(len(hidden), 'hidden character')} ({codes})" + f" that spell {spelled!r:.200}" * bool(
                spelled
            )
            yield Violation(entry, pointer, message, severity=None if smuggled else "warning", measure=len(hidden))


RULE = Rule(
    "hidden-characters",
    "error",
    "Text holds characters that a model reads and a reviewer does not see",
    "Delete them. A stray zero-width space is only a warning.",
    each_tool=check,
)
