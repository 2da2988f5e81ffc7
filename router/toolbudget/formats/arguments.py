"""Check a model's arguments against a tool's original schema."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

from toolbudget.errors import ToolCallError
from toolbudget.formats.repairs import WELL_FORMED, outside_references
from toolbudget.tool import Json, Tool
from toolbudget.walk import check_nesting, copy_json, walk

_MAX_REPORTED = 5
_PATTERN_SECONDS = 1.0


@cache
def _validator_class() -> Any:
    """Made on first use, since jsonschema is slow to import and most callers only parse."""
    import regex
    from jsonschema import Draft202012Validator, ValidationError, validators
    from referencing import Registry

    def pattern(validator: Any, rule: str, instance: Any, schema: Json) -> Iterator[ValidationError]:
        # `regex` reads \p{L}, which `re` cannot. A pattern that neither reads is left to the tool itself.
        with suppress(regex.error):
            if isinstance(instance, str) and not regex.search(rule, instance, timeout=_PATTERN_SECONDS):
                yield ValidationError(f"{instance!r} does not match {rule!r}")

    def dependencies(validator: Any, rules: Any, instance: Any, schema: Json) -> Iterator[ValidationError]:
        """Draft 7's keyword, which 2020-12 split in two."""
        for name, rule in rules.items() if isinstance(rules, dict) and isinstance(instance, dict) else ():
            if name in instance:
                yield from validator.descend(instance, {"required": rule} if isinstance(rule, list) else rule)

    extended = validators.extend(Draft202012Validator, {"pattern": pattern, "dependencies": dependencies})  # type: ignore[no-untyped-call]
    return partial(extended, registry=Registry())


def validator_for(schema: Json) -> Any:
    """A validator that bears the flaws real schemas have, and never fetches a `$ref`."""
    schema = copy_json(schema)
    for repairer in (*WELL_FORMED, outside_references):
        list(repairer(schema))
    for _, node in walk(schema):
        node.pop("$schema", None)  # it would switch to a stock validator
        if node.get("nullable") is True and isinstance(node.get("type"), str):
            node["type"] = [node["type"], "null"]
    return _validator_class()(schema)


def parse_arguments(arguments: Json | str | None, name: str) -> Json:
    """Arguments as a dict; OpenAI sends them as JSON text."""
    try:
        parsed = json.loads(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        json.dumps(parsed if isinstance(arguments, str) else None, allow_nan=False)  # Python reads NaN and 1e999
    except (ValueError, RecursionError) as error:
        raise ToolCallError(f"the arguments of {name} are not valid JSON: {error}") from None
    if not isinstance(parsed, dict | None):
        raise ToolCallError(f"the arguments of {name} must be a JSON object")
    check_nesting(parsed, f"the arguments of {name}")
    return parsed or {}


def check_arguments(tool: Tool, arguments: Json, validator: Any = None) -> None:
    """Raise an error that a model can act on."""
    try:
        errors = list((validator or validator_for(tool.schema)).iter_errors(arguments))
    except Exception as error:  # on a broken schema, such as multipleOf 0, jsonschema raises whatever it runs into
        raise ToolCallError(f"the schema of {tool.id} cannot be checked against these arguments: {error}") from None
    if errors:
        problems = "; ".join(f"{error.json_path}: {error.message:.300}" for error in errors[:_MAX_REPORTED])
        raise ToolCallError(f"invalid arguments for {tool.id}: {problems}")
