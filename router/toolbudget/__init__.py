"""Pick the few tools an LLM turn needs, trim their schemas, and keep them inside a token budget."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolbudget.errors import ToolbudgetError as ToolbudgetError
    from toolbudget.sources.load import load_tools as load_tools
    from toolbudget.tool import Tool as Tool

# Imported on first use, so that linting and counting never wait for the router's dependencies.
_HOMES = {
    "Tool": "tool",
    "ToolbudgetError": "errors",
    "load_tools": "sources.load",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'toolbudget' has no attribute {name!r}")
    return getattr(import_module(f"toolbudget.{_HOMES[name]}"), name)
