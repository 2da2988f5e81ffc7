"""Which tools `enrich` must ask about, in which prompts, and what that will cost."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toolbudget.asking import ANSWER_TOKENS, Estimate, estimate
from toolbudget.catalog import Catalog
from toolbudget.errors import LimitError
from toolbudget.learning.enrich_prompt import Batch, signature
from toolbudget.ranking.bundled import bundled_links, recognise
from toolbudget.ranking.keywords import Keywords, make_bag
from toolbudget.ranking.words import terms
from toolbudget.sources.examples import Enrichment, Examples
from toolbudget.tool import Tool

DEFAULT_COUNT = 6
_MAX_NOTES_CHARS = 8_000
_SHOWN_TOOLS = 160
_EXAMPLE_TOKENS, _LINE_TOKENS = 11, 40  # of an answer: one example, and a tool's name, links and JSON


@dataclass(frozen=True)
class EnrichPlan:
    catalog: Catalog
    written: Mapping[str, Enrichment]
    """The examples file so far."""
    count: int = DEFAULT_COUNT
    notes: str = ""
    """About the company, its people and its jargon."""
    uses_bundled: bool = True

    def __post_init__(self) -> None:
        if len(self.notes) > _MAX_NOTES_CHARS:
            raise LimitError(
                f"the notes go into every prompt, so they may have at most {_MAX_NOTES_CHARS:,} characters"
            )

    def fingerprint(self, tool: Tool) -> str:
        return _digest(tool.id, tool.description, signature(tool)) + (_digest(self.notes) if self.notes else "")

    @cached_property
    def rows(self) -> list[int]:
        """Of the tools to ask about: those that lack examples or links, have changed, or link to one that is gone."""
        tools = self.catalog.tools
        # A look-alike of a well-known tool has its examples, but none of the tools that its links name.
        bundled = bundled_links(tools, recognise(tools)) if self.uses_bundled else {}

        servers = {tool.server or "" for tool in tools}
        gone = [id for id in self.written.keys() - self.catalog.by_id.keys() if id.rpartition("/")[0] in servers]
        names_of_gone = {*gone, *(id.rpartition("/")[2] for id in gone)}

        def links_to_gone(tool: Tool) -> bool:
            """A link to a server that this run was not given may well be right."""
            links = (*self.written[tool.id].preceded_by, *self.written[tool.id].followed_by)
            return any(name in names_of_gone and not self.catalog.linked(tool, name) for name in links)

        def is_done(tool: Tool) -> bool:
            if tool.id in self.written and (earlier := self.written[tool.id].fingerprint):
                # By prefix, so that a run that leaves the notes out keeps what was written with them.
                return earlier.startswith(self.fingerprint(tool)) and not links_to_gone(tool)
            return bool(tool.examples and (tool.preceded_by or tool.followed_by))

        known = Examples({id: one for id, one in self.written.items() if not one.fingerprint}).added_to(tools)
        return [row for row, tool in enumerate(known) if row not in bundled and not is_done(tool)]

    @cached_property
    def batches(self) -> list[Batch]:
        tools = self.catalog.tools
        requests = -(-len(self.rows) // max(1, ANSWER_TOKENS // self._tokens_for_a_tool))
        parts = [part.tolist() for part in np.array_split(self.rows, requests)] if requests else []
        return [
            Batch([tools[row] for row in part], [tools[row] for row in siblings], self.count, self.notes)
            for part, siblings in zip(parts, _siblings(tools, parts), strict=False)
        ]

    def estimate(self, model: str) -> Estimate:
        return estimate(model, ((one.prompt(), len(one.tools) * self._tokens_for_a_tool) for one in self.batches))

    @property
    def _tokens_for_a_tool(self) -> int:
        return self.count * _EXAMPLE_TOKENS + _LINE_TOKENS


def _siblings(tools: Sequence[Tool], parts: list[list[int]]) -> Iterator[list[int]]:
    """For each part, the other tools. Of too many, its servers' come first, then those with words like its own."""
    words = [terms(f"{tool.name} {signature(tool)}") for tool in tools]
    keywords = Keywords([make_bag((one, 1)) for one in words])
    _, servers = np.unique([tool.server or "" for tool in tools], return_inverse=True)
    for part in parts:
        (scores,) = keywords.scores([list({term for row in part for term in words[row]})])
        scores += np.isin(servers, servers[part]) * (scores.max() + 1)
        scores[part] = -1
        yield sorted(np.argsort(-scores, kind="stable")[: min(_SHOWN_TOOLS, len(tools)) - len(part)].tolist())


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]
