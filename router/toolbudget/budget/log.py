"""Usage records in a JSON Lines file."""

import io
import json
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from toolbudget.budget.usage import UsageRecord
from toolbudget.errors import LimitError, LoadError

_LONGEST_LINE = 4 * 2**20
_log = logging.getLogger("toolbudget")


def append_usage(path: str | Path, record: UsageRecord) -> None:
    """Add a line in a single write, so that the lines of several threads and processes never mix."""
    with Path(path).expanduser().open("ab", buffering=0) as file:
        file.write(record.model_dump_json().encode() + b"\n")


def read_usage(path: str | Path) -> Iterator[UsageRecord]:
    """The records of a file, or of standard input for `-`, one at a time."""
    name, number = "<stdin>" if path == "-" else str(path), 0
    try:
        with _open(path) as file:
            text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="replace")
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
                if len(line) == _LONGEST_LINE:
                    raise LimitError(f"{name}:{number}: the line is over {_LONGEST_LINE // 2**20} MB long")
                if not line.isspace():
                    yield UsageRecord.model_validate_json(line)
    except OSError as error:
        raise LoadError(f"{name}: {error.strerror}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "json_invalid" and number > 1 and not line.endswith("\n"):
            _log.warning("%s:%d: passed over the last line, which is still being written or was cut off", name, number)
            return
        field = ".".join(map(str, problem["loc"])) or "expected one usage record on each line"
        raise LoadError(f"{name}:{number}: {field[:100]}: {problem['msg']}") from None


def _open(path: str | Path) -> io.BufferedReader:
    return io.BufferedReader(cast(Any, sys.stdin.buffer)) if path == "-" else Path(path).expanduser().open("rb")
