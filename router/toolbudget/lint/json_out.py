"""Values as JSON text, quickly."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from toolbudget.errors import printable_json

compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def pretty(value: Any) -> str:
    """`json.dumps(value, indent=2)`, which before Python 3.14 is several times slower. Dataclasses become objects."""
    import msgspec  # slow to import

    text = printable_json(json.dumps(value, default=vars))
    try:
        return msgspec.json.format(text, indent=2)
    except msgspec.DecodeError:  # half of a surrogate pair
        return printable_json(json.dumps(value, default=vars, indent=2))


def catalog_lines(entries: Iterable[Any]) -> Iterator[str]:
    """`pretty({"tools": entries})` and a line break, an entry at a time."""
    yield '{\n  "tools": ['
    separator = ""
    for entry in entries:
        yield separator + f"\n{pretty(entry)}".replace("\n", "\n    ")
        separator = ","
    yield "\n  ]\n}\n" if separator else "]\n}\n"
