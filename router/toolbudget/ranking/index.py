"""What ranking needs to know about a list of tools. It is immutable; a new one reuses all it can of the last."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from toolbudget.ranking.encoders import Encoder
from toolbudget.ranking.keywords import Bag, Keywords, make_bag
from toolbudget.ranking.matrix import Matrix, Quantised
from toolbudget.ranking.tool_text import parameter_text, server_words, shared_openings, summary, with_gloss
from toolbudget.ranking.vectors import Progress, VectorStore, embed_groups
from toolbudget.ranking.weights import Floats, unit
from toolbudget.ranking.words import STOP_WORDS, split_name, terms
from toolbudget.tool import Tool

MAX_EXAMPLES = 24


class _Entry(NamedTuple):
    tool: Tool
    examples: tuple[str, ...]
    skip: int
    name_bag: Bag
    text_bag: Bag
    example_bag: Bag
    stuffing: float


class Index:
    def __init__(
        self,
        tools: Sequence[Tool],
        examples: Sequence[tuple[str, ...]],
        encoder: Encoder,
        store: VectorStore,
        progress: Progress | None = None,
        previous: "Index | None" = None,
    ) -> None:
        self.encoder = encoder
        self.row_of = {tool.id: row for row, tool in enumerate(tools)}
        self._entries: list[_Entry] = []
        old_rows = []
        for source in zip(tools, examples, shared_openings(tools), strict=True):
            old_row = previous._find(source) if previous else -1
            self._entries.append(previous._entries[old_row] if previous and old_row >= 0 else _make_entry(*source))
            old_rows.append(old_row)
        fresh = [row for row, old_row in enumerate(old_rows) if old_row < 0]
        vectors = _embed([self._entries[row] for row in fresh], encoder, store, progress)
        if previous and len(fresh) < len(tools):
            self.vectors: Matrix = previous.vectors.changed(old_rows, fresh, vectors)
        else:
            self.vectors = Matrix(Quantised.of(vectors))
        self.names: Keywords = _keywords([one.name_bag for one in self._entries], previous and previous.names)
        self.texts: Keywords = _keywords([one.text_bag for one in self._entries], previous and previous.texts)
        self.examples: Keywords = _keywords([one.example_bag for one in self._entries], previous and previous.examples)
        lengths = np.log1p(self.texts.lengths) / 4, np.log1p(self.names.lengths) / 2
        stuffing = [entry.stuffing for entry in self._entries]
        self.traits: Floats = np.array([self.examples.lengths > 0, stuffing, *lengths], np.float32)
        servers = {server: at for at, server in enumerate(dict.fromkeys(tool.server for tool in tools))}
        self.server_of = np.array([servers[tool.server] for tool in tools], np.intp)
        self.servers: Keywords = _keywords(list(map(_server_bag, servers)), previous and previous.servers)

    def _find(self, source: tuple[Tool, tuple[str, ...], int]) -> int:
        row = self.row_of.get(source[0].id)
        return row if row is not None and self._entries[row][:3] == source else -1


def _keywords(bags: list[Bag], previous: object) -> Keywords:
    return previous if isinstance(previous, Keywords) and previous.bags == bags else Keywords(bags)


@lru_cache(maxsize=10_000)
def _server_bag(server: str | None) -> Bag:
    return make_bag((terms(server_words(server)), 1))


def _make_entry(tool: Tool, examples: tuple[str, ...], skip: int) -> _Entry:
    name = terms(with_gloss(tool.name))
    text = (terms(with_gloss(tool.description)), 1), (terms(server_words(tool.server)), 1), (name, 2)
    return _Entry(
        tool,
        examples,
        skip,
        make_bag((terms(split_name(tool.name)), 1)),
        make_bag(*text, (terms(parameter_text(tool)), 0.5)),
        make_bag((terms(with_gloss(" ".join(examples[:MAX_EXAMPLES]))), 1)),
        _stuffing(tool.description),
    )


def _stuffing(description: str) -> float:
    """From 0 for prose to 1 for a long heap of keywords, which has none of the small words that hold prose together."""
    words = description[:3000].lower().split()
    if len(words) < 20 or not description.isascii():
        return 0.0
    return max(0.0, 1 - sum(word in STOP_WORDS for word in words) / len(words) / 0.15) * min(1.0, len(words) / 50)


def _embed(entries: Sequence[_Entry], encoder: Encoder, store: VectorStore, progress: Progress | None) -> Floats:
    """A tool's own text, drawn towards the mean of its examples the more of them it has."""
    rows = [row for row, entry in enumerate(entries) if entry.examples]
    groups = [(summary(entry.tool, entry.skip),) for entry in entries] + [
        entries[row].examples[:MAX_EXAMPLES] for row in rows
    ]
    means = embed_groups(groups, encoder, store, progress)
    vectors = np.array(means[: len(entries)], np.float32, ndmin=2)
    for row, mean in zip(rows, means[len(entries) :], strict=True):
        count = len(entries[row].examples)
        vectors[row] = unit(vectors[row] + mean * (2 * count / (count + 3)))
    return vectors
