"""The tools of each request of a conversation, for a caller that hands a framework a plain list."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from toolbudget.catalog import Filter
from toolbudget.conversation.costs import CacheCostModel, cost_model_for
from toolbudget.conversation.finder import listing, note_on
from toolbudget.conversation.planner import RequestContext, ToolListPlanner
from toolbudget.conversation.steps import FOUND, Step, read_steps
from toolbudget.conversation.tools import ConversationTools
from toolbudget.errors import ToolCallError
from toolbudget.formats.history import History
from toolbudget.providers.values import write_json
from toolbudget.router import Router
from toolbudget.router.snapshot import Snapshot
from toolbudget.selection.result import Cost, Found
from toolbudget.selection.variants import UNTRIMMED
from toolbudget.tool import Json, Tool

NOT_ALLOWED = "The call was NOT run, since there is no such tool here."
_NOT_RUN = "The call was NOT run, since you had not seen the tool's definition. Read it, and call again if it fits."


class Plan:
    """The tools that one request carries, from `Policy.plan` or an adapter's `on_plan`.

    Attributes:
        ids: All that the model can call besides `finder`, in a stable order.
        finder: The search tool, or None if every tool is sent.
        cost: What they cost.

    Example:
        >>> policy = Policy(Router("schemas/examples", window=8_000))
        >>> plan = policy.plan([{"role": "user", "content": "will it rain in Lisbon?"}])
        >>> plan.tools[0].name, plan.finder.name
        ('get_forecast', 'find_tools')
    """

    def __init__(
        self, all_tools: ConversationTools, costs: CacheCostModel, context: RequestContext, history: History
    ) -> None:
        self.all_tools, self.costs, self._format = all_tools, costs, context.format
        self._history, self._send_all = history, context.send_all
        self._planner = planner = ToolListPlanner(all_tools, costs, context)
        self.state = state = planner.follow(lambda: self.steps)
        counter, forced = costs.counter, context.forced
        self.whole = state.sends_all
        """Whether every tool is sent, and so no search tool."""
        self.finder = None if self.whole else all_tools.finder(costs).tool
        self.listed = all_tools.ids if self.whole else list(dict.fromkeys([*state.listed, *forced]))
        self.ids = list(dict.fromkeys([*self.listed, *state.appended]))
        """All that the model can call besides `finder`, in a stable order."""
        extra = sum(all_tools.tokens(id, counter) for id in forced if id not in state)
        overhead = counter.overhead(bool(forced)) if self.ids or self.finder else 0
        self.cost = Cost(
            planner.tokens() + extra + overhead,
            overhead,
            costs.model,
            costs.band,
            counter.method,
            counter.error,
            lambda: all_tools.total(counter, UNTRIMMED) + context.other_tokens + overhead,
        )
        self.mode = "whole" if self.whole else "appended" if costs.appends_ahead else "listed"

    @cached_property
    def steps(self) -> list[Step]:
        return read_steps(self._history, self.all_tools.finder_name)

    @property
    def tools(self) -> list[Tool]:
        """The tools of `ids`, as they were registered."""
        return [self.all_tools.prepared.catalog.by_id[id] for id in self.ids]

    @property
    def note(self) -> str:
        count = len(self.all_tools.ids)
        if self._send_all:
            return f"all {count} tools are sent, because {self._send_all.reason}"
        if self.whole and self.costs.binds_thinking and not self.costs.appends_ahead:
            return f"all {count} tools are sent, because this model refuses a list that changes"
        if self.whole:
            return f"all {count} tools are sent: they fit the share, and cost less cached than routed"
        how = "added in the messages" if self.mode == "appended" else "in a list that changes only on need"
        return f"{len(self.ids)} of {count} tools are sent, {how}"

    def find(self, arguments: Json | str | None) -> Found[str]:
        """The ids that a call of the search tool adds. Bad arguments raise `ToolCallError`."""
        found = self.all_tools.find(arguments)
        return Found(self._planner.affordable(found), found.unmatched)

    def has_room_for(self, ids: Sequence[str]) -> bool:
        """Whether these tools fit the budget beside all that are carried now."""
        return self.costs.fits(self._planner.tokens({*self.ids, *ids}))

    def remember(self, id: str, reply: Sequence[Any], called_as_listed: Sequence[str] = ()) -> None:
        """Where the provider stores the conversation, a request that names `id` shows only what came after `reply`."""
        all_tools, steps = self.all_tools, read_steps(History(reply), self.all_tools.finder_name)
        kept = self.state.continued(self.steps[-1].tokens + steps[-1].tokens)
        if any(step.is_compacted for step in steps):
            kept.appended = {}
        kept.note_calls(all_tools.ids_of([name for step in steps for name in step.called]))
        # A stored call cannot be rewritten to fit a tool that is appended later.
        kept.listed |= {one: all_tools.level for one in all_tools.ids_of(called_as_listed) if one not in kept}
        with all_tools.lock:
            all_tools.stored[id] = kept

    def announce(self, ids: Sequence[str], note: str = "") -> str:
        """Once this is in the messages, plans carry the tools that it names."""
        names = ", ".join(self.all_tools.name(id, self._format) for id in ids)
        return f"{FOUND}{names}\n{note}".rstrip() if ids else note

    def note_on(self, found: Found[str], arguments: Json | str | None) -> str:
        """What the answer to a search has to say in words."""
        return note_on(found, found.unmatched, listing(self.all_tools.scope.tools, arguments))

    def answer(self, arguments: Json | str | None) -> str:
        """The result of a call of the search tool."""
        try:
            found = self.find(arguments)
            return self.announce(found, self.note_on(found, arguments))
        except ToolCallError as error:
            return str(error)

    def refusal(self, name: str) -> str | None:
        """The result of a call of a tool that this request did not offer, which must not run. None for any other."""
        if self.whole or not (id := self.all_tools.id_of(name)) or id in self.ids:
            return None
        tool = self.all_tools.prepared.for_provider(id, self._format or "openai", self.all_tools.level).tool
        definition = write_json({"description": tool.description, "parameters": tool.schema}).decode()
        return self.announce([id], f"{_NOT_RUN}\n{definition}")


class Policy:
    """Plans the tools of each request, for a framework that takes a plain list.

    It keeps no state that a conversation depends on, so one serves them all, from any thread or replica.

    Args:
        router: Has the tools, and the model, window, share, pins and filters.
        within: A caller's permissions.

    Example:
        >>> policy = Policy(Router("schemas/examples", window=8_000))
        >>> "web/get_forecast" in policy.plan([{"role": "user", "content": "will it rain in Lisbon?"}]).ids
        True
    """

    def __init__(self, router: Router, *, within: Filter | None = None) -> None:
        self.router, self.within = router, within
        self._known: tuple[Snapshot, ConversationTools] | None = None

    @property
    def all_tools(self) -> ConversationTools:
        snapshot, known = self.router.snapshot, self._known
        if not known or known[0] is not snapshot:
            self._known = known = snapshot, ConversationTools.of(self.router, self.within)
        return known[1]

    @property
    def finder(self) -> Tool:
        """The search tool, to register with a framework. It takes another name if a tool has `find_tools`."""
        return self.all_tools.finder(cost_model_for(self.router.settings)).tool

    def plan(self, messages: Iterable[Any], *, model: str | None = None, forced: Sequence[str] = ()) -> Plan:
        """`messages` is the whole conversation in any provider's shape, and `forced` names tools that must be there."""
        all_tools, settings = self.all_tools, self.router.settings.updated({"model": model})
        return Plan(
            all_tools, cost_model_for(settings), RequestContext(forced=all_tools.ids_of(forced)), History(messages)
        )

    def answer(self, arguments: Json | str | None, *, model: str | None = None) -> str:
        """`Plan.answer`, for a caller that no longer has the plan."""
        return self.plan((), model=model).answer(arguments)
