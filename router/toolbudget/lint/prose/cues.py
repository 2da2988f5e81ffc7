"""Tell a sentence that states a rule from one that only describes. A doubtful sentence is a rule.

The cues, in cues.toml, are English. `is_english` keeps every other language out of reach of the trim.
"""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from toolbudget.lint.words import remember_short

_SHORT_WORDS = 10
_PLAIN_START = re.compile(r"[a-z](?![?*+{])")
_SYMBOL = re.compile(r"^\W?[\"'`][^\"'`]+[\"'`]\W?$|[⚠❗🚨⛔🚫❌≤≥%]|[<>]=?\s?\d")
_LITERAL = re.compile(r"""(?<!\w)(?:'[^'\s][^']{0,60}'|"[^"\s][^"]{0,60}"|`[^`]{1,60}`)(?!\w)|\w=\S|(?<!\bv)\d""")
LINK = re.compile(r"https?://\S+")
_EXAMPLE_ASIDE = re.compile(r"\((?:e\.?g\b|for (?:example|instance)|such as|like)[^()]{0,300}\)", re.IGNORECASE)
# "Use this when ..." helps to choose the tool. It is a rule with "only" and the like, or if it names a state.
_OCCASION = re.compile(
    r"\b(?:(?:use|useful|helpful|ideal|best|perfect|great|good)(?: (?:this|it))?(?: (?:tool|command"
    r"|endpoint))? (?:when(?:ever)?|if)(?! (?:the \w+(?: \w+)?|it) (?:is|are|has|have|was)\b)"
    r"(?: (?:you|the user|users?) (?:need|want)s?)?|when to use|as needed|if you need|(?:or|with) an error"
    r"|error (?:messages?|responses?)|up[- ]to[- ]date|not only|but not limited to|should be (?:returned|included"
    r"|listed|retrieved))\b"
)
_POINTS_AWAY = re.compile(
    r"(?:for (?:more|further) (?:details|information)|(?:learn|read) more|see (?:also )?\S*https?://)", re.I
)
_FORM = re.compile(
    r"[(:;/%]|,(?! optional)|\b(?:in(?! the | an? | which )|as|per|or|json|ya?ml|xml|html|csv|markdown|numeric|e\.g"
    r"|like|names|node|sha|slug|login|date|time|each|graphql|javascript|python|sql"
    r"|lucene|hex\w*|hashed|net|local|\w+-letter|from (?:the )?\w+(?-i:[_A-Z])\w+)\b",
    re.I,
)
_PASSIVE = re.compile(
    r"\b(?:is|are|gets?|will be) (?:\w+ly |also |then )?(?!(?:used|designed|intended|based|powered|trained|loved) )"
    r"(?:[\w-]{2,}ed|\w+[ao]wn|(?:tak|giv|writt|hidd|froz|chos)en|understood|made|kept|held|read|sent|set|put|cut|left)\b"
)
_ENGLISH = frozenset(
    "the and with this that for from of to you are be or by it its return returns example examples".split()
)
_FOREIGN = frozenset(
    """el la los las del que una para por con les des une est pas pour dans der das und nicht ein eine ist wird für
    het een niet van il di che uma não och att inte ikke nie jest yang dan untuk tidak bir ve""".split()
)
_TOKEN = re.compile(r"\w+(?:[-./]\w+)*")  # `el.click` and `de/der` are not words of a language


@cache
def _pattern(tier: str) -> re.Pattern[str]:
    tables = _tables()
    # Grouped by first letter, so that each word is tried against a few cues and not against hundreds.
    groups = defaultdict(list)
    for cue in (cue for kind in tables[tier].values() for cue in kind):
        letter = cue[0] if _PLAIN_START.match(cue) else ""
        groups[letter].append(cue.removeprefix(letter))
    cues = "|".join(f"{letter}(?:{'|'.join(rests)})" for letter, rests in groups.items())
    for name, words in tables["words"].items():
        cues = cues.replace(name, f"(?:{'|'.join(words)})")
    return re.compile(rf"\b(?=\w)(?:{cues})\b")


@cache
def _tables() -> dict[str, dict[str, list[str]]]:
    import tomllib  # a lossless trim needs no cues

    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


@remember_short
def states_firm_rule(sentence: str) -> bool:
    firm, lowered = _pattern("firm"), sentence.lower()
    return bool(firm.search(lowered) and firm.search(_OCCASION.sub("", lowered)))


@remember_short
def states_rule(sentence: str) -> bool:
    """Whether it states a constraint, default, unit, format, order, meaning, precondition, permission or danger."""
    if states_firm_rule(sentence):
        return True
    plain = _OCCASION.sub("", LINK.sub("", _EXAMPLE_ASIDE.sub("", sentence)).lower())
    return bool(_pattern("plain").search(plain) or _SYMBOL.search(plain))


@remember_short
def states_side_effect(sentence: str) -> bool:
    return bool(_pattern("effect").search(sentence.lower()))


def warns_of_loss(sentence: str) -> bool:
    return bool(_pattern("loss").search(sentence.lower()))


def only_describes(sentence: str) -> bool:
    """For a sentence with no cue: whether it opens as an account of the tool does."""
    return bool(_pattern("opening").match(sentence.lower()) or _POINTS_AWAY.match(sentence))


def may_state_rule(sentence: str) -> bool:
    """For a sentence with no cue. An order counts, and so does a statement about something besides the tool, if it is
    short or tells what is done to that thing."""
    if only_describes(sentence):
        return False
    lowered = sentence.lower()
    is_short = sentence.endswith((".", "!")) and sentence.count(" ") < _SHORT_WORDS
    return is_short or bool(_pattern("order").match(lowered) or _PASSIVE.search(lowered))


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
    return has_form_word(sentence) or states_rule(sentence)


@remember_short
def has_form_word(sentence: str) -> bool:
    return bool(_FORM.search(sentence) or _LITERAL.search(sentence))


@remember_short
def is_english(description: str) -> bool:
    return sum(map(_lean_to_english, description.split())) > 0


@remember_short
def _lean_to_english(text: str) -> int:
    return sum((word in _ENGLISH) - 2 * (word in _FOREIGN) for word in _TOKEN.findall(text.lower()))


@remember_short
def has_foreign_words(sentence: str) -> bool:
    if not sentence.isascii() and any(letter.isalpha() and not letter.isascii() for letter in sentence):
        return True
    return sum(map(_FOREIGN.__contains__, sentence.lower().split())) > 1
