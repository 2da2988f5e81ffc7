"""The JSON Schemas of the settings and of the reports."""

import json

from pydantic import TypeAdapter

from toolbudget.docstrings import drop_examples
from toolbudget.lint.diff.report import DiffReport
from toolbudget.lint.report import LintReport
from toolbudget.lint.rules import RULES
from toolbudget.lint.settings import Settings
from toolbudget.providers.table import FORMATS
from toolbudget.tool import Json

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def _settings_schema() -> Json:
    generated = TypeAdapter(Settings).json_schema()
    # TOML has no null: a setting that is not wanted is left out.
    settings = {
        name.replace("_", "-"): {"description": one["description"]} | one.get("anyOf", [one])[0]
        for name, one in generated["properties"].items()
    }
    settings["target"]["enum"] = list(FORMATS)
    settings["window"]["minimum"] = settings["max-tool-tokens"]["minimum"] = 1
    settings["ignore"]["items"] = settings["fail-on"]["items"] = {"enum": list(RULES)}
    settings["per-tool-ignores"]["additionalProperties"]["items"] = {"enum": ["*", *RULES]}
    return generated | {"properties": settings, "additionalProperties": False}


def schema_files() -> dict[str, str]:
    schemas = {"config": _settings_schema(), "lint-report": TypeAdapter(LintReport).json_schema()}
    schemas["diff-report"] = TypeAdapter(DiffReport).json_schema()
    for schema in schemas.values():
        drop_examples([schema, *schema.get("$defs", {}).values()])
    return {f"{name}.schema.json": f"{json.dumps(_DIALECT | one, indent=2)}\n" for name, one in schemas.items()}
