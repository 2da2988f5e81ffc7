"""Text that a list of tools carries once, as `[note 123456: text]`, and refers to elsewhere as `[see note 123456]`.

Whatever sends only some of a list's tools must first put the text back.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from toolbudget.tool import Json, Tool
from toolbudget.walk import copy_json, walk

NOTE_TEXT = re.compile(r"(?:[^\[\]]++|\[[^\[\]]*+\])++")
"""What a note can hold, so that its closing bracket can be found."""
_MARK = re.compile(rf"\[note (\d{{6}}): ({NOTE_TEXT.pattern})\]|\[see note (\d{{6}})\]")


def note(label: int, text: str) -> str:
    return f"[note {label:06}: {text}]"


def reference(label: int) -> str:
    return f"[see note {label:06}]"


def has_note(text: str) -> bool:
    """Whether it holds a note or a reference to one."""
    return "note " in text and bool(_MARK.search(text))


def uses_notes(tool: Tool) -> bool:
    return bool(_marks(tool))


def inline_notes(tools: Sequence[Tool]) -> list[Tool]:
    """The tools with each note's text wherever it is referred to, so that any of them can be sent alone."""
    marks = {at: _marks(tool) for at, tool in enumerate(tools) if tool._may_hold_notes}
    notes = {mark[1]: mark[2] for found in marks.values() for mark in found if mark[1]}
    inlined = list(tools)
    for at, found in marks.items() if notes else ():
        if found:
            # Two lists that were trimmed apart may use one label, and in each the note comes before its references.
            notes.update((mark[1], mark[2]) for mark in found if mark[1])
            inlined[at] = _written_out(tools[at], notes)
    return inlined


def holders_of_notes(tools: Sequence[Tool]) -> list[Tool]:
    """The tools that others lean on, for a caller that cannot change what it sends."""
    held = {mark[1]: tool for tool in tools for mark in _marks(tool) if mark[1]}
    needed = (held[mark[3]] for tool in tools for mark in _marks(tool) if held.get(mark[3], tool) is not tool)
    return list({tool.id: tool for tool in needed}.values())


def _marks(tool: Tool) -> list[re.Match[str]]:
    if not tool._may_hold_notes:
        return []
    texts = [tool.description, *(node["description"] for node in _described(tool.schema))]
    return [mark for text in texts for mark in _MARK.finditer(text)]


def _written_out(tool: Tool, notes: Mapping[str, str]) -> Tool:
    own, schema = {"description": tool.description}, copy_json(tool.schema)
    for node in (own, *_described(schema)):
        node["description"] = _MARK.sub(lambda mark: mark[2] or notes.get(mark[3], mark[0]), node["description"])
    return replace(tool, description=own["description"], schema=schema)


def _described(schema: Json) -> Iterator[Json]:
    return (node for _, node in walk(schema) if isinstance(node.get("description"), str))
