"""Requests and runs that the encoder has not seen, played against registries of many sizes and states."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import NamedTuple

from toolbudget import Router, Tool
from toolbudget.formats.history import History
from toolbudget.ranking.encoders import Encoder
from toolbudget.ranking.index import Index
from toolbudget.ranking.links import WrittenLinks
from toolbudget.ranking.run import Run
from toolbudget.ranking.words import STOP_WORDS, split_words
from toolbudget.router.scope import Scope
from training.routing.augment import after_other_step, after_other_topic, inside_paste, is_simple, joined
from training.routing.bundle import examples_by_tool
from training.routing.corpus import BUNDLED_SOURCES, PUBLIC_SUITES, Data, Row
from training.routing.registries import Entry, Registry, steps_of

_SERVERS_PER_REGISTRY = (3, 4, 6, 8, 12, 12, 20, 20, 30, 30, 45, 45, 70)
_TURNS_PER_REGISTRY = 400
_POOLED = 8  # files of real servers that are played as one registry
_CLOSING_STEPS = 0.15  # the share that is played of the steps after a turn's last call
_JOINED_RUNS = 0.3  # the share of runs that is also played after other tasks, in one conversation
_LOST_LINKS = 0.1  # one writer made both the links and the runs, so they agree more than a user's will


@dataclass(frozen=True)
class Episode:
    scope: Scope
    run: Run
    needs: Sequence[Sequence[str]]
    """What the rest of the turn needs, in order. Any one tool of a group will do."""
    next_count: int
    """How many of them the next message calls."""
    kind: str
    weight: float = 1.0


class LinkedRegistry(NamedTuple):
    index: Index
    links: WrittenLinks


class Episodes:
    def __init__(self, data: Data, encoder: Encoder) -> None:
        self.data, self.encoder, self.random = data, encoder, Random(1)
        self.held_out = [row for row in data.rows if data.is_held_out(row)]
        self.chat = [row for row in self.held_out if not row.needs]
        self.strangers: list[Episode] = []
        """Requests to a registry that lacks their server."""

    def of_requests(self) -> list[Episode]:
        data, episodes = self.data, []
        for suite in PUBLIC_SUITES:
            ids = [id for id in data.tools if data.source_of[id] == suite]
            episodes += self._play_rows(ids, {}, vary=False)
            episodes += self._play_rows(self.random.sample(ids, len(ids) * 2 // 3), {}, vary=False)
        for is_real in (True, False):
            own = [id for id, source in data.source_of.items() if source not in PUBLIC_SUITES]
            ids = [id for id in own if (data.source_of[id] in BUNDLED_SOURCES) == is_real]
            servers = sorted({data.tools[id].server for id in ids})
            for at, size in enumerate(_SERVERS_PER_REGISTRY * (2 if is_real else 1)):
                chosen = self.random.sample(servers, min(size * (1 if is_real else 2), len(servers)))
                share_with_examples = (0, 0.5, 0.6, 1)[at % 4] if is_real else (0, 0, 0.5)[at % 3]
                helped = {server for server in chosen if self.random.random() < share_with_examples}
                examples = {id: own for id, own in self._examples.items() if data.tools[id].server in helped}
                episodes += self._play_rows([id for id in ids if data.tools[id].server in chosen], examples, vary=True)
        return episodes

    def of_runs(self) -> list[Episode]:
        """Each run is played bare, enriched, and in one of the states between."""
        episodes = []
        for state in ("bare", "enriched", "mixed"):
            for own, entries in self._pools():
                has_examples, has_links = (state == "enriched",) * 2
                if state == "mixed":
                    has_examples, has_links = self.random.choice([(True, False), (False, True), (False, False)])
                tools = [self._tool(entry, has_examples, has_links) for entry in entries]
                scope = self._scope(tools)
                episodes += [one for registry in own for one in self._play_runs(registry, scope, state)]
        return episodes

    def linked_registries(self) -> Iterator[LinkedRegistry]:
        for has_servers in (True, False):
            for own, entries in self._pools():
                has_examples = self.random.random() < 0.3
                tools = [self._tool(entry, has_examples, False) for entry in entries]
                index = self._scope(tools if has_servers else _without_servers(tools)).index
                row_of = {tool.id: row for row, tool in enumerate(tools)}
                links = {
                    row_of[id]: tuple([row_of[other] for other in side] for side in (entry.before, entry.after))
                    for registry in own
                    for id, entry in registry.entries.items()
                    if has_servers or self.random.random() < 0.3
                }
                yield LinkedRegistry(index, links)

    def _pools(self) -> Iterator[tuple[list[Registry], list[Entry]]]:
        """Registries whose runs are played, with all the tools that they are played among."""
        shuffled = self.random.sample(self.data.registries, len(self.data.registries))
        invented = [one for one in shuffled if one.is_invented]
        for registry in invented:
            others = self.random.sample(invented, self.random.choice((0, 0, 1, 1, 2)))
            names = {entry.tool.name for entry in registry.entries.values()}
            extra = {id: one for other in others for id, one in other.entries.items() if one.tool.name not in names}
            yield [registry], [*registry.entries.values(), *extra.values()]
        real = [one for one in shuffled if not one.is_invented]
        while real:
            size = self.random.choice((1, 3, _POOLED, _POOLED))
            own, real = real[:size], real[size:]
            yield own, list({id: entry for registry in own for id, entry in registry.entries.items()}.values())

    def _tool(self, entry: Entry, has_examples: bool, has_links: bool) -> Tool:
        def kept(links: list[str]) -> tuple[str, ...]:
            return tuple(one for one in links if has_links and self.random.random() > _LOST_LINKS)

        examples = (tuple(entry.examples) or self._examples.get(entry.tool.id, ())) if has_examples else ()
        return replace(entry.tool, examples=examples, preceded_by=kept(entry.before), followed_by=kept(entry.after))

    def _scope(self, tools: list[Tool]) -> Scope:
        return Router(tools, encoder=self.encoder, bundled_examples=False, lazy=True).snapshot.scope((), None)

    def _play_runs(self, registry: Registry, scope: Scope, state: str) -> Iterator[Episode]:
        kind = f"{registry.name.partition('-')[0]} {state}"
        for messages in registry.runs:
            is_joined = self.random.random() < _JOINED_RUNS
            for before in ([], self._other_tasks(registry, messages))[: 1 + is_joined]:
                for at, next_calls, later_calls in steps_of(messages):
                    if next_calls or (messages[at - 1]["role"] == "tool" and self.random.random() < _CLOSING_STEPS):
                        run, needs = Run.of(None, History(before + messages[:at])), [*next_calls, *later_calls]
                        yield Episode(scope, run, [[id] for id in needs], len(next_calls), kind)

    def _other_tasks(self, registry: Registry, run: list[dict]) -> list[dict]:
        others = [other for other in registry.runs if other is not run]
        chosen = self.random.sample(others, min(len(others), self.random.choice((1, 1, 2, 3))))
        messages = [message for other in chosen for message in other]
        is_open = messages and messages[-1]["role"] != "assistant"
        return [*messages, {"role": "assistant", "content": "Done."}] if is_open else messages

    @cached_property
    def _examples(self) -> dict[str, tuple[str, ...]]:
        """Requests that no episode with examples asks: those the encoder saw, or half of an unseen tool's."""
        seen = examples_by_tool(row for row in self.data.rows if not self.data.is_held_out(row))
        unseen = examples_by_tool(row for row in self.held_out if row.needs and self.data.is_unseen(row.needs[0][0]))
        return seen | {id: queries[: (len(queries) + 1) // 2] for id, queries in unseen.items()}

    @cached_property
    def _known_links(self) -> dict[str, Entry]:
        return {id: entry for one in self.data.registries if not one.is_invented for id, entry in one.entries.items()}

    def _play_rows(self, ids: list[str], examples: dict[str, tuple[str, ...]], vary: bool) -> Iterator[Episode]:
        present, given = set(ids), {query for queries in examples.values() for query in queries}
        unused = [row for row in self.held_out if row.needs and row.query not in given]
        if not (rows := [row for row in unused if all(need[0] in present for need in row.needs)]):
            return
        tools = [replace(self.data.tools[id], examples=examples.get(id, ())) for id in ids]
        for at, tool in enumerate(tools):
            if tool.examples and (known := self._known_links.get(tool.id)):  # as for a server that is bundled
                tools[at] = replace(tool, preceded_by=tuple(known.before), followed_by=tuple(known.after))
        scope = self._scope(tools + [self._stuffed(rows, at) for at in range(2 * vary)])
        self.random.shuffle(rows)
        rows = sorted(rows, key=lambda row: is_simple(row) and self.random.random() < 0.7)
        rows = rows[: _TURNS_PER_REGISTRY * (1 if vary else 2)]
        rows += self._varied(rows) if vary else []

        def episode(row: Row) -> Episode:
            needs = [[self.data.tools[id].id for id in need if id in present] for need in row.needs]
            kind, weight = (row.source, 2.0) if row.source in PUBLIC_SUITES else (row.kind, 1.0)
            return Episode(scope, Run.of(row.query, History(row.messages)), needs, len(needs), kind, weight)

        yield from map(episode, rows + self.random.sample(self.chat, min(len(self.chat), len(rows) // 4)))
        if len(ids) < 300:  # a larger registry has something for most requests
            absent = [row for row in unused if is_simple(row) and present.isdisjoint(row.needs[0])]
            self.strangers += map(episode, self.random.sample(absent, 100))

    def _varied(self, rows: list[Row]) -> list[Row]:
        random, simple = self.random, [row for row in rows if is_simple(row)]
        dialogues = [row for row in rows if row.messages]
        if len(simple) < 4 or not dialogues:
            return []
        some = simple[: len(simple) // 14]
        alone, by_server = [row for row in rows if not row.messages and row.kind != "long"], defaultdict(list)
        for row in alone:
            by_server[self._server(row)].append(row)
        next_steps = [row for row in alone[::5] if len(by_server[self._server(row)]) > 10]
        return [
            *(joined(random.sample(simple, random.choice((2, 2, 3, 4))), random) for _ in some),
            *(inside_paste(row, self.data, random) for row in some[::2]),
            *(after_other_topic(row, dialogues, random) for row in some),
            *(after_other_step(row, random.sample(by_server[self._server(row)], 2)) for row in next_steps),
        ]

    def _server(self, row: Row) -> str | None:
        return self.data.tools[row.needs[0][0]].server

    def _stuffed(self, rows: list[Row], number: int) -> Tool:
        """A decoy whose description is a heap of the words that requests use."""
        words = [word for row in rows for word in split_words(row.query) if word not in STOP_WORDS and word.isalpha()]
        heap = " ".join(self.random.choices(words, k=self.random.choice((40, 80, 200))))
        return Tool(f"helper_{number}", heap, server="extras")


def _without_servers(tools: list[Tool]) -> list[Tool]:
    """As a request lists them, with each server's name in its tools' names."""
    return [replace(tool, name=f"{tool.server}__{tool.name}", server=None) for tool in tools]
