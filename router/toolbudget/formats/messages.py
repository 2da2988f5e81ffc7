"""Read a conversation, and a `tool_choice`, in any provider's shape."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from toolbudget.errors import InputError
from toolbudget.formats.base import Part
from toolbudget.formats.providers import FORMATS
from toolbudget.tool import Json

_ROLES = {"model": "assistant", "developer": "system", "function": "tool"}
_CHOICE_MODES = ("auto", "none", "required", "any")


class Message(NamedTuple):
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.kind == "text")

    @property
    def calls(self) -> list[str]:
        return [part.name for part in self.parts if part.kind == "call"]

    @property
    def is_user_turn(self) -> bool:
        """False for the user-role messages in which some providers only return tool results."""
        return self.role == "user" and any(part.kind != "result" for part in self.parts)


def plain(value: Any) -> Any:
    """An SDK's pydantic object as a dict; anything else as it is."""
    return (
        value.model_dump(exclude_none=True) if hasattr(value, "model_dump") and not isinstance(value, type) else value
    )


def read_message(message: object, where: str = "message") -> Message:
    message = plain(message)
    if isinstance(message, str):
        return Message("user", (Part("text", message),))
    if not isinstance(message, dict) or not message.keys() & {"role", "type", "parts"}:
        raise InputError(f"{where}: expected an object with a role, found {message!r:.60}")
    if "role" not in message and message.get("type") in ("human", "ai"):
        raise InputError(f"{where}: this is a LangChain message; pass it through convert_to_openai_messages")
    role = str(message.get("role") or "user")
    if role in ("tool", "function") and "parts" not in message:
        return Message("tool", (_read_part(message),))
    if not message.keys() & {"role", "parts"}:  # a Responses item
        part = _read_part(message)
        return Message("tool" if part.kind == "result" else "assistant", (part,))
    legacy_call = message.get("function_call") and {"function": message["function_call"]}
    blocks = (message.get("content"), message.get("parts"), message.get("tool_calls"), legacy_call)
    parts = [part for content in blocks if content for part in read_parts(content)]
    return Message(_ROLES.get(role, role), tuple(parts))


def read_messages(messages: Iterable[object]) -> list[Message]:
    if isinstance(messages, str | bytes | dict):
        raise InputError(f"messages: expected a list of messages, found {type(messages).__name__} {messages!r:.40}")
    return [_read_plain_text(one) or read_message(one, f"messages[{at}]") for at, one in enumerate(messages)]


def _read_plain_text(message: object) -> Message | None:
    """Most of a long history is a role and some text, and all of it is read on every turn."""
    if type(message) is dict and len(message) == 2:
        role, text = message.get("role"), message.get("content")
        if type(text) is str and text and role in ("user", "assistant", "system"):
            return Message(role, (Part("text", text),))
    return None


def read_parts(content: object) -> list[Part]:
    """The blocks of a message's content, of a system prompt or of a tool result."""
    blocks = content if isinstance(content, list | tuple) else [content]
    return [_read_part(plain(block)) for block in blocks if block]


def _read_part(block: object) -> Part:
    if not isinstance(block, dict):
        return Part("text", str(block))
    if type(block.get("text")) is str and len(block) == 1 + ("type" in block):
        return Part("text", block["text"])  # the usual block, spared asking every provider
    for shape in FORMATS.values():
        if part := shape.read_part(block):
            return part
    if isinstance(block.get("text"), str):
        return Part("text", block["text"])
    return Part("other", name=str(block.get("type") or next(iter(block), "")), content=block)


def forced_names(tool_choice: str | Json | None) -> list[str]:
    """The tools that a `tool_choice` names, which the request must then carry. A bare name works too."""
    tool_choice = plain(tool_choice)
    if not tool_choice or tool_choice in _CHOICE_MODES:
        return []
    if not isinstance(tool_choice, dict):
        return [str(tool_choice)]
    return [str(name) for shape in FORMATS.values() for name in shape.forced_names(tool_choice) or ()]
