"""Pick the few tools an LLM turn needs, trim their schemas, and keep them inside a token budget."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolbudget.budget.log import append_usage as append_usage
    from toolbudget.budget.shares import Budget as Budget
    from toolbudget.budget.usage import usage_record as usage_record
    from toolbudget.catalog import Filter as Filter
    from toolbudget.client import AsyncClient as AsyncClient
    from toolbudget.client import Client as Client
    from toolbudget.conversation.conversation import Conversation as Conversation
    from toolbudget.errors import ToolbudgetError as ToolbudgetError
    from toolbudget.errors import ToolCallError as ToolCallError
    from toolbudget.fitting.fit import fit as fit
    from toolbudget.lint.collapse import CollapseMap as CollapseMap
    from toolbudget.lint.collapse import collapse as collapse
    from toolbudget.lint.run import lint_tools as lint_tools
    from toolbudget.lint.trim import trim_tool as trim_tool
    from toolbudget.llm import ChatModel as ChatModel
    from toolbudget.router import Router as Router
    from toolbudget.router.rewriting import Rewriter as Rewriter
    from toolbudget.selection.result import Selection as Selection
    from toolbudget.sources.load import load_tools as load_tools
    from toolbudget.tokens.models import describe_model as describe_model
    from toolbudget.tokens.request import count_request as count_request
    from toolbudget.tool import Tool as Tool

# Imported on first use, so that linting and counting never wait for the router's dependencies.
_HOMES = {
    "AsyncClient": "client",
    "Budget": "budget.shares",
    "ChatModel": "llm",
    "Client": "client",
    "CollapseMap": "lint.collapse",
    "Conversation": "conversation.conversation",
    "Filter": "catalog",
    "Rewriter": "router.rewriting",
    "Router": "router",
    "Selection": "selection.result",
    "Tool": "tool",
    "ToolCallError": "errors",
    "ToolbudgetError": "errors",
    "append_usage": "budget.log",
    "collapse": "lint.collapse",
    "count_request": "tokens.request",
    "describe_model": "tokens.models",
    "fit": "fitting.fit",
    "lint_tools": "lint.run",
    "load_tools": "sources.load",
    "trim_tool": "lint.trim",
    "usage_record": "budget.usage",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'toolbudget' has no attribute {name!r}")
    return getattr(import_module(f"toolbudget.{_HOMES[name]}"), name)
