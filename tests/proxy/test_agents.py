"""Whole conversations through the proxy, on the real SDKs, against an upstream that enforces the providers' rules."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from starlette.responses import JSONResponse

from tests.conversation.providers import MISLEADING, POST, REFUND, WANTS, entries
from tests.proxy.apps import ChainingApp, ChatApp, MessagesApp, ResponsesApp, openai_client
from tests.proxy.streams import stream
from toolbudget.proxy.rounds import MAX_SEARCHES

APPENDING = [
    (ResponsesApp, "gpt-5.6"),
    (ChainingApp, "gpt-5.6"),
    (MessagesApp, "claude-sonnet-5"),
    (MessagesApp, "claude-opus-5-5"),
]
LISTING = [
    (ChatApp, "gpt-4.1"),
    (ResponsesApp, "gpt-4.1"),
    (ChainingApp, "gpt-4.1"),
    (MessagesApp, "claude-sonnet-4-0"),
]
ONE_OF_EACH = [(ChatApp, "gpt-4.1"), (ResponsesApp, "gpt-5.6"), (MessagesApp, "claude-opus-5-5")]
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def assert_no_trace(app):
    assert not any(word in app.everything_seen() for word in ("find_tools", "tool_search", "Now available"))


@both_ways
@pytest.mark.parametrize(("kind", "model"), APPENDING + LISTING)
def test_a_miss_is_recovered_unseen(proxy, upstream, kind, model, stream):
    app, provider = kind(proxy.url, model, stream), upstream.provider
    for text in (REFUND, MISLEADING, POST):
        assert app.say(text) == [WANTS[text]]
    assert_no_trace(app)
    assert provider.refusals == []
    assert len(provider.bodies) in (7, 8)  # two a turn and the search; a list may also wait for a search to change
    assert all(sum(not tool.get("defer_loading") for tool in body["tools"]) < 40 for body in provider.bodies)
    assert provider.cache_breaks() <= (0 if (kind, model) in APPENDING else 3)


@both_ways
@pytest.mark.parametrize(("kind", "model"), [*ONE_OF_EACH, (ChainingApp, "gpt-5.6")])
@pytest.mark.parametrize("habit", [{"preamble": "Let me look."}, {"also_calls": "merge_pull_request"}], ids=str)
def test_a_search_beside_words_or_another_call(proxy, upstream, kind, model, stream, habit):
    vars(provider := upstream.provider).update(habit)
    app = kind(proxy.url, model, stream)
    assert app.say(MISLEADING) == [("merge_pull_request", {"number": 12})] * ("also_calls" in habit) + [
        WANTS[MISLEADING]
    ]
    assert app.say("Thanks!") == []
    assert_no_trace(app)
    assert (provider.refusals, len(provider.bodies)) == ([], 4)
    assert kind is ChatApp or provider.cache_breaks() == 0


@both_ways
@pytest.mark.parametrize(("kind", "model"), [*ONE_OF_EACH, (ChainingApp, "gpt-5.6")])
def test_requests_stay_valid_when_every_turn_meets_a_new_process(proxy, upstream, kind, model, stream):
    app = kind(proxy.url, model, stream)
    app.say("Hello")
    app.history.append({"role": "user", "content": MISLEADING})
    assert app.ask() == [WANTS[MISLEADING]]
    proxy.restart()
    assert app.ask() == []
    proxy.restart()
    assert app.say(REFUND) == [WANTS[REFUND]]
    assert upstream.provider.refusals == []


@both_ways
@pytest.mark.parametrize(("kind", "model"), ONE_OF_EACH)
def test_what_is_said_before_a_search_reaches_the_app_and_is_replayed_once(proxy, upstream, kind, model, stream):
    upstream.provider.preamble = "The sum is 42."
    app = kind(proxy.url, model, stream)
    app.say(MISLEADING)
    assert app.everything_seen().count("The sum is 42.") == 1
    assert json.dumps(upstream.provider.bodies[-1]).count("The sum is 42.") == 1


def test_a_reply_that_must_be_json_is_the_last_rounds_alone(proxy, upstream):
    upstream.provider.preamble = '{"draft": true}'
    app = ChatApp(proxy.url, "gpt-4.1", response_format={"type": "json_object"})
    app.say(MISLEADING)
    assert "draft" not in app.everything_seen()


def test_a_reply_lost_from_a_stored_chain_is_owned_up_to(proxy, upstream):
    upstream.provider.preamble = "Let me look."  # so the stream has begun under the id of the round that searched
    app = ChainingApp(proxy.url, "gpt-5.6", stream=True)
    app.history.append({"role": "user", "content": MISLEADING})
    app.ask()
    app.history[0]["output"] = "Sunny in Oslo"
    proxy.restart()
    app.ask()
    assert re.search("missing from this record.*Sunny in Oslo", json.dumps(upstream.provider.bodies[-1]["input"]))


@pytest.mark.parametrize(("kind", "model"), [*ONE_OF_EACH, (ChainingApp, "gpt-5.6")])
@pytest.mark.parametrize("habit", [{"preamble": "Let me look."}, {"also_calls": "merge_pull_request"}], ids=str)
def test_a_half_seen_search_may_be_forgotten(proxy, upstream, kind, model, habit):
    vars(upstream.provider).update(habit)
    app = kind(proxy.url, model, stream=True)
    app.history.append({"role": "user", "content": MISLEADING})
    calls = app.ask()
    proxy.restart()
    upstream.provider.also_calls = ""
    while more := app.ask():
        calls += more
    assert calls[-1] == WANTS[MISLEADING]
    assert_no_trace(app)


def test_another_replica_keeps_the_cache_and_the_thinking(proxy, upstream):
    app = MessagesApp(proxy.url, "claude-opus-5-5")
    app.say(REFUND)
    proxy.restart()
    app.say(POST)
    assert (upstream.provider.refusals, upstream.provider.cache_breaks()) == ([], 0)
    assert json.dumps(upstream.provider.bodies[-1]).count('"signature"') == 3


def test_thinking_from_before_the_proxy_is_given_up_once(proxy, upstream):
    app = MessagesApp(upstream.url, "claude-opus-5-5")
    app.say(REFUND)
    app.url = proxy.url
    assert app.say(POST) == [WANTS[POST]]
    assert app.say(MISLEADING) == [WANTS[MISLEADING]]
    assert len(upstream.provider.refusals) == 1


@both_ways
def test_no_call_is_written_for_a_model_that_must_think_first(proxy, upstream, stream):
    app = MessagesApp(proxy.url, "claude-haiku-4-5", stream, thinking={"type": "enabled", "budget_tokens": 1024})
    assert [app.say(text) for text in (REFUND, MISLEADING)] == [[WANTS[REFUND]], [WANTS[MISLEADING]]]
    assert upstream.provider.refusals == []


@pytest.mark.parametrize("include", [[], ["reasoning.encrypted_content"]])
def test_a_search_when_nothing_is_stored(proxy, upstream, include):
    app = ResponsesApp(proxy.url, "gpt-5.6", store=False, include=include)
    app.history.append({"role": "user", "content": MISLEADING})
    assert app.ask() == [WANTS[MISLEADING]]
    assert upstream.provider.refusals == []


def test_hidden_turns_belong_to_one_key_and_expire(proxy, upstream):
    def is_replayed():
        app.history = list(history)
        app.ask()
        return any("find_tools" in json.dumps(message) for message in upstream.provider.bodies[-1]["messages"])

    proxy.restart(keep_seconds=1000)
    app = ChatApp(proxy.url, "gpt-4.1")
    app.say(MISLEADING)
    history = app.history[:-1]
    assert is_replayed()
    app.key = "sk-secret-2"
    assert not is_replayed()
    app.key = "sk-secret-1"
    proxy.app._hidden._kept.expire(time.monotonic() + 1001)
    assert not is_replayed()


@both_ways
@pytest.mark.parametrize(("kind", "model"), ONE_OF_EACH)
def test_usage_is_the_last_rounds_since_clients_take_it_for_the_context(proxy, kind, model, stream):
    app = kind(proxy.url, model, stream)
    app.say(MISLEADING)
    usage = [response.usage.model_dump(warnings=False) for response in app.responses]
    assert [one.get("prompt_tokens") or one["input_tokens"] for one in usage] == [100, 100]
    assert [one.get("completion_tokens") or one["output_tokens"] for one in usage] == [10, 10]


@pytest.mark.parametrize(("kind", "model"), ONE_OF_EACH)
def test_searching_ends(proxy, upstream, kind, model):
    upstream.provider.never_stops_searching = True
    app = kind(proxy.url, model, stream=True)
    assert app.say(MISLEADING) == []
    assert len(upstream.provider.bodies) == MAX_SEARCHES + 1
    assert "All done." in app.everything_seen()


@both_ways
@pytest.mark.parametrize(("kind", "model"), ONE_OF_EACH)
def test_an_error_after_a_search_reaches_the_app(proxy, upstream, kind, model, stream):
    error = {"type": "rate_limit_error", "message": "slow down"}
    upstream.instead[2] = JSONResponse({"type": "error", "error": error}, 429)
    with pytest.raises((openai.APIError, anthropic.APIError), match="slow down"):
        kind(proxy.url, model, stream).say(MISLEADING)


@both_ways
@pytest.mark.parametrize("preamble", ["", "Let me look."])
@pytest.mark.parametrize(("kind", "model"), [*ONE_OF_EACH, (ChainingApp, "gpt-5.6")])
def test_the_app_never_sees_a_call_of_a_tool_that_was_not_offered(proxy, upstream, kind, model, stream, preamble):
    vars(upstream.provider).update(guesses=True, preamble=preamble)
    app = kind(proxy.url, model, stream)
    assert app.say(MISLEADING) == [WANTS[MISLEADING]]
    assert "guess_" not in app.everything_seen() and upstream.provider.refusals == []


@both_ways
@pytest.mark.parametrize("included", ["*", "get_*"], ids=["routed", "whole"])
@pytest.mark.parametrize(("kind", "model"), ONE_OF_EACH)
def test_the_app_never_sees_a_call_of_an_excluded_tool(proxy, upstream, kind, model, stream, included):
    proxy.restart(include=[included], exclude=[WANTS[REFUND][0]])
    upstream.provider.guesses = True
    app = kind(proxy.url, model, stream)
    assert app.say(REFUND) == [] and upstream.provider.refusals == []
    assert "no such tool here" in json.dumps(upstream.provider.bodies[-1])
    assert "guess_" not in app.everything_seen()


def test_a_hidden_search_is_not_put_into_a_request_on_another_api(proxy, upstream):
    first, second = ChatApp(proxy.url, "gpt-4.1"), ResponsesApp(proxy.url, "gpt-4.1")
    search = {"id": "s", "type": "function", "function": {"name": "find_tools", "arguments": '{"queries": ["rain"]}'}}
    for at, said in enumerate(({"tool_calls": [search]}, {"content": "ok"}), 1):
        choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": "stop"}
        upstream.instead[at] = JSONResponse({"choices": [choice]})
    first.say(MISLEADING)
    second.history += first.history
    second.say(POST)
    assert len(upstream.requests) > 2 and not any(b"tool_call_id" in raw for _, raw in upstream.requests[2:])


def test_the_apps_own_find_tools_is_its_own(proxy, upstream):
    own = {"type": "function", "function": {"name": "find_tools", "description": "List the workshop's hammers."}}
    upstream.provider.also_calls = "find_tools"
    app = ChatApp(proxy.url, "gpt-4.1", tools=[*entries("openai"), own])
    app.settings["tool_choice"] = {"type": "function", "function": {"name": "find_tools"}}  # so that it is offered
    assert [name for name, _ in app.say(MISLEADING)] == ["find_tools", "get_forecast"]


def test_a_response_repeats_the_apps_tools(proxy):
    app = ResponsesApp(proxy.url, "gpt-5.6", stream=True)
    app.say(REFUND)
    assert [tool.name for tool in app.responses[0].tools] == [tool["name"] for tool in app.settings["tools"]]


@both_ways
@pytest.mark.parametrize(("kind", "model"), ONE_OF_EACH)
def test_a_search_that_fails_falls_back_to_every_tool(proxy, upstream, monkeypatch, kind, model, stream):
    monkeypatch.setattr("toolbudget.Router.search", lambda *_, **__: 1 / 0)
    app = kind(proxy.url, model, stream)
    assert app.say(MISLEADING) == [WANTS[MISLEADING]]
    assert upstream.provider.bodies[1]["tools"] == app.settings["tools"]
    assert_no_trace(app)


def test_conversations_at_once_do_not_mix(proxy, upstream):
    def talk(number):
        kind, model = ONE_OF_EACH[number % 3]
        app, texts = kind(proxy.url, model, stream=number % 2 == 0), [MISLEADING, REFUND][:: 1 if number < 3 else -1]
        return [app.say(text) for text in texts] == [[WANTS[text]] for text in texts]

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(talk, range(6)))
    assert upstream.provider.refusals == []


@both_ways
@pytest.mark.parametrize("also_calls", ["", "merge_pull_request"])
@pytest.mark.parametrize("change", [{"tools": []}, {"background": True}], ids=str)
def test_a_stored_chain_goes_on_in_a_request_that_is_not_routed(proxy, upstream, stream, also_calls, change):
    upstream.provider.also_calls = also_calls
    app = ChainingApp(proxy.url, "gpt-4.1", stream)
    app.history.append({"role": "user", "content": MISLEADING})
    assert app.ask()
    app.settings |= change | {"tool_choice": "none"}
    assert app.ask() == []
    assert upstream.provider.refusals == []


def test_a_response_repeats_the_apps_own_settings(proxy, upstream):
    upstream.provider.preamble = "Let me look."
    app = ChainingApp(proxy.url, "gpt-5.6", stream=True)
    app.say(MISLEADING)
    assert upstream.provider.bodies[-1]["previous_response_id"] != app.responses[0].id
    assert app.responses[1].previous_response_id == app.responses[0].id
    upstream.provider.never_stops_searching = True
    app.say(REFUND)
    assert (upstream.provider.bodies[-1]["tool_choice"], app.responses[-1].tool_choice) == ("none", "auto")


def test_hidden_turns_belong_to_one_system_prompt(proxy, upstream):
    upstream.provider.never_stops_searching = True
    app = MessagesApp(proxy.url, "claude-sonnet-4-0", system="You serve Ann.")
    app.say(MISLEADING)
    history, replayed = app.history, []
    for system in ("You serve Ann.", "You serve Bob."):
        app.history, app.settings["system"] = list(history), system
        app.say("Thanks!")
        replayed.append("find_tools" in json.dumps(upstream.provider.bodies[-1]["messages"]))
    assert replayed == [True, False]


@pytest.mark.parametrize("choices", [None, [{"index": 0, "delta": {}}]], ids=["null", "empty"])
def test_usage_in_another_servers_last_chunk_survives_a_search(proxy, monkeypatch, choices):
    def reshaped(*given):
        for event in stream(*given):
            yield event.replace(b'"choices": []', f'"choices": {json.dumps(choices)}'.encode())

    monkeypatch.setattr("tests.proxy.conftest.stream", reshaped)
    messages, options = [{"role": "user", "content": MISLEADING}], {"include_usage": True}
    chunks = openai_client(proxy.url).chat.completions.create(
        model="gpt-4.1", messages=messages, tools=entries("openai"), stream=True, stream_options=options
    )
    assert [chunk.usage.prompt_tokens for chunk in chunks if chunk.usage] == [100]
