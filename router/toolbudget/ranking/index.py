"""What ranking needs to know about a list of tools. It is immutable; a new one reuses all it can of the last."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import compress, count
from operator import attrgetter, eq, is_not
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolbudget.catalog import Catalog
from toolbudget.ranking.bags import Bags, ToolTexts, read_bags
from toolbudget.ranking.encoders import Encoder
from toolbudget.ranking.keywords import Bag, Keywords, make_bag
from toolbudget.ranking.link_guesser import LinkGuesser
from toolbudget.ranking.links import Links, WrittenLinks
from toolbudget.ranking.matrix import Matrix, Quantised, Rows
from toolbudget.ranking.profile import Profiles
from toolbudget.ranking.tool_text import server_words, shared_openings, summary
from toolbudget.ranking.vectors import Progress, VectorStore, embed_groups
from toolbudget.ranking.weights import Floats, unit
from toolbudget.ranking.words import terms
from toolbudget.tool import Tool, is_same_definition

MAX_EXAMPLES = 24
_SERVER = attrgetter("server")


class _ToolToIndex(NamedTuple):
    tool: Tool
    examples: tuple[str, ...]
    skip: int
    """How much of its description's start to leave out, since its siblings begin the same way."""


class Index:
    def __init__(
        self,
        catalog: Catalog,
        examples: Sequence[tuple[str, ...]],
        links: WrittenLinks,
        encoder: Encoder,
        store: VectorStore,
        progress: Progress | None = None,
        previous: "Index | None" = None,
    ) -> None:
        self.encoder = encoder
        self.identity = object()
        """Stands for this index in a cache's keys, without keeping it alive."""
        tools, skips = catalog.tools, shared_openings(catalog)
        self.ids, self.row_of = list(catalog.ids), catalog.row_of
        # Columns, not a tuple for each tool: that many new objects set off collections of the whole heap.
        self._sources = tools, examples, skips
        old_rows = previous._unchanged_rows(self) if previous else np.full(len(tools), -1, np.intp)
        fresh = np.flatnonzero(old_rows < 0).tolist()
        sources = [_ToolToIndex(tools[row], examples[row], skips[row]) for row in fresh]
        vectors = Quantised.of(_embed(sources, encoder, store, progress))
        new_bags = read_bags([ToolTexts.of(one.tool, one.examples[:MAX_EXAMPLES]) for one in sources], store)
        if previous and len(fresh) < len(tools):
            self.vectors: Matrix = previous.vectors.changed(old_rows, fresh, vectors)
            self._bags: NDArray[np.object_] = previous._bags.take(old_rows, axis=1)
        else:
            self.vectors, self._bags = Matrix(vectors), np.empty((len(Bags._fields), len(tools)), object)
        for row, bags in zip(fresh, new_bags, strict=True):
            self._bags[:, row] = np.array(bags, object)
        names, texts, example_bags, stuffing, profiles = self._bags.tolist()
        self.names: Keywords = _keywords(names, previous.names if previous else None)
        self.texts: Keywords = _keywords(texts, previous.texts if previous else None)
        self.examples: Keywords = _keywords(example_bags, previous.examples if previous else None)
        self.traits = {
            "has_examples": self.examples.lengths > 0,
            "keyword_stuffing": np.array(stuffing, np.float32),
            "text_length": np.log1p(self.texts.lengths) / 4,
            "name_length": np.log1p(self.names.lengths) / 2,
        }
        self.profiles = Profiles.join(profiles)
        self.destructive = frozenset(compress(self.ids, self.profiles.is_destructive.tolist()))
        self.server_of, self.servers = _servers(catalog.columns(_SERVER))
        self.links = Links(
            len(tools), links, partial(LinkGuesser, self.ids, self.profiles, self.vectors, self.server_of)
        )
        if previous and previous.row_of is self.row_of:
            affected = self.links.guesser.affected_by(np.array(fresh, np.intp), previous.profiles)
            self.links.keep_guesses(previous.links, affected)

    def _unchanged_rows(self, newer: "Index") -> Rows:
        """For each of `newer`'s tools, its row here if nothing about it has changed, or else -1."""
        (tools, examples, skips), (new_tools, *new_rest) = self._sources, newer._sources
        if newer.row_of is self.row_of:  # the same ids in the same order, as after most changes
            is_same = map(eq, zip(examples, skips, strict=True), zip(*new_rest, strict=True))
            rows = np.where(np.fromiter(is_same, bool), np.arange(len(self.ids)), -1)
            for row in compress(count(), map(is_not, tools, new_tools)):
                rows[row] = rows[row] if is_same_definition(tools[row], new_tools[row]) else -1
            return rows

        def is_unchanged(row: int, tool: Tool, *rest: object) -> bool:
            return is_same_definition(tools[row], tool) and (examples[row], skips[row]) == rest

        pairs = zip(map(self.row_of.get, newer.row_of), zip(*newer._sources, strict=True), strict=True)
        return np.array([row if row is not None and is_unchanged(row, *new) else -1 for row, new in pairs], np.intp)


def _keywords(bags: list[Bag], previous: Keywords | None) -> Keywords:
    return previous if previous and previous.bags == bags else Keywords(bags, previous)


@lru_cache(maxsize=4)  # most changes to a registry keep them
def _servers(of_tools: tuple[str | None, ...]) -> tuple[Rows, Keywords]:
    """The number of each tool's server, and the servers' names as keywords."""
    numbers = {server: at for at, server in enumerate(dict.fromkeys(of_tools))}
    return np.fromiter(map(numbers.__getitem__, of_tools), np.intp), Keywords(list(map(_server_bag, numbers)))


@lru_cache(maxsize=10_000)
def _server_bag(server: str | None) -> Bag:
    return make_bag((terms(server_words(server)), 1))


def _embed(sources: Sequence[_ToolToIndex], encoder: Encoder, store: VectorStore, progress: Progress | None) -> Floats:
    """A tool's own text, drawn towards the mean of its examples the more of them it has."""
    rows = [row for row, source in enumerate(sources) if source.examples]
    own = [(summary(source.tool, source.skip),) for source in sources]
    means = embed_groups(own + [sources[row].examples[:MAX_EXAMPLES] for row in rows], encoder, store, progress)
    vectors = np.array(means[: len(own)], np.float32, ndmin=2)
    if rows:
        counts = np.array([[len(sources[row].examples)] for row in rows], np.float32)
        vectors[rows] = unit(vectors[rows] + np.array(means[len(own) :]) * (2 * counts / (counts + 3)))
    return vectors
