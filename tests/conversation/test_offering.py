"""Only a tool that is allowed and was offered may run."""

import json

import pytest
from anthropic.types import Message

from benchmarks.provider_model import Setup
from tests.conversation.agent import APPENDING, LISTING, REFUND_CALL, Agent, user
from tests.conversation.providers import MISLEADING, POST, REFUND, SEARCH, TOOLS, WANTS, Provider, entries
from toolbudget import Conversation, Filter, Router, Tool
from toolbudget.errors import InputError, ToolCallError
from toolbudget.providers.parts import ModelCall


def test_permissions_hold_for_picks_searches_and_calls(router):
    conversation = Conversation(router, within=Filter(exclude=("billing", "web")))
    turn = conversation.prepare({"model": "claude-sonnet-5", "messages": user(REFUND)})
    found = turn.answer(ModelCall("1", "find_tools", SEARCH))
    assert not any(word in json.dumps([turn.body, found]) for word in ("refund_payment", "get_forecast", "billing"))
    with pytest.raises(ToolCallError, match="no tool is named"):
        turn.resolve(*WANTS[REFUND])


def test_a_routers_tool_that_the_app_removes_in_a_message_is_never_brought_back(router):
    def prepare(name):
        removal = {"type": "configuration_update", "tools": {"remove": [{"type": "function", "name": name}]}}
        return Conversation(router).prepare({"model": "gpt-5.6", "input": [removal, *user(REFUND)]})

    with pytest.raises(InputError, match=r"input\[0\] adds or removes a Router's tools"):
        prepare("refund_payment")
    assert "billing/refund_payment" in prepare("the_apps_own").ids


def test_a_model_that_must_call_one_of_a_routers_tools_can_end_the_run(router):
    conversation = Conversation(Router([*router.tools, Tool("final_result")], lazy=True), window=8_000)
    body = {"model": "gpt-4.1", "messages": user(REFUND)}
    assert "final_result" not in conversation.prepare(body).ids
    assert "final_result" in conversation.prepare(body | {"tool_choice": "required"}).ids


def test_bad_calls_get_errors_and_run_nothing(router):
    turn = Conversation(router).prepare({"model": "claude-sonnet-5", "messages": user(REFUND)})
    calls = [
        {"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("find_tools", "refund_payment", "x")
    ]
    response = Provider().respond("anthropic", turn.body) | {"content": calls}
    (message,) = turn.results(Message.model_validate(response), lambda *_: pytest.fail("ran"))
    assert all(result["is_error"] for result in message["content"])
    assert "payment_id" in message["content"][1]["content"]


@pytest.mark.parametrize("keeps", [True, False])
@pytest.mark.parametrize(("format", "model"), APPENDING + LISTING)
def test_a_tool_that_was_not_offered_is_not_run_but_defined(router, format, model, keeps):
    agent = Agent(Conversation(router), format, model, keeps)
    agent.provider.guesses = True
    assert agent.say(MISLEADING) == [WANTS[MISLEADING]]
    assert ["web/get_forecast" in turn.ids for turn in agent.turns] == [False, True, True]
    with pytest.raises(ToolCallError, match=r'(?s)NOT run.*"city"'):
        agent.turns[0].resolve(*WANTS[MISLEADING])


def test_no_hint_names_a_tool_that_is_filtered_out():
    turn = Conversation(Router(TOOLS, exclude=["refund_payment"])).prepare({"model": "gpt-4.1", "messages": user(POST)})
    for guess in ("refund_paymen", "refund_payment"):
        with pytest.raises(ToolCallError, match=f"^no tool is named '{guess}'$"):
            turn.resolve(guess)


def test_permissions_hold_for_the_routers_tools_in_the_body(router):
    conversation = Conversation(router, within=Filter(exclude=("billing",)))
    turn = conversation.prepare({"model": "gpt-4.1", "messages": user(REFUND), "tools": entries("openai")})
    response = {"choices": [{"message": Setup("gpt-4.1", "openai", 0).calling([REFUND_CALL])[0]}]}
    assert "refund_payment" not in json.dumps(turn.body)
    assert "no tool is named" in turn.results(response, lambda *_: "ran")[0]["content"]


def test_a_stored_call_of_a_tool_that_was_not_offered_stays_valid(router):
    conversation, provider = Conversation(router), Provider(guesses=True)
    body, ran = {"model": "gpt-5.6", "input": MISLEADING}, []
    while body["input"]:
        turn = conversation.prepare(body)
        response = provider.respond("openai-responses", turn.body)
        results = turn.results(response, lambda tool, arguments: ran.append((tool.name, arguments)))
        body |= {"input": results, "previous_response_id": response["id"]}
    assert ran == [WANTS[MISLEADING]]


@pytest.mark.parametrize("window", [16_000, 20_000])
def test_a_search_never_unloads_a_tool_that_it_names(window):
    conversation, body = Conversation(window=window), {"model": "claude-sonnet-4-5", "tools": entries("anthropic")}
    turn = conversation.prepare(body | {"messages": user(REFUND)})
    for at, names in enumerate((["get_forecast", "create_event"], ["refund_payment", "post_message", "write_file"])):
        search = {"content": [{"type": "tool_use", "id": f"s{at}", "name": "find_tools", "input": {"queries": names}}]}
        turn = conversation.prepare(body | {"messages": [*turn.messages, *turn.reply(search), *turn.results(search)]})
        assert set(names) <= set(turn.ids)
