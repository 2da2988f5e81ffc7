"""Turn a request into the one to send."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from toolbudget.conversation.additions import Additions, is_outdated
from toolbudget.conversation.costs import CacheCostModel, cost_model_for
from toolbudget.conversation.finder import can_list
from toolbudget.conversation.planner import RequestContext, SendAll
from toolbudget.conversation.policy import Plan
from toolbudget.conversation.state import ToolListState
from toolbudget.conversation.steps import system_tokens
from toolbudget.conversation.thinking import thinking_cut
from toolbudget.conversation.tools import ConversationTools
from toolbudget.conversation.turn import Turn
from toolbudget.formats.own_keys import without_own_keys
from toolbudget.formats.request import Request
from toolbudget.formats.write import write_entry
from toolbudget.providers.parts import as_list
from toolbudget.providers.profiles import profile_of
from toolbudget.providers.values import plain
from toolbudget.router.options import RouterSettings
from toolbudget.tool import Json, Tool


@dataclass(frozen=True)
class RequestWriter:
    all_tools: ConversationTools
    settings: RouterSettings
    fixed: Sequence[tuple[Tool, Json]] = ()
    """Function tools of the request that are not among `all_tools`, and are always sent."""
    may_retry: bool = False
    """Whether the caller will ask again with `forget_thinking` if the provider refuses the model's thinking."""
    edits_messages: bool = True
    """False where the app arranges its tools in a way that ours would upset, so that only the list may change."""

    def prepare(
        self, request: Request, model: str | None = None, forget_thinking: bool = False, send_all: SendAll | None = None
    ) -> Turn:
        """The function tools of `request` only mark the place of ours, and carry the cache mark."""
        request = replace(request, body=without_own_keys(request.body))  # in the tools that routing leaves alone
        all_tools, api, others = self.all_tools, request.api, request.other_tools
        loading = api.loading if self.edits_messages else None
        costs = self._cost_model(request, model)
        given = list(map(request.as_message, request.messages))
        messages = [_with_plain_blocks(message, api.content_key) for message in given]
        declared = {str(entry.get("name")) for entry in others} | {tool.name for tool, _ in self.fixed}
        history = request.history
        additions_at = [at for at, one in enumerate(messages) if self._is_addition(request, one)]
        if loading and costs.binds_thinking and is_outdated(request, loading, all_tools, costs, declared):
            messages = [api.without_thinking(one) for one in messages if not self._is_addition(request, one)]
            history, additions_at = request.with_messages(messages).history, []
        context = RequestContext(
            api.format.name,
            forced=all_tools.needed_by(request.tool_choice),
            other_count=len(others) + len(self.fixed),
            other_tokens=sum(costs.counter.tool(tool) for tool, _ in self.fixed),
            system_tokens=system_tokens(request),
            start=self._stored_state(request),
            has_additions_until=_trusted_until(additions_at, len(messages), costs),
            send_all=send_all,
        )
        plan = Plan(all_tools, costs, context, history)
        cut = self._thinking_cut(plan, context, request, messages, forget_thinking)
        messages = [*map(api.without_thinking, messages[:cut]), *messages[cut:]]

        entries = [entry for _, entry in self.fixed]
        search_entry, deferred = None, []
        if loading:
            has_own_search = any(map(loading.is_search_entry, others))
            additions = Additions(plan, loading, api.format.name, declared, has_own_search or costs.appends_found)
            messages = additions.written_into(messages)
            if plan.finder and costs.appends_found:
                # A provider's own search is answered with tools alone, so it cannot give a page of their names.
                is_native = not can_list(plan.finder) or loading.has_native_searches(messages)
                search_entry = loading.search_entry(plan.finder) if is_native and not has_own_search else None
                deferred = additions.deferred_entries() if loading.declares_tools else []
        messages = api.without_reasoning(messages) if forget_thinking else messages
        entries += [search_entry or write_entry(plan.finder, api.format)] if plan.finder else []
        levels = {} if plan.whole else plan.state.listed
        entries += (*(all_tools.entry(id, api.format.name, levels.get(id)) for id in plan.listed), *deferred)
        if not entries and api.needs_tools_for_past_calls and history.has_calls:
            entries.append(write_entry(all_tools.finder(costs).tool, api.format))
        request = self._with_sent_names(request if messages == given else request.with_messages(messages))
        return Turn(request.with_tools(api.format.wrap(entries)), plan, searches_natively=bool(search_entry))

    def _is_addition(self, request: Request, message: Any) -> bool:
        loading = request.api.loading
        return loading is not None and loading.addition_id(message, self.all_tools.id_of) is not None

    def _thinking_cut(
        self, plan: Plan, context: RequestContext, request: Request, messages: Sequence[Any], forget: bool
    ) -> int:
        """The index before which the model's thinking must be left out."""
        state = plan.state
        if not plan.costs.binds_thinking or plan.whole:
            return state.changed_at * plan.costs.binds_thinking
        cut = 0
        is_redone = any(at is not None and at < len(messages) for at in state.appended.values())
        if is_redone or not context.has_additions_until:
            cut = thinking_cut(plan, request.api, messages, may_retry=self.may_retry, forget=forget)
        # A forced tool has to be listed, for this request alone.
        return len(messages) if any(id not in state.listed for id in context.forced) else cut

    def _with_sent_names(self, request: Request) -> Request:
        """`tool_choice` may give a tool's id, or a name that had to be changed for this provider."""
        ids = {name: self.all_tools.id_of(name) for name in request.tool_choice.names}
        sent = {name: self.all_tools.name(id, request.format.name) for name, id in ids.items() if id}
        if all(name == sent[name] for name in sent):
            return request
        paths = request.layout.tool_choice
        return request.with_part(paths, request.api.with_names(request.get(*paths), sent))

    def _cost_model(self, request: Request, model: str | None) -> CacheCostModel:
        api, settings = request.api, self.settings.updated({"model": model or request.model})
        costs = cost_model_for(
            settings,
            api.format.name,
            may_append=bool(self.edits_messages and api.loading and api.loading.is_reliable(request.body)),
            must_open_with_thought=request.get(*api.layout.thinking_mode) == "enabled",
        )
        needs_marks = api.needs_cache_marks or profile_of(costs.counter.model).needs_cache_marks
        # Marks come and go, and what a model's thinking is bound to must not follow them.
        if not needs_marks or costs.binds_thinking:
            return costs
        head = [*as_list(request.system), *request.tool_entries]
        return costs.caching_only(api.caching(request.body, request.messages, head))

    def _stored_state(self, request: Request) -> ToolListState | None:
        if not (id := request.get(*request.layout.previous_response)):
            return None
        with self.all_tools.lock:
            known = self.all_tools.stored.get(str(id))
        return known or self.all_tools.first_state()


def _trusted_until(additions_at: Sequence[int], length: int, costs: CacheCostModel) -> int:
    """An app that keeps our messages is taken to keep them all, unless the model would refuse a gap."""
    if not additions_at:
        return 0
    return additions_at[-1] if costs.binds_thinking else length - 1


def _with_plain_blocks(message: Any, content_key: str) -> Any:
    """Apps put an SDK's own blocks back into their history."""
    content = message.get(content_key) if isinstance(message, dict) else None
    if isinstance(content, list) and not all(isinstance(block, dict) for block in content):
        return message | {content_key: list(map(plain, content))}
    return message
