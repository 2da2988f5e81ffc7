"""The proxy routes only what it understands, and what it routes keeps its meaning."""

import json

import httpx2
import pytest
from starlette.responses import JSONResponse, Response

from tests.conversation.providers import MISLEADING, POST, REFUND, SEARCH, WANTS, entries
from tests.proxy.apps import ChainingApp, ChatApp, MessagesApp, openai_client
from tests.proxy.conftest import FORMATS

CHAT, RESPONSES, MESSAGES = FORMATS
MODELS = {CHAT: "gpt-4.1", RESPONSES: "gpt-5.6", MESSAGES: "claude-sonnet-5"}
REQUIRED = {CHAT: "required", RESPONSES: "required", MESSAGES: {"type": "any"}}
ROUTED = ("listed", "appended")
ASKED = {"role": "user", "content": REFUND}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def function(path, name, description=""):
    schema = {"input_schema" if path == MESSAGES else "parameters": {"type": "object", "properties": {}}}
    named = {"name": name, "description": description} | schema
    return named if path == MESSAGES else {"type": "function"} | ({"function": named} if path == CHAT else named)


def request(path, *messages, more_tools=(), **fields):
    tools, key = [*entries(FORMATS[path]), *more_tools], "input" if path == RESPONSES else "messages"
    return {"model": MODELS[path], key: list(messages or [ASKED]), "tools": tools} | fields


def listed(body):
    return [tool.get("function", tool).get("name") for tool in body["tools"] if not tool.get("defer_loading")]


@pytest.fixture
def send(proxy, upstream):
    """Post a body, and have the upstream give these answers. It gives the response, and the last body sent on."""

    def send(path, body, *answers):
        upstream.instead = dict(enumerate(answers or [JSONResponse({})], len(upstream.requests) + 1))
        response = http.post(proxy.url + path, content=json.dumps(body))
        response.mode, response.note = (response.headers[f"x-toolbudget-{name}"] for name in ("mode", "note"))
        return response, json.loads(upstream.requests[-1][1])

    with httpx2.Client(timeout=60, trust_env=False) as http:
        yield send


@pytest.mark.parametrize("path", FORMATS)
@pytest.mark.parametrize(
    ("name", "description"), [("final_result", ""), ("Invoice", "The final response which ends this conversation")]
)
def test_a_model_that_must_call_a_tool_can_end_the_run(send, path, name, description):
    body = request(path, more_tools=[function(path, name, description)], tool_choice=REQUIRED[path])
    response, sent = send(path, body)
    assert response.mode in ROUTED and name in listed(sent)


@pytest.mark.parametrize("path", FORMATS)
def test_an_unknown_way_to_end_the_run_needs_every_tool_or_a_pin(send, proxy, path):
    body = request(path, more_tools=[function(path, "hand_in")], tool_choice=REQUIRED[path])
    response, sent = send(path, body)
    assert sent == body and "pin it" in response.note
    proxy.restart(pinned=["hand_in"])
    response, sent = send(path, body)
    assert response.mode in ROUTED and "hand_in" in listed(sent)


@pytest.mark.parametrize("namespace", ["open_vault", "bank"])
def test_a_call_of_a_tool_that_the_app_deferred_keeps_its_namespace(send, namespace):
    deferred = function(RESPONSES, "open_vault") | {"defer_loading": True}
    if namespace == "bank":
        deferred = {"type": "namespace", "name": "bank", "description": "", "tools": [deferred]}
    call = {"type": "function_call", "call_id": "c", "name": "open_vault", "namespace": namespace, "arguments": "{}"}
    more_tools = [deferred, {"type": "tool_search"}]
    response, _ = send(RESPONSES, request(RESPONSES, more_tools=more_tools), JSONResponse({"output": [call]}))
    assert response.json()["output"] == [call]
    result = {"type": "function_call_output", "call_id": "c", "output": "open"}
    response, sent = send(RESPONSES, request(RESPONSES, ASKED, call, result, more_tools=more_tools))
    assert response.mode in ROUTED and call in sent["input"] and sent["tools"][-2:] == more_tools


REMOVAL = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "refund_payment"}}
UPDATE = {"type": "configuration_update", "tools": {"remove": [{"type": "function", "name": "refund_payment"}]}}


@pytest.mark.parametrize(
    ("path", "change"),
    [
        (RESPONSES, UPDATE),
        (RESPONSES, {"type": "configuration_update", "tools": {"replace": []}}),
        (MESSAGES, {"role": "system", "content": [REMOVAL]}),
        (
            MESSAGES,
            {"role": "assistant", "content": [{"type": "compaction", "content": "Hi.", "tool_changes": [REMOVAL]}]},
        ),
    ],
    ids=["remove", "replace", "tool_removal", "compacted"],
)
def test_a_tool_that_the_app_removed_is_not_offered_again(send, path, change):
    body = request(path, {"role": "user", "content": "Hello"}, change, {"role": "assistant", "content": "Hi."}, ASKED)
    response, sent = send(path, body)
    assert sent == body and "removes" in response.note


def test_a_removal_holds_in_a_stored_response_that_no_longer_shows_it(send):
    send(RESPONSES, request(RESPONSES, UPDATE, ASKED), JSONResponse({"id": "resp_1", "output": []}))
    body = request(RESPONSES, previous_response_id="resp_1")
    assert send(RESPONSES, body)[1] == body
    assert send(RESPONSES, request(RESPONSES))[0].mode in ROUTED


@pytest.mark.parametrize("place", ["namespace", "additional_tools"])
def test_a_call_of_an_excluded_tool_is_hidden_wherever_the_app_declared_it(send, proxy, place):
    proxy.restart(exclude=["wipe"])
    holder = {"type": place, "name": "ops", "tools": [{"type": "function", "name": "wipe", "parameters": {}}]}
    body = request(RESPONSES, ASKED) if place == "namespace" else request(RESPONSES, ASKED, holder)
    body["tools"] = body["tools"] + [holder] * (place == "namespace")
    call = {"type": "function_call", "call_id": "c", "name": "wipe", "arguments": "{}"}
    _, again = send(
        RESPONSES, body, JSONResponse({"id": "1", "output": [call]}), JSONResponse({"id": "2", "output": []})
    )
    assert "no such tool here" in again["input"][-1]["output"]


@pytest.mark.parametrize("has_a_list", [False, True])
def test_an_excluded_tool_is_taken_out_of_the_apps_own_additions(send, proxy, has_a_list):
    proxy.restart(exclude=["wipe"])
    wipe, ping = (function(RESPONSES, name) for name in ("wipe", "ping"))
    body = request(
        RESPONSES, *({"type": "additional_tools", "tools": tools} for tools in ([wipe, ping], [wipe])), ASKED
    )
    response, sent = send(RESPONSES, body if has_a_list else body | {"tools": [{"type": "web_search"}]})
    assert sent["input"][:2] == [{"type": "additional_tools", "tools": [ping]}, ASKED]
    assert response.mode in ROUTED if has_a_list else "adds in its messages" in response.note


def test_an_addition_that_cannot_be_read_does_not_turn_the_filter_off(send, proxy):
    proxy.restart(exclude=["refund_payment"])
    added = {"type": "additional_tools", "tools": [{"type": "function", "name": "odd", "parameters": "{}"}]}
    _, sent = send(RESPONSES, request(RESPONSES, added, ASKED))
    assert sent["input"][0] == added and "refund_payment" not in json.dumps(sent)


CAUTION = {"role": "system", "content": "Ask before deleting.", "clear_at": "next_user_message"}


def test_a_system_message_for_one_turn_stays_in_view(send):
    _, sent = send(MESSAGES, request(MESSAGES, ASKED, CAUTION))
    assert [one["role"] for one in sent["messages"]] == ["user", "assistant", "user", "system"]
    search = {"type": "tool_use", "id": "s", "name": "find_tools", "input": SEARCH}
    answers = JSONResponse({"content": [search], "stop_reason": "tool_use"}), JSONResponse({"content": []})
    _, again = send(MESSAGES, request(MESSAGES, ASKED, CAUTION), *answers)
    assert again["messages"][:4] == sent["messages"]
    assert [one["role"] for one in again["messages"][4:]] == ["assistant", "user", "system"]
    assert again["messages"][-1] == CAUTION


@pytest.mark.parametrize(
    ("path", "summary"),
    [
        (MESSAGES, {"role": "assistant", "content": [{"type": "compaction", "content": "They want a refund."}]}),
        (RESPONSES, {"type": "compaction", "encrypted_content": "sealed"}),
    ],
)
def test_tools_that_were_loaded_before_a_compaction_are_loaded_again(send, path, summary):
    key = "input" if path == RESPONSES else "messages"
    first = send(path, request(path))[1][key]
    later = send(path, request(path, ASKED, summary, ASKED))[1][key]
    assert later[: len(first)] == first
    assert '"refund_payment"' in json.dumps(later[later.index(summary) :])


def test_a_compaction_trigger_stays_last(send):
    response, sent = send(RESPONSES, request(RESPONSES, ASKED, trigger := {"type": "compaction_trigger"}))
    assert response.mode in ROUTED and sent["input"][-1] == trigger


@pytest.mark.parametrize("path", [CHAT, RESPONSES])
def test_a_changing_allow_list_leaves_the_cached_tools_alone(send, path):
    for name in ("refund_payment", "post_message", None):
        named = {"function": {"name": name}} if path == CHAT else {"name": name}
        allowed = {"mode": "auto", "tools": [{"type": "function"} | named]}
        choice = {"type": "allowed_tools"} | ({"allowed_tools": allowed} if path == CHAT else allowed)
        body = request(path, tool_choice=choice if name else "auto")
        assert send(path, body)[1] == body


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        (MESSAGES, {"thread": {"type": "create"}}, "thread"),
        (MESSAGES, {"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "thread"),
        (MESSAGES, {"resumption": {"type": "enabled"}}, "resumption"),
        (MESSAGES, {"messages": [ASKED, CAUTION | {"hide_at": "dawn"}]}, "hide_at"),
        (MESSAGES, {"messages": [{"role": "user", "content": [{"type": "tool_swap"}]}]}, "tool_swap"),
        (RESPONSES, {"input": [ASKED, {"type": "tool_lease"}]}, "tool_lease"),
        (RESPONSES, {"tool_choice": {"type": "best_two"}}, "this tool_choice"),
        (CHAT, {"tool_policy\r\n": {"hide": []}}, "tool_policy__"),
        (CHAT, {"keep_history": True}, "keep_history"),
    ],
)
def test_what_may_bear_on_tools_or_history_is_named_and_not_routed(send, path, body, named):
    response, sent = send(path, body := request(path) | body)
    assert (sent, response.note) == (body, f"a request with {named} is not routed")


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"context_length": 8192, "top_k": 5, "provider": {"sort": "price"}, "disable_tool_validation": True}),
        (RESPONSES, {"max_tool_calls": 3, "moderation": {"model": "m"}, "conversation": None}),
        (RESPONSES, {"input": [ASKED, {"type": "configuration_update", "reasoning": {"effort": "low"}}]}),
        (MESSAGES, {"speed": "fast", "resumption": {"type": "disabled"}, "context_management": {"edits": []}}),
    ],
)
def test_harmless_features_are_routed(send, path, fields):
    response, sent = send(path, request(path) | fields)
    assert response.mode in ROUTED
    assert all(sent[key] == fields[key] for key in fields.keys() - {"input"})


def test_a_credit_for_another_body_is_given_up_if_it_is_refused(send):
    answers = JSONResponse({"error": {"message": "no match"}}, 400), JSONResponse({"content": []})
    response, sent = send(MESSAGES, request(MESSAGES, fallback_credit_token="t"), *answers)
    assert response.status_code == 200 and "fallback_credit_token" not in sent


CALL = {"id": "s", "type": "function", "function": {"name": "find_tools", "arguments": json.dumps(SEARCH)}}
USAGE = {"prompt_tokens": 90_000, "completion_tokens": 7}


def streamed(*chunks):
    events = (*map(json.dumps, chunks), "[DONE]")
    return Response("".join(f"data: {event}\n\n" for event in events), media_type="text/event-stream")


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def completion(finish_reason="stop", **message):
    choice = {"finish_reason": finish_reason, "message": {"role": "assistant"} | message}
    return JSONResponse({"choices": [choice], "usage": USAGE})


def test_a_streamed_search_is_sent_back_as_a_message_that_servers_take(send):
    thought = {"type": "reasoning.text", "index": 0}
    search = streamed(
        *(delta(reasoning=text, channel="analysis", reasoning_details=[thought | {"text": text}]) for text in "ab"),
        delta(reasoning_details=[thought | {"signature": "signed"}]),
        delta(tool_calls=[CALL | {"index": 0}]),
    )
    response, sent = send(
        CHAT, request(CHAT, stream=True), search, streamed(delta(content="Done."), delta() | {"usage": USAGE})
    )
    details = [thought | {"text": "ab", "signature": "signed"}]
    message = {"role": "assistant", "content": None, "reasoning": "ab", "reasoning_details": details}
    assert sent["messages"][1] == message | {"tool_calls": [CALL]}
    assert "Done." in response.text and "90000" in response.text


OWN_CALL = {"id": "own", "type": "function", "function": {"name": "refund_payment", "arguments": "{}"}}


def in_pieces(call, index=0):
    """Its name comes only in the second."""
    pieces = {"id": call["id"], "type": "function", "function": {"name": ""}}, {"function": call["function"]}
    return [delta(tool_calls=[piece | {"index": index}]) for piece in pieces]


def calls_in(response):
    chunks = (json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {"))
    return [call for chunk in chunks for call in chunk["choices"][0]["delta"].get("tool_calls", ())]


@pytest.mark.parametrize(
    "chunks",
    [
        [delta(tool_calls=[call | {"index": 0}]) for call in (CALL, OWN_CALL)],
        [delta(tool_calls=[call | {"index": 0}]) for call in (OWN_CALL, CALL)],
        [*in_pieces(OWN_CALL), *in_pieces(CALL, 1)],
        [delta(content=[{"type": "thinking"}]), delta(content="", tool_calls=[CALL, OWN_CALL])],
    ],
    ids=["one index", "one index, the search last", "late names", "blocks and text"],
)
def test_a_search_is_told_from_a_call_however_they_are_streamed(send, chunks):
    response, _ = send(CHAT, request(CHAT, stream=True), streamed(*chunks))
    assert calls_in(response) == [OWN_CALL | {"index": 0}]


def test_blocks_and_text_of_two_rounds_are_one_reply(send):
    blocks = [{"type": "text", "text": "Done."}]
    response, _ = send(CHAT, request(CHAT), completion(content="Wait.", tool_calls=[CALL]), completion(content=blocks))
    assert response.json()["choices"][0]["message"]["content"] == [{"type": "text", "text": "Wait.\n\n"}, *blocks]


@pytest.mark.parametrize("end", ["", 'data: {"error": {"message": "overloaded"}}\n\ndata: [DONE]\n\n'])
def test_a_stream_that_fails_after_a_search_starts_no_other_round(send, upstream, end):
    events = f"data: {json.dumps(delta(tool_calls=[CALL]))}\n\n{end}"
    response, _ = send(CHAT, request(CHAT, stream=True), Response(events, media_type="text/event-stream"))
    assert len(upstream.requests) == 1 and response.text == end


def test_a_search_is_answered_for_a_server_that_writes_blanks(send):
    blanks = {"function_call": {"name": "", "arguments": ""}, "audio": {"id": "", "expires_at": 0}, "refusal": ""}
    search = completion("", content="", tool_calls=[CALL | {"custom": {"name": "", "input": ""}}], **blanks)
    response, sent = send(CHAT, request(CHAT), search, completion("", content="Done.", **blanks))
    assert sent["messages"][1] == {"role": "assistant", "content": "", "tool_calls": [CALL]}
    assert response.json()["choices"][0]["message"]["content"] == "Done."


def test_a_search_with_no_id_is_answered_as_a_tool(send):
    _, sent = send(CHAT, request(CHAT), completion(tool_calls=[CALL | {"id": ""}]), completion(content="Done."))
    assert (sent["messages"][2]["role"], sent["messages"][2]["tool_call_id"]) == ("tool", "")


def test_the_bill_of_a_search_is_in_the_headers_and_not_the_usage(send):
    response, _ = send(CHAT, request(CHAT), completion(tool_calls=[CALL]), completion(content="Done."))
    billed = [response.headers[f"x-toolbudget-search-{kind}-tokens"] for kind in ("input", "output")]
    assert (response.json()["usage"], billed) == (USAGE, ["90000", "7"])


def test_what_follows_the_usage_in_a_stream_stays_after_it(send):
    answer = streamed(delta(content="Done."), {"choices": [], "usage": USAGE}, {"choices": [], "moderation": {}})
    assert send(CHAT, request(CHAT, stream=True), answer)[0].content == answer.body
    assert "moderation" in send(CHAT, request(CHAT, stream=True), streamed(delta(tool_calls=[CALL])), answer)[0].text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("preamble", ["", "Let me look."])
def test_a_response_that_is_fetched_by_id_is_the_one_that_was_shown(proxy, upstream, stream, preamble):
    upstream.provider.preamble = preamble
    app = ChainingApp(proxy.url, "gpt-5.6", stream)
    app.history.append({"role": "user", "content": MISLEADING})
    app.ask()
    shown = app.responses[0]
    fetched = openai_client(proxy.url).responses.retrieve(shown.id)
    assert fetched.id == shown.id
    assert [(item.id, getattr(item, "namespace", None)) for item in fetched.output if item.type != "reasoning"] == [
        (item.id, None) for item in shown.output if item.type != "reasoning"
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_another_replica_goes_on_from_the_last_reply(proxy, upstream, stream):
    app = ChainingApp(proxy.url, "gpt-5.6", stream)
    app.history.append({"role": "user", "content": MISLEADING})
    app.ask()
    proxy.restart()
    assert app.ask() == []
    history, _ = upstream.provider.stored[app.responses[-1].id]
    assert "get_forecast" in [item.get("name") for item in history if item.get("type") == "function_call"]


@pytest.mark.parametrize(("kind", "model"), [(ChatApp, "gpt-4.1"), (MessagesApp, "claude-sonnet-5")])
def test_half_an_emoji_in_a_result_is_routed(send, proxy, upstream, kind, model):
    app = kind(proxy.url, model)
    assert app.say(MISLEADING) == [WANTS[MISLEADING]]
    written = json.dumps(app.history, default=lambda block: block.to_dict()).replace('"ok"', '"cut \\ud83d"')
    path = CHAT if kind is ChatApp else MESSAGES
    response, sent = send(path, request(path, *json.loads(written), {"role": "user", "content": f"{POST} \ud83d"}))
    assert response.mode in ROUTED and "cut \\ud83d" in json.dumps(sent)


@pytest.mark.parametrize("path", FORMATS)
def test_tools_of_one_name_are_both_sent_and_the_rest_routed(send, path):
    twins = [function(path, "ping", description) for description in ("Ping a host.", "Ping a friend.")]
    response, sent = send(path, request(path, more_tools=twins))
    assert response.mode in ROUTED and [tool for tool in sent["tools"] if tool in twins] == twins
