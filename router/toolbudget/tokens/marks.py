"""Which parts of a request are retrieval or scratch. A body does not say, so its caller marks them."""

import re
from collections.abc import Iterable, Iterator

from toolbudget.errors import InputError, LimitError

Mark = int | str
"""A message's index, `tool:NAME` for a tool's results, `<name>` for text in that tag, or a passage word for word."""

DOCUMENTS_TAG, DOCUMENTS_END = "<documents>", "</documents>"
_MOST_MARKS = 1000
_TAG = re.compile(r"<[\w:.-]+>")


def is_documents(text: str) -> bool:
    return text.startswith(DOCUMENTS_TAG) and text.endswith(DOCUMENTS_END)


class Marks:
    def __init__(self, messages: int, retrieval: Iterable[Mark] = (), scratch: Iterable[Mark] = ()) -> None:
        self.messages: dict[int, str] = {}
        self.tools: dict[str, str] = {}
        self._spans = {DOCUMENTS_TAG: "retrieval"}
        self._unseen: set[str] = set()
        for section, marks in (("retrieval", retrieval), ("scratch", scratch)):
            for mark in [marks] if isinstance(marks, str | int) else marks:
                self._add(section, mark, messages)
        if len(self._spans) > _MOST_MARKS:
            raise LimitError(f"more than {_MOST_MARKS:,} tags and passages are marked; mark whole messages instead")

    def _add(self, section: str, mark: Mark, messages: int) -> None:
        if type(mark) is int:
            if not -messages <= mark < messages:
                raise InputError(f"{section}: there is no message {mark}; the request has {messages}, counted from 0")
            self.messages[mark % messages] = section
        elif not isinstance(mark, str) or not mark:
            raise InputError(
                f"{section}: expected a message's index, tool:NAME, <tag> or a passage; found {mark!r:.40}"
            )
        elif mark.startswith("tool:"):
            self.tools[mark.removeprefix("tool:")] = section
        else:
            self._spans[mark] = section
            if not _TAG.fullmatch(mark):
                self._unseen.add(mark)

    def split(self, text: str, section: str) -> list[tuple[str, str]]:
        """`text` in pieces, each with its section. What no mark covers is in `section`."""
        spans = [span for mark in self._spans if mark[:-1] in text for span in self._find(mark, text)]
        if not spans:
            return [(section, text)]
        pieces, done = [], 0
        for start, end, marked in sorted(spans):
            if end > done:
                pieces += [(section, text[done:start]), (marked, text[max(start, done) : end])]
                done = end
        return [*pieces, (section, text[done:])]

    def check_all_found(self) -> None:
        """A tag or a tool may be absent from one request. A passage that is absent is a mistake."""
        for passage in sorted(self._unseen):
            raise InputError(f"{self._spans[passage]}: the request does not hold the passage {passage!r:.60}")

    def _find(self, mark: str, text: str) -> Iterator[tuple[int, int, str]]:
        opening, closing = (mark[:-1], f"</{mark[1:]}") if _TAG.fullmatch(mark) else (mark, "")
        at = 0
        while (start := text.find(opening, at)) >= 0:
            at = start + len(opening)
            if closing and not (text[at : at + 1] == ">" or text[at : at + 1].isspace()):
                continue
            if (end := text.find(closing, at)) < 0:
                return
            at = end + len(closing)
            self._unseen.discard(mark)
            yield start, at, self._spans[mark]
