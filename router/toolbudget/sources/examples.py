"""The file of example requests that `toolbudget enrich` writes: a JSON line for each tool."""

import os
from typing import NamedTuple

from toolbudget.errors import LoadError
from toolbudget.sources.labelled import rows_in


class Written(NamedTuple):
    fingerprint: str
    """Of the tool as it was when the examples were written."""
    examples: tuple[str, ...]


def read_examples(path: str | os.PathLike[str]) -> dict[str, Written]:
    """By tool id. A later line is a newer answer for a changed tool."""
    entries = {}
    for entry, where in rows_in(os.fspath(path)):
        match entry:
            case {"id": str(id), "examples": list(examples)} if all(isinstance(one, str) for one in examples):
                entries[id] = Written(str(entry.get("fingerprint")), tuple(examples))
            case _:
                raise LoadError(f'{where}: expected an "id" and a list of "examples", as `toolbudget enrich` writes')
    return entries
