"""OpenAI Responses."""

from collections.abc import Callable, Sequence
from typing import Any

from toolbudget.conversation.replies import ModelCall, calls_in
from toolbudget.conversation.responses import without_own_namespace, without_reasoning
from toolbudget.proxy.api import Api
from toolbudget.proxy.sse import Event, write_event
from toolbudget.tool import Json

_OPENING = ("response.created", "response.queued", "response.in_progress")
_LOST = "Your last reply reached the user, but is missing from this record."
_CLOSING = ("response.completed", "response.incomplete", "response.failed")


class Responses(Api):
    """Reasoning with nothing in it to read waits for what follows, so that it can be hidden along with a search."""

    format = "openai-responses"
    path = "/responses"

    def __init__(self, is_search: Callable[[ModelCall], bool]) -> None:
        self.tools: list[Json] | None = None
        """The app's own list, which a response repeats. None if the request was not routed."""
        self.asked: Json = {}
        """The other fields that a response repeats and routing may have changed, as the app set them."""
        self.holds_id = False
        """A stream keeps one id. For an app that continues by id, opening waits for a round with something to show."""
        self.shown_id: str | None = None
        self._items_shown: list[Json] = []
        self._sequence = 0
        super().__init__(is_search)

    def start_round(self) -> None:
        super().start_round()
        self._waiting: list[Event] = []
        self._hidden: set[int] = set()
        self._places: dict[int, int] = {}
        self._done: dict[int, Json] = {}
        self._last: Event | None = None

    def next_round(self, response: Json) -> None:
        self.has_shown_earlier = bool(self._items_shown)
        super().next_round(response)

    def is_cut_short(self, response: Json) -> bool:
        return response.get("status") not in (None, "completed")

    def shown(self, response: Json) -> Json:
        if not self.tools:
            return response
        output = [without_own_namespace(item) for item in response.get("output") or () if not self._is_hidden(item)]
        repeated = {key: value for key, value in (self.asked | {"tools": self.tools}).items() if key in response}
        return self.with_usage(response | {"output": output} | repeated)

    def has_words(self, shown: Json) -> bool:
        return any(item.get("type") != "reasoning" for item in shown["output"])

    def joined(self, shown: Sequence[Json]) -> Json:
        return shown[-1] | {"output": [item for one in shown for item in one["output"]]}

    def feed(self, event: Event) -> list[bytes]:
        data = event.data
        if not isinstance(data, dict):
            return [event.raw]
        kind, at = data.get("type"), data.get("output_index")
        if kind in _CLOSING:
            output = data["response"].get("output") or [self._done[at] for at in sorted(self._done)]
            self.response, self._last, self.is_over = data["response"] | {"output": output}, event, True
            return []
        if not self.tools:
            return [event.raw]
        if isinstance(at, int) and isinstance(item := data.get("item"), dict):
            self._done[at] = item
            if self._is_hidden(item):
                self._hidden.add(at)
        if at in self._hidden:
            return []
        self._waiting.append(event)
        is_empty = (kind in _OPENING and self.holds_id) or (data.get("item") or {}).get("type") == "reasoning"
        return [] if is_empty and at not in self._places else self._flush()

    def closing(self) -> list[bytes]:
        written = self._flush()
        if self._last and not self.tools:
            written.append(self._last.raw)
        elif self._last:
            response = self.shown(self.response) | {"id": self.shown_id or self.response.get("id")}
            if self.has_shown_earlier:
                response["output"] = self._items_shown
            written.append(self._numbered(self._last, self._last.data | {"response": response}))
        return written

    def failure(self, error: Json) -> bytes:
        facts = {"code": error.get("code"), "message": error.get("message"), "param": error.get("param")}
        return write_event({"type": "error", **facts, "error": error, "sequence_number": self._sequence})

    def replayable(self, reply: list[Json], body: Json) -> list[Json]:
        is_lost = any(item.get("type") == "reasoning" and not item.get("encrypted_content") for item in reply)
        return without_reasoning(reply) if is_lost and body.get("store") is False else reply

    def _flush(self) -> list[bytes]:
        written, has_opened = [], self.shown_id is not None
        for event in self._waiting:
            data = dict(event.data)
            if data.get("type") in _OPENING:
                if has_opened and self.earlier:
                    continue
                self.shown_id = data["response"].get("id")
                data["response"] = self.shown(data["response"])
            if isinstance(at := data.get("output_index"), int):
                if at not in self._places:
                    self._places[at] = len(self._items_shown)
                    self._items_shown.append({})
                data["output_index"] = self._places[at]
                if isinstance(data.get("item"), dict):
                    data["item"] = self._items_shown[self._places[at]] = without_own_namespace(data["item"])
            written.append(self._numbered(event, data))
        self._waiting = []
        return written

    def _numbered(self, event: Event, data: Json) -> bytes:
        self._sequence += 1
        return event.written_as(data | {"sequence_number": self._sequence - 1} if "sequence_number" in data else data)

    def _is_hidden(self, item: Json) -> bool:
        return "type" in item and any(map(self.is_search, calls_in([item])))


def without_orphans(items: list[Any]) -> list[Any]:
    """The input that follows a reply which is lost. Its results answer no known call, so they are told in words."""
    results = [item for item in items if isinstance(item, dict) and item.get("type") == "function_call_output"]
    if not results:
        return [{"role": "developer", "content": _LOST}, *items]
    told = "\n".join(str(result.get("output")) for result in results)
    return [
        {
            "role": "developer",
            "content": f"{_LOST} It called tools, which have run. The next message has their output.",
        },
        {"type": "message", "role": "assistant", "content": f"<tool_output>\n{told}\n</tool_output>"},
        *(item for item in items if item not in results),
    ]
