"""Tell a sentence that states a rule from one that only describes. A doubtful sentence is a rule.

The cues, in cues.toml, are English. `is_english` keeps every other language out of reach of the trim.
"""

import re
from functools import cache
from pathlib import Path

from toolbudget.lint.words import remember_short

_SHORT_WORDS = 10
_SYMBOL = re.compile(r"^\W?[\"'`][^\"'`]+[\"'`]\W?$|[⚠❗🚨⛔🚫❌≤≥%]|[<>]=?\s?\d")
_LITERAL = re.compile(r"""(?<!\w)(?:'[^'\s][^']{0,60}'|"[^"\s][^"]{0,60}"|`[^`]{1,60}`)(?!\w)|\w=\S|\d""")
_LINK = re.compile(r"https?://\S+")
_EXAMPLE_ASIDE = re.compile(r"\((?:e\.?g\b|for (?:example|instance)|such as|like)[^()]{0,300}\)", re.IGNORECASE)
# "Use this when ..." helps to choose the tool. It becomes a rule with "only", "never" and the like.
_OCCASION = re.compile(
    r"\b(?:(?:use|useful|helpful|ideal|best|perfect|great|good)(?: (?:this|it))?(?: (?:tool|command"
    r"|endpoint))? (?:when(?:ever)?|if)"
    r"(?: (?:you|the user|users?) (?:need|want)s?)?|when to use|as needed|if you need|(?:or|with) an error"
    r"|error (?:messages?|responses?)|up[- ]to[- ]date|not only|but not limited to|should be (?:returned|included"
    r"|listed|retrieved))\b"
)
_POINTS_AWAY = re.compile(
    r"(?:for (?:more|further) (?:details|information)|(?:learn|read) more|see (?:also )?\S*https?://)", re.I
)
_FORM = re.compile(
    r"[(:;/%]|\b(?:in(?! the | an? | which )|as|per|or|json|ya?ml|xml|html|csv|markdown|numeric|e\.g|like"
    r"|names|node|sha|slug|login|date|time|each|graphql|javascript|python|sql|from (?:the )?\w+(?-i:[_A-Z])\w+)\b",
    re.I,
)
_ENGLISH = re.compile(r"\b(?:the|and|with|this|that|for|from|of|to|you|are|be|or|by|it|its|returns?|examples?)\b")
_FOREIGN = re.compile(
    r"\b(?:el|la|los|las|del|que|una|para|por|con|les|des|une|est|pas|pour|dans|der|das|und|nicht|ein|eine|ist|wird|für"
    r"|het|een|niet|van|il|di|che|uma|não|och|att|inte|ikke|nie|jest|yang|dan|untuk|tidak|bir|ve)\b(?![-_./])"
)


@cache
def _pattern(tier: str) -> re.Pattern[str]:
    tables = _tables()
    cues = "|".join(cue for kind in tables[tier].values() for cue in kind)
    for name, words in tables["words"].items():
        cues = cues.replace(name, f"(?:{'|'.join(words)})")
    return re.compile(rf"\b(?=\w)(?:{cues})\b")


@cache
def _tables() -> dict[str, dict[str, list[str]]]:
    import tomllib  # a lossless trim needs no cues

    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


@remember_short
def states_firm_rule(sentence: str) -> bool:
    return bool(_pattern("firm").search(_OCCASION.sub("", sentence.lower())))


@remember_short
def states_rule(sentence: str) -> bool:
    """Whether it states a constraint, default, unit, format, order, meaning, precondition, permission or danger."""
    plain = _OCCASION.sub("", _LINK.sub("", _EXAMPLE_ASIDE.sub("", sentence)).lower())
    return states_firm_rule(sentence) or bool(_pattern("plain").search(plain) or _SYMBOL.search(plain))


def may_state_rule(sentence: str) -> bool:
    """For a sentence with no cue. An order counts, and so does a short statement about something besides the tool."""
    if _pattern("opening").match(lowered := sentence.lower()):
        return False
    is_short = sentence.endswith((".", "!")) and sentence.count(" ") < _SHORT_WORDS
    return is_short or bool(_pattern("order").match(lowered))


@remember_short
def qualifies_parameter(sentence: str) -> bool:
    """Whether a further sentence about a parameter may say how to fill it in."""
    if _POINTS_AWAY.match(sentence):
        return states_firm_rule(sentence)
    if len(sentence.split()) < 6 or ":" in sentence:  # a value, a list of values or a label
        return True
    return (
        states_rule(sentence)
        or may_state_rule(sentence)
        or bool(_pattern("faint").search(sentence.lower()) or _LITERAL.search(sentence))
    )


def shows_form(sentence: str) -> bool:
    """Whether the sentence that defines a parameter also shows what its values look like."""
    return states_rule(sentence) or bool(_FORM.search(sentence) or _LITERAL.search(sentence))


@remember_short
def is_english(description: str) -> bool:
    text = description.lower()
    return len(_ENGLISH.findall(text)) > 2 * len(_FOREIGN.findall(text))


@remember_short
def has_foreign_words(sentence: str) -> bool:
    if not sentence.isascii() and any(letter.isalpha() and not letter.isascii() for letter in sentence):
        return True
    return len(_FOREIGN.findall(sentence.lower())) > 1
