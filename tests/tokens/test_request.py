import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.bodies import MODELS, WEATHER, body, conversation, exchange, said, words
from toolbudget import count_request
from toolbudget.errors import InputError, LimitError
from toolbudget.tokens.counter import counter_for
from toolbudget.tokens.text import count_text


def chat(*contents, **rest):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": content} for content in contents], **rest}


def test_a_plain_chat_costs_its_text_and_openais_documented_frame():
    assert count_request(chat("Hello there", "Anyone?")).total == 3 + 2 * 4 + count_text("Hello there") + 2


@pytest.mark.parametrize("format", MODELS)
def test_each_part_falls_in_its_section(format):
    count = count_request(body(format, conversation(format, 2, 1000, words(300)), system=words(500)))
    each = counter_for(MODELS[format]).text(words(1000)) / 1000
    assert count.format == format
    assert count.total == sum(count.sections.values())
    assert count.system == pytest.approx(500 * each, abs=10)
    assert count.user_message == pytest.approx(300 * each, abs=10)
    assert count.history == pytest.approx(2000 * each, rel=0.1)
    assert count.per_tool == {"get_weather": counter_for(MODELS[format], format).tool(WEATHER)}
    assert count.tools == count.per_tool["get_weather"] + count.tool_overhead
    assert (count.retrieval, count.scratch, count.uncounted) == (0, 0, ())


@pytest.mark.parametrize("format", MODELS)
def test_a_tools_results_can_be_marked(format):
    request = body(format, [said(format, "user", "Look."), *exchange(format, "a", words(900), "search")])
    plain, marked = count_request(request), count_request(request, retrieval=["tool:search"])
    assert plain.user_message == marked.user_message < 15
    assert marked.retrieval > 890
    assert marked.total == pytest.approx(plain.total, abs=2)


def test_messages_tags_and_passages_can_be_marked():
    passage = words(50, "quay")
    request = chat(
        words(100), f"<notes by='me'>{words(200)}</notes> {passage} <documents>{words(400)}</documents> Why?"
    )
    count = count_request(request, retrieval=[passage], scratch=[0, "<notes>", "<absent>", "tool:absent"])
    assert count.scratch == pytest.approx(315, abs=10)
    assert count.retrieval == pytest.approx(405 + count_text(passage), abs=10)
    assert count.history == 0
    assert count.user_message < 15


@pytest.mark.parametrize(("mark", "cause"), [(5, "no message 5"), ("not there", "does not hold"), (None, "expected")])
def test_a_mark_that_is_a_mistake_is_refused(mark, cause):
    with pytest.raises(InputError, match=cause):
        count_request(chat("Hello"), retrieval=[mark])


def test_what_cannot_be_counted_is_named_and_raises_the_high_end():
    picture = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 99_999}
    request = {"input": [{"role": "user", "content": [picture]}], "tools": [{"type": "web_search"}]}
    count = count_request(request | {"previous_response_id": "resp_1"}, "gpt-4o")
    assert [(part.what, part.where) for part in count.uncounted] == [
        ("input_image", "input[0]"),
        ("built-in tool web_search", "tools"),
        ("stored context", "previous_response_id"),
    ]
    assert count.total < 20
    assert count.high == count.total + 3200


def test_text_documents_are_retrieval_and_media_in_a_result_is_named():
    document = {"type": "document", "source": {"type": "text", "data": words(500)}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image", "source": {}}]}
    count = count_request(chat([document], [result]), "claude-sonnet-4-5")
    assert count.retrieval >= 490
    assert [(part.what, part.where) for part in count.uncounted] == [("image", "messages[1]")]


def test_earlier_reasoning_is_counted_only_where_it_is_billed_again():
    thought = {"role": "assistant", "content": [{"type": "thinking", "thinking": words(500), "signature": "s"}]}
    request = {"messages": [said("anthropic", "user", "One."), thought, said("anthropic", "user", "Two.")]}
    assert count_request(request, "claude-haiku-4-5").scratch == 0
    assert count_request(request, "claude-opus-4-6").scratch >= 490


def test_a_deferred_tool_is_billed_once_it_is_referenced():
    request = body("anthropic", [said("anthropic", "user", "Hello")])
    request["tools"].append({"name": "later", "description": words(99), "input_schema": {}, "defer_loading": True})
    assert list(count_request(request).per_tool) == ["get_weather"]
    request["messages"] += exchange("anthropic", "a", [{"type": "tool_reference", "tool_name": "later"}])
    assert count_request(request).per_tool["later"] > 99


def test_an_output_schema_is_billed():
    schema = {"type": "json_schema", "json_schema": {"name": "r", "schema": {"description": words(200)}}}
    assert count_request(chat("Hello", response_format=schema)).system > 200


def test_a_count_needs_no_known_model_and_says_how_sure_it_is():
    known, unknown = count_request(chat("Hello")), count_request(chat("Hello"), "in-house-7b")
    assert known.error < 0.02 < unknown.error
    assert unknown.high > unknown.total
    assert "assumed" in count_request({"contents": "Hello"}).method


def test_a_body_that_contains_itself_is_refused():
    block = {"type": "tool_result"}
    block["content"] = [block]
    with pytest.raises(LimitError):
        count_request(chat([block]))


NAMES = ["role", "content", "parts", "type", "text", "name", "function", "tool_calls", "source", "tools", "toolSpec"]
WORDS = ["user", "tool", "function", "tool_use", "tool_result", "document", "custom", "namespace", "tool_reference"]
JUNK = st.recursive(
    st.sampled_from([None, 1, True, *WORDS]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=4),
)


@given(st.sampled_from(["messages", "input", "contents"]), JUNK, JUNK, JUNK)
def test_a_malformed_body_is_counted_or_refused_clearly(key, messages, tools, other):
    try:
        count = count_request({key: messages, "tools": tools, "tool_choice": other, "system": other})
    except InputError:
        return
    assert count.total == sum(count.sections.values())


def test_a_pydantic_model_as_the_output_format_counts_as_its_schema():
    class Answer(BaseModel):
        city: str

    written = {"json_schema": Answer.model_json_schema()}
    assert count_request(chat("Hi", response_format=Answer)) == count_request(chat("Hi", response_format=written))
