"""Put changed values back into a file's text, touching nothing else."""

from typing import Any

from toolbudget.lint.edit.json_edit import rewrite_json
from toolbudget.sources.document import Document
from toolbudget.sources.json_text import JsonText


def rewrite(document: Document, values: list[Any]) -> str:
    """The document's text with `values` for its own. In YAML, what anchors share is only changed for all or none."""
    if isinstance(document.parsed, JsonText):
        return rewrite_json(document.parsed, values)
    from toolbudget.lint.edit.yaml_edit import rewrite_yaml  # slow to import

    return rewrite_yaml(document, values)
