"""What a description states that a rewrite must state too: numbers, literals, names, and kinds of rule.

These lists are apart from the trim's cues on purpose: they ask whether a rule survived in other words.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from toolbudget.effects import CANNOT_BE_UNDONE, TAKES_ALL_AWAY
from toolbudget.lint.words import stems


class Concept(NamedTuple):
    name: str
    stated_by: re.Pattern[str]
    kept_by: re.Pattern[str]
    """Wider than `stated_by`, since a rewrite may use a synonym or an abbreviation."""


def _concept(name: str, stated_by: str, also_kept_by: str = "") -> Concept:
    patterns = stated_by, "|".join(filter(None, (stated_by, also_kept_by)))
    return Concept(name, *(re.compile(rf"(?<![a-z])(?:{one})(?![a-z])", re.I) for one in patterns))


def _unit(plural: str, short: str = "") -> Concept:
    return _concept(f"the unit {plural}", rf"{plural}", "|".join(filter(None, (plural[:-1], short))))


_NOT = r"not|no|[a-z]+n['’]t|without|unsupported|exclusive|rejected|fails?|unless"
PROHIBITION = _concept(
    "a prohibition",
    r"never|cannot|(?:must|should|may|do|can) not|(?:do|ca|must|should)n['’]t|avoid|forbidden|prohibited"
    r"|not (?:allowed|permitted|supported)|mutually exclusive",
    _NOT,
)
RULES = (
    PROHIBITION,
    _concept(
        "a restriction",
        r"only (?:if|when|after|for|works?|use|call|valid|applies|available|supported|one)|exactly one|at least one",
        rf"only|requires?|required|needs?|must|one|either|or|1|{_NOT}",
    ),
    _concept("a requirement", r"required (?:if|when|for|unless|with)", r"requires?|required|needs?|needed|must"),
    _concept(
        "an order of calls",
        r"(?:call|use|run) [^.]{1,80}(?<!the )(?<!newest )(?<!oldest )(?:first|before)",
        r"first|before|after|then|from|via|requires?|needs?",
    ),
    _concept(
        "the user's say",
        r"(?:ask|confirm with|check with) the user|user (?:has )?explicitly"
        r"|user(?:'s)? (?:confirmation|approval|consent)",
        r"ask|confirm[a-z]*|user|approval|consent",
    ),
)
"""Each must survive in a sentence about the same thing."""
_LOSS = "deletes|removes|erases|wipes|destroys|purges|discards|revokes|overwrites|overwritten|overwrite"
IRREVERSIBLE = _concept(
    "that it cannot be undone",
    rf"permanent(?:ly)?|irrevocabl[ey]|unrecoverable|not (?:recoverable|reversible)|{CANNOT_BE_UNDONE}",
    r"forever",
)
DANGERS = (
    IRREVERSIBLE,
    _concept(
        "that data is lost",
        rf"{_LOSS}|{TAKES_ALL_AWAY}|destructive|data loss|will be (?:deleted|removed|lost|erased|replaced)",
        r"(?:delet|remov|eras|wip|destroy|purg|discard|revok|overwrit|replac|clear|drop)[a-z]*|los[est]s?",
    ),
    _concept("that it costs money", r"billed|billable|charged|incurs?", r"(?:bill|charg|cost|fee|credit|paid)[a-z]*"),
    _concept("that it is deprecated", r"deprecated", r"obsolete|legacy"),
)
FORMS = (
    _unit("milliseconds", "ms|millis"),
    _unit("seconds", r"secs?|(?<=[\d(])s|(?<=\d )s"),
    _unit("minutes", r"mins?|(?<=\d)m"),
    _unit("hours", r"hrs?|(?<=\d)h"),
    _unit("days", r"(?<=\d)d"),
    _unit("bytes", "[kmg]i?b"),
    *(_concept(f"the unit {one}bytes", f"{one}bytes?|{one[0]}i?b") for one in ("kilo", "mega", "giga")),
    _concept("the unit millimetres", "millimet(?:re|er)s", "millimet(?:re|er)|mm"),
    _concept("the unit centimetres", "centimet(?:re|er)s", "centimet(?:re|er)|cm"),
    _concept("the unit kilometres", "kilomet(?:re|er)s|km", "kilomet(?:re|er)"),
    _unit("inches", "inch"),
    _unit("miles", "mi"),
    _unit("kilograms", "kg"),
    _unit("grams", "g"),
    _unit("microseconds", "[uµ]s"),
    _unit("dollars", r"usd|\$"),
    _unit("cents"),
    _unit("pixels", "px"),
    _unit("meters", "metres?|m"),
    _concept("UTC", "utc"),
    _concept("the epoch", "epoch|unix time(?:stamp)?", "unix"),
    _concept("the date format", r"y{4}-?mm-?dd"),
    _concept("base64", "base ?64"),
    _concept("the commas", "comma[- ](?:separated|delimited)", r"commas?|csv|\w+,\w+"),
    _concept("that it is a JSON string", r"json(?: array| object)? string|json[- ]encoded", "json"),
    _concept("that the path is absolute", r"absolute (?:file )?paths?", "absolute"),
    _concept("that case matters", "(?<!not )case[- ]sensitive"),
    _concept("that case is ignored", "case[- ]insensitive|not case[- ]sensitive", "ignor[a-z]+ case|any case"),
)
"""Units and formats, which may be neither lost nor made up."""
CLAIMS = (
    _concept(
        "that the user need not be asked",
        r"(?:no need to|need not|do not|don['’]t|never) (?:ask|confirm)",
        "without asking",
    ),
    _concept("that it is safe", r"safe(?:ly)?|harmless|reversible|read-only", "safety"),
    _concept("that something must always be done", "always", "must|every|all|mandatory|required"),
)
"""These may not be made up."""

_QUOTED = re.compile(r"""(?<![\w"'`])(?:`([^`\n]{1,60})`|"([^"\s]{1,60})"|'([^'\s]{1,60})')(?!\w)""")
_IDENTIFIER = re.compile(r"(?<![\w$])(?:\$[a-z]\w*|[A-Za-z]\w*_\w+|[a-z]{2,}[A-Z][a-z]\w*|[a-z]{2,}I[dD]s?)\b")
_HYPHENATED = re.compile(r"[\w-]+")
_NUMBER = re.compile(r"(?<![\w.])(?:(?<![\w)%])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
# "Values above 100 are refused" sets a maximum, so a comparison counts only where it says what the value must be.
_IS = r"(?:^|(?<=[.;,] )|(?<=must be )|(?<=should be ))"
_BOUND = re.compile(
    rf"(?:(\b(?:min(?:imum)?|at least)|{_IS}(?:(?:more|greater) than|above|[>≥]=?))"
    rf"|\b(?:max(?:imum)?|at most|up to)|{_IS}(?:(?:less|fewer) than|below|[<≤]=?))(?: of| is|:| or equal to)? ?(\d+)",
    re.I,
)
_DEMAND = re.compile(r"\b(?:must(?! not| never)|requires|has to)\b([^.;]*)", re.I)
# A rewrite says these with a sign or a shorter word, and the numbers beside them are checked on their own.
_DEMANDS_NOTHING = """valid provided specified supplied set given present have least most between greater less more
    than equal exceed one either both value format following start end begin used pass include together"""
_DIGITS = re.compile(r"\d+(?:\.\d+)?")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten".split()
_LINK = re.compile(r"https?://[^\s)\"'`>]*[^\s)\"'`>.,;:]|[\w.+-]{1,64}@[\w-]+\.[\w.]*\w")
_LIST_MARK = re.compile(r"^[ \t]*(?:[-*•]|\d{1,2}[.)])\s+|\b(?:option|step) \d\b", re.I | re.M)
_EXAMPLE = re.compile(
    r"""(?<=\w)\((?:\w+, )*"[^"\n]*"\)"""  # the arguments of a sample call
    r"|\((?:e\.?g\b|ex\b|for (?:example|instance)|such as|like\b)[^()]*\)"
    r"|\b(?:e\.g\b|for (?:example|instance)\b|such as\b|examples?(?: values| usage)?:).*?(?:\.\s+(?=(?-i:[A-Z]))|$)",
    re.I | re.M,
)
# To the next blank line.
_ILLUSTRATION = re.compile(
    r"```.*?```"
    r"|^[^\w\n]{0,20}(?:usage )?(?:examples?\b[^\n]{0,60}|returns|error responses)\W*:\W*?\n.*?(?:\n\s*\n|\Z)"
    r"|\bexamples?: *\n.*?(?:\n\s*\n|\Z)",
    re.I | re.M | re.S,
)
_FORBIDS_NOTHING = re.compile(
    r"\b(?:if|when) (?:\w+ ){1,3}(?:cannot|can't|do not|don't)\b|\b(?:do not|don't) hesitate", re.I
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|\n(?![a-z]+ )")
_FILLER = stems(
    """a an the and or of to in on for with by as at from is are be it its this that these if when then you your use
    used can will may must should do does not no never only all any each per via else also than but tool"""
)


def sentences(text: str) -> list[str]:
    return [one for part in _SENTENCE_END.split(text) if (one := " ".join(part.split()))]


def without_examples(text: str) -> str:
    """Their values may go. Nor do links to further reading, or the numbers of a list, state a fact."""
    return _LIST_MARK.sub("", _EXAMPLE.sub("\n", _LINK.sub("", _ILLUSTRATION.sub("\n", text))))


def rule_sentences(text: str) -> list[str]:
    """Less the phrases that only sound like prohibitions. "Cannot be undone" is checked as a danger."""
    return sentences(_FORBIDS_NOTHING.sub("", IRREVERSIBLE.stated_by.sub("", text)))


def numbers(text: str) -> set[str]:
    return {_plain_number(found) for found in _NUMBER.findall(text)}


def numbers_in_any_form(text: str) -> set[str]:
    """Also those inside names and ranges, and small ones in words."""
    words = stems(text)
    spelled = {str(value) for value, word in enumerate(_NUMBER_WORDS) if stems(word) <= words}
    return numbers(text) | set(map(_plain_number, _DIGITS.findall(text))) | spelled


def bounds(text: str) -> set[tuple[str, bool]]:
    """Each number that is a limit, and whether it is the lower one."""
    return {(number, bool(lower)) for lower, number in _BOUND.findall(text)}


def demands(text: str) -> Iterator[tuple[str, set[str]]]:
    """Each phrase such as "must be unique", with the words of which one has to survive."""
    for sentence in sentences(text):
        for found in _DEMAND.finditer(sentence):
            if (words := topic(found[1])) - topic(_DEMANDS_NOTHING):
                yield found[0], words


def _plain_number(number: str) -> str:
    number = number.replace(",", "")
    return number.rstrip("0").rstrip(".") if "." in number else number


def literals(text: str, tool_names: frozenset[str]) -> Iterator[str]:
    """Quoted values, identifiers, and the names of tools. A name that is a plain word counts only in quotes."""
    yield from ("".join(groups) for groups in _QUOTED.findall(text))
    yield from _IDENTIFIER.findall(text)
    yield from (word for word in _HYPHENATED.findall(text) if word in tool_names and not word.isalpha())


def links(text: str) -> list[str]:
    return _LINK.findall(text)


def has_literal(text: str, literal: str) -> bool:
    before, after = (r"(?<!\w)" * literal[0].isalnum(), r"(?!\w)" * literal[-1].isalnum())
    return literal in text and bool(re.search(before + re.escape(literal) + after, text))


def topic(text: str) -> set[str]:
    """The starts of its words, less those of any sentence. Starts, so that "configuration" matches "config"."""
    return {word[:4] for word in stems(text) - _FILLER if not word.isdigit()}
