"""One request of the app, as the upstream requests that it takes. Nothing here waits on the network."""

import logging
import weakref
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from toolbudget.budget.billed import read_billed
from toolbudget.conversation.own_tools import OwnToolLists, OwnTools
from toolbudget.conversation.policy import NOT_ALLOWED
from toolbudget.conversation.turn import Turn
from toolbudget.errors import EncoderError, InputError
from toolbudget.formats.own_keys import json_without_own_keys, without_own_keys
from toolbudget.formats.request import Request
from toolbudget.providers.base import ProxiedApi
from toolbudget.providers.parts import ModelCall
from toolbudget.providers.values import value_at, write_json
from toolbudget.proxy.bodies import parse_except
from toolbudget.proxy.hidden import Hidden, HiddenTurns
from toolbudget.proxy.unknown import unknown_feature
from toolbudget.proxy.upstream import RawHeaders
from toolbudget.tool import Json

MAX_SEARCHES = 4
_log = logging.getLogger("toolbudget")


@dataclass(frozen=True)
class Incoming:
    raw: bytes
    api: ProxiedApi
    caller: bytes
    model: str | None = None
    """Where the path names it."""
    obstacle: str | None = None
    """What the address asks for, if that rules routing out."""


class Rounds:
    def __init__(self, incoming: Incoming, lists: OwnToolLists, hidden: HiddenTurns) -> None:
        self.api, self.model, self._caller, self._hidden = incoming.api, incoming.model, incoming.caller, hidden
        self._lists = lists
        weakly = weakref.proxy(self)  # a cycle would keep each request's body until the next full collection
        self.merger = self.api.merger(lambda call: weakly._is_search(call), lambda name: weakly._is_added(name))
        self.content = self._raw = incoming.raw
        """What to send next."""
        self.sent: Request | None = None
        self.turn: Turn | None = None
        self.is_streamed = False
        self._app = self._restored = Request({}, self.api)
        """The app's request, and the same with the searches that were hidden from it."""
        self._own: OwnTools | None = None
        self._unlifted: Json | None = None
        self._searches: list[Json] = []
        """The messages of the rounds that only searched."""
        self._has_forgotten = self._has_recovered = self._has_sent_all = False
        self._note = "the request has no function tools that can be routed"
        try:
            self._read()
            if not self._own and any(map(self.api.added_entries, self._app.messages)):
                self._note = "tools that the app adds in its messages are not routed"
            elif self._own and (feature := incoming.obstacle or unknown_feature(self._app, self.api)):
                self._note = f"a request with {feature} is not routed"
            elif self._own:
                self._restored = hidden.restore(self._caller, self._app)
                self._prepare()
        except Exception as error:
            _log.warning("a request is passed on unrouted: %s", _cause(error))
            self._raw = json_without_own_keys(self._raw)
            self._send_untouched("routing failed")

    @property
    def is_routed(self) -> bool:
        return self.turn is not None and self.content is not self._raw

    @property
    def hides_calls(self) -> bool:
        """Whether the reply may hold a call that the app must not see."""
        return self.is_routed or bool(self.turn and self._own and self._own.filters)

    def is_excluded(self, call: ModelCall) -> bool:
        return bool(self._own and self._own.filters and self._own.is_excluded(self._app, call))

    def headers(self) -> RawHeaders:
        facts: Json = {"mode": "untouched", "note": self._note}
        if turn := self.turn:
            cost = turn.cost
            facts = {
                "mode": turn.mode,
                "note": turn.note,
                "tools": len(turn.ids),
                "tokens": cost.tokens,
                "saved": cost.saved,
                "share": f"{cost.share:.4f}",
                "status": cost.status,
                "usd-per-1000": cost.usd_per_1000,
                "searches": len(self.merger.earlier),
            }
            with suppress(InputError):  # a round came with no usage
                if billed := list(map(read_billed, self.merger.earlier)):
                    facts["search-input-tokens"] = sum(one.input for one in billed)
                    facts["search-output-tokens"] = sum(one.output for one in billed)
        return [
            (f"x-toolbudget-{name}".encode(), str(value).encode()) for name, value in facts.items() if value is not None
        ]

    def retries(self, body: bytes) -> bool:
        """Whether a 400 was for something that routing did, and `content` is now worth sending in its place."""
        refusal, refused = self.api.read_refusal(body, self._raw), self.content
        if refusal.of_thinking and self._own and not self._has_forgotten:
            # Even a request that is not routed may hold thinking from one that was.
            self._has_forgotten = True
            if self.turn:
                self._prepare()
            else:
                self._send(self._app.with_messages(self.api.without_reasoning(self._app.messages)))
            return self.content != refused
        if self.is_routed and self._restored.get(*self.api.body_bound_fields):
            self._restored = self._restored.with_part(self.api.body_bound_fields, None)
            self._prepare()
            return True
        if refusal.of_loading and self.is_routed and not self._searches:
            _log.warning("the upstream refused the provider's own way of adding tools, so all of them are sent")
            self._send_untouched("the upstream refused the routed request")
            return True
        return False

    def response_with_pending_searches(self, body: bytes) -> str | None:
        """After a 400, the stored response to look at, if it may hold a search whose answer has been forgotten."""
        if not self.turn or self._has_recovered or not self.api.read_refusal(body, self._raw).of_missing_result:
            return None
        self._has_recovered = True
        id = self._restored.get(*self.api.layout.previous_response)
        return id and str(id)

    def answer_pending_searches(self, stored: Json) -> bool:
        """Answer those searches again. If the response did nothing else, the reply that the app saw is lost."""
        assert self.turn
        api, given = self.api, self._restored.messages
        calls = api.calls(reply := api.read_reply(stored) or [])
        answered = {part.call_id for one in self._restored.history for part in one.parts if part.kind == "result"}
        unanswered = (call for call in calls if call.id not in answered)
        # The app answers every call that it is shown, so any other was hidden from it.
        if not (results := [self._answer(call) for call in unanswered if self._is_search(call)]):
            return False
        was_shown = len(results) < len(calls) or api.calls_other_tools(reply)
        self._restored = self._restored.with_messages(results + (given if was_shown else api.after_lost_reply(given)))
        self._prepare()
        return True

    def continues(self, response: Json) -> bool:
        """Take a whole response. If it only searched, `content` is the next request; otherwise it is the last."""
        turn, api, merger = self.turn, self.api, self.merger
        if not turn or not self.hides_calls:
            return False
        reply = api.replayable(turn.reply(response), turn.body)
        calls = api.calls(reply)
        searches = [call for call in calls if self._is_search(call)]
        is_cut_short = merger.is_cut_short(response)
        only_searches = searches and searches == calls and not api.calls_other_tools(reply)
        if only_searches and not is_cut_short and len(merger.earlier) < MAX_SEARCHES:
            merger.next_round(response)
            if not self.is_streamed and self._app.get(*api.layout.output_type) in (None, "text", "text/plain"):
                # The model takes it that the user has read what it said before searching.
                merger.has_shown_earlier = any(map(merger.has_words, merger.earlier))
            try:
                results = api.result_messages(list(map(self._answer, searches)))
                self._searches += (*reply, *results, *api.repeated_after_search(self._app.messages))
                self._prepare()
            except Exception as error:
                _log.warning("a search failed, so all the tools are sent: %s", _cause(error))
                self._send_all()
            return True
        pending = list(map(self._answer, searches))
        turn.remember(response)
        if self._searches or searches:
            self._keep(response, reply, pending, is_cut_short)
        return False

    def _read(self) -> None:
        """From here on the app's request is taken to be the one without our own keys, whether or not it is routed."""
        api = self.api
        body, written = parse_except(self._raw, api.layout.tools[0])
        cleaned = without_own_keys(body)
        is_changed = cleaned is not body
        if written in (None, b"[]") and (lifted := api.lift_tools(cleaned)):
            self._unlifted, cleaned, written = cleaned, lifted, None
        request = Request(cleaned, api)
        if written or request.tool_entries:
            try:
                own = self._lists.of(request, written)
            except InputError as error:
                _warn_once(f"a tool list is passed on unrouted: {str(error)!r}")
                self.content = self._raw = json_without_own_keys(self._raw)
                return
            request, is_changed = own.put_in(request), is_changed or own.is_changed
            self._own = own if own.all_tools.ids else None
        self._asked = request.body
        # Even a request that is not routed may continue a stored response that was.
        self._app = self._hidden.resume(self._caller, request)
        allowed = self._lists.less_excluded_additions(self._app)
        self.sent = self._lowered(allowed)
        if is_changed or allowed.body != request.body:
            self.content = self._raw = write_json(self.sent.body)

    def _keep(self, response: Json, reply: list[Json], pending: list[Json], is_cut_short: bool) -> None:
        api, merger = self.api, self.merger
        own_reply = api.read_reply(merger.shown(response)) or []
        earlier = merger.earlier if merger.has_shown_earlier else []
        shown = [*(message for one in earlier for message in api.read_reply(one) or ()), *own_reply]
        is_mixed = bool(pending and (api.calls(shown) or api.calls_other_tools(shown))) and not is_cut_short
        hidden = (
            Hidden(self._searches, reply, pending)
            if is_mixed
            else Hidden(self._searches, own_reply if earlier else None)
        )
        self._hidden.keep(self._caller, self._app, shown, hidden)
        if api.stores_response(self._app.body) and (id := value_at(response, *api.layout.response_id)):
            for shown_id in {id, merger.opening_id or id}:
                self._hidden.keep_stored(self._caller, shown_id, Hidden(reply=shown, pending=pending, response_id=id))

    def _prepare(self) -> None:
        assert self._own
        request, paths = self._restored, self.api.layout.tool_choice
        if self._searches:
            request = request.with_messages([*request.messages, *self._searches])
        self.turn = self._own.prepare(request, self.model, self._has_forgotten, edits_messages=not self._unlifted)
        sent = self.turn.request
        if len(self.merger.earlier) == MAX_SEARCHES:
            if request.tool_choice.is_required:
                self._send_all()
                return
            sent = sent.with_part(paths, self.api.forbidding_calls(sent.get(*paths)))
        self._send(sent)

    def _send(self, request: Request) -> None:
        is_same = not self._searches and not self.merger.earlier and request.body == self._app.body
        self.sent = self._as_sent(request)
        self.content = self._raw if is_same else write_json(self.sent.body)
        self.merger.asked = None if is_same and not self.hides_calls else self._unlifted or self._asked

    def _as_sent(self, request: Request) -> Request:
        return self._lowered(self._lists.less_excluded_additions(request))

    def _lowered(self, request: Request) -> Request:
        return Request(self.api.lower_tools(request.body, self._unlifted), self.api) if self._unlifted else request

    def _send_all(self) -> None:
        """Make the app's own request the next round."""
        self._searches, self._has_sent_all = [], True
        self._send(self._app)

    def _send_untouched(self, note: str) -> None:
        self.turn, self.content, self._note, self.merger.asked = None, self._raw, note, None
        self.sent = self.sent and self._as_sent(self._app)

    def _is_search(self, call: ModelCall) -> bool:
        """A call of a tool that was not offered counts too: the app must not run it, and the model gets the tool."""
        if not self.turn or not self.hides_calls:
            return False
        return self.turn.is_search(call) or bool(self._refusal(call))

    def _refusal(self, call: ModelCall) -> str | None:
        assert self.turn
        if self.is_excluded(call):  # the app would run it
            return NOT_ALLOWED
        return None if self._has_sent_all else self.turn.plan.refusal(call.qualified_name)

    def _answer(self, call: ModelCall) -> Json:
        assert self.turn
        refusal = not self.turn.is_search(call) and self._refusal(call)
        return self.api.write_result(call, refusal, is_error=True) if refusal else self.turn.answer(call)

    def _is_added(self, name: str) -> bool:
        return self.turn is not None and self.turn.plan.all_tools.id_of(name) in self.turn.plan.state.appended


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    _log.warning("%s", message)


def _cause(error: Exception) -> str:
    """Most messages stay out of the log, since they may quote the prompt."""
    return str(error) if isinstance(error, EncoderError) else type(error).__name__
