"""Edit YAML text by the positions of its nodes, so that every comment and all untouched lines stay."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, cast

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from toolbudget.lint.json_out import compact
from toolbudget.sources.document import Document
from toolbudget.sources.yaml_text import YamlText
from toolbudget.tool import is_same_json

Edit = tuple[int, int, str]

_PLAIN = re.compile(r"(?!(?i:null|true|false|yes|no|on|off|y|n)$)[A-Za-z_$](?:[^:#]|:(?=\S)|(?<! )#)*(?<! )")
_COLON = re.compile(r"[ \t]*:")
_COMMENT = r"#[^\r\n\x85\u2028\u2029]*+"  # the parser ends one at YAML 1.1's line breaks too
_LATER_COLON = re.compile(rf"(?:\s|{_COMMENT})*+:")
# A `|+` block, or one that ends the file, takes in the line breaks that an edit leaves after it, and is then put right.
_TAKES_LINE_BREAKS = re.compile(r"[|>]\d?\+|[^\r\n]\Z")
_COMMA = re.compile(rf"(?:\s|{_COMMENT})*+, *")
_QUESTION_MARK = re.compile(rf"(?:[^?#]|{_COMMENT})*+\?")
_TAG = re.compile(rf"(?:!\S*+(?:\s|{_COMMENT})*+)?")
_GONE = "\0"  # marks where text was deleted, until its line is cleaned up; YAML cannot hold this character


def rewrite_yaml(document: Document, values: list[Any]) -> str:
    text = _edited(document, values)
    if text != document.text and _TAKES_LINE_BREAKS.search(document.text):
        text = _edited(Document(document.name, text, YamlText(text, document.name)), values)
    return text


def _edited(document: Document, values: list[Any]) -> str:
    parsed = cast(YamlText, document.parsed)
    source = re.sub(r"\r(?!\n)", "\n", document.text)  # a lone CR ends a line too
    editor = _Editor(source, parsed)
    roots = list(zip(parsed.nodes, parsed.values, values, strict=True))
    for root in roots:
        editor.survey(*root)
    parts, at = [], 0
    # Of two additions at one place, the inner one is made first and stays first.
    for start, end, text in sorted((edit for root in roots for edit in editor.edits(*root)), key=lambda one: one[:2]):
        parts += [source[at:start], text]
        at = max(at, end)
    text = "".join([*parts, source[at:]])
    text = re.sub(rf"(?m)^[ \t]*{_GONE}[ \t{_GONE}]*(?:\r?\n|\Z)", "", text)
    text = re.sub(rf"(?<=[^\s{_GONE}]){_GONE}[ \t{_GONE}]*(?=#)", " ", text)  # a comment must follow a space
    text = re.sub(rf"(?<=- ){_GONE}[ \t]*\r?\n[ \t]*(?![ \t#])|{_GONE}(?:[ \t]*(?=#))?", "", text)
    if not parts:
        return document.text
    return text.replace("\n", "\r") if "\n" not in document.text and "\r" in document.text else text


class _Editor:
    def __init__(self, text: str, parsed: YamlText) -> None:
        self._text, self._parsed = text, parsed
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._wishes: dict[int, set[str]] = defaultdict(set)
        self._done: set[int] = set()

    def survey(self, node: Node, old: Any, new: Any) -> None:
        """Note what each use of a node wants it to become: a node that aliases share is only edited if all agree."""
        self._wishes[id(node)].add(compact(new) if node.anchor else "")
        for key, (_, child) in self._parsed.members(node).items():
            if type(new) is type(old) and key in _members(new):
                self.survey(child, old[key], new[key])
        for key, source in node.value if isinstance(node, MappingNode) else ():
            if _is_merge(key):  # merged members are not this mapping's to edit
                for merged in _descendants(source):
                    self._wishes[id(merged)] |= {"merged", "frozen"}

    def edits(self, node: Node, old: Any, new: Any) -> Iterator[Edit]:
        """The edits inside a mapping or sequence."""
        if len(self._wishes[id(node)]) > 1 or id(node) in self._done or is_same_json(old, new):
            return
        self._done.add(id(node))
        if self._is_unusual(node):
            start, end = node.start_mark.index, self._end(node, node)
            yield from [] if _has_anchor(node) else [(start, end, _flow(new) + self._comments(node, node, start, end))]
            return
        is_mapping = isinstance(node, MappingNode)
        own = {key.value: (key, value) for key, value in node.value} if is_mapping else self._parsed.members(node)
        was, now = _members(old), _members(new)
        renamed = {
            a: b for a, b in zip(was, now, strict=False) if a not in now and b not in was and len(was) == len(now)
        }
        gone = [key for key in own if key in was and key not in now and key not in renamed]
        has_merge = "<<" in own and _is_merge(own["<<"][0])
        gone = [key for key in gone if not has_merge and not _has_anchor(own[key][1])]
        for key, (head, value) in own.items():
            if key in renamed:  # its quotes stay, since only a quoted key needs no space after its colon
                name = self._inline(renamed[key], is_flow=True, style=cast(ScalarNode, head).style)
                yield self._start(head), head.end_mark.index, name
            if key in was and renamed.get(key, key) in now:
                yield from self._change(node, head, value, was[key], now[renamed.get(key, key)])
        added = [key for key in now if key not in was and key not in renamed.values()]
        texts = [(f"{self._inline(key, is_flow=True)}: " if is_mapping else "") + _flow(now[key]) for key in added]
        yield from self._resize(node, [own[key] for key in own], {id(own[key][0]) for key in gone}, texts)

    def _change(self, parent: Node, head: Node, value: Node, old: Any, new: Any) -> Iterator[Edit]:
        if type(old) is type(new) and isinstance(old, dict | list) and old:
            yield from self.edits(value, old, new)
        elif not (is_same_json(old, new) or _has_anchor(value) or len(self._wishes[id(value)]) > 1):
            start, end, text = self._replacement(parent, head, value, old, new)
            # The parser lets a block's header stand as far left as its key or dash, and a comment touch a quote.
            if not _is_flow(parent) and not self._text[start - self._column(start) : start].strip():
                owner = self._dash(value) if head is value else head.start_mark.index
                text = " " * (self._column(owner) + 1 - self._column(start)) + text
            yield start, end, text + " " * self._text.startswith("#", end)

    def _replacement(self, parent: Node, head: Node, value: Node, old: Any, new: Any) -> Edit:
        end = self._end(head, value)
        if isinstance(old, str) and isinstance(new, str) and old:
            return self._start(value), end, self._string(parent, value, new)
        start = head.start_mark.index if head is value else head.end_mark.index
        lead = ": " if head is not value else " " * self._text.endswith("-", 0, start)
        return start, end, lead + _flow(new) + self._comments(head, value, start, end)

    def _is_unusual(self, node: Node) -> bool:
        """`? key`, `{key}`, `[key: value]` and `: value` have no usual place for an edit, and are written anew."""
        if not isinstance(node, MappingNode) or not node.value:
            return False
        is_bare = _is_flow(node) and node.start_mark.index == node.value[0][0].start_mark.index
        gaps = [node.start_mark.index, *(self._end(*member) for member in node.value[:-1])]
        return is_bare or not all(
            (key.value or key.style)
            and _COLON.match(self._text, key.end_mark.index)
            and not _QUESTION_MARK.match(self._text, gap, key.start_mark.index)
            for gap, (key, _) in zip(gaps, node.value, strict=True)
        )

    def _dash(self, item: Node) -> int:
        """Where the dash of an item stands. Comments may come between them."""
        end = int(item.start_mark.index)
        while True:
            start = self._text.rfind("\n", 0, end) + 1
            if (at := self._text[start:end].partition("#")[0].rfind("-")) >= 0 or not start:
                return start + at
            end = start - 1

    def _resize(self, node: Node, members: list[tuple[Node, Node]], gone: set[int], added: list[str]) -> Iterator[Edit]:
        is_list = isinstance(node, SequenceNode)
        kept = [member for member in members if id(member[0]) not in gone]
        for head, value in (member for member in members if id(member[0]) in gone):
            start, end = head.start_mark.index, self._end(head, value)
            if is_list and not _is_flow(node):
                start = self._dash(head)
            if _is_flow(node) and (comma := _COMMA.match(self._text, end)):
                end = comma.end()
            if not _is_flow(node):
                end = self._past_deeper_comments(end, self._column(start))
            stays = self._comments(head, value, start, end)
            is_emptied = not (kept or added or _is_flow(node)) and head is members[0][0]
            yield start, end, (("  []" if is_list else "{}") if is_emptied else _GONE) + stays
        if _is_flow(node) and kept and kept[-1] is not members[-1] and not _has_anchor(kept[-1][1]):
            end = self._end(*kept[-1])
            yield from [(end, end + 2, _GONE)] if self._text.startswith(", ", end) else []
        if added and _is_flow(node) and not is_list:
            at = members[0][0].start_mark.index
            yield at, at, ", ".join(added) + ", " * bool(kept)
        elif not added or _has_anchor(members[-1][1]):
            return
        elif _is_flow(node):
            at = self._end(*members[-1])
            ends_in_tag = members[-1][1].value == "" and self._start(members[-1][1]) == at
            would_join_comma = ends_in_tag or self._text.endswith(":", 0, at)
            yield at, at, " " * would_join_comma + "".join(f", {text}" for text in added)
        else:
            at = re.compile(r"[^\r\n]*").match(self._text, self._end(*members[-1])).end()  # type: ignore[union-attr]
            first = self._dash(members[0][0]) if is_list else members[0][0].start_mark.index
            column = self._column(first)
            yield at, at, "".join(f"{self._newline}{' ' * column}{'- ' * is_list}{text}" for text in added)

    def _past_deeper_comments(self, end: int, column: int) -> int:
        """Left as deep as they are, these lines would join a block scalar that stands before the deleted member."""
        deeper = re.compile(rf"(?:[ \t]*+(?:#[^\n]*+)?\r?\n)+ {{{column + 1},}}+(?:#[^\r\n]*|(?=[\r\n]))")
        return found.end() if (found := deeper.match(self._text, end)) else end

    def _column(self, at: int) -> int:
        return at - self._text.rfind("\n", 0, at) - 1

    def _start(self, scalar: Node) -> int:
        """Where a scalar's own text starts, after any tag and the comments that follow that."""
        return _TAG.match(self._text, scalar.start_mark.index, scalar.end_mark.index).end()  # type: ignore[union-attr]

    def _end(self, head: Node, value: Node) -> int:
        """Where a member's own text ends. The parser's marks run on over blank lines and comments."""
        if isinstance(value, ScalarNode) and not (value.value or value.style):  # `key:` with no value
            if head is value or value.end_mark.index > value.start_mark.index:  # the latter has a tag
                return int(value.end_mark.index)
            colon = _LATER_COLON.match(self._text, head.end_mark.index)
            return colon.end() if colon else self._end(head, head)
        if isinstance(value, ScalarNode) or _is_flow(value):
            start = int(value.start_mark.index)
            # A last line of spaces is part of a block scalar; empty lines after it are not.
            spare = "\r\n" if getattr(value, "style", None) in ("|", ">") else None
            return start + len(self._text[start : value.end_mark.index].rstrip(spare))
        last = value.value[-1]
        return self._end(*last) if isinstance(value, MappingNode) else self._end(last, last)

    def _comments(self, head: Node, value: Node, start: int, end: int) -> str:
        """The comments in a stretch that is going, each on a line of its own."""
        between, opening = [], start
        for scalar in (node for node in (head, *_descendants(value)) if isinstance(node, ScalarNode) and node.value):
            is_block = scalar.style in ("|", ">")
            stop = self._text.find("\n", self._start(scalar)) if is_block else self._start(scalar)
            between.append(self._text[start:stop])
            start = max(start, scalar.end_mark.index)
        found = re.findall(_COMMENT, "\n".join([*between, self._text[start:end]]))
        # Any deeper, they would be read as lines of a block scalar that stands before them.
        margin = self._newline + " " * min(head.start_mark.column, self._column(opening))
        goes_on = found and re.compile(r"[ \t]*[^\s#]").match(self._text, end)
        return "".join(margin + comment for comment in found) + margin * bool(goes_on)

    def _string(self, parent: Node, node: Node, text: str) -> str:
        lines = text.split("\n")
        is_block = node.style in ("|", ">")  # type: ignore[attr-defined]
        if not (is_block and text and "".join(lines).isprintable() and text == text.strip()):
            note = self._header_comment(node) if is_block else ""
            return self._inline(text, _is_flow(parent), node.style) + note  # type: ignore[attr-defined]
        body = re.compile(r"\n( +)\S").search(self._text, self._start(node), node.end_mark.index)
        margin = body[1] if body else " " * (node.start_mark.column + 2)
        return f"|-{self._header_comment(node)}" + "".join(self._newline + (line and margin + line) for line in lines)

    def _header_comment(self, node: Node) -> str:
        comment = re.compile(r"[^#\n]*?( +#[^\r\n]*)").match(self._text, self._start(node))
        return comment[1] if comment else ""

    def _inline(self, text: str, is_flow: bool, style: str | None = None) -> str:
        if text.isprintable() and style == "'":
            return "'{}'".format(text.replace("'", "''"))
        is_plain = style != '"' and text.isprintable() and _PLAIN.fullmatch(text)
        return text if is_plain and not (is_flow and re.search(r"[,\[\]{}:?]", text)) else _flow(text)


def _flow(value: Any) -> str:
    """JSON is YAML, once the characters that YAML forbids are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def _is_flow(node: Node) -> bool:
    return bool(getattr(node, "flow_style", False))


def _is_merge(key: Node) -> bool:
    return str(key.tag).endswith(":merge")


def _members(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}


def _descendants(node: Node) -> Iterator[Node]:
    yield node
    for item in () if isinstance(node, ScalarNode) else node.value:
        for child in item if isinstance(item, tuple) else (item,):
            yield from _descendants(child)


def _has_anchor(node: Node) -> bool:
    return any(one.anchor for one in _descendants(node))
