"""Given a provider's request body, the body to send."""

import json
import threading
from typing import Any, Unpack

from cachetools import LRUCache

from toolbudget.catalog import Filter
from toolbudget.conversation.own_tools import OwnTools, function_entries
from toolbudget.conversation.policy import Policy
from toolbudget.conversation.rewriting import Rewriting
from toolbudget.conversation.stock import Stock
from toolbudget.conversation.turn import Turn
from toolbudget.errors import InputError
from toolbudget.formats.messages import plain
from toolbudget.formats.request import Request, read_request
from toolbudget.formats.wire import write_json
from toolbudget.router import Router
from toolbudget.router.options import Options, Settings

_LISTS = 16
_BUDGET_OPTIONS = {"model", "window", "max_share", "max_tokens"}


class Conversation:
    """Routes each request so that the provider's prompt cache holds. One serves any number of conversations at once.

    The tools are those of `router`, or with no router those that each request brings. `within` is a caller's
    permissions. `options` may set `model`, `window`, `max_share` and `max_tokens`, and with no router `pinned`.
    """

    def __init__(
        self, router: Router | None = None, *, within: Filter | None = None, **options: Unpack[Options]
    ) -> None:
        if not isinstance(router, Router | None):
            raise TypeError(f"Conversation takes a Router, not {type(router).__name__}: Conversation(Router(tools))")
        if refused := options.keys() - _BUDGET_OPTIONS - (set() if router else {"pinned"}):
            raise TypeError(f"set {min(refused)!r} on a Router, and pass that")
        if within and not router:
            raise TypeError("within= limits a Router's tools, so it needs one")
        self._policy = Policy(router, within=within) if router else None
        self._settings = (router.settings if router else Settings()).updated(options)
        self._lists: LRUCache[tuple[str, bytes], OwnTools] = LRUCache(_LISTS)
        self._lock = threading.Lock()

    def prepare(
        self, body: object, *, model: str | None = None, format: str | None = None, forget_thinking: bool = False
    ) -> Turn:
        """`body` holds the whole conversation so far, and is not edited.

        `model` is for bodies that name none. `forget_thinking` leaves out the thinking that Claude has refused.
        """
        request = read_request(body, format)
        if request.get("cachedContent", "cached_content", "config.cachedContent", "config.cached_content"):
            raise InputError("a request with cachedContent cannot set its tools, so it cannot be routed")
        if not self._policy:
            return self._own(request).prepare(request, model, forget_thinking)
        stock = self._policy.stock
        request = _less_what_we_declared(request, stock)
        fixed = [
            (tool, entry)
            for tool, entry in function_entries(request)
            if tool.name != stock.finder.name and not stock.shelf.catalog.look_up(tool.name)
        ]
        return Rewriting(stock, self._settings, fixed).prepare(request, model, forget_thinking)

    def _own(self, request: Request) -> OwnTools:
        written = write_json(request.get(*request.layout.tools))
        key = request.format.name, written
        with self._lock:
            own = self._lists.get(key)
        if own is None:
            own = OwnTools(request.with_tool_list(json.loads(written)), self._settings)  # the app may edit its list
            with self._lock:
                own = self._lists.setdefault(key, own)
        return own


def _less_what_we_declared(request: Request, stock: Stock) -> Request:
    """A body that was prepared before may come back with new messages."""

    def is_ours(entry: Any) -> bool:
        match plain(entry):
            case {"type": "tool_search", "description": str(description)}:
                return description.startswith(stock.finder.description[:60])
            case {"defer_loading": True, "name": str(name)}:
                return bool(stock.shelf.catalog.look_up(name))
        return False

    entries = request.get(*request.layout.tools)
    return (
        request.with_tool_list([one for one in entries if not is_ours(one)]) if isinstance(entries, list) else request
    )
