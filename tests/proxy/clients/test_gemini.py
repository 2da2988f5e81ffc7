"""Whole conversations through the proxy on google-genai, and the streams that only Gemini writes."""

import json
from functools import cache

import httpx2
import pytest
from google import genai
from google.genai import errors, types
from starlette.responses import JSONResponse

from tests.conversation.providers import MISLEADING, POST, REFUND, SEARCH, WANTS, entries
from tests.conversation.providers import TOOLS as EVERY_TOOL
from tests.proxy.clients.gemini import USAGE, declared, response, streamed
from toolbudget.proxy.rounds import MAX_SEARCHES

MODEL = "gemini-3-flash-preview"
TOOLS = [{"functionDeclarations": entries("gemini")}]
BODY = {"contents": [{"role": "user", "parts": [{"text": MISLEADING}]}], "tools": TOOLS}
STREAM = f"/v1beta/models/{MODEL}:streamGenerateContent?alt=sse"
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
both_models = pytest.mark.parametrize("model", ["gemini-2.5-flash", MODEL])


@cache
def client(url):
    return genai.Client(vertexai=False, api_key="secret-1", http_options={"base_url": url})


class Chat:
    def __init__(self, url, model, stream):
        self.chat, self.stream, self.seen = client(url).chats.create(model=model, config={"tools": TOOLS}), stream, []

    def say(self, message):
        chunks = list(self.chat.send_message_stream(message)) if self.stream else [self.chat.send_message(message)]
        self.seen += chunks
        assert [one.candidates[0].finish_reason for one in chunks] == [None] * (len(chunks) - 1) + ["STOP"]
        if not (calls := [call for one in chunks for call in one.function_calls or ()]):
            return []
        results = [types.Part.from_function_response(name=call.name, response={"output": "ok"}) for call in calls]
        return [(call.name, call.args) for call in calls] + self.say(results)


def chunks_of(answer):
    return [json.loads(line.removeprefix("data:")) for line in answer.text.splitlines() if line]


@both_ways
@both_models
def test_a_miss_is_recovered_unseen(proxy, upstream, model, stream):
    chat, provider = Chat(proxy.url, model, stream), upstream.provider
    for text in (REFUND, MISLEADING, POST):
        assert chat.say(text) == [WANTS[text]]
    assert "find_tools" not in str(chat.seen)
    assert len(provider.bodies) in (7, 8) and provider.cache_breaks() <= 3
    assert all(len(declared(body)) < 40 for body in provider.bodies)
    assert "find_tools" in str(provider.bodies[-1]["contents"])
    assert upstream.requests[-1][0].headers["x-goog-api-key"] == "secret-1"


@both_ways
@both_models
@pytest.mark.parametrize("habit", [{"preamble": "Let me look."}, {"also_calls": "merge_pull_request"}], ids=str)
@pytest.mark.parametrize("forgets", [False, True])
def test_a_search_beside_words_or_another_call(proxy, upstream, model, stream, habit, forgets):
    vars(provider := upstream.provider).update(habit)
    if forgets:
        generate = provider.generate

        def only_once(*request):
            proxy.restart()
            whole, provider.also_calls = generate(*request), ""
            return whole

        provider.generate = only_once
    chat = Chat(proxy.url, model, stream)
    assert chat.say(MISLEADING) == [("merge_pull_request", {"number": 12})] * ("also_calls" in habit) + [
        WANTS[MISLEADING]
    ]
    assert "find_tools" not in str(chat.seen) and str(chat.seen).count("look.") == ("preamble" in habit)
    assert forgets or len(provider.bodies) == 3


@both_ways
def test_a_model_that_only_searches_is_made_to_answer(proxy, upstream, stream):
    upstream.provider.never_stops_searching = True
    assert Chat(proxy.url, MODEL, stream).say(MISLEADING) == []
    assert len(upstream.requests) == MAX_SEARCHES + 1


@both_ways
def test_an_error_after_a_search_is_raised_by_the_sdk(proxy, upstream, stream):
    upstream.instead[2] = JSONResponse({"error": {"code": 429, "message": "Slow down", "status": "EXHAUSTED"}}, 429)
    with pytest.raises(errors.ClientError, match="Slow down"):
        Chat(proxy.url, MODEL, stream).say(MISLEADING)


def test_an_upstream_that_fails_in_a_later_round_is_an_error_to_the_sdk(proxy, upstream):
    upstream.instead[2] = JSONResponse("busy", 503)
    with pytest.raises(errors.APIError, match="503"):
        Chat(proxy.url, MODEL, stream=True).say(MISLEADING)


def test_the_sdk_runs_python_functions_itself(proxy, upstream):
    made = []

    def as_function(tool):
        def run(city: str) -> str:
            made.append((tool.name, {"city": city}))
            return "ok"

        run.__name__, run.__doc__ = tool.name, tool.description
        return run

    chat = client(proxy.url).chats.create(model=MODEL, config={"tools": list(map(as_function, EVERY_TOOL))})
    assert chat.send_message(MISLEADING).text == "All done." and made == [WANTS[MISLEADING]]
    assert len(upstream.requests) == 3 and len(declared(upstream.provider.bodies[-1])) < 40


def test_vertex_paths_snake_case_and_built_in_tools(proxy, upstream):
    body = BODY | {"tools": [{"googleSearch": {}}, {"function_declarations": entries("gemini")}]}
    path = f"/v1/projects/p/locations/global/publishers/google/models/{MODEL}:generateContent"
    answer = httpx2.post(proxy.url + path, json=body)
    assert answer.headers["x-toolbudget-searches"] == "1" and "get_forecast" in answer.text
    assert all({"googleSearch": {}} in sent["tools"] for sent in upstream.provider.bodies)
    assert [request.url.path for request, _ in upstream.requests] == [path] * 2


@pytest.mark.parametrize(
    ("path", "more"),
    [
        (STREAM.partition("?")[0], {}),
        (STREAM, {"cachedContent": "cachedContents/1"}),
        (STREAM, {"generation_config": {"candidate_count": 2}}),
        (STREAM, {"toolConfig": {"functionCallingConfig": {"mode": "AUTO", "streamFunctionCallArguments": True}}}),
    ],
)
def test_what_cannot_hide_a_search_is_sent_as_it_came(proxy, upstream, path, more):
    raw = json.dumps(BODY | more).encode()
    assert "get_forecast" in httpx2.post(proxy.url + path, content=raw).text
    assert [sent for _, sent in upstream.requests] == [raw]


def test_filters_hold_for_a_stream_that_is_not_routed(proxy, upstream):
    proxy.restart(exclude=["refund_payment"])
    upstream.instead[1] = JSONResponse([])
    answer = httpx2.post(proxy.url + STREAM.removesuffix("?alt=sse"), json=BODY)
    assert answer.json() == [] and "alt=sse" in answer.headers["x-toolbudget-note"]
    assert len(declared(json.loads(upstream.requests[0][1]))) == len(EVERY_TOOL) - 1


def test_usage_that_follows_the_end_loses_no_finish_reason(proxy, upstream):
    calls = [{"functionCall": {"name": "find_tools", "args": SEARCH}}, {"functionCall": {"name": "merge_pull_request"}}]
    upstream.instead[1] = streamed([response(MODEL, calls, finishReason="STOP"), {"usageMetadata": USAGE}])
    answer = httpx2.post(proxy.url + STREAM, json=BODY)
    assert "merge_pull_request" in answer.text and "find_tools" not in answer.text
    assert answer.text.count("STOP") == 1 and chunks_of(answer)[-1]["usageMetadata"] == USAGE


def test_a_search_that_was_cut_short_ends_the_reply(proxy, upstream):
    search = {"functionCall": {"name": "find_tools", "args": SEARCH}}
    upstream.instead[1] = streamed([response(MODEL, [search], finishReason="MAX_TOKENS")])
    (chunk,) = chunks_of(httpx2.post(proxy.url + STREAM, json=BODY))
    assert chunk["candidates"][0]["finishReason"] == "MAX_TOKENS" and "find_tools" not in str(chunk)


@both_ways
def test_a_blocked_prompt_is_passed_on(proxy, upstream, stream):
    blocked = {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": USAGE}
    upstream.instead[1] = streamed([blocked]) if stream else JSONResponse(blocked)
    answer = httpx2.post(proxy.url + (STREAM if stream else f"/v1beta/models/{MODEL}:generateContent"), json=BODY)
    assert (chunks_of(answer) if stream else [answer.json()]) == [blocked]
