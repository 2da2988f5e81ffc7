"""Move members between the objects of JSON files as text, so that their comments and spelling go with them."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from toolbudget.errors import LoadError
from toolbudget.sources.document import check_parsed_nesting, decode_text, read_bytes
from toolbudget.sources.json_text import JsonText
from toolbudget.sources.mcp_config import comments_in, dig, plain_json

Place = tuple[str, ...]
_BETWEEN_MEMBERS = re.compile(r"//[^\r\n]*|/\*[\s\S]*?\*/|\r\n?|[\n,]")
_LINE_BREAK = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class MemberText:
    value: Any
    before: str
    """The comments and white space above it."""
    key: str
    rest: str
    """From the end of the key to the end of the value."""
    after: str = ""
    """A comment at the end of its last line."""


@dataclass
class ObjectText:
    members: dict[str, MemberText]
    opening: str
    closing: str
    """With `opening`, the comments and white space that belong to no member."""
    has_last_comma: bool
    outer_margin: str
    """The line break and indentation of the line on which the object starts."""
    indent: str

    def add(self, name: str, value: Any) -> None:
        text = json.dumps(value, indent=self.indent)
        self.adopt(name, MemberText(value, "\n", json.dumps(name), f": {text}"))

    def adopt(self, name: str, member: MemberText) -> None:
        """Put another object's member last, on a line of its own."""
        theirs = re.search(r"[\r\n]([ \t]*)[^\r\n]*\Z", member.before)
        line_start = re.compile(rf"(?:\r\n?|\n)(?:{theirs[1] if theirs else ''})?")
        margin = self.outer_margin + self.indent
        before = member.before if theirs else "\n" + member.before.lstrip()
        before, rest = (line_start.sub(margin, text) for text in (before, member.rest))
        key = member.key if json.loads(member.key) == name else json.dumps(name)
        self.members[name] = replace(member, before=before, key=key, rest=rest)
        if not _LINE_BREAK.search(self.closing):
            self.closing = self.closing.rstrip() + self.outer_margin

    def keep_comments(self, *texts: str) -> None:
        """For those whose member or object is going away."""
        comments = [found for text in texts for found in _BETWEEN_MEMBERS.findall(text) if found.startswith("/")]
        if comments:
            lines = "".join(self.outer_margin + self.indent + comment for comment in comments)
            self.closing = self.closing.rstrip() + lines + self.outer_margin

    def __str__(self) -> str:
        pieces = [("", self.opening)]
        for at, member in enumerate(self.members.values(), 1):
            comma = "," * (at < len(self.members) or self.has_last_comma)
            pieces.append((member.before + member.key + member.rest + comma, member.after))
        text = "{"
        for (piece, comment), (following, _) in pairwise([*pieces, (self.closing, "")]):
            swallows_next = "//" in comment and not _LINE_BREAK.match(following)
            text += piece + comment + self.outer_margin * swallows_next
        return text + self.closing + "}"


class ConfigText:
    """A file of JSON with comments. Change the objects that `open` gives, and write what `to_bytes` gives."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name = data, name
        self._text = text if (text := decode_text(data, name)).strip() else "{}\n"  # editors create empty files
        try:
            self._parsed = JsonText(plain_json(self._text), name)
        except RecursionError:
            raise LoadError(f"{name}: nested too deeply") from None
        check_parsed_nesting(self._parsed.values, name)
        if len(self._parsed.values) != 1 or not isinstance(self._parsed.values[0], dict):
            raise LoadError(f"{name}:1: the file must hold one JSON object")
        self.value = self._parsed.values[0]
        self._opened: dict[Place, ObjectText] = {}

    @classmethod
    def read(cls, path: Path) -> "ConfigText":
        return cls(read_bytes(path), str(path))

    def with_object_at(self, place: Place) -> "ConfigText":
        """A new text with the changes so far, in which `place` exists."""
        config = ConfigText(self.to_bytes(), self.name) if self._opened else self
        for depth, key in enumerate(place):
            if key not in (dig(config.value, place[:depth]) or {}):
                config.open(place[:depth]).add(key, {})
                config = ConfigText(config.to_bytes(), self.name)
        return config

    def open(self, place: Place) -> ObjectText:
        """No opened object may lie inside another."""
        if place not in self._opened:
            self._opened[place] = self._split(place)
        return self._opened[place]

    def comments_outside(self, places: Iterable[Place]) -> list[str]:
        spans = sorted(self._parsed.span((0, *place)) for place in places)
        edges = [0, *(edge for span in spans for edge in (span.start, span.end)), len(self._text)]
        return comments_in("\n".join(self._text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)))

    def to_bytes(self) -> bytes:
        parts, end = [], 0
        for span, place in sorted((self._parsed.span((0, *place)), place) for place in self._opened):
            parts += [self._text[end : span.start], str(self._opened[place])]
            end = span.end
        return "".join([*parts, self._text[end:]]).encode(json.detect_encoding(self.data))

    def _split(self, place: Place) -> ObjectText:
        text, values, whole = self._text, dig(self.value, place), self._parsed.span((0, *place))
        if not isinstance(values, dict):
            raise LoadError(f"{self.name}:{self._parsed.line((0, *place))}: {place[-1]} must be an object")
        spans = dict(self._parsed.scan(whole.start))
        edges = [whole.start + 1, *(edge for span in spans.values() for edge in (span.key, span.end)), whole.end - 1]
        gaps = [_split_gap(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        members = {}
        for (name, span), (above, below) in zip(spans.items(), pairwise(gaps), strict=True):
            key_end = json.JSONDecoder().raw_decode(text, span.key)[1]
            members[str(name)] = MemberText(
                values[name], above[1], text[span.key : key_end], text[key_end : span.end], below[0]
            )
        line = text[max(text.rfind("\n", 0, whole.start), text.rfind("\r", 0, whole.start)) + 1 : whole.start]
        margin = self._line_break + line[: len(line) - len(line.lstrip(" \t"))]
        return ObjectText(members, gaps[0][0], gaps[-1][1], gaps[-1][2], margin, self._indent)

    @cached_property
    def _line_break(self) -> str:
        return found[0] if (found := _LINE_BREAK.search(self._text)) else "\n"

    @cached_property
    def _indent(self) -> str:
        return found[1] if (found := re.search(r'[\r\n]([ \t]+)"', self._text)) else "  "


def _split_gap(gap: str) -> tuple[str, str, bool]:
    """What lies between two members, less the comma: the first one's part, the second's, and whether it had a comma."""
    comma = next((found.start() for found in _BETWEEN_MEMBERS.finditer(gap) if found[0] == ","), None)
    if comma is not None:
        gap = gap[:comma] + gap[comma + 1 :]
    cut = next((found.start() for found in _BETWEEN_MEMBERS.finditer(gap) if found[0].isspace()), comma or 0)
    return gap[:cut], gap[cut:], comma is not None
