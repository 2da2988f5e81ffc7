"""What passes through the gateway apart from tools."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import patch

import anyio
import pytest
from mcp import Client, MCPError
from mcp_types import PromptReference, ResourceTemplateReference

from benchmarks.service.harness import free_port, is_listening, wait_for
from tests.gateway.support import ERAS, GATEWAY, User, call, error, eventually, find, updates, value
from toolbudget.gateway.backend import Timing
from toolbudget.gateway.core import Gateway
from toolbudget.gateway.resources import Resources
from toolbudget.gateway.uris import closest, expansions

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")]
every_era = pytest.mark.parametrize(("era", "server"), [(era, one) for era in ERAS for one in ("older", "modern")])
ACCEPTED = {"action": "accept", "content": {"name": "Ada"}}


async def read(client, uri):
    (part,) = (await client.read_resource(uri)).contents
    assert part.uri == uri
    return part.text


async def prompt(client, name):
    return (await client.get_prompt(name)).messages[0].content.text


async def listed(client):
    return [
        *(one.name for one in (await client.list_prompts()).prompts),
        *(one.uri for one in (await client.list_resources()).resources),
        *(one.uri_template for one in (await client.list_resource_templates()).resource_templates),
    ]


async def state_becomes(client, server, key, expected):
    with anyio.fail_after(20):
        while value(await call(client, f"{server}/state"))[key] != expected:
            await anyio.sleep(0.02)


@pytest.mark.parametrize("era", ERAS)
async def test_only_what_two_servers_share_is_renamed(servers, era):
    async with servers.add_library("a").add_library("b", "modern").add("tools_only").client(era) as client:
        assert await listed(client) == [
            *("a/review", "only_a", "b/review", "only_b"),
            *("toolbudget://a/doc://index", "a://own", "toolbudget://b/doc://index", "b://own"),
            *("toolbudget://a/page://{number}", "toolbudget://b/page://{number}"),
        ]
        for name in "ab":
            assert await prompt(client, f"{name}/review") == f"{name} review"
            assert await prompt(client, f"only_{name}") == f"{name} only_{name}"
            assert await read(client, f"{name}://own") == f"{name} {name}://own"
            assert await read(client, f"toolbudget://{name}/page://3") == f"{name} page://3"
            for reference, own in (
                (PromptReference(name=f"{name}/review"), "review"),
                (ResourceTemplateReference(uri=f"toolbudget://{name}/page://{{number}}"), "page://{number}"),
            ):
                assert (await client.complete(reference, {"name": "x", "value": ""})).completion.values == [name, own]
        with pytest.raises(MCPError, match="use one of a/review, b/review"):
            await client.get_prompt("review")
        with pytest.raises(MCPError, match="use one of toolbudget://a/page://3, toolbudget://b/page://3"):
            await client.read_resource("page://3")
        with pytest.raises(MCPError, match="not found") as raised:
            await client.read_resource("other://3")
        assert raised.value.code == (-32002 if era == "legacy" else -32602)


@pytest.mark.parametrize("page", ["page=3", "page=100"])
async def test_a_server_that_means_the_end_by_an_empty_cursor_still_works(servers, page):
    async with servers.add("s", "empty_end", page).client(list_all="none") as client:
        assert len((await client.list_tools()).tools) == 8


async def test_a_link_leads_back_to_its_server(servers):
    async def link(server, uri):
        return (await call(client, f"{server}/link", {"uri": uri})).content[0].uri

    async with servers.add_library("a").add_library("b").client() as client:
        assert await read(client, await link("b", "doc://index")) == "b doc://index"
        first, second = await link("a", "unlisted://1"), await link("b", "unlisted://1")
        assert first == "unlisted://1" and await read(client, first) == "a unlisted://1"
        assert await read(client, second) == "b unlisted://1"
        given = value(await call(client, "b/state", {"uri": second, "all": [{"of": second}]}))["arguments"]
        assert given == {"uri": "unlisted://1", "all": [{"of": "unlisted://1"}]}
        review = await client.get_prompt("b/review", {"uri": second})
        assert review.messages[0].content.text == "b review unlisted://1"
        assert await read(client, await link("a", "toolbudget://b/b://own")) == "a toolbudget://b/b://own"
        assert await link("a", "https://example.com") == await link("b", "https://example.com")


@pytest.mark.parametrize("exclude", [("review", "index", "pages"), ("a/review", "doc://*", "a/page://3*", "page://{*")])
async def test_filters_hold_for_prompts_and_resources(servers, exclude):
    async with servers.add_library("a").add_library("b").client(exclude=(*exclude, "server:b")) as client:
        for uri in ("doc://index", "toolbudget://a/doc://index", "page://3", "toolbudget://a/page://3"):
            for request in (client.read_resource, client.subscribe_resource):
                with pytest.raises(MCPError, match="not found"):
                    await request(uri)
        for name in ("review", "a/review", "b/review"):
            with pytest.raises(MCPError, match="no prompt"):
                await client.get_prompt(name)
            with pytest.raises(MCPError, match="no prompt"):
                await client.complete(PromptReference(name=name), {"name": "x", "value": ""})
        assert await listed(client) == ["only_a", "a://own"]
    async with (gateway := Gateway(servers.config, exclude=exclude, list_all="lossless")).running():
        await gateway.settle()
        assert gateway.mistakes() == []


async def test_a_completion_names_no_resource_that_is_filtered_out(servers):
    async with servers.add_library("secret").client(exclude=["page://sec*"]) as client:
        reference = ResourceTemplateReference(uri="page://{number}")
        completed = await client.complete(reference, {"name": "number", "value": ""})
        assert completed.completion.values == ["page://{number}"]


@pytest.mark.parametrize(("exclude", "is_readable"), [("b/crash", True), ("server:b", True), ("pages", False)])
async def test_a_list_that_cannot_be_read_matters_only_to_a_filter_for_its_server(servers, exclude, is_readable):
    async with servers.add_library("a", "older", "careless").add_library("b").client(exclude=[exclude]) as client:
        assert ("a://own" in await listed(client)) == is_readable


async def test_entries_are_mended_for_strict_clients(servers):
    async with (gateway := Gateway(servers.add_library("a", "older", "careless").config, list_all="none")).running():
        index, own = (await Resources(gateway).entries("resources/list"))["resources"]
    assert index == {"name": "index", "uri": "doc://index", "size": 7, "annotations": {}}
    assert (own["x-own"], own["annotations"]) == (1, {"lastModified": "2026-01-05T08:00:00+01:00", "x-team": "a"})


def test_a_completed_value_is_filtered_with_and_without_escapes():
    assert expansions("db://rows{?table,limit}", {"table": "my pay"}) == {
        "db://rows?table=my%20pay",
        "db://rows?table=my pay",
    }


def test_a_uri_belongs_to_the_template_with_its_own_shape():
    table, row, anything = "db://{table}", "db://{table}/{id}", "db://{+path}"
    assert closest("db://users/7", [table, row]) == [row] and closest("db://users", [table, row]) == [table]
    assert closest("db://users/7", [table]) == [table] and closest("db://users/7", [row, anything]) == [row, anything]


async def test_a_server_that_never_lists_holds_up_the_others_once(servers):
    servers.add_library("a").add_library("b", "older", "mute")
    async with servers.client(timing=Timing(wait=1.5)) as client:
        await call(client, "a/state")
        assert [one.name for one in (await client.list_prompts()).prompts] == ["review", "only_a"]
        with anyio.fail_after(1.4):
            assert len((await client.list_prompts()).prompts) == 2
        assert await read(client, "a://own") == "a a://own"


@pytest.mark.parametrize("exclude", [[], ["a/crash"]])
async def test_a_prompt_or_resource_does_not_wait_for_servers_that_hang(servers, exclude):
    servers.add_library("a").add_library("b", "older", "mute")
    servers.add_entry("c", {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]})
    async with servers.client(timing=Timing(wait=600, start=600), exclude=exclude) as client:
        with anyio.fail_after(60):
            assert (await prompt(client, "only_a"), await read(client, "a://own")) == ("a only_a", "a a://own")


async def test_a_server_that_is_renamed_keeps_its_uris(servers):
    async with servers.add_library("a").client() as client:
        await listed(client)
        servers.add_entry("c", servers.entries.pop("a"))
        with anyio.fail_after(20):
            while (await call(client, "c/state")).is_error:
                await anyio.sleep(0.05)
        assert await read(client, "a://own") == "a a://own"


async def test_a_uri_of_a_server_that_is_gone_or_down_goes_to_no_other(servers):
    async with servers.add_library("a").add_library("b").client() as client:
        await listed(client)
        await call(client, "a/link", {"uri": "note://1"})
        down = "server a is unavailable"
        for entry, sign, cause in (({"disabled": True}, "no tool", "not found"), ({}, down, down)):
            servers.add_entry("a", {"command": str(servers.folder / "missing")} | entry)
            with anyio.fail_after(20):
                while sign not in str(await call(client, "a/state")):
                    await anyio.sleep(0.05)
            for uri in ("a://own", "note://1"):
                with pytest.raises(MCPError, match=cause):
                    await read(client, uri)
        with pytest.raises(MCPError, match=r"no prompt is named .*server a is unavailable"):
            await prompt(client, "a/only_a")


@every_era
async def test_questions_reach_the_user_and_thinking_is_no_timeout(servers, era, server):
    user = User(pause=0.7)
    async with servers.add_library("a", server).client(era, user, timing=Timing(call=0.6)) as client:
        assert value(await call(client, "a/ask", {"for": "form"})) == ACCEPTED
        assert value(await call(client, "a/ask", {"for": "roots"})) == {"roots": [{"uri": "file:///project"}]}
        assert value(await call(client, "a/state"))["capabilities"].keys() == {"elicitation", "roots", "sampling"}


@pytest.mark.parametrize("era", ERAS)
async def test_thinking_is_no_timeout_for_any_call_that_may_have_asked(servers, era):
    async with servers.add_library("a").client(era, User(pause=2), timing=Timing(call=1.5)) as client:
        asking = asyncio.create_task(call(client, "a/ask", {"after": "hold"}))
        await state_becomes(client, "a", "delayed", 1)
        holding = asyncio.create_task(call(client, "a/hold"))
        assert value(await asking) == ACCEPTED
        await holding


@pytest.mark.parametrize("era", ERAS)
async def test_a_client_is_not_asked_what_it_cannot_answer(servers, era):
    async with servers.add_library("a").client(era) as client:
        assert value(await call(client, "a/state"))["capabilities"] == {}
        assert "does not support elicitation" in value(await call(client, "a/ask", {"for": "form"}))["message"]


async def test_an_open_question_belongs_to_one_request_and_is_answered_once(servers):
    asking = {"name": "a/ask", "arguments": {"for": "form"}}
    async with servers.add_library("a").client("2026-07-28", User()) as client:
        await call(client, "a/state")
        first = await client.session.call_tool("call_tool", asking, allow_input_required=True)
        with pytest.raises(MCPError, match="another request"):
            await call(client, "a/state", request_state=first.request_state)
        assert value(await client.call_tool("call_tool", asking, request_state=first.request_state)) == ACCEPTED
        with pytest.raises(MCPError, match="expired"):
            await client.call_tool("call_tool", asking, request_state=first.request_state)


@pytest.mark.parametrize("era", ERAS)
async def test_a_server_that_asks_for_roots_at_its_start_gets_them(servers, era):
    async with servers.add_library("a").client(era, user := User()) as client:
        await state_becomes(client, "a", "roots", [{"uri": "file:///project"}])
        if era == "legacy":
            user.root = "file:///other"
            await client.send_roots_list_changed()
            await state_becomes(client, "a", "roots", [{"uri": "file:///other"}])


async def test_a_root_that_mcp_does_not_allow_costs_no_other(servers):
    async def with_a_remote_root(method, params):
        return {"roots": [{"uri": "vscode-remote://box/work"}, {"uri": "file:///project"}]}

    with patch("toolbudget.gateway.relay.Relay.answer", staticmethod(with_a_remote_root)):
        async with servers.add_library("a").client("legacy", User()) as client:
            await state_becomes(client, "a", "roots", [{"uri": "file:///project"}])


@every_era
async def test_subscriptions_outlive_a_restart_and_lists_are_announced(servers, era, server):
    uri = "toolbudget://a/doc://index"
    async with servers.add_library("a", server).add_library("b").client(era, user := User()) as client:
        async with updates(client, uri):
            await call(client, "a/crash")
            await state_becomes(client, "a", "followed", ["doc://index"])
            await call(client, "a/touch", {"uri": "doc://index"})
            await call(client, "a/grow")
            await eventually(lambda: user.updated == [uri] and "notifications/prompts/list_changed" in user.heard)
            assert "new" in await listed(client)
        await state_becomes(client, "a", "followed", [])


@every_era
async def test_logs_name_their_server_and_keep_to_the_level(servers, era, server):
    async with servers.add_library("a", server).client(era, user := User(log_level="warning")) as client:
        if era == "legacy":
            await client.set_logging_level("warning")
        assert value(await call(client, "a/log")).get("level") == ("warning" if server == "older" else None)
        await eventually(lambda: user.logs)
    assert [(log.level, log.logger, log.data) for log in user.logs] == [("error", "a/db", None)]


async def test_instructions_come_with_a_servers_first_match(servers):
    async with servers.add_library("a").add("other").client() as client:
        assert "Ask a" not in str(client.instructions) + str(await client.list_tools())
        assert (await find(client, "library link"))["server_instructions"] == {"a": "Ask a first."}
        assert "server_instructions" not in await find(client, "library link")
        assert "Ask a first." in str(value(await client.call_tool("find_tools", {"list_service": "a"})))


async def test_instructions_come_with_a_pinned_tools_first_result(servers):
    async with servers.add_library("a").client("2026-07-28", User(), pinned=["a/ask"]) as client:
        await client.list_tools()
        first, second = [await client.call_tool("ask", {"for": "form"}) for _ in range(2)]
        assert value(first) == ACCEPTED and first.content[:1] == second.content
        assert json.loads(first.content[1].text) == {"server_instructions": {"a": "Ask a first."}}
        assert "server_instructions" not in await find(client, "library link")


async def test_a_server_whose_tools_are_all_filtered_out_gives_no_instructions(servers):
    async with servers.add_library("a").add_library("b").client(list_all="none", include=("*a/ask",)) as client:
        assert client.instructions == "# a\n\nAsk a first."


async def test_every_tool_can_be_listed_trimmed(servers):
    schema = {"type": "object", "title": "Arguments", "properties": {"count": {"type": "integer", "title": "Count"}}}
    servers.add_library("a").add_library("b").add_catalog("c", [{"name": "find_tools", "inputSchema": schema}])
    async with servers.client(list_all="concise", exclude=("crash",)) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert client.instructions == "# a\n\nAsk a first.\n\n# b\n\nAsk b first."
        assert len(tools) == 15 and "title" not in json.dumps(tools["find_tools"].input_schema)
        assert value(await client.call_tool("find_tools", {"count": 1})) == {"count": 1}
        assert value(await client.call_tool("b__state", {}))["followed"] == []
        for name in ("a__crash", "call_tool"):
            assert "no tool is named" in error(await client.call_tool(name, {"name": "a/crash"}))


@contextmanager
def shared(servers):
    port = free_port()
    with subprocess.Popen([*GATEWAY, "--config", servers.config, "--list-all", "--port", str(port)]) as process:
        try:
            wait_for(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.terminate()


async def test_clients_on_http_get_only_their_own_questions_and_updates(servers):
    one, other = User(), User()
    with shared(servers.add_library("a")) as url:
        async with Client(url, mode="legacy", **one.callbacks) as first, Client(url, **other.callbacks) as second:
            for client in (first, second):
                assert value(await client.call_tool("ask", {"for": "form"})) == ACCEPTED
            assert one.asked == other.asked == ["Who?"]
            assert "no roots" in value(await first.call_tool("ask", {"for": "roots"}))["message"]
            async with updates(first, "doc://index"):
                async with updates(second, "doc://index"):
                    pass
                await second.call_tool("touch", {"uri": "doc://index"})
                await eventually(lambda: one.updated)
            async with anyio.create_task_group() as group:
                group.start_soon(second.call_tool, "hold", {})
                with anyio.fail_after(20):
                    while (answer := value(await first.call_tool("ask", {"for": "form"}))) == ACCEPTED:
                        pass
                group.cancel_scope.cancel()
    assert "cannot tell which" in answer["message"] and other.asked == ["Who?"] and not other.updated


async def test_an_open_question_does_not_hand_its_servers_messages_to_another_client(servers):
    thinking, other = User(pause=60), User()
    with shared(servers.add_library("a")) as url:
        async with (
            Client(url, mode="legacy", **thinking.callbacks) as first,
            Client(url, mode="legacy", **other.callbacks) as second,
            anyio.create_task_group() as group,
        ):
            group.start_soon(first.call_tool, "ask", {"for": "form"})
            await eventually(lambda: thinking.asked)
            await second.call_tool("log", {})
            assert "cannot tell which" in str(value(await second.call_tool("ask", {"for": "form"})))
            group.cancel_scope.cancel()
    assert not other.asked and not other.logs and not thinking.logs


async def test_subscriptions_end_with_their_http_session(servers):
    with shared(servers.add_library("a")) as url:
        async with Client(url, mode="legacy") as staying:
            await staying.subscribe_resource("a://own")
            async with Client(url, mode="legacy") as leaving:
                for uri in ("a://own", "doc://index"):
                    await leaving.subscribe_resource(uri)
            with anyio.fail_after(5):
                while value(await staying.call_tool("state", {}))["followed"] != ["a://own"]:
                    await anyio.sleep(0.02)
