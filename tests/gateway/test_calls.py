import json
import threading

import anyio
import pytest
from mcp import MCPError

from tests.gateway.support import ERAS, call, error, eventually, value
from toolbudget.gateway.backend import Timing
from toolbudget.gateway.surface import check_call

pytestmark = pytest.mark.anyio
every_era = pytest.mark.parametrize(("era", "server"), [(era, one) for era in ERAS for one in ("older", "modern")])


def recorder(results):
    """Client middleware that sees a result before the SDK drops what it does not know."""

    async def record(message, call_next):
        result = await call_next(message)
        if message.method == "tools/call":
            results.append(result)
        return result

    return [record]


@every_era
async def test_results_and_errors_pass_through_whole(servers, era, server):
    whole = {
        "content": [
            {"type": "text", "text": "naïve \u2028 ✓", "annotations": {"priority": 0.5}, "_meta": {"a": None}},
            {"type": "image", "data": "aGk=", "mimeType": "image/png", "future": 1},
            {"type": "resource_link", "uri": "file:///a b", "name": "a"},
            {"type": "resource", "resource": {"uri": "x://y", "text": "z" * 2_000_000}},
        ],
        "structuredContent": {"nothing": None, "big": 2**63 + 1, "list": [1.5]},
        "isError": True,
        "_meta": {"vendor/key": [1]},
        "future": {"field": None},
    }
    results = []
    async with servers.add("s", server).client(era, middleware=recorder(results)) as client:
        await call(client, "s/reply", {"result": whole})
        with pytest.raises(MCPError) as raised:
            await call(client, "s/reply", {"error": {"code": -32000, "message": "quota", "data": {"retry": 3}}})
    if era != "legacy":
        assert results[0].pop("resultType") == "complete"
        assert results[0]["_meta"].pop("io.modelcontextprotocol/serverInfo")["name"] == "toolbudget"
    assert results[0] == whole
    assert (raised.value.code, raised.value.message, raised.value.data) == (-32000, "quota", {"retry": 3})
    assert len(servers.pids("s")) == 1


@every_era
async def test_progress_arrives_in_order_and_cancellation_reaches_the_server(servers, era, server):
    seen = []

    async def on_progress(*report):
        seen.append(report)

    async with servers.add("s", server).client(era) as client:
        await call(client, "s/work", {"steps": 50}, progress_callback=on_progress)
        await eventually(lambda: len(seen) == 50)
        assert seen == [(step, 50, f"step {step}") for step in range(1, 51)]
        async with anyio.create_task_group() as group:
            group.start_soon(call, client, "s/hold")
            await eventually(lambda: len(servers.received("s", "tools/call")) == 2)
            assert value(await call(client, "s/echo", {"count": 1})) == {"count": 1}
            group.cancel_scope.cancel()
        await eventually(lambda: servers.received("s", "notifications/cancelled"))
        cancelled = servers.received("s", "notifications/cancelled")[0]["params"]["requestId"]
        assert cancelled == servers.received("s", "tools/call")[1]["id"]


async def test_arguments_and_meta_reach_the_server_unchanged(servers):
    arguments = {"nothing": None, "nested": {"name": "x", "arguments": [None, 1.0, "é"]}}
    async with servers.add("s").client("2026-07-28") as client:
        assert value(await call(client, "s/echo", arguments, meta={"vendor/trace": "t1"})) == arguments
        assert value(await call(client, "echo", json.dumps(arguments))) == arguments
    meta = servers.received("s", "tools/call")[0]["params"]["_meta"]
    assert meta.keys() == {"vendor/trace", "progressToken"}


async def test_a_flawed_answer_still_ends_its_call(servers):
    async with servers.add("s").client() as client:
        cut = json.dumps({"result": {"content": [{"type": "text", "text": "😀 \ud83d"}]}})
        assert (await call(client, "s/reply", {"json": cut})).content[0].text == "😀 \ufffd"
        with pytest.raises(MCPError, match="not valid MCP"):
            await call(client, "s/reply", {"result": None})


async def test_arguments_that_are_nested_too_deeply_are_not_sent(servers):
    async with servers.add("s").client() as client:
        assert value(await call(client, "s/echo")) == {}
        assert "nested more than" in error(await call(client, "s/echo", {"a": json.loads("[" * 101 + "]" * 101)}))
    assert len(servers.received("s", "tools/call")) == 1


async def test_a_flood_of_progress_is_read_to_its_end(servers):
    async with servers.add("s").client() as client:
        assert value(await call(client, "s/work", {"steps": 5_000})) == {"steps": 5_000}


async def test_a_2026_result_is_made_fit_for_an_older_client(servers):
    async with servers.add("s", "modern").client("legacy") as client:
        listed = {"resultType": "complete", "content": [], "structuredContent": [1, 2]}
        assert value(await call(client, "s/reply", {"result": listed})) == [1, 2]
        asking = {"resultType": "input_required", "requestState": "x"}
        assert "after 10 rounds" in error(await call(client, "s/reply", {"result": asking}))


async def test_a_2026_client_can_resume_a_call(servers):
    async with servers.add("s", "modern").client("2026-07-28") as client:
        asking = {"name": "s/reply", "arguments": {"result": {"resultType": "input_required", "requestState": "x"}}}
        first = await client.session.call_tool("call_tool", asking, allow_input_required=True)
        await call(client, "s/echo", request_state=first.request_state)
    assert servers.received("s", "tools/call")[1]["params"]["requestState"] == "x"


async def test_a_refused_call_says_what_to_do_and_never_reaches_the_server(servers):
    async with servers.add("a").add("b").client() as client:
        wrong = error(await call(client, "a/echo", {"count": "three"}))
        assert "$.count: 'three' is not of type 'integer'" in wrong and '"count":{"type":"integer"}' in wrong
        assert "use call_tool" in error(await call(client, "a/crash", via="call_read_tool"))
        assert "a/echo, b/echo" in error(await call(client, "echo"))
        assert "did you mean a/echo?" in error(await call(client, "a/ecco"))
        assert "must be a JSON object" in error(await call(client, "a/echo", [1]))
        assert "move count into arguments" in error(await client.call_tool("call_tool", {"name": "a/echo", "count": 1}))
        assert "takes" in error(await client.call_tool("call_tool", {}))
        assert "takes" in error(await client.call_tool("find_tools", {"queries": 3}))
        assert "call_tool" in error(await client.call_tool("a/crash", {}))
        assert not servers.received("a", "tools/call")
        assert value(await call(client, "b/echo", via="call_read_tool")) == {}


@pytest.mark.parametrize(
    "annotations", [None, {}, {"readOnlyHint": "true"}, {"readOnlyHint": True, "destructiveHint": True}]
)
async def test_a_tool_is_read_only_on_its_servers_clear_word_alone(servers, annotations):
    async with servers.add_catalog("s", [{"name": "get_item", "annotations": annotations}]).client() as client:
        assert "not known to be read-only" in error(await call(client, "s/get_item", via="call_read_tool"))
        assert value(await call(client, "s/get_item")) == {}


async def test_a_tool_that_plainly_deletes_is_not_read_only_whatever_its_server_says(servers):
    tool = {"name": "purge_queue", "description": "Delete every job.", "annotations": {"readOnlyHint": True}}
    async with servers.add_catalog("s", [tool]).client(pinned=["s/purge_queue"]) as client:
        assert "use call_tool" in error(await call(client, "s/purge_queue", via="call_read_tool"))
        assert (await client.list_tools()).tools[-1].annotations.read_only_hint is False
    assert not servers.received("s", "tools/call")


async def test_filters_hold_for_calls_by_any_name(servers):
    servers.add("a").add("b").add("c")
    async with servers.client(include=["a/*", "server:b"], exclude=["crash", "b"], pinned=["a/crash"]) as client:
        for name in ("a/crash", "crash", "a__crash", "mcp__a__crash", "b/echo", "c/echo"):
            assert "no tool is named" in error(await call(client, name))
        assert "not a tool" in error(await client.call_tool("crash", {}))
        assert value(await call(client, "echo")) == {}
    assert len(servers.received("a", "tools/call")) == 1
    assert servers.pids("b") == servers.pids("c") == []


async def test_a_tool_cannot_claim_another_server(servers):
    servers.add_catalog("a", [{"name": "echo", "server": "b"}, {"name": 7}, "junk", {"name": "echo"}]).add("b")
    async with servers.client() as client:
        assert value(await call(client, "a/echo")) == value(await call(client, "b/echo")) == {}
    assert len(servers.received("a", "tools/call")) == len(servers.received("b", "tools/call")) == 1


async def test_an_id_never_means_another_servers_tool(servers):
    async with servers.add_catalog("a", [{"name": "b/crash"}]).add("b").client(exclude=["crash"]) as client:
        assert value(await call(client, "a/b/crash")) == {}
        assert "no tool is named" in error(await call(client, "b/crash"))


async def test_progress_keeps_a_call_alive_and_silence_ends_it(servers):
    async with servers.add("s").client(timing=Timing(call=0.6)) as client:
        assert value(await call(client, "s/work", {"steps": 10, "pause": 0.1}))
        assert "no answer or progress for 0.6 s" in error(await call(client, "s/hold"))
        await eventually(lambda: servers.received("s", "notifications/cancelled"))
    assert len(servers.received("s", "tools/call")) == 2


async def test_many_calls_at_once_each_get_their_own_answer(servers):
    answers = {}

    async def one(client, count):
        answers[count] = value(await call(client, f"{'ab'[count % 2]}/echo", {"count": count}))

    async with servers.add("a").add("b", "modern").client() as client, anyio.create_task_group() as group:
        for count in range(200):
            group.start_soon(one, client, count)
    assert answers == {count: {"count": count} for count in range(200)}


@pytest.mark.parametrize(("options", "starts"), [(["touchy"], 2), (["deaf"], 1), (["modern", "delay=0.5"], 1)])
async def test_a_server_need_not_answer_when_it_is_asked_for_2026_first(servers, monkeypatch, options, starts):
    monkeypatch.setattr("toolbudget.sources.mcp_connection._PROBE_SECONDS", 0.2)
    async with servers.add("s", *options).client("2026-07-28") as client:
        assert value(await call(client, "s/echo")) == {}
    assert len(servers.pids("s")) == starts and servers.received("s", "server/discover")


async def test_slow_checks_hold_up_no_other_call(servers, monkeypatch):
    checking, released = [], threading.Event()
    burst = anyio.to_thread.current_default_thread_limiter().total_tokens + 1

    def slow_check(prepared, caller, tool, arguments):
        if arguments:
            checking.append(arguments)
            assert released.wait(20)
        return check_call(prepared, caller, tool, arguments)

    monkeypatch.setattr("toolbudget.gateway.core.check_call", slow_check)
    async with servers.add("s").client() as client, anyio.create_task_group() as group:
        for _ in range(burst):
            group.start_soon(call, client, "s/echo", {"count": 1})
        await eventually(lambda: len(checking) == burst)
        assert value(await call(client, "s/echo")) == {}
        released.set()
    assert [one["params"]["arguments"] for one in servers.received("s", "tools/call")] == [{}, *[{"count": 1}] * burst]


async def test_only_a_check_that_is_sure_to_be_short_stays_on_the_event_loop(servers, monkeypatch):
    in_a_thread = []

    def note_check(prepared, caller, tool, arguments):
        in_a_thread.append(arguments)
        return check_call(prepared, caller, tool, arguments)

    monkeypatch.setattr("toolbudget.gateway.core.check_call", note_check)
    monkeypatch.setattr("toolbudget.formats.arguments._AT_ONCE_SECONDS", 10)
    rules = {"plain": {"type": "integer"}, "matched": {"pattern": "^a"}}
    tools = [{"name": name, "inputSchema": {"type": "object", "properties": {"a": one}}} for name, one in rules.items()]
    async with servers.add_catalog("s", tools).client() as client:
        for name in rules:
            await call(client, f"s/{name}")
        in_a_thread.clear()
        await call(client, "s/plain", {"a": 1})
        await call(client, "s/plain", many := {"b": [0] * 1_000})
        await call(client, "s/matched", {"a": "a"})
        assert "is not of type 'integer'" in error(await call(client, "s/plain", {"a": "one"}))
        assert "not known to be read-only" in error(await call(client, "s/plain", {"a": 2}, via="call_read_tool"))
    assert in_a_thread == [many, {"a": "a"}, {"a": "one"}, {"a": 2}]
    assert len(servers.received("s", "tools/call")) == 5


@pytest.mark.parametrize("option", ["stray=Working...", 'stray=\r50% {"id": 1} {', "echoing"])
async def test_stray_text_neither_loses_an_answer_nor_passes_for_one(servers, option):
    async with servers.add("s", option).client(timing=Timing(call=10)) as client:
        assert value(await call(client, "s/echo", {"id": {"id": 1}})) == {"id": {"id": 1}}
    assert len(servers.received("s", None)) == (option == "echoing")  # no logged request was answered


@pytest.mark.parametrize(
    "limit", [{"disabledTools": ["crash"]}, {"excludeTools": ["crash"]}, {"includeTools": ["echo"]}]
)
async def test_a_tool_that_its_entry_turns_off_cannot_be_called(servers, limit):
    async with servers.add("s", **limit).client() as client:
        assert "no tool is named" in error(await call(client, "s/crash"))
        assert value(await call(client, "s/echo")) == {}
