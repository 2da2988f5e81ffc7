"""Check a rewrite without a model: that its facts survive, that nothing is made up, and that it is shorter."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache

from toolbudget.lint.claims import listed_values
from toolbudget.lint.prose.cues import has_foreign_words, is_english
from toolbudget.lint.prose.select import CONCISE
from toolbudget.lint.rewrite import facts
from toolbudget.lint.rewrite.file import trim_around
from toolbudget.lint.rewrite.texts import TOOL_PATH, nodes_by_path, texts_of, without_texts
from toolbudget.lint.size import tool_tokens
from toolbudget.lint.trim import trim_tool
from toolbudget.lint.trim.descriptions import shorten_descriptions
from toolbudget.tool import Tool
from toolbudget.walk import copy_json, properties

_ARGUMENT_LABEL = re.compile(r"\W*(\w+)\W*?(?: ?\([^()]*\))?\W*?(?::| - )")
_sentences_of_tool = lru_cache(8)(facts.sentences)  # asked for once for each parameter
_NEW_WORDS, _NEW_SHARE = 3, 0.4  # what a paraphrase may bring in


class Original:
    """A tool as the model is shown it, and as its rewrites are judged."""

    def __init__(self, tool: Tool, tool_names: frozenset[str] = frozenset()) -> None:
        self.tool, self._tool_names = tool, tool_names
        self._shown = shown = trim_tool(tool, "lossless")
        self.bare = without_texts(shown)
        # The checks know only English rules, so other text is not the model's to change.
        self.texts = {
            path: text for path, text in texts_of(shown).items() if is_english(text) or not has_foreign_words(text)
        }
        self._nodes = nodes_by_path(self.bare.schema)
        self._paths_of: dict[str, list[str]] = defaultdict(list)
        for path in self._nodes:
            self._paths_of[_name_at(path)].append(path)
        self._parameters = {name for node in self._nodes.values() for name in properties(node)}

    @cached_property
    def plain_texts(self) -> dict[str, str]:
        """What the plain trim leaves of each text, before it moves any definition."""
        schema = copy_json(self._shown.schema)
        description = shorten_descriptions(self.tool.name, self._shown.description, schema, CONCISE, [])
        left = texts_of(Tool(self.tool.name, description, schema))
        return {path: left.get(path, "") for path in self.texts}

    def to_keep(self, path: str) -> list[str]:
        """The numbers, literals and names that the text must keep, which the model is told beforehand."""
        return self._lost_values(path, {})

    def faults(self, new: Mapping[str, str]) -> list[tuple[str, str]]:
        """Each with its path, in words that tell the model what to mend."""
        found = [(path, fault) for path in self.texts for fault in (*self._lost(path, new), *self._made_up(new[path]))]
        if TOOL_PATH in new and not new[TOOL_PATH]:
            found.append((TOOL_PATH, "is empty, and must say what the tool does"))
        plain, rewritten = (trim_around(self.tool, texts, "concise").tool for texts in (self.plain_texts, new))
        if (excess := tool_tokens(rewritten) - tool_tokens(plain)) > 0:
            found.append((TOOL_PATH, f"with the other texts, is too long by {excess} tokens"))
        return list(dict.fromkeys(found))

    def _lost(self, path: str, new: Mapping[str, str]) -> Iterator[str]:
        if values := self._lost_values(path, new):
            yield f"lost {', '.join(values)}"
        kept = self._new_text_for(path, new)
        named = f"{kept} {self._names_at(path)}"
        # A danger counts even in an example or an account of the result.
        for concepts, old in ((facts.DANGERS, self.texts[path]), (facts.FORMS, self._rules_text(path))):
            yield from (f"lost {c.name}" for c in concepts if c.stated_by.search(old) and not c.kept_by.search(named))
        yield from _lost_rules(facts.without_examples(self.texts[path]), kept)
        said = facts.topic(f"{named} {self._schema_for(path, self.texts[path])}")
        for demand, words in facts.demands(self._rules_text(path)):
            yield from [f"lost a requirement: {demand:.200}"] * words.isdisjoint(said)
        stated = facts.bounds(self.texts[path])
        for number, is_lower in sorted(facts.bounds(new[path]) - stated):
            if (number, not is_lower) in stated:
                yield f"turns the limit of {number} around"

    def _rules_text(self, path: str) -> str:
        """What the plain trim drops states no rule, so its values may go too."""
        return facts.without_examples(self.plain_texts[path])

    def _lost_values(self, path: str, new: Mapping[str, str]) -> list[str]:
        kept, lost = self._new_text_for(path, new), []
        kept_numbers = facts.numbers_in_any_form(kept)
        for sentence in facts.sentences(self._rules_text(path)):
            label = _ARGUMENT_LABEL.match(sentence) if path == TOOL_PATH else None
            schema = self._schema_for(path, sentence)
            lost += sorted(facts.numbers(sentence) - kept_numbers - facts.numbers(schema))
            for literal in facts.literals(sentence, self._tool_names):
                if path == TOOL_PATH and literal in self._parameters:
                    # An entry of an argument list may go, and a parameter's own text needs no name.
                    is_implied = (label and label[1] == literal) or any(map(new.get, self._paths_of[literal]))
                else:
                    is_implied = literal in (self.tool.name, _name_at(path)) or facts.has_literal(schema, literal)
                if not (is_implied or facts.has_literal(kept, literal)):
                    lost.append(literal)
        if path != TOOL_PATH:  # a list of values needs no quotes
            said = f"{kept} {self._schema_for(path, '')}"
            lost += (one for one in listed_values(_name_at(path), self._rules_text(path)) if one not in said)
        # A pointer to another tool counts wherever it stands.
        pointed = self._tool_names.intersection(facts.literals(self.texts[path], self._tool_names)) - self._parameters
        everywhere = " ".join((self.tool.name, *new.values()))
        lost += sorted(name for name in pointed if not name.isalpha() and not facts.has_literal(everywhere, name))
        return list(dict.fromkeys(lost))

    def _new_text_for(self, path: str, new: Mapping[str, str]) -> str:
        """Where its facts may now stand. A parameter's may be in the tool's text, in a sentence that names it."""
        if path == TOOL_PATH:
            return "\n".join(new.values())
        name = _name_at(path)
        moved = (one for one in _sentences_of_tool(new.get(TOOL_PATH, "")) if name and facts.has_literal(one, name))
        return "\n".join((new.get(path, ""), *moved))

    def _schema_for(self, path: str, sentence: str) -> str:
        """What the schema itself says of the parameters that a sentence is about."""
        if path != TOOL_PATH:
            return json.dumps(self._nodes[path], ensure_ascii=False)
        named = self._parameters.intersection(re.findall(r"[\w-]+", sentence))
        nodes = [self._nodes[at] for name in named for at in self._paths_of[name]]
        return json.dumps(nodes, ensure_ascii=False)

    def _names_at(self, path: str) -> str:
        """A name such as `timeout_ms` or `delete_file` states its unit or its danger."""
        names = (self.tool.name, *self._parameters) if path == TOOL_PATH else (_name_at(path),)
        return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(names))

    @cached_property
    def _source(self) -> str:
        parts = self.tool.name, *texts_of(self.tool).values(), json.dumps(self.bare.schema, ensure_ascii=False)
        return "\n".join((*parts, self._names_at(TOOL_PATH)))

    @cached_property
    def _source_words(self) -> set[str]:
        return facts.topic(self._source)

    @cached_property
    def _source_numbers(self) -> set[str]:
        return facts.numbers_in_any_form(self._source)

    def _made_up(self, text: str) -> Iterator[str]:
        source = self._source
        values = [
            *sorted(facts.numbers(text) - self._source_numbers),
            *(one for one in (*facts.literals(text, self._tool_names), *facts.links(text)) if one not in source),
        ]
        if values:
            yield f"has {', '.join(dict.fromkeys(values))}, which the original does not"
        for concept in (facts.PROHIBITION, *facts.DANGERS, *facts.FORMS, *facts.CLAIMS):
            if concept.stated_by.search(text) and not concept.kept_by.search(source):
                yield f"states {concept.name}, which the original does not"
        for sentence in facts.sentences(text):
            words = facts.topic(sentence)
            if len(words - self._source_words) > max(_NEW_WORDS, _NEW_SHARE * len(words)):
                yield f"says what the original does not, or not in its words: {sentence:.200}"


def _lost_rules(old: str, new: str) -> Iterator[str]:
    """A rule is known by the words that set its sentence apart, since a stray "not" elsewhere does not keep it."""
    sentences = facts.rule_sentences(old)
    new_sentences = facts.sentences(new)
    for rule in facts.RULES:
        if not (stating := dict.fromkeys(one for one in sentences if rule.stated_by.search(one))):
            continue
        common = facts.topic(" ".join(one for one in sentences if one not in stating))
        keeping = [facts.topic(_part_that_keeps(rule, one)) for one in new_sentences if rule.kept_by.search(one)]
        for sentence in stating:
            about = facts.topic(rule.stated_by.sub("", sentence) if rule is facts.PROHIBITION else sentence)
            if not any(not about or words & (about - common or about) for words in keeping):
                yield f"lost {rule.name}: {sentence:.200}"


def _part_that_keeps(rule: facts.Concept, sentence: str) -> str:
    """A prohibition holds only from its own clause on: "Send it, not a copy" forbids only the copy."""
    start = found.start() if rule is facts.PROHIBITION and (found := rule.kept_by.search(sentence)) else 0
    return sentence[sentence.rfind(", ", 0, start) + 1 :]


def _name_at(path: str) -> str:
    """Of the innermost parameter that the path leads through."""
    return path.rpartition("/properties/")[2].partition("/")[0] if "/properties/" in path else ""
