"""Requests to time. None is given twice, so that no cache can make one seem quicker than a new one is."""

import json
import random
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

FIVE_WORDS, LOG, HISTORY = "five words", "a pasted log", "200 turns"
STEP, WHOLE_RUN, USAGE_LOG = "after a tool result", "a run of ten calls", "2,000 usage records"
MODEL = "gpt-4.1"
FIT_WINDOW = 32_000  # which the history overflows its share of
_LOG_LINES, _REPLY_WORDS = 100, 80
_ROWS, _LEARNED_TOOLS = 500, 50
_CALLS, _RECORDS = 10, 2_000


class Turn(NamedTuple):
    query: str
    history: list[dict]

    @property
    def messages(self) -> list[dict]:
        return [*self.history, {"role": "user", "content": self.query}]

    def body(self, tools: bytes | None = None, key: str = "messages", **fields: object) -> bytes:
        """A provider's request. `tools` is JSON already, since writing a long list takes longer than using it."""
        body = json.dumps({"model": MODEL, key: self.messages, **fields}).encode()
        return body[:-1] + b', "tools": ' + tools + b"}" if tools else body


class Requests:
    """Made from the words of real `queries`, and the same on every run."""

    def __init__(self, queries: list[str]) -> None:
        self._random = random.Random(0)
        sentences = [query.split()[:40] for query in queries if query.isascii()]
        self._words = [word for words in sentences for word in words]
        runs = (words[at : at + 5] for at in range(40) for words in sentences)
        self._phrases = iter(dict.fromkeys(" ".join(run).lower() for run in runs if len(run) == 5))

    def kinds(self) -> dict[str, Iterator[Turn]]:
        return {FIVE_WORDS: self.short(), LOG: self.logs(), HISTORY: self.conversation(200)}

    def searches(self) -> dict[str, Iterator[Turn]]:
        return {FIVE_WORDS: self.short(), LOG: self.logs()}

    def short(self) -> Iterator[Turn]:
        return (Turn(phrase, []) for phrase in self._phrases)

    def logs(self) -> Iterator[Turn]:
        for phrase in self._phrases:
            yield Turn("\n".join([*map(self._log_line, range(_LOG_LINES)), f"Can you {phrase}?"]), [])

    def conversation(self, turns: int) -> Iterator[Turn]:
        """It has `turns` behind it at first, and goes on with follow-ups that cannot be understood alone."""
        history = [message for _ in range(turns) for message in Turn(self._text(12), []).messages + self._reply()]
        for phrase in self._phrases:
            yield (turn := Turn(f"same again, and {phrase}", history))
            history = turn.messages + self._reply()

    def runs(self, ids: list[str]) -> Iterator[list[dict]]:
        """Conversations of one request and ten calls. The agent says something new before each call."""
        for phrase in self._phrases:
            messages = Turn(f"{phrase}, then {self._text(10)}", []).messages
            for at, id in enumerate(self._random.choices(ids, k=_CALLS)):
                call = {"id": str(at), "type": "function", "function": {"name": id, "arguments": "{}"}}
                rows = [{"id": self._random.getrandbits(24), "title": self._text(6)} for _ in range(20)]
                messages.append({"role": "assistant", "content": self._text(12), "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": str(at), "content": json.dumps(rows)})
            yield messages

    def steps(self, ids: list[str]) -> Iterator[list[dict]]:
        """The messages of each request of those runs, in order."""
        return (run[:end] for run in self.runs(ids) for end in range(1, len(run) + 1, 2))

    def usage(self, ids: list[str]) -> Iterator[list[dict]]:
        """Logs of runs that call a few tools in a fixed order, so that learning runs to its end."""
        from toolbudget import usage_record

        blank = usage_record({"model": MODEL, "messages": Turn("hello", []).messages}).model_dump(mode="json")
        while True:
            usual = self._random.sample(ids, min(len(ids), _CALLS))
            steps = (at % len(usual) for at in range(_RECORDS))
            yield [blank | {"calls": {"called": [usual[at]], "earlier": usual[:at]}} for at in steps]

    def feedback(self, ids: list[str]) -> Iterator[list[dict]]:
        """Lists of rows that call each tool by a nickname, so that learning always helps and runs to its end."""
        ids = list(islice(ids[:: max(1, len(ids) // _LEARNED_TOOLS)], _LEARNED_TOOLS))
        while True:
            names = {id: "".join(self._random.choices("bdfgklmnprstvzaeiou", k=7)) for id in ids}
            needed = self._random.choices(ids, k=_ROWS)
            yield [{"query": f"{self._text(4)} {names[id]} {self._text(4)}", "needs": [[id]]} for id in needed]

    def _text(self, words: int) -> str:
        return " ".join(self._random.choices(self._words, k=words))

    def _reply(self) -> list[dict]:
        return [{"role": "assistant", "content": self._text(_REPLY_WORDS)}]

    def _log_line(self, at: int) -> str:
        level, id = self._random.choice(["INFO", "INFO", "WARN", "ERROR"]), self._random.getrandbits(32)
        return f"2025-03-01T09:{at // 60:02}:{at % 60:02}Z {level} worker[{id:08x}] {self._text(6)} took {id % 900} ms"
