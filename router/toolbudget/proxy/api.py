"""What the proxy needs of each API: to hide searches in a response, and to show several responses as one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from toolbudget.conversation.replies import ModelCall
from toolbudget.proxy.sse import Event, write_event
from toolbudget.tool import Json


class Api(ABC):
    """Serves one request of the app, which may take several rounds with the upstream."""

    format: ClassVar[str]
    path: ClassVar[str]
    no_calls: ClassVar[Any] = "none"
    """The `tool_choice` that forbids a call."""

    def __init__(self, is_search: Callable[[ModelCall], bool]) -> None:
        self.is_search = is_search
        self.earlier: list[Json] = []
        """The responses of the rounds that only searched."""
        self.has_shown_earlier = False
        """Whether the app is shown anything of those."""
        self.start_round()

    def start_round(self) -> None:
        self.response: Json = {}
        """As far as it has been streamed."""
        self.is_over = False

    def next_round(self, response: Json) -> None:
        self.earlier.append(response)
        self.start_round()

    @abstractmethod
    def is_cut_short(self, response: Json) -> bool:
        """Whether the model was stopped before it had finished."""

    @abstractmethod
    def shown(self, response: Json) -> Json:
        """The last response as the app is to see it: with no search, and with the usage of every round."""

    @abstractmethod
    def has_words(self, shown: Json) -> bool:
        """Whether a response holds more than thought: text, or the work of the provider's own tools."""

    @abstractmethod
    def joined(self, shown: Sequence[Json]) -> Json:
        """The last of these responses, with the content of them all."""

    def shown_whole(self, response: Json) -> Json:
        """The one response that an app gets if it does not stream."""
        if not self.has_shown_earlier:
            return self.shown(response)
        return self.joined([self.shown(one) for one in (*self.earlier, response)])

    @abstractmethod
    def feed(self, event: Event) -> list[bytes]:
        """What to pass on now. The events that end a response are held, and `is_over` is set at the last of them."""

    @abstractmethod
    def closing(self) -> list[bytes]:
        """The held events, once it is known that this round is the last."""

    def failure(self, error: Json) -> bytes:
        """The event that ends a stream with an error."""
        return write_event({"type": "error", "error": error})

    def replayable(self, reply: list[Json], body: Json) -> list[Json]:
        """A reply as it can be sent back."""
        return reply

    def with_usage(self, response: Json) -> Json:
        if not self.earlier or not response.get("usage"):
            return response
        return response | {"usage": _summed([one.get("usage") for one in (*self.earlier, response)])}


def _summed(values: Sequence[Any]) -> Any:
    last = next((value for value in reversed(values) if value is not None), None)
    if isinstance(last, dict):
        holders = [value for value in values if isinstance(value, dict)]
        return {key: _summed([holder.get(key) for holder in holders]) for one in holders for key in one}
    return sum(value for value in values if type(value) in (int, float)) if type(last) in (int, float) else last
