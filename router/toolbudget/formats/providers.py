"""The formats by name."""

from toolbudget.errors import InputError
from toolbudget.formats import anthropic, bedrock, gemini, mcp, openai
from toolbudget.formats.base import Format

# In the order they are tried on an entry: MCP matches most loosely.
FORMATS = {
    shape.name: shape
    for shape in (openai.CHAT, openai.RESPONSES, anthropic.MESSAGES, gemini.GENERATE_CONTENT, bedrock.CONVERSE, mcp.MCP)
}


def get_format(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"unknown format {name!r}; use one of {', '.join(FORMATS)}")
    return FORMATS[name]
