"""Which tools a text asks for by name, and which it names only to rule them out."""

import re
from typing import NamedTuple

from toolbudget.catalog import Catalog
from toolbudget.effects import verbs_of
from toolbudget.lint.words import stems

_NAME = r"[`\"']?[\w./:-]++(?:\(\))?[`\"']?"
_IDENTIFIER = rf"(?=`|[\w./:-]{{0,100}}(?:\w[_./-]\w|(?-i:[a-z][A-Z]))){_NAME}(?! instead)"
_RULING_OUT = re.compile(
    r"\b(?:(?:do|ca|must|should)n['’]?t|(?:do|must|should|may) not|cannot|not allowed to|never|without|avoid"
    r"|no need to|rather than|instead of) "
    r"(?:(?:ever|use|using|call|calling|run|running|invoke|invoking|the|tool) ){0,4}+"
    rf"{_NAME}(?:(?:, {_NAME}){{0,20}}+,? or {_NAME}|(?:(?:,|,? and) {_IDENTIFIER}){{1,20}}+)?",
    re.IGNORECASE,
)


class NamedTools(NamedTuple):
    asked_for: list[list[str]]
    """The ids behind each name."""
    ruled_out: set[str]


def read_names(query: str, catalog: Catalog) -> NamedTools:
    """A tool is ruled out if the query names it only to say not to use it, and does not ask for its verb either."""
    if not (named := catalog.named_in(query)):
        return NamedTools([], set())
    if (rest := _RULING_OUT.sub(" ", query)) == query:
        return NamedTools([[tool.id for tool in tools] for tools in named], set())
    still_named, said = {tool.id for tools in catalog.named_in(rest) for tool in tools}, stems(rest)
    return NamedTools(
        [[tool.id for tool in tools] for tools in named if tools[0].id in still_named],
        {tool.id for tools in named for tool in tools if tool.id not in still_named and not said & verbs_of(tool.name)},
    )


def names_in_phrase(phrase: str, catalog: Catalog) -> list[str]:
    """A plain word counts if it is the whole phrase, or in a list such as `select:a,b`, which some agents write."""
    listed = phrase.strip().removeprefix("select:")
    words = listed.replace(",", " ").split()
    # A name may have been changed for the agent's provider. Looking for those names every tool, so prose is spared.
    is_list = listed != phrase.strip() or all("_" in word for word in words)
    found = (*catalog.named_in(listed), *map(catalog.look_up, words if is_list else [listed]))
    return list(dict.fromkeys(tool.id for tools in found for tool in tools))
