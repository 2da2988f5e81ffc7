"""The pieces of a conversation, in terms that belong to no provider."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from toolbudget.tool import Json

Category = Literal["", "reasoning", "document", "instruction", "provider_call", "compaction"]
"""An `instruction` is for the provider and is not billed. The model sees nothing from before a `compaction`."""


class Part(NamedTuple):
    """One block of a message. `other` is media, reasoning or anything else without plain text; `name` says which."""

    kind: Literal["text", "call", "result", "other"]
    text: str = ""
    name: str = ""
    call_id: str = ""
    arguments: Any = None
    content: Any = None
    """A result's payload, or the whole of an `other` block, as the provider wrote it."""
    category: Category = ""
    inner: Sequence[Any] | None = None
    """The strings and blocks inside an `other` block. None if it is media, or of a kind that we do not know."""
    data: Any = None
    """A value inside an `other` block that the model is shown as JSON."""
    loads: Sequence[str] = ()
    """The names of the tools that it makes callable."""
    namespace: str = ""

    @property
    def qualified_name(self) -> str:
        return _qualified(self.namespace, self.name)


def _qualified(namespace: str, name: str) -> str:
    """A namespace is read as a tool's server, so this is the tool's id."""
    return f"{namespace}/{name}" if namespace else name


def other_part(block: Json, category: Category = "", inner: Sequence[Any] | None = None, **more: Any) -> Part:
    name = str(block.get("type") or next(iter(block), ""))
    return Part("other", name=name, content=block, category=category, inner=inner, **more)


def as_list(content: Any) -> Sequence[Any]:
    """Providers take a lone string or block in place of a list of them."""
    return content if isinstance(content, list | tuple) else [content]


class Message(NamedTuple):
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "\n".join([part.text for part in self.parts if part.kind == "text"])

    @property
    def calls(self) -> list[str]:
        return [part.name for part in self.parts if part.kind == "call"]

    @property
    def is_user_turn(self) -> bool:
        """False for a user-role message that only returns tool results, perhaps with an app's notices in tags."""
        if self.role != "user":
            return False
        said = [part for part in self.parts if part.kind != "result"]
        return bool(said) and (len(said) == len(self.parts) or not all(part.text.startswith("<") for part in said))


class ModelCall(NamedTuple):
    """A call in a model's reply.

    Example:
        >>> body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "hi"}]}
        >>> turn = Conversation(Router("schemas/examples")).prepare(body)
        >>> call = {"id": "1", "function": {"name": "get_forecast", "arguments": "{}"}}
        >>> turn.calls({"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]})[0].name
        'get_forecast'
    """

    id: str
    name: str
    """`tool_search` for a call of OpenAI's client-side search."""
    arguments: Any
    is_tool_search: bool = False
    namespace: str = ""
    is_legacy: bool = False
    """Made in the way that Chat Completions had before tools, and so answered by name."""

    @property
    def qualified_name(self) -> str:
        return _qualified(self.namespace, self.name)


class ToolChoice(NamedTuple):
    names: Sequence[str] = ()
    """The tools that it names, which the request must then carry."""
    is_required: bool = False
    """Whether the model must call a tool."""
    is_allow_list: bool = False
    """Whether it narrows the list of tools, which apps do so as to leave that list cached."""
    is_single_call: bool = False


class Usage(NamedTuple):
    input: int
    """All input, cache reads and writes included."""
    output: int
    """All output, reasoning included."""
    cache_read: int = 0
    cache_write: int = 0
