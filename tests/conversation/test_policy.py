import pytest

from tests.conversation.providers import EXAMPLES, MISLEADING, REFUND, SEARCH, TOOLS
from toolbudget import Router
from toolbudget.conversation.costs import cost_model_for
from toolbudget.conversation.finder import finder_tool, read_queries, servers_of
from toolbudget.conversation.policy import Policy
from toolbudget.errors import ToolCallError
from toolbudget.router.options import RouterSettings
from toolbudget.tool import Tool


@pytest.fixture(scope="module")
def router():
    return Router(TOOLS, pinned=["read_file"])


def test_the_finder_names_the_servers_and_stays_small():
    assert "billing, calendar, chat, code, files, web." in finder_tool(servers_of(EXAMPLES)).description
    description = finder_tool(f"{at}\n{'x' * 500}" for at in range(5_000)).description
    assert len(description) < 800
    assert description.endswith(" more.")


def test_tools_without_a_server_are_named_by_prefix_or_topic():
    names = ["mcp__github__list_issues", "slack__post", "get_invoice_2", "sendInvoice"]
    assert servers_of([Tool(name) for name in names]) == ["github", "slack", "invoice", "send"]


@pytest.mark.parametrize("arguments", [SEARCH, '{"queries": "weather forecast"}', {"query": "weather forecast"}])
def test_a_search_finds_the_tool(router, arguments):
    assert Policy(router).answer(arguments).startswith("Now available: get_forecast")


@pytest.mark.parametrize("arguments", [None, "{", {"queries": [1]}, {"queries": [" "]}, {"queries": list("abcdefghi")}])
def test_a_bad_search_is_explained(router, arguments):
    with pytest.raises(ToolCallError, match="find_tools"):
        read_queries(arguments)
    assert "find_tools" in Policy(router).answer(arguments)


@pytest.mark.parametrize(("caller", "is_added"), [("find_tools", True), ("read_file", False)])
def test_only_a_searchs_result_adds_tools(router, caller, is_added):
    policy = Policy(router)
    found = policy.answer({"queries": ["cancel_event"]})  # a result can lift a harmless tool into the picks
    messages = [
        {"role": "user", "content": MISLEADING},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": caller}}]},
        {"role": "tool", "tool_call_id": "1", "content": found},
    ]
    before, after = policy.plan(messages[:1]).ids, Policy(router).plan(messages).ids
    assert before[0] == "files/read_file"
    assert after[: len(before)] == before
    assert ("calendar/cancel_event" in after) == is_added


def test_a_framework_never_changes_a_list_that_thinking_is_bound_to(router):
    plan = Policy(router).plan([REFUND], model="anthropic:claude-opus-5-5")
    assert (len(plan.tools), plan.finder) == (len(TOOLS), None)
    assert "refuses a list that changes" in plan.note


@pytest.mark.parametrize(
    ("model", "format", "appends", "binds"),
    [
        ("claude-sonnet-4-20250514", "anthropic", False, False),
        ("claude-3-7-sonnet-20250219", "anthropic", False, False),
        ("claude-haiku-4-5-20251001", "anthropic", True, False),
        ("claude-fable-5", "anthropic", True, False),
        ("claude-fable-5-1", "anthropic", True, True),
        ("us.anthropic.claude-sonnet-5-5-v1:0", "bedrock", False, True),
        ("gpt-5.2", "openai-responses", False, False),
        ("gpt-5.4-mini", "openai-responses", True, False),
        ("gpt-5.4-nano-2026-03-17", "openai-responses", False, False),
        ("gpt-6-astra", "openai-responses", True, False),
        ("gpt-6-astra", "openai", False, False),
        ("gpt-35-turbo", "openai-responses", False, False),
        ("my-deployment", "openai-responses", False, False),
    ],
)
def test_what_each_model_allows(model, format, appends, binds):
    costs = cost_model_for(RouterSettings(model), format)
    assert (costs.appends_found, costs.binds_thinking) == (appends, binds)
