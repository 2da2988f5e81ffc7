"""Choose the sentences of one description that a trim keeps."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from toolbudget.lint.prose.cues import has_foreign_words, is_english, states_firm_rule, states_rule
from toolbudget.lint.prose.echo import Subject
from toolbudget.lint.prose.outline import Block, Sentence, outline, rejoin

Section = Literal["prose", "rules", "examples", "results", "occasions", "parameters"]

_EXAMPLE = re.compile(r"\W*(?:e\.g\.|ex:|for (?:example|instance)\b|(?:[\w-]+ ){0,2}(?:examples?|samples?)\b[^.:]{0,40}(?::|\W*$))", re.I)
_RESULTS = re.compile(r"\W*(?:returns?|(?:error )?responses?|outputs?|results?|yields)\b|(?:this \w+|it) returns\b", re.I)
_OCCASIONS = re.compile(r"\b(?:use cases?|when to use|features|capabilities|benefits|(?:best|useful|perfect|ideal) for|use (?:this|it)\b.{0,12}\b(?:when|to|for))\b", re.I)
_PARAMETERS = re.compile(r"\W*(?:args|arguments|param(?:eter)?s|inputs?)\W*$", re.I)
_RULES = re.compile(
    r"\b(?:rules?|guardrails?|constraints?|safety|security|caveats?|notes|conditions|workflow|flow|steps|procedure"
    r"|values|options|modes|types|operators|actions|methods|operations|available|following)\b",
    re.I,
)
# `name: text`, `name (type): text`, `'value' - text`, `value = text`
_ENTRY = re.compile(
    r"""(?::param |@param )?\**(?P<key>[\w.\[\]/<>*$@+-]{1,60}|`[^`]{1,80}`|"[^"]{1,80}"|'[^']{1,80}')\**"""
    r"(?P<aside> ?\([^()]{0,80}\))?\**(?::\**| [-–—=→]| ?[-=]>) (?P<text>.+)"
)
_LEANS_BACK = re.compile(
    r"(?:otherwise|then|instead|but|however|so|if (?:so|not)|in (?:that|this) case|doing so|these|those|they|both|that|such"
    r"|this(?! (?:tool|command|function|endpoint|method|operation|action|call|api|parameter|field|will|is)\b))\b",
    re.I,
)
_PRAISE = re.compile(r"(?:this (?:\w+ )?is )?(?:useful|helpful|essential|perfect|ideal|great|handy|best|good) (?:for|when|to)\b", re.I)


@dataclass(frozen=True)
class Plan:
    """What to keep of a description besides its rules."""

    sentences: int
    examples: int
    subject: Subject | None = None
    """The parameter that it describes; None for the tool itself."""
    parameters: Mapping[str, Subject] = field(default_factory=dict)
    """The parameters that it may list, as a docstring does."""
    values: frozenset[str] = frozenset()
    """Values of enums, whose mention explains them."""
    is_said: Callable[[str], bool] = lambda sentence: False
    """Whether the model reads this sentence elsewhere in the tool, about the same thing."""


def shorten(text: str, plan: Plan) -> tuple[str, list[tuple[str, str]]]:
    """The text that stays, and the kind and text of each sentence that went."""
    gone: list[tuple[str, str]] = []
    while text:  # what stays is read again, so that a second trim finds nothing to do
        sentences = outline(text)
        verdicts = dict(_judge(text, sentences, plan))
        kept = _with_context({sentence for sentence, verdict in verdicts.items() if verdict == "keep"}, sentences)
        if len(kept) == len(sentences):
            break
        gone += [(verdicts[sentence], sentence.text) for sentence in sentences if sentence not in kept]
        text = rejoin(text, sentences, kept)
    return text, gone


def _judge(text: str, sentences: list[Sentence], plan: Plan) -> Iterator[tuple[Sentence, str]]:
    """Each sentence with "keep", or with the reason that it may go."""
    is_readable = len(sentences) > 1 and is_english(text)
    sections: dict[Block | None, Section] = {None: "prose"}
    leads = examples = 0
    for sentence in sentences:
        block, words = sentence.block, sentence.text
        section = sections[block.parent]
        if sentence is block.introduction:
            sections[block] = _section_under(sentence, section, is_lead=not leads)
        entry = _ENTRY.match(words) if sentence is block.sentences[0] and not block.is_code else None
        is_example = section == "examples" or block.is_code or bool(_EXAMPLE.match(words))
        if plan.subject and len(sentences) == 1 and plan.subject.is_echoed_by(words):
            verdict = "repeats-name"
        elif not is_readable and len(sentences) > 1 or (has_foreign_words(words) and len(sentences) > 1):
            verdict = "keep"
        elif sentence.opens:
            is_kept = sections[block] == "rules" or not block.children or states_firm_rule(words)
            leads += is_kept and not block.is_heading and len(words.split()) > 4
            verdict = "keep" if is_kept else "heading"
        elif section == "rules":
            verdict = "keep"
        elif is_example:
            examples += sentence is block.sentences[0] or section != "examples"
            explains = bool(entry and entry["key"][0] in "'\"`" and not block.is_code)
            is_kept = examples <= plan.examples or explains or len(sentences) == 1 or _example_has_rule(sentence)
            verdict = "keep" if is_kept else "example"
        elif entry and (parameter := plan.parameters.get(entry["key"].strip("`'\"").rpartition(".")[2])):
            verdict = _judge_parameter(entry, parameter)
        elif not leads and section != "parameters":
            leads, verdict = 1, "repeats-text" if plan.is_said(words) and not states_rule(words) else "keep"
        elif _is_rule(words, section, plan) or (entry and section in ("prose", "parameters") and _is_value(entry, block)):
            leads, verdict = leads + 1, "keep"
        else:
            is_lead = leads < plan.sentences and block.parent is None and not block.is_item and not _PRAISE.match(words)
            leads, verdict = leads + 1, "keep" if is_lead else "sentence"
        yield sentence, verdict


def _section_under(sentence: Sentence, outer: Section, is_lead: bool) -> Section:
    words = sentence.text
    if not sentence.opens:
        return outer
    if _EXAMPLE.match(words) or re.search(r"\b(?:examples?|e\.g\.)\W*$", words, re.I):
        return "examples" if not states_firm_rule(words) else "rules"
    if outer in ("rules", "examples"):
        return outer
    if states_firm_rule(words):
        return "rules"
    if _PARAMETERS.match(words):
        return "parameters"
    if is_lead and not sentence.block.is_heading and len(words.split()) > 4:
        return "rules"  # the opening sentence runs on into its list
    if _RESULTS.match(words):
        return "results"
    if _OCCASIONS.search(words):
        return "occasions"
    return "rules" if _RULES.search(words) or states_rule(words) else outer


def _is_rule(words: str, section: Section, plan: Plan) -> bool:
    if section in ("results", "occasions") or _PRAISE.match(words):
        return states_firm_rule(words)
    return states_rule(words) or not plan.values.isdisjoint(re.findall(r"[\w-]+", words))


def _is_value(entry: re.Match[str], block: Block) -> bool:
    """Whether a line such as `fast: skips the checks` gives the meaning of a value."""
    return block.is_item or block.parent is not None or not entry["key"].istitle()


def _example_has_rule(sentence: Sentence) -> bool:
    """Words inside an example's quotes are data. Those outside, comments included, may be rules."""
    return states_firm_rule(re.sub(r"\"[^\"]{0,500}\"|'[^']{0,500}'|[\w.]{1,60}[=(]", "", sentence.text))


def _judge_parameter(entry: re.Match[str], parameter: Subject) -> str:
    """A docstring's line about a parameter is that parameter's description, unless it has one of its own."""
    words, own = entry["text"], " ".join(str(parameter.schema.get("description", "")).split())
    if states_firm_rule(entry["aside"] or ""):
        return "keep"
    if parameter.is_echoed_by(words):
        return "repeats-name"
    if own and (own.startswith(words) or not states_rule(words)):
        return "repeats-text"
    return "keep"


def _with_context(kept: set[Sentence], sentences: list[Sentence]) -> set[Sentence]:
    """Add what kept sentences cannot be read without: their headings, labels and antecedents."""
    for at in reversed(range(len(sentences))):
        sentence, block = sentences[at], sentences[at].block
        if sentence not in kept:
            continue
        if block.parent:
            kept.add(block.parent.introduction)
        if block.is_item or (block.parent and _ENTRY.match(block.sentences[0].text)):
            kept.add(block.sentences[0])
        if sentence is not block.sentences[0] and _LEANS_BACK.match(sentence.text):
            kept.add(sentences[at - 1])
    for sentence in sentences:  # no heading is left to dangle, or to adopt what follows
        below = sentence.block.children
        if sentence in kept and sentence.opens and not any(one in kept for block in below for one in block.sentences):
            kept.update(one for block in below for one in block.sentences)
    return kept
