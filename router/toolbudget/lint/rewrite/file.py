"""The file that `toolbudget rewrite` writes, and how it is applied to tools."""

import hashlib
import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from toolbudget.errors import LoadError
from toolbudget.formats.names import implied_id
from toolbudget.formats.request import Request
from toolbudget.lint.places import in_entry, value_at
from toolbudget.lint.rewrite.texts import TOOL_PATH, nodes_by_path, texts_of, with_texts
from toolbudget.lint.trim import TrimLevel, Trimmed, trim_with_report
from toolbudget.lint.trim.removal import DESCRIPTION, SCHEMA, Removal
from toolbudget.lint.versioned import read_versioned
from toolbudget.tool import Json, Tool
from toolbudget.walk import copy_json, walk

VERSION = 1
_log = logging.getLogger("toolbudget")
_AFTER_PREFIX = re.compile(r"^|(?<=[_./:-])")


def fingerprint(tool: Tool) -> str:
    """Of its description and schema, less the two keywords that MCP clients drop on the way to a model."""
    schema = copy_json(tool.schema)
    for _, node in walk(schema):
        node.pop("$schema", None)
        node.pop("title", None)
    return hashlib.sha256(json.dumps([tool.description, schema], sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Rewrite:
    """New descriptions for one version of one tool.

    Example:
        >>> rewrite = Rewrite("cancel", "cancel", fingerprint="", after={"schema/properties/order/description": "Id."})
        >>> rewrite.fits({"properties": {"order": {}}}), rewrite.fits({"properties": {}})
        (True, False)
    """

    id: str
    name: str
    fingerprint: str
    after: Mapping[str, str]
    """By path. An empty one is removed."""
    before: Mapping[str, str] = field(default_factory=dict)
    """For whoever reviews the file."""
    model: str = ""
    fallback: str = ""
    """Why the model's text was refused, where `after` is that of the plain trim."""

    def fits(self, schema: Json) -> bool:
        """A provider's dialect may nest a parameter otherwise, and half a rewrite could lose a rule that was moved."""
        return self.after.keys() <= {TOOL_PATH, *nodes_by_path(schema)}

    @cached_property
    def line(self) -> str:
        """As it stands in the file. Kept, since the file is written again after every answer."""
        entry: Json = {"id": self.id, "name": self.name, "fingerprint": self.fingerprint, "model": self.model}
        entry |= {"fallback": self.fallback} if self.fallback else {}
        entry["descriptions"] = {
            path: {"before": self.before.get(path, ""), "after": text} for path, text in self.after.items()
        }
        return "    " + json.dumps(entry, indent=2, ensure_ascii=False).replace("\n", "\n    ")


class Rewrites:
    """A file that `toolbudget rewrite` wrote. A tool that has changed since is left as it is.

    Example:
        >>> Rewrites().apply(Tool("cancel", "Cancel an order.")).description
        'Cancel an order.'
    """

    def __init__(self, entries: Iterable[Rewrite] = (), path: str = "") -> None:
        self.entries, self.path = tuple(entries), path
        self._by_name: dict[str, list[Rewrite]] = defaultdict(list)
        self._unwarned = {key for entry in self.entries for key in (entry.id, entry.name)}
        for entry in self.entries:
            self._by_name[entry.name].append(entry)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Rewrites":
        path = os.fspath(path)
        listed = read_versioned(path, "rewrites file", VERSION).get("rewrites")
        if not isinstance(listed, list):
            raise LoadError(f'{path}: not a rewrites file: it has no list of "rewrites"')
        return cls((_read_entry(entry, f"{path}: rewrites[{at}]") for at, entry in enumerate(listed)), path)

    def find(self, tool: Tool) -> Rewrite | None:
        """A client may have put a prefix on the name, as in `mcp__github__get_issue`."""
        if not self.entries:
            return None
        names = (tool.name[found.start() :] for found in _AFTER_PREFIX.finditer(tool.name[:256]))
        if not (named := [entry for name in names for entry in self._by_name.get(name, ())]):
            return None
        named.sort(key=lambda entry: entry.id != tool.id)
        content = fingerprint(tool)
        if found := next((entry for entry in named if entry.fingerprint == content), None):
            return found
        # `trim --write` may have put a rewrite into the tool, whose texts then stay as they are.
        texts = texts_of(tool)
        applied = (one for one in named if _words(one.before) != _words(one.after) == _words(texts))
        return next((replace(one, after=texts) for one in applied), None)

    def apply(self, tool: Tool) -> Tool:
        """The tool with its new descriptions, and no other change."""
        return with_texts(tool, found.after) if (found := self.find(tool)) else tool

    def apply_to_all(self, tools: Sequence[Tool]) -> list[Tool]:
        self.warn_of_stale(tools)
        return list(map(self.apply, tools))

    def trim(self, tool: Tool, level: TrimLevel) -> Trimmed:
        """`trim_with_report`, but new descriptions are sent as they were reviewed, at any level."""
        return trim_around(tool, found.after, level) if (found := self.find(tool)) else trim_with_report(tool, level)

    def apply_to_request(self, request: Request) -> Request:
        if not self.entries:
            return request
        self.warn_of_stale(request.tools)
        return request.with_edited_tools(self.apply_to_entry)

    def apply_to_entry(self, tool: Tool, entry: Json) -> Json:
        """The definition that `tool` was read from, with its new descriptions and otherwise word for word."""
        if not (found := self.find(tool)):
            return entry
        edited: Json = copy_json(entry)
        if found.after.keys() - {TOOL_PATH}:
            *steps, key = in_entry(edited, tool, SCHEMA)
            holder = value_at(edited, tuple(steps))
            if not found.fits(holder.get(key) or {}):
                return entry
            holder[key] = with_texts(replace(tool, schema=holder[key]), found.after).schema
        if TOOL_PATH in found.after:
            value_at(edited, in_entry(edited, tool, DESCRIPTION)[:-1])["description"] = found.after[TOOL_PATH]
        return edited

    def warn_of_stale(self, tools: Iterable[Tool]) -> None:
        """Once for each tool, since an app sends its list again with every request."""
        keyed = ((key, tool) for tool in tools for key in {tool.id, implied_id(tool.id)})
        stale = {key: tool.id for key, tool in keyed if key in self._unwarned and not self.find(tool)}
        if stale:
            self._unwarned.difference_update(stale)
            message = "%s: passed over the rewrites of changed tools (%d, such as %.100r); run toolbudget rewrite again"
            _log.warning(message, self.path, len(stale), min(stale.values()))


NO_REWRITES = Rewrites()


def load_rewrites(given: Rewrites | str | os.PathLike[str] | None) -> Rewrites:
    return Rewrites.load(given) if isinstance(given, str | os.PathLike) else given or NO_REWRITES


def trim_around(tool: Tool, texts: Mapping[str, str], level: TrimLevel) -> Trimmed:
    """The tool with `texts` as its descriptions, and the rest of it trimmed."""
    trimmed = trim_with_report(with_texts(tool, texts), level, keeps_descriptions=True)
    return Trimmed(trimmed.tool, (*_replacements(tool, texts), *trimmed.removals))


def _words(texts: Mapping[str, str]) -> set[str]:
    return {word for text in texts.values() for word in text.split()}


def _replacements(tool: Tool, texts: Mapping[str, str]) -> Iterator[Removal]:
    pointers = [DESCRIPTION, *((*SCHEMA, *pointer, "description") for pointer, _ in walk(tool.schema))]
    before = texts_of(tool)
    for path, pointer in zip([TOOL_PATH, *nodes_by_path(tool.schema)], pointers, strict=True):
        if path in before and (text := texts.get(path, before[path])) != before[path]:
            yield Removal("rewritten", pointer, before[path], text)


def file_content(entries: Iterable[Rewrite]) -> bytes:
    """In the order of the ids, so that a diff shows only what changed."""
    lines = ",\n".join(entry.line for entry in sorted(entries, key=lambda entry: entry.id))
    # Half an emoji becomes its JSON escape.
    return f'{{\n  "version": {VERSION},\n  "rewrites": [\n{lines}\n  ]\n}}\n'.encode(errors="backslashreplace")


def _read_entry(entry: object, where: str) -> Rewrite:
    match entry:
        case {"id": str(id), "name": str(name), "fingerprint": str(content), "descriptions": dict(texts), **rest}:
            for path, text in texts.items():
                if not (isinstance(text, dict) and isinstance(text.get("after"), str)):
                    raise LoadError(f'{where}: {path!r:.100} of {id!r:.100} needs "after", which is text')
            after = {path: text["after"] for path, text in texts.items()}
            before = {path: str(text.get("before", "")) for path, text in texts.items()}
            return Rewrite(id, name, content, after, before, str(rest.get("model", "")), str(rest.get("fallback", "")))
    raise LoadError(f'{where}: expected an object with "id", "name", "fingerprint" and "descriptions"')
