"""Edit JSON text, keeping its key order, indentation, escapes and the spelling of its numbers."""

import json
import re
from typing import Any

from toolbudget.sources.json_text import JsonText, Span
from toolbudget.tool import is_same_json


def rewrite_json(parsed: JsonText, values: list[Any]) -> str:
    editor = _Editor(parsed)
    parts, end = [], 0
    for at, (old, new) in enumerate(zip(parsed.values, values, strict=True)):
        span = parsed.span((at,))
        parts += [parsed.text[end : span.start], editor.render(span, old, new)]
        end = span.end
    return "".join([*parts, parsed.text[end:]])


class _Editor:
    def __init__(self, parsed: JsonText) -> None:
        self._parsed, self._text = parsed, parsed.text
        self._is_ascii = self._text.isascii() and "\\u" in self._text
        self._indent = indented[1] if (indented := re.search(r"\n([ \t]+)\S", self._text)) else "  "
        self._colon = ": " if '": ' in self._text else ":"

    def render(self, span: Span, old: Any, new: Any, margin: str = "") -> str:
        """`margin` is the line break and indentation before the member, if it stands on a line of its own."""
        _, start, end = span
        if is_same_json(old, new):
            return self._text[start:end]
        if not (isinstance(old, dict | list) and type(old) is type(new) and old and new):
            return self._dump(new, margin)
        was, now = (value if isinstance(value, dict) else dict(enumerate(value)) for value in (old, new))
        spans = dict(self._parsed.scan(start))
        first, *others = spans.values()
        opening, closing = self._text[start : first.key], self._text[(others or [first])[-1].end : end]
        margin = opening[1:] if "\n" in opening else ""
        usual = self._text[first.end : others[0].key] if others else f",{margin or self._colon[1:]}"
        before = {
            key: self._text[last.end : spans[key].key]
            for last, key in zip(spans.values(), list(spans)[1:], strict=False)
        }
        parts = []
        for key, value in now.items():
            parts.append(before.get(key, usual))
            if key in was:
                parts.append(self._text[spans[key].key : spans[key].start])
                parts.append(self.render(spans[key], was[key], value, margin))
            else:
                parts.append(
                    (self._dump(key, "") + self._colon if isinstance(new, dict) else "") + self._dump(value, margin)
                )
        return "".join([opening, *parts[1:], closing])

    def _dump(self, value: Any, margin: str) -> str:
        separators = ("," if margin else f",{self._colon[1:]}", self._colon)
        text = json.dumps(
            value, ensure_ascii=self._is_ascii, indent=self._indent if margin else None, separators=separators
        )
        return text.encode(errors="backslashreplace").decode().replace("\n", margin)  # a lone surrogate stays escaped
