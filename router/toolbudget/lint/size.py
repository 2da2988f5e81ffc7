"""The size of a tool, whichever provider it goes to."""

import json
from typing import Any

from toolbudget.tokens.text import count_text
from toolbudget.tool import Tool

DEFAULT_MAX_TOOL_TOKENS = 1000
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)


def compact(value: Any) -> str:
    return _COMPACT.encode(value)


def json_tokens(value: Any) -> int:
    return count_text(compact(value))


def tool_tokens(tool: Tool) -> int:
    """o200k_base tokens of name, description and schema as compact JSON.

    OpenAI bills less than this and Claude more. It counts every keyword, so nothing that some provider bills is free.
    """
    return json_tokens({"name": tool.name, "description": tool.description, "inputSchema": tool.schema})
