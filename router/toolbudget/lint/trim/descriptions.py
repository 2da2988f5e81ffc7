"""Trim every description in a tool, and the keywords that only illustrate."""

import json
from collections.abc import Iterator

from toolbudget.lint.prose.cues import states_rule
from toolbudget.lint.prose.echo import Subject
from toolbudget.lint.prose.outline import outline, tidy
from toolbudget.lint.prose.select import Allowance, Plan, shorten
from toolbudget.lint.trim.noise import name_at
from toolbudget.lint.trim.removal import DESCRIPTION, SCHEMA, Removal
from toolbudget.tool import Json, Pointer
from toolbudget.walk import properties, walk

_MAX_CONTEXT = 30


def tidy_descriptions(description: str, schema: Json, removals: list[Removal]) -> str:
    for pointer, node in walk(schema):
        if isinstance(text := node.get("description"), str) and (tidied := tidy(text)) != text:
            node["description"] = tidied
            removals.append(Removal("white-space", (*SCHEMA, *pointer, "description"), text, tidied))
    if (tidied := tidy(description)) != description:
        removals.append(Removal("white-space", DESCRIPTION, description, tidied))
    return tidied


def shorten_descriptions(name: str, description: str, schema: Json, allowed: Allowance, removals: list[Removal]) -> str:
    """Edit `schema` in place, and give the tool's own description."""
    subjects = dict(_subjects(name, description, schema))
    for pointer, subject in subjects.items():
        node = subject.schema
        removals += _illustrations(node, pointer, allowed)
        if isinstance(text := node.get("description"), str):
            plan = Plan(allowed, subject, values=_values([node, node.get("items")]))
            node["description"], gone = shorten(text, plan)
            removals += (Removal(kind, (*SCHEMA, *pointer, "description"), words) for kind, words in gone)
            if not node["description"]:
                del node["description"]
    parameters = {subject.name: subject for at, subject in reversed(subjects.items()) if at[-2:-1] == ("properties",)}
    parameters |= {subject.name: subject for at, subject in subjects.items() if len(at) == 2 and at[0] == "properties"}
    description, gone = shorten(description, Plan(allowed, parameters=parameters))
    removals += (Removal(kind, DESCRIPTION, words) for kind, words in gone)
    return description


def _subjects(tool_name: str, description: str, schema: Json) -> Iterator[tuple[Pointer, Subject]]:
    nodes = dict(walk(schema))
    purpose = next((sentence.text[:300] for sentence in outline(description)), "")
    for pointer, node in nodes.items():
        parent = nodes.get(pointer[:-2], {}) if pointer[-2:-1] == ("properties",) else {}
        required = parent.get("required")
        is_optional = bool(parent) and not (isinstance(required, list) and pointer[-1] in required)
        beside = list(properties(parent)) if len(properties(parent)) <= _MAX_CONTEXT else []
        context = " ".join([purpose, name_at(pointer[:-2]) if parent else "", *beside])
        yield pointer, Subject(name_at(pointer), node, tool_name, is_optional, context)


def _values(nodes: list[object]) -> frozenset[str]:
    enums = (node.get("enum") for node in nodes if isinstance(node, dict))
    return frozenset(value for enum in enums if isinstance(enum, list) for value in enum if isinstance(value, str))


def _illustrations(node: Json, pointer: Pointer, allowed: Allowance) -> Iterator[Removal]:
    if isinstance(examples := node.get("examples"), list) and len(examples) > allowed.examples:
        yield Removal("example", (*SCHEMA, *pointer, "examples"), json.dumps(examples[allowed.examples :]))
        del examples[allowed.examples :]
        if not examples:
            del node["examples"]
    if "example" in node and (not allowed.examples or "examples" in node):
        yield Removal.pop("example", node, pointer, "example")
    if isinstance(comment := node.get("$comment"), str) and comment.isascii() and not states_rule(comment):
        yield Removal.pop("sentence", node, pointer, "$comment")
