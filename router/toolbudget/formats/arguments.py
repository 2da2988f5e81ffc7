"""Check a model's arguments against a tool's original schema."""

import json
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from toolbudget.config import MAX_NESTING
from toolbudget.errors import LimitError, ToolCallError
from toolbudget.tool import Json, Tool
from toolbudget.walk import check_nesting

if TYPE_CHECKING:
    from toolbudget.formats.validation import Validator

CHECK_SECONDS = 3.0
_QUICK_SECONDS = 0.05
_AT_ONCE_SECONDS = 0.001
_slow_checks = threading.Semaphore(2)


def validator_for(schema: Json) -> "Validator":
    from toolbudget.formats.validation import Validator  # jsonschema is slow to import, and most callers only parse

    return Validator(schema)


def parse_arguments(arguments: Json | str | None, name: str) -> Json:
    """Arguments as a dict; OpenAI sends them as JSON text."""
    try:
        parsed = json.loads(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        json.dumps(parsed if isinstance(arguments, str) else None, allow_nan=False)  # Python reads NaN and 1e999
    except (ValueError, RecursionError) as error:
        raise ToolCallError(f"the arguments of {name} are not valid JSON: {error}") from None
    if not isinstance(parsed, dict | None):
        raise ToolCallError(f"the arguments of {name} must be a JSON object")
    try:
        check_nesting(parsed, f"the arguments of {name}")
    except LimitError as error:
        raise ToolCallError(str(error)) from None
    return parsed or {}


def check_arguments(tool: Tool, arguments: Json, validator: "Validator | None" = None) -> None:
    """Raise an error that a model can act on. It may take `CHECK_SECONDS`, so keep it off an event loop."""
    try:
        problems = _problems(validator or validator_for(tool.schema), arguments)
    except TimeoutError:
        raise ToolCallError(
            f"the arguments of {tool.id} could not be checked within {CHECK_SECONDS:g} s; send fewer or shorter ones"
        ) from None
    except Exception as error:  # on a broken schema, such as multipleOf 0, jsonschema raises whatever it runs into
        raise ToolCallError(f"the schema of {tool.id} cannot be checked against these arguments: {error}") from None
    if problems:
        raise ToolCallError(f"invalid arguments for {tool.id}: {'; '.join(problems)}")


def passes_at_once(arguments: Json, validator: "Validator") -> bool:
    """Whether they pass a check that is short enough for an event loop. If not, `check_arguments` decides."""
    if not _are_few(arguments) or validator.may_match_patterns:
        return False
    with suppress(Exception):
        return not validator.problems(arguments, _AT_ONCE_SECONDS)
    return False


def _are_few(arguments: Json) -> bool:
    """So few values that they cannot be nested too deeply either."""
    values: list[Any] = [arguments]
    for value in values:
        if isinstance(value, dict | list):
            if len(values) + len(value) >= MAX_NESTING:
                return False
            values += value.values() if isinstance(value, dict) else value
    return True


def _problems(validator: "Validator", arguments: Json) -> list[str]:
    """Slow checks take turns, since many at once would leave no other thread any of the interpreter."""
    deadline = time.monotonic() + CHECK_SECONDS
    with suppress(TimeoutError):
        return validator.problems(arguments, _QUICK_SECONDS)
    if not _slow_checks.acquire(timeout=deadline - time.monotonic()):
        raise TimeoutError
    try:
        return validator.problems(arguments, deadline - time.monotonic())
    finally:
        _slow_checks.release()
