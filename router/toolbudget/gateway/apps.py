"""The tools of MCP Apps, an extension that the gateway does not relay."""

from toolbudget.sources.mcp_config import dig
from toolbudget.tool import Tool


def shows_an_app(tool: Tool) -> bool:
    return bool(dig(tool.extras, ("_meta", "ui", "resourceUri")) or dig(tool.extras, ("_meta", "ui/resourceUri")))


def is_only_for_an_app(tool: Tool) -> bool:
    """Such a tool stands for a user's click, and a model may neither see nor call it."""
    visibility = dig(tool.extras, ("_meta", "ui", "visibility"))
    return isinstance(visibility, list) and "model" not in visibility
