import anyio
import pytest
from mcp_types import ToolListChangedNotification

from tests.gateway.support import User, call, error, eventually, find, is_running, names, updates, value
from toolbudget.gateway.backend import Timing

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")]


@pytest.fixture(autouse=True)
def look_often(monkeypatch):
    monkeypatch.setattr("toolbudget.gateway.reload.LOOK_SECONDS", 0.02)


async def test_an_edit_starts_restarts_and_stops_only_the_servers_that_it_concerns(servers):
    changes = []

    async def on_message(message):
        changes.extend([message] * isinstance(message, ToolListChangedNotification))

    async with servers.add("same").add("changed").add("gone").client(message_handler=on_message) as client:
        await client.list_tools()
        await find(client, "echo")
        del servers.entries["gone"]
        servers.add("changed", env={"LEVEL": "2"}).add("fresh")
        await eventually(lambda: changes)
        assert [len(servers.pids(name)) for name in ("same", "changed", "fresh")] == [1, 2, 1]
        assert not is_running(servers.pids("changed")[0])
        await eventually(lambda: not is_running(servers.pids("gone")[0]))
        assert "fresh/echo" in names(await find(client, "fresh echo"))
        assert "no tool is named" in error(await call(client, "gone/echo"))
        description = (await client.list_tools()).tools[0].description
        assert "fresh" in description and "gone" not in description


async def test_a_broken_file_changes_nothing_and_the_last_server_can_be_turned_off(servers, caplog):
    async with servers.add("a").client() as client:
        await find(client, "echo")
        for count, text in enumerate(('{"mcpServers": {', ""), 1):
            servers.config.write_text(text)
            await eventually(lambda count=count: caplog.text.count("stay as they were") == count)
        assert "a/echo" in names(await find(client, "echo"))
        servers.add("a", disabled=True)
        await eventually(lambda: not is_running(servers.pids("a")[0]))
        assert names(await find(client, "echo")) == []
        servers.add("a")
        await eventually(lambda: len(servers.pids("a")) == 2)
        assert "a/echo" in names(await find(client, "echo"))


@pytest.mark.parametrize("lists_itself", [False, True])
async def test_a_gateway_whose_servers_are_all_off_starts_and_waits_for_one(servers, cli, lists_itself):
    servers.add("a", disabled=True)
    if lists_itself:
        servers.add_entry("own", {"command": "toolbudget", "args": ["gateway", "--config", str(servers.config)]})
    assert (await anyio.to_thread.run_sync(cli, "gateway", "-c", servers.config, "--check"))[0] == 2
    async with servers.client() as client:
        assert len((await client.list_tools()).tools) == 3 and names(await find(client, "echo")) == []
        servers.add("a")
        await eventually(lambda: servers.pids("a"))
        assert "a/echo" in names(await find(client, "echo"))


async def test_a_call_outlasts_the_removal_of_its_server(servers):
    async with servers.add("a").add("b").client() as client, anyio.create_task_group() as group:

        async def remove():
            await eventually(lambda: servers.received("a", "tools/call"))
            servers.add("a", disabled=True)

        group.start_soon(remove)
        assert not (await call(client, "a/block", {"seconds": 0.5})).is_error
        assert "no tool is named" in error(await call(client, "a/echo"))
        await eventually(lambda: not is_running(servers.pids("a")[0]))


@pytest.mark.parametrize("asked", ["only_a", "a://own", "toolbudget://a/doc://index"])
async def test_prompts_and_resources_wait_for_a_server_that_an_edit_restarts(servers, caplog, asked):
    caplog.set_level("INFO")
    servers.add_library("a").add_library("b")
    async with servers.client(list_all="none", exclude=("crash",), timing=Timing(wait=2)) as client:
        await anyio.sleep(2 * (asked == "only_a"))  # past the wait at the gateway's start
        servers.add_library("a", "older", "slow")
        await eventually(lambda: "its entry changed" in caplog.text)
        if asked == "only_a":
            assert (await client.get_prompt(asked)).messages[0].content.text == "a only_a"
        else:
            assert (await client.read_resource(asked)).contents[0].text.startswith("a ")


async def test_a_subscription_follows_an_edit_and_can_end_while_its_server_is_off(servers):
    async def edit_until(is_listed):
        with anyio.fail_after(20):
            while ("a__state" in str(await client.list_tools())) != is_listed:
                await anyio.sleep(0.02)

    async with servers.add_library("a").add_library("b").client(user=User(), list_all="none") as client:
        await client.subscribe_resource("a://own")
        async with updates(client, "toolbudget://a/doc://index"):
            servers.add_entry("a", {"disabled": True})
            await edit_until(is_listed=False)
        servers.add_library("a")
        await edit_until(is_listed=True)
        assert value(await client.call_tool("a__state", {}))["followed"] == ["a://own"]
