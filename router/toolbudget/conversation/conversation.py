"""Given a provider's request body, the body to send."""

from collections.abc import Callable
from typing import Any, Unpack

from toolbudget.catalog import Filter
from toolbudget.conversation.own_tools import OwnToolLists, function_entries
from toolbudget.conversation.policy import Policy
from toolbudget.conversation.rewriting import RequestWriter
from toolbudget.conversation.turn import Turn
from toolbudget.errors import InputError
from toolbudget.formats.marked import FINDER_PURPOSE
from toolbudget.formats.request import Request, read_request
from toolbudget.providers.tool_format import FormatName
from toolbudget.providers.values import plain
from toolbudget.router import Router
from toolbudget.router.options import BudgetOptions, ConversationOptions, RouterSettings
from toolbudget.shared_options import split_options
from toolbudget.threads import in_thread


class Conversation:
    """Routes each request so that the provider's prompt cache holds. One serves any number of conversations at once.

    Args:
        router: Has the tools. With none, they are those that each request brings.
        within: A caller's permissions among the router's tools.
        **options: `BudgetOptions`, and with no router `SharedOptions` too.

    Example:
        >>> conversation = Conversation(Router("schemas/examples"), window=8_000)
        >>> body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "will it rain in Lisbon?"}]}
        >>> "web/get_forecast" in conversation.prepare(body).ids
        True
    """

    def __init__(
        self, router: Router | None = None, *, within: Filter | None = None, **options: Unpack[ConversationOptions]
    ) -> None:
        if not isinstance(router, Router | None):
            raise TypeError(f"Conversation takes a Router, not {type(router).__name__}: Conversation(Router(tools))")
        taken = (BudgetOptions if router else ConversationOptions).__annotations__
        if refused := options.keys() - taken:
            raise TypeError(f"set {min(refused)!r} on a Router, and pass that")
        if within and not router:
            raise TypeError("within= limits a Router's tools, so it needs one")
        self._policy = Policy(router, within=within) if router else None
        ranking, others = split_options(options)
        self._settings = (router.settings if router else RouterSettings()).updated(others)
        self._lists = OwnToolLists(self._settings, ranking)

    def prepare(
        self, body: object, *, model: str | None = None, format: FormatName | None = None, forget_thinking: bool = False
    ) -> Turn:
        """`body` holds the whole conversation so far, and is not edited.

        `model` is for bodies that name none. `forget_thinking` leaves out the thinking that Claude has refused.
        """
        request = read_request(body, format)
        if request.get(*request.layout.cached_tools):
            raise InputError("a request with cachedContent cannot set its tools, so it cannot be routed")
        if not self._policy:
            return self._lists.of(request).prepare(request, model, forget_thinking)
        all_tools = self._policy.all_tools
        if (at := all_tools.changed_at(request)) is not None:  # a pick could bring back what the app has removed
            raise InputError(
                f"{request.layout.messages[0]}[{at}] adds or removes a Router's tools, so it cannot be routed; "
                "limit them with within=, or put them in the request and use Conversation() with no router"
            )
        catalogs = all_tools.prepared.catalog, self._policy.router.snapshot.prepared.catalog

        def is_registered(name: str) -> bool:
            """A tool outside `within` must not pass for one of the app's own, which are always sent and run."""
            return any(catalog.look_up(name) for catalog in catalogs)

        request = _less_what_we_declared(request, is_registered)
        fixed = [
            (tool, entry)
            for tool, entry in function_entries(request)
            if tool.name != all_tools.finder_name and not is_registered(tool.name)
        ]
        return RequestWriter(all_tools, self._settings, fixed).prepare(request, model, forget_thinking)

    aprepare = in_thread(prepare)
    """`prepare` in a thread, so that the event loop goes on meanwhile."""


def _less_what_we_declared(request: Request, is_registered: Callable[[str], bool]) -> Request:
    """A body that was prepared before may come back with new messages."""

    def is_ours(entry: Any) -> bool:
        if not isinstance(entry := plain(entry), dict):
            return False
        if request.api.loading and request.api.loading.is_search_entry(entry):
            return str(entry.get("description")).startswith(FINDER_PURPOSE)
        return request.api.is_deferred(entry) and is_registered(str(entry.get("name")))

    entries = request.get(*request.layout.tools)
    return (
        request.with_tool_list([one for one in entries if not is_ours(one)]) if isinstance(entries, list) else request
    )
