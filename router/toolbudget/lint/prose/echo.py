"""Tell when a parameter's description only repeats its name, its type and the tool's name."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from toolbudget.lint.prose.cues import states_firm_rule
from toolbudget.lint.words import remember_short, split_words, stems
from toolbudget.tool import Json

_FILLER = stems(
    """a an the of for to in on at by with this that its is are be whose which whether and
    specific specified given target desired associated related containing contains
    value parameter param argument field input data detail information info object model request
    get retrieve retrieving fetch use used return returned result response filter set will should where under
    referenced provided you want wrapper inspect apply perform execute own belong"""
)
# Words that say no more than a type does.
_TYPE_WORDS = {
    "string": stems("string str text"),
    "integer": stems("integer int number"),
    "number": stems("number float"),
    "boolean": stems("boolean bool flag"),
    "array": stems("array list"),
    "object": stems("dict dictionary"),
}
_ALIKE = (
    stems("id identifier"),
    stems("update updated updating new edit"),
    stems("create created creating creation new add added"),
    stems("list listing"),
    stems("search query"),
    stems("pr pull"),
    stems("dir directory"),
    stems("repo repository"),
    stems("org organization"),
    stems("config configuration"),
    stems("db database"),
    stems("num number"),
    stems("msg message"),
    stems("desc description"),
)
_SYNONYMS = {word: frozenset().union(*(one for one in _ALIKE if word in one)) for group in _ALIKE for word in group}
_TWO_OBJECTS = frozenset({"to", "from", "for", "in", "into", "on", "with"})
_BARE_NAMES = stems("id ids name key number")
_PLAIN_TEXT = re.compile(r"[\w ,()-]*(?:'s [\w ,()-]*)?\.?", re.ASCII)
# "Whether to X" and "Filter issues by X" are about X. What stands before a clause or preposition is the head.
_LEAD_IN = re.compile(r"(?:whether to|(?:optional )?filter (?:\w+ ){0,2}by) ", re.I)
_TAIL = re.compile(r"(?:^| )(?:to|for|that|which|where|with|within|in|from|on|by|this|used|associated) ", re.I)
# A condition or a unit is news even when the tool's name holds its words: "(for tags)", "in ETH".
_QUALIFIES = re.compile(r"\((?:for|if|when|with) |\bin [A-Z]{2,}\b")
# What is done with the value, or must come with it: `labels` could as well be "to add" as "to remove".
_DIRECTS = re.compile(
    r"\bto (add|append|prepend|remove|delete|subtract|deduct|exclude|skip|ignore|keep|replace)\b"
    r"|(?<!associated) with (?!(?:the|this|an?) )([^,.]{1,60})",
    re.I,
)
_VERSION = re.compile(r"\bv\d\b")
# A head that is a statement, or names what the value is made of: `text` is "the name of the field with the text".
_TELLS_MORE = re.compile(
    r"\b(?:names? of|is|are|will|can|e-?mails?|codes?|coordinates?|pairs?|paths?|(?-i:(?!ID)[A-Z]{3,}s?))\b", re.I
)


@dataclass
class Subject:
    """The parameter, or definition, that a description is about."""

    name: str
    schema: Json
    tool_name: str
    presence: Literal["required", "optional", ""] = ""
    """Empty for what is not a property, such as a definition or the items of an array."""
    context: frozenset[str] = frozenset()
    """Stems of what the model reads around it: the tool's first sentence, and the names of its parent and siblings."""

    @property
    def is_optional(self) -> bool:
        return self.presence == "optional"

    @property
    def text(self) -> str:
        """Its description, on one line."""
        return " ".join(str(self.schema.get("description", "")).split())

    def is_named_in(self, sentence: str) -> bool:
        """Whether the sentence is built around the name, which can then stand for it."""
        own, head = stems(self.name), _head(sentence)
        if any(self._has_news("".join(found)) for found in _DIRECTS.findall(sentence)):
            return False
        said = stems(head).union(*map(_SYNONYMS.__getitem__, stems(head) & _SYNONYMS.keys()))
        if (said & _BARE_NAMES) - own - stems("name"):  # that `user` takes an id is news
            return False
        if _TELLS_MORE.search(head) and self._has_news(head):
            return False
        return not own or not (own - _BARE_NAMES).isdisjoint(said)

    def is_enlarged_on_by(self, sentence: str) -> bool:
        """Whether it is the bare name and a clause, as "Labels to attach to the issue" is."""
        return self.is_named_in(sentence) and not self._has_news(_head(sentence))

    def is_echoed_by(self, sentence: str) -> bool:
        is_plain = len(sentence) <= 200 and _PLAIN_TEXT.fullmatch(sentence)
        if not is_plain or self._has_news(sentence):
            return False
        return not (_QUALIFIES.search(sentence) or states_firm_rule(sentence))

    def _has_news(self, text: str) -> bool:
        """Whether it has a number, or a word that the model has not read already."""
        said = stems(_VERSION.sub("v", text.replace("'s ", " "))) - _FILLER
        known, joined = self._known, "".join(split_words(self.name))  # `filepath` is "file path"
        return any(map(str.isdigit, said)) or any(
            known.isdisjoint(_SYNONYMS.get(word, ())) and (len(word) < 4 or word not in joined) for word in said - known
        )

    @cached_property
    def _known(self) -> set[str]:
        own = stems(self.name)
        known = {*own, *_TYPE_WORDS.get(str(self.schema.get("type")), ())}
        if not own or not own <= _BARE_NAMES:
            known |= stems(self.tool_name) | self.context
        elif _TWO_OBJECTS.isdisjoint(split_words(self.tool_name)):  # in add_user_to_team, `id` could be either's
            known |= stems(self.tool_name)
        known -= _BARE_NAMES - own  # that `user` takes an id is news
        known -= {"or", "from", "into"}
        if "id" in own:
            known |= stems("unique")
        if self.is_optional:
            known.add("optional")
        if own.isdisjoint(_BARE_NAMES):
            known |= stems("name")
        return known


@remember_short
def _head(sentence: str) -> str:
    start = lead_in.end() if (lead_in := _LEAD_IN.match(sentence)) else 0
    return _TAIL.split(sentence[start:], maxsplit=1)[0]
