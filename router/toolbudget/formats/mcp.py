"""Model Context Protocol `tools/list`."""

from toolbudget.formats import repairs
from toolbudget.formats.base import Format, NameRule

MCP = Format(
    name="mcp",
    # Also takes a bare name and description, but not a provider's built-in tool, which has a `type`.
    matches=lambda entry: "inputSchema" in entry or ("name" in entry and "type" not in entry),
    schema_at=(("inputSchema",), ("parameters",)),
    tool_names=NameRule("A-Za-z0-9_.-", 128),
    repairs=(repairs.root_object,),
)
