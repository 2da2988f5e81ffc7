"""Write a usage record for each upstream call, off the path of the response."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from toolbudget.budget.billed import read_billed
from toolbudget.budget.calls import ToolCalls
from toolbudget.budget.log import append_usage, check_usage_log
from toolbudget.budget.read_calls import RunCalls, read_calls, reply_in
from toolbudget.budget.shares import Budget
from toolbudget.budget.usage import usage_record
from toolbudget.conversation.turn import Turn
from toolbudget.errors import InputError
from toolbudget.formats.request import Request
from toolbudget.providers.parts import ModelCall
from toolbudget.providers.values import value_at
from toolbudget.tokens.request import RequestCount, count_request
from toolbudget.tool import Json

_MOST_WAITING = 1_000
_STORED_RUNS = 10_000
_log = logging.getLogger("toolbudget")


class UpstreamCall(NamedTuple):
    request: Request
    turn: Turn | None
    model: str | None
    is_excluded: Callable[[ModelCall], bool]
    response: Json
    seconds: float


class UsageLog:
    def __init__(self, path: Path, window: int | None) -> None:
        check_usage_log(path)
        self._path, self._budget = path, Budget(window)
        self._writer = ThreadPoolExecutor(1, "toolbudget-usage")
        self._room = threading.Semaphore(_MOST_WAITING)
        self._is_closed = False
        self._stored = LRUCache[str, RunCalls](_STORED_RUNS)
        """By the id of a response that the provider stores, since a request that continues it shows no history."""

    def add(self, call: UpstreamCall) -> None:
        if not self._room.acquire(blocking=False):
            _log.warning("a usage record is lost: %d are waiting to be counted", _MOST_WAITING)
        elif self._is_closed:  # a stream that outlasts the shutdown is cut off after it
            self._write(call)
        else:
            self._writer.submit(self._write, call)

    def close(self) -> None:
        self._writer.shutdown()
        self._is_closed = True

    def _write(self, call: UpstreamCall) -> None:
        request, response = call.request, call.response
        try:
            count = count_request(request.body, call.model, format=request.format.name)
            id = str(value_at(response, *request.layout.response_id) or "")
            record = usage_record(
                count,
                response if _has_usage(response) else None,
                latency_ms=round(call.seconds * 1000, 1),
                request_id=id or None,
                budget=self._budget,
            )
            record.calls = self._calls(call, count, id)
            append_usage(self._path, record)
        except Exception as error:
            # Only the kind of error, since its message may quote the prompt.
            _log.warning("a usage record is lost: %s", getattr(error, "strerror", None) or type(error).__name__)
        finally:
            self._room.release()

    def _calls(self, call: UpstreamCall, count: RequestCount, id: str) -> ToolCalls | None:
        request, turn = call.request, call.turn
        api, previous = request.api, request.get(*request.layout.previous_response)
        run = deepcopy(self._stored.get(str(previous))) if previous else RunCalls()
        # A list that is sent whole is not indexed, and a record is no reason to do so.
        router = turn.plan.all_tools.router() if turn and not turn.plan.whole else None
        offered = () if previous else count.per_tool
        calls = read_calls(api, request.messages, reply_in(call.response, api), run, offered, router, call.is_excluded)
        if run and id and api.stores_response(request.body):
            self._stored[id] = run
        return calls


def _has_usage(response: Json) -> bool:
    """A chat stream has none unless the app asks for it."""
    try:
        return bool(read_billed(response))
    except InputError:
        return False
