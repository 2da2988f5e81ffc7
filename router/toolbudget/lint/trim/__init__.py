"""Make a tool cheaper without changing what it accepts or losing a rule that it states."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from toolbudget.errors import InputError
from toolbudget.lint.prose.outline import first_sentence
from toolbudget.lint.prose.select import CONCISE, MINIMAL
from toolbudget.lint.trim.definitions import inline_single_uses
from toolbudget.lint.trim.descriptions import shorten_descriptions, tidy_descriptions
from toolbudget.lint.trim.noise import generator_noise, unused_definitions
from toolbudget.lint.trim.removal import Removal
from toolbudget.providers.table import is_strict
from toolbudget.tool import Tool
from toolbudget.walk import copy_json

TrimLevel = Literal["lossless", "concise", "minimal"]
"""How far to trim. No level changes what a tool accepts."""
LEVELS: tuple[TrimLevel, ...] = get_args(TrimLevel)
_ALLOWANCES = {"concise": CONCISE, "minimal": MINIMAL}


@dataclass(frozen=True)
class Trimmed:
    """A trimmed tool, and all that was taken out of it.

    Example:
        >>> trim_with_report(Tool("wipe_disk", "Wipe a disk. Useful for tidying up.")).tool.description
        'Wipe a disk.'
    """

    tool: Tool
    removals: tuple[Removal, ...]


def trim_tool(tool: Tool, level: TrimLevel = "concise") -> Tool:
    """The tool at a level, which accepts and rejects the same arguments. `tool` is left as it is."""
    return trim_with_report(tool, level).tool


def trim_with_report(tool: Tool, level: TrimLevel = "concise", *, keeps_descriptions: bool = False) -> Trimmed:
    """`trim_tool`, with what it took out. `keeps_descriptions` is for a tool whose prose is short already."""
    if level not in LEVELS:
        raise InputError(f"unknown level {level!r}; use one of {', '.join(LEVELS)}")
    schema = copy_json(tool.schema)
    removals = list(unused_definitions(schema))
    description = tidy_descriptions(tool.description, schema, removals)
    removals += generator_noise(schema, tool.name, is_strict(tool))
    if level in _ALLOWANCES:
        whole = description
        description = shorten_descriptions(tool.name, whole, schema, _ALLOWANCES[level], removals, keeps_descriptions)
        inlined = [] if is_strict(tool) else list(inline_single_uses(schema))
        # A parameter's text is judged by its name and by the tool's opening sentence, and either may be new.
        if inlined or (description != whole and first_sentence(description) != first_sentence(whole)):
            again = trim_with_report(
                replace(tool, description=description, schema=schema), level, keeps_descriptions=keeps_descriptions
            )
            return Trimmed(again.tool, (*removals, *inlined, *again.removals))
    return Trimmed(replace(tool, description=description, schema=schema), tuple(removals))
