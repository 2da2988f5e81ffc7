"""Claude's thinking blocks, and the models that bind them to all that came before."""

import re
from typing import Any

_CLAUDE = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d+)(?:[-.](\d{1,2})(?!\d))?")


def claude_version(model: str) -> tuple[int, int]:
    """(0, 0) for any other model."""
    claude = _CLAUDE.search(model)
    return (int(claude[2]), int(claude[3] or 0)) if claude else (0, 0)


def binds_thinking(model: str) -> bool:
    """Whether the model refuses its earlier thinking once anything before it has changed."""
    claude = _CLAUDE.search(model)
    return bool(claude and claude_version(model) >= ((5, 1) if claude[1] in ("fable", "mythos") else (5, 5)))


def is_thinking(block: Any) -> bool:
    return isinstance(block, dict) and (
        block.get("type") in ("thinking", "redacted_thinking") or "reasoningContent" in block
    )


def has_thinking(message: Any) -> bool:
    content = message.get("content") if isinstance(message, dict) else None
    return isinstance(content, list) and any(map(is_thinking, content))


def without_thinking(message: Any) -> Any:
    if not has_thinking(message):
        return message
    filler = {"type": "text", "text": "..."} if "type" in message["content"][0] else {"text": "..."}
    return message | {"content": [block for block in message["content"] if not is_thinking(block)] or [filler]}
