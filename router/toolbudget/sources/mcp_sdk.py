"""Check the MCP SDK's version, before anything imports it.

We let SDK 1 be installed, so that the rest of toolbudget works beside the agent frameworks that still pin it.
"""

from importlib.metadata import version

from toolbudget.errors import ToolbudgetError

_OLDEST = (2, 4)

if tuple(map(int, (_installed := version("mcp")).split(".")[:2])) < _OLDEST:
    raise ToolbudgetError(
        f"talking to MCP servers takes mcp 2.4 or later, and {_installed} is installed. Run `pip install -U mcp`, or, "
        "if another package needs the old one, give toolbudget an environment of its own with pipx or `uv tool`."
    )
