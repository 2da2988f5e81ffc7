"""Tell when a parameter's description only repeats its name, its type and the tool's name."""

import re
from dataclasses import dataclass

from toolbudget.lint.prose.cues import states_firm_rule
from toolbudget.lint.words import split_words, stem, stems
from toolbudget.tool import Json

_FILLER = stems(
    """a an the of for to in on at by with this that its is are be whose which whether and
    specific specified given target desired associated related containing contains
    value parameter param argument field input data detail information info object model request
    get retrieve fetch use used return returned result response filter set will should where under current existing"""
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
    stems("update updated new edit"),
    stems("create new add"),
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
_PLAIN_TEXT = re.compile(r"[A-Za-z_ ,()-]*(?:'s [A-Za-z_ ,()-]*)?\.?")


@dataclass(frozen=True)
class Subject:
    """The parameter, or definition, that a description is about."""

    name: str
    schema: Json
    tool_name: str
    is_optional: bool = False
    context: frozenset[str] = frozenset()
    """Stems of what the model reads around it: the tool's first sentence, and the names of its parent and siblings."""

    def is_named_in(self, sentence: str) -> bool:
        """Whether the sentence is built around the name, which can then stand for it."""
        own, said = stems(self.name), {one for word in stems(sentence) for one in _SYNONYMS.get(word, (word,))}
        is_news = bool((said & _BARE_NAMES) - own - {stem("name")})  # that `user` takes an id
        return not own or (not (own - _BARE_NAMES).isdisjoint(said) and not is_news)

    def is_echoed_by(self, sentence: str) -> bool:
        if len(sentence) > 200 or not _PLAIN_TEXT.fullmatch(sentence):
            return False
        own, said = stems(self.name), stems(sentence.replace("'s ", " ")) - _FILLER
        known = {*own, *_TYPE_WORDS.get(str(self.schema.get("type")), ())}
        if not own or not own <= _BARE_NAMES:
            known |= stems(self.tool_name) | self.context
        elif _TWO_OBJECTS.isdisjoint(split_words(self.tool_name)):  # in add_user_to_team, `id` could be either's
            known |= stems(self.tool_name)
        known -= _BARE_NAMES - own  # that `user` takes an id is news
        known -= {"or", "from", "into"}
        if self.is_optional:
            known.add("optional")
        if own.isdisjoint(_BARE_NAMES):
            known.add(stem("name"))
        joined = "".join(split_words(self.name))  # `filepath` is "file path"
        return all(
            not known.isdisjoint(_SYNONYMS.get(word, (word,))) or (len(word) > 3 and word in joined) for word in said
        ) and not states_firm_rule(sentence)
