"""The interface of a provider's API. Its defaults are what most of them share; each folder overrides the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from toolbudget.providers.loading import ToolLoading
from toolbudget.providers.merging import ReplyMerger
from toolbudget.providers.parts import ModelCall, Part, ToolChoice, Usage, as_list
from toolbudget.providers.sse import Event
from toolbudget.providers.tool_format import Format
from toolbudget.providers.values import objects, plain, without
from toolbudget.tool import Json, Pointer

Paths = tuple[str, ...]
Caching = Literal["none", "head", "all"]
"""How far the provider caches a request. `head` is the tools and the system prompt."""


@dataclass(frozen=True)
class Layout:
    """The dotted paths at which each part of a request or response may stand. An absent one is written at the first."""

    messages: Paths
    tools: Paths
    tool_choice: Paths
    output_limit: Paths
    system: Paths = ()
    model: Paths = ("model",)
    tool_settings: Paths = ()
    """Settings that are refused in a request with no tools."""
    output_schema: Paths = ()
    output_model: Paths = ()
    """Where an SDK takes a pydantic model in place of that schema."""
    output_type: Paths = ()
    thinking_mode: Paths = ()
    """`enabled` here makes the model open its turn with thinking."""
    stored_context: Paths = ()
    """What refers to input that the provider holds."""
    cached_tools: Paths = ()
    """What refers to tools that the provider holds, beside which a request may set none."""
    previous_response: Paths = ()
    """The id of the stored response, or else of the stored conversation, that a request continues."""
    holds_tools: Paths = ("tools",)
    """Keys whose value is a list of tools, or the definition inside one of its entries."""
    leads_to_tools: Paths = ()
    """Keys of a request, or of a batch of them, under which a list of tools may stand."""
    usage: Paths = ("usage",)
    response_in_event: Paths = ()
    response_id: Paths = ("id",)
    response_model: Paths = ("model",)
    latency_ms: Paths = ()


class ToolChange(NamedTuple):
    """The app's own instruction, in a message, to add or withdraw tools."""

    at: int
    names: Sequence[str] | None
    """None if it may touch any tool."""


class Endpoint(NamedTuple):
    """How to ask the provider for a plain reply."""

    variable_prefix: str
    """Of the environment variables that its SDK reads."""
    default_url: str
    url: Callable[[str], str]
    """From a base URL."""
    headers: Callable[[str], dict[str, str]]
    """From a key, which may be empty."""
    required_fields: Mapping[str, Any] = {}


class Api(ABC):
    title: ClassVar[str]
    format: ClassVar[Format]
    layout: ClassVar[Layout]
    content_key: ClassVar[str] = "content"
    text_type: ClassVar[str | None] = "text"
    roles: ClassVar[Mapping[str, str]] = {}
    """From its own names for roles to ours."""
    alternates_roles: ClassVar[bool] = False
    """Whether the user and the model take turns, so that tool results are blocks of a user's message."""
    lone_items: ClassVar[tuple[type, ...]] = ()
    """What it takes in place of a list of one."""
    needs_tools_for_past_calls: ClassVar[bool] = False
    needs_call_ids: ClassVar[bool] = True
    """If not, a model may write a call without one, and a client may then make one up."""
    needs_cache_marks: ClassVar[bool] = False
    volatile_system_prefix: ClassVar[tuple[str, ...]] = ()
    """How a first line of the system prompt starts that changes on every request, and that the model never sees."""
    usual_model: ClassVar[str]
    """What a request that names no model is counted as."""
    loading: ClassVar[ToolLoading | None] = None
    endpoint: ClassVar[Endpoint | None] = None

    # Requests

    @abstractmethod
    def signs(self, body: Json) -> Iterator[object]:
        """Whether `body` looks like this API's: by its keys, its first tool, its messages, and then weaker hints."""

    @abstractmethod
    def read_tool_choice(self, choice: Any) -> ToolChoice | None:
        """None if it is not in a shape that this API is known to take."""

    def with_names(self, choice: Any, names: Mapping[str, str]) -> Any:
        """A `tool_choice` with other names in place of some."""
        if isinstance(choice := plain(choice), dict):
            return {key: one if key in ("type", "mode") else self.with_names(one, names) for key, one in choice.items()}
        if isinstance(choice, list | tuple):
            return [self.with_names(one, names) for one in choice]
        return names.get(choice, choice)

    def without_names(self, choice: Any, names: Collection[str]) -> Any:
        """A `tool_choice` whose list of allowed tools lacks these."""
        if isinstance(choice := plain(choice), dict):
            return {key: self.without_names(one, names) for key, one in choice.items()}
        if isinstance(choice, list | tuple):
            return [one for one in choice if self.with_names(one, dict.fromkeys(names, "")) == plain(one)]
        return choice

    def caching(self, body: Json, messages: Sequence[Any], head: Sequence[Any]) -> Caching:
        """For a model that caches only up to a mark. `head` holds the system prompt's blocks and the tools."""
        blocks = (one for message in objects(messages[::-1]) for one in objects(message.get(self.content_key)))
        if self.is_cache_mark(body) or any(map(self.is_cache_mark, blocks)):
            return "all"
        return "head" if any(map(self.is_cache_mark, objects(head))) else "none"

    # Lists of tools

    def is_deferred(self, entry: Json) -> bool:
        return bool(entry.get("defer_loading"))

    def is_set_aside(self, entry: Json) -> bool:
        """Whether an entry is left as it is, though it holds function tools: the app has deferred or grouped them."""
        return self.is_deferred(entry)

    def entry_for(self, body: Json, written: Json) -> Json:
        """A function tool as this request wrote it, in the shape of `format`."""
        return written

    def ungrouped(self, entries: list[Any]) -> list[Any]:
        """The same tools with one in each group, so that they can be routed one by one."""
        return entries

    def group_member(self, entry: Any) -> tuple[str, Json] | None:
        """For a group of one function that can be routed, the group's name and that function's entry."""
        return None

    def finished_list(self, body: Json, entries: list[Json]) -> list[Json]:
        """The entries as this request must have them."""
        return entries

    def shown_entries(self, entry: Json, loaded: Collection[str]) -> list[Json] | None:
        """What the model sees of an entry that is not routed, as function tools. None if only the provider knows."""
        return None

    def is_called_by_code(self, entry: Json) -> bool:
        """Code that the provider runs can call such a tool, and cannot search for it."""
        return bool(set(entry.get("allowed_callers") or ()) - {"direct"})

    def is_cache_mark(self, block: Json) -> bool:
        return bool(block.get("cache_control"))

    def unmarked(self, entry: Json) -> Json:
        """Less what belongs to the request that it came in rather than to the tool."""
        return without(entry, "cache_control", "defer_loading")

    def with_cache_mark(self, marked: Sequence[Any], entries: Sequence[Json]) -> list[Json]:
        """A mark means "cache all up to here", so the last one in `marked` goes on the last entry that can take it."""
        if not (marks := [one["cache_control"] for one in objects(marked) if one.get("cache_control")]):
            return list(entries)
        moved = [without(entry, "cache_control") if "cache_control" in entry else entry for entry in entries]
        last = next((at for at in reversed(range(len(moved))) if not moved[at].get("defer_loading")), None)
        return [entry | {"cache_control": marks[-1]} if at == last else entry for at, entry in enumerate(moved)]

    # Messages

    def open_message(self, message: Json) -> tuple[str, Sequence[Any]] | None:
        """The role and blocks of a message in a shape that only this API has."""
        return None

    @abstractmethod
    def read_part(self, block: Json) -> Part | None:
        """None unless it is one of this API's blocks."""

    def reasoning_beside(self, message: Any) -> str:
        """Reasoning that a message holds outside its blocks."""
        return ""

    def text_block(self, text: str) -> Json:
        return {"type": self.text_type, "text": text} if self.text_type else {"text": text}

    def text_message(self, role: str, text: str) -> Json:
        """A message from `user` or `assistant`."""
        own_role = next((own for own, ours in self.roles.items() if ours == role), role)
        return {"role": own_role, self.content_key: text if self.text_type else [self.text_block(text)]}

    def with_blocks_first(self, message: Json, blocks: Sequence[Json]) -> Json:
        content = message.get(self.content_key) or []
        own = [self.text_block(content)] if isinstance(content, str) else as_list(content)
        return message | {self.content_key: [*blocks, *own]}

    def without_blocks(self, message: Any, is_unwanted: Callable[[Json], bool]) -> Any:
        """The same object if it has none. Providers refuse a message that is left empty."""
        blocks = message.get(self.content_key) if isinstance(message, dict) else None
        if not isinstance(blocks, list) or not any(map(is_unwanted, objects(blocks))):
            return message
        kept = [block for block in objects(blocks) if not is_unwanted(block)]
        return message | {self.content_key: kept or [self.text_block("...")]}

    def after_first_question(self, messages: list[Any], added: list[Any]) -> list[Any]:
        is_user = [isinstance(message, dict) and message.get("role") == "user" for message in messages]
        asked = is_user.index(True) if any(is_user) else 0
        at = next((at for at in range(asked, len(messages)) if not is_user[at]), len(messages))
        return [*messages[:at], *added, *messages[at:]]

    def payloads(self, message: Json) -> Iterator[tuple[Pointer, Any]]:
        """Each tool result and its place. Those that the provider ran itself are signed or stored, and are left out."""
        content = message.get(self.content_key)
        for at, block in enumerate(map(plain, content) if isinstance(content, list | tuple) else ()):
            if isinstance(block, dict) and (part := self.read_part(block)) and part.kind == "result":
                yield (self.content_key, at), part.content

    @abstractmethod
    def with_payload(self, result: Json, payload: Any) -> Json:
        """What stands at a place that `payloads` gave, with another payload."""

    def without_thinking(self, message: Any) -> Any:
        """The same object if it has no thinking that is bound to the messages before it."""
        return message

    def without_reasoning(self, messages: Sequence[Any]) -> list[Any]:
        """A history in which nothing is left of the reasoning that the provider has refused."""
        return list(map(self.without_thinking, messages))

    def tool_changes(self, messages: Sequence[Any]) -> Iterator[ToolChange]:
        return iter(())

    def referenced_tools(self, messages: Sequence[Any]) -> set[str]:
        """The tools that messages load or switch by name, each of which the request must declare."""
        return set()

    def added_entries(self, message: Any) -> list[Json]:
        """What the model sees of the tools that a message defines, as function tools."""
        return []

    def with_added(self, message: Any, edit: Callable[[list[Any]], list[Any]]) -> list[Any]:
        """The message with an edit to the list of tools that it defines, or nothing if it is then of no use."""
        return [message]

    def referenced_item(self, message: Any) -> str | None:
        """The id of the stored item that a message stands for."""
        return None

    def after_cut(
        self, messages: list[Any], entries: list[Any], gone: Sequence[Any], is_needed: Callable[[str], bool]
    ) -> tuple[list[Any], list[Any]]:
        """The messages and tools of a request that has lost `gone`, with what those loaded and is still needed."""
        return messages, entries

    def repeated_after_search(self, messages: Sequence[Any]) -> list[Any]:
        """The messages that a search would take out of the model's view, though the app has had no reply yet."""
        return []

    # Responses

    @abstractmethod
    def read_reply(self, response: Any) -> list[Json] | None:
        """The messages that a response adds to the history, or None if it is not one of this API's."""

    @abstractmethod
    def read_stream(self, events: Sequence[Json]) -> list[Json] | None:
        """The same for the events of a streamed response, as far as it takes to know the calls."""

    def calls(self, reply: Sequence[Json]) -> list[ModelCall]:
        opened = (self.open_message(one) or ("", as_list(one.get(self.content_key))) for one in reply)
        parts = (self.read_part(block) for _, blocks in opened for block in objects(blocks))
        return [
            ModelCall(part.call_id, part.name, part.arguments, namespace=part.namespace)
            for part in parts
            if part and part.kind == "call"
        ]

    def calls_other_tools(self, reply: Sequence[Json]) -> bool:
        """Whether a reply waits for the app to run a tool that is no function, such as a custom tool or a shell."""
        return False

    @abstractmethod
    def write_result(self, call: ModelCall, content: Any, is_error: bool = False) -> Json:
        """One result: a block of a message where roles alternate, and else a message."""

    def result_messages(self, results: list[Json]) -> list[Json]:
        return [{"role": "user", self.content_key: results}] if results and self.alternates_roles else results

    def stores_response(self, body: Json) -> bool:
        """Whether a later request may continue from the id of this one's response."""
        return False

    @abstractmethod
    def read_usage(self, usage: Json, total: Callable[..., int]) -> Usage | None:
        """`total` sums the counts at some paths of `usage`. None if it is not in this API's shape."""


class Refusal(NamedTuple):
    """What routing may have done to cause a 400."""

    of_thinking: bool = False
    of_loading: bool = False
    of_missing_result: bool = False


class ProxiedApi(Api):
    """An API that the proxy can stand in front of."""

    merger: ClassVar[type[ReplyMerger]]
    key_headers: ClassVar[tuple[str, ...]]
    known_fields: ClassVar[Collection[str]]
    """Of the fields whose names suggest tools or history, those that routing is known to be safe with."""
    known_types: ClassVar[Collection[str]] = ()
    """The same for blocks and items that `read_part` does not know."""
    body_bound_fields: ClassVar[Paths] = ()
    """Optional fields that are refused unless the body repeats an earlier one, which routing cannot promise."""

    @abstractmethod
    def serves(self, path: str) -> bool:
        """Whether a POST to this address asks a model for a reply."""

    def unreadable_reply(self, path: str, query: str) -> str | None:
        """What the address asks for, if that is a reply in which a search could not be hidden."""
        return None

    def read_stream(self, events: Sequence[Json]) -> list[Json] | None:
        merger = self.merger(lambda _: False, lambda _: False)
        for event in events:
            merger.feed(Event(b"", event))
        return self.read_reply(merger.response)

    def model_in(self, path: str) -> str | None:
        return None

    def obstacles(self, body: Json) -> Iterator[str]:
        """The settings under which a search could not be hidden from the app."""
        return iter(())

    @abstractmethod
    def forbidding_calls(self, choice: Any) -> Any:
        """`choice`, changed so that the model calls no tool."""

    def read_refusal(self, refusal: bytes, asked: bytes) -> Refusal:
        """`asked` is the app's own request."""
        return Refusal()

    def lift_tools(self, body: Json) -> Json | None:
        """Where the list of tools is in the messages, the same request with it in its usual place."""
        return None

    def lower_tools(self, body: Json, original: Json) -> Json:
        """Undo `lift_tools`."""
        return body

    def stored_response_id(self, path: str) -> str | None:
        """The id of the response that a GET of this path fetches."""
        return None

    def with_reply(self, stored: Json, id: str, reply: Sequence[Json]) -> Json:
        """A stored response, as the app was shown it."""
        return stored

    def after_lost_reply(self, messages: list[Any]) -> list[Any]:
        """The input that follows a reply which the provider's stored history lacks."""
        return messages

    def replayable(self, reply: list[Json], body: Json) -> list[Json]:
        """A reply as it can be sent back."""
        return reply
