"""One MCP server in front of a user's others, which lists a few tools however many they have."""

import toolbudget.sources.mcp_sdk  # noqa: F401
