"""A class's docstring is also its description in a published JSON Schema, where a Python example would not help."""

from collections.abc import Iterable

from toolbudget.tool import Json


def drop_examples(schemas: Iterable[Json]) -> None:
    for schema in schemas:
        if "description" in schema:
            schema["description"] = schema["description"].partition("\n\nExample:")[0]
