import json
import threading
from unittest.mock import ANY

import anyio
import pytest
from mcp_types import ToolListChangedNotification

from tests.gateway.support import ERAS, call, error, eventually, find, names, value
from toolbudget.catalog import Catalog, Filter
from toolbudget.errors import EncoderError, InputError
from toolbudget.gateway.backend import Timing
from toolbudget.gateway.core import Gateway
from toolbudget.gateway.surface import describe_found
from toolbudget.gateway.tool_names import ToolNames
from toolbudget.selection.prepared_catalog import PreparedCatalog
from toolbudget.selection.result import Found
from toolbudget.sources.mcp_config import ServerEntry
from toolbudget.tool import Tool

pytestmark = pytest.mark.anyio
FIXED = ["find_tools", "call_read_tool", "call_tool"]
FORECAST = {"name": "get_forecast", "description": "Get the weather forecast for a city.", "inputSchema": {}}


@pytest.fixture
def office(servers, examples):
    for name in ("calendar", "billing", "files"):
        servers.add(name, f"catalog={examples / name}.json")
    return servers


async def listed(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


@pytest.mark.parametrize("era", ERAS)
async def test_the_list_is_fixed_and_needs_no_server(servers, era):
    async with servers.add("slow", "delay=60").add("other").client(era) as client:
        tools = await listed(client)
        await call(client, "other/echo")
        assert await listed(client) == tools
    assert list(tools) == FIXED
    assert "other, slow" in tools["find_tools"].description
    assert [tool.annotations.read_only_hint for tool in tools.values()] == [True, True, False]
    assert tools["call_tool"].annotations.destructive_hint is True


async def test_the_search_names_the_tools_that_the_last_run_saw(office):
    async def description(**options):
        async with office.client(**options) as client:
            before = await listed(client)
            await find(client, "refund a payment")
            assert await listed(client) == before
        return before["find_tools"].description

    await description()
    assert "billing: " in (named := await description()) and "refund_payment" in named
    assert "refund_payment" not in await description(exclude=("refund_payment",))


async def test_a_servers_tools_can_be_listed_in_pages(servers):
    tools = [
        {"name": f"zx{at:02}", "description": "Post a COB adjustment. " * 9, "inputSchema": {}} for at in range(50)
    ]
    async with servers.add_catalog("claims", tools).add("other").client(exclude=("zx07",)) as client:
        pages = [await client.call_tool("find_tools", {"list_service": "claims", "page": at}) for at in (1, 2, 3)]
    first, second, third = (value(page)["note"].splitlines() for page in pages)
    assert first[0].startswith("Page 1 of 2") and third == ["The last page is 2."]
    assert [line[:11] for line in first[1:] + second[1:]] == [f"claims/zx{at:02}" for at in range(50) if at != 7]


async def test_a_match_comes_with_the_tools_that_it_needs_first(servers):
    tools = [{"name": f"gauge_{at}", "description": "Read a gauge.", "inputSchema": {}} for at in range(9)]
    tools += ({"name": name, "inputSchema": {}} for name in ("mpi_xref", "hidden_xref", "delete_everything"))
    tools.append(FORECAST | {"preceded_by": ["mpi_xref", "hidden_xref", "delete_everything"]})
    async with servers.add_catalog("s", tools).client(exclude=("hidden_*",)) as client:
        found = await find(client, "weather forecast")
    assert found["tools"][0]["often_needs_first"] == ["s/mpi_xref"]
    assert "s/mpi_xref" in names(found) and "hidden_xref" not in json.dumps(found)


async def test_a_search_waits_for_the_servers_and_says_how_to_call_each_tool(office):
    async with office.client(exclude=("files/delete_*",)) as client:
        found = await find(client, "refund a payment", "read a text file")
        assert "files/delete_file" not in names(await find(client, "files/delete_file", "delete a file"))
    first = {tool["name"]: tool for tool in found["tools"][:2]}
    assert first["billing/refund_payment"]["call_with"] == "call_tool"
    assert first["files/read_file"]["call_with"] == "call_read_tool"
    assert first["files/read_file"]["inputSchema"]["required"] == ["path"]
    assert "missing_servers" not in found


async def test_a_search_names_the_servers_that_are_missing(office):
    office.add("slow", "delay=60").add_entry("typo", {"command": "no-such-program"}).add_entry("odd", {"args": []})
    async with office.client(timing=Timing(wait=1.5)) as client:
        found = await find(client, "cancel a calendar event")
        assert "still starting" in error(await call(client, "slow/echo"))
        assert "no-such-program" in error(await call(client, "typo/anything"))
    assert names(found)[0] == "calendar/cancel_event"
    assert found["missing_servers"].keys() == {"slow", "typo", "odd"}
    assert 'needs a "command"' in found["missing_servers"]["odd"]


@pytest.mark.parametrize("server", ["older", "modern"])
async def test_list_changes_are_followed(servers, server):
    async with servers.add("s", server).client() as client:
        assert "s/get_forecast" not in names(await find(client, "weather forecast"))
        await call(client, "s/relist", {"add": [FORECAST], "remove": "echo"})
        assert names(await find(client, "weather forecast"))[0] == "s/get_forecast"
        assert value(await call(client, "s/get_forecast")) == {}
        assert "no tool is named" in error(await call(client, "s/echo"))


async def test_a_change_that_python_takes_for_equal_is_followed(servers):
    async with servers.add("s").client(pinned=["get_forecast"]) as client:
        for default in (1, True):
            tool = FORECAST | {"inputSchema": {"type": "object", "properties": {"hourly": {"default": default}}}}
            await call(client, "s/relist", {"add": [tool], "remove": "get_forecast"})
            await find(client, "weather forecast")
            schema = (await listed(client))["get_forecast"].input_schema
            assert type(schema["properties"]["hourly"]["default"]) is type(default)


async def test_a_tool_that_stops_being_read_only_is_refused_at_once(servers):
    async with servers.add("s").client() as client:
        await call(client, "s/relist", {"add": [{"name": "echo"}], "remove": "echo"})
        assert "not known to be read-only" in error(await call(client, "s/echo", via="call_read_tool"))


async def test_a_server_that_announces_changes_without_end_is_not_asked_without_end(servers):
    async with servers.add("s", "chatty", "page=100").client() as client:
        await call(client, "s/echo")
        await anyio.sleep(0.5)
    assert len(servers.received("s", "tools/list")) < 10


async def test_without_the_model_a_search_goes_by_words_until_it_can_be_loaded(office, monkeypatch):
    def refuse(*_, **__):
        raise EncoderError("the model cannot be downloaded")

    with monkeypatch.context() as patch:
        patch.setattr("toolbudget.router.Router", refuse)
        async with office.client(exclude=("list_invoices",)) as client:
            found = await find(client, "refunding payments", "read a file", "list invoices")
            assert names(found)[:2] == ["billing/refund_payment", "files/read_file"]
            assert "billing/list_invoices" not in names(found) and "cannot be downloaded" in found["warning"]
            assert value(await call(client, "files/read_file", {"path": "a"})) == {"path": "a"}
            patch.undo()
            with anyio.fail_after(60):
                while "warning" in (found := await find(client, "refund a payment")):
                    await anyio.sleep(0.05)
            assert names(found)[0] == "billing/refund_payment"


async def test_a_slow_first_download_does_not_leave_a_search_empty(office, monkeypatch):
    downloaded = threading.Event()
    monkeypatch.setattr("toolbudget.router.Router", lambda *_, **__: downloaded.wait(30))
    monkeypatch.setattr("toolbudget.gateway.core._INDEX_SECONDS", 0.05)
    async with office.client() as client:
        found = await find(client, "refund a payment")
    downloaded.set()
    assert names(found)[0] == "billing/refund_payment" and "still loading" in found["warning"]


async def test_pins_keep_their_annotations_and_are_listed_at_once_on_the_next_run(servers):
    pinned = ["a/echo", "b/echo", "a/work", "call_tool"]
    servers.add("a").add("b").add_catalog("c", [{"name": "call_tool", "outputSchema": 3}])
    async with servers.client(pinned=pinned) as client:
        await call(client, "c/call_tool"), await call(client, "a/echo"), await call(client, "b/echo")
        first = await listed(client)
        assert value(await client.call_tool("b__echo", {"count": 2})) == {"count": 2}
        assert "not of type" in error(await client.call_tool("b__echo", {"count": "2"}))
    assert list(first) == [*FIXED, "a__echo", "b__echo", "work", "c__call_tool"]
    assert first["a__echo"].annotations.read_only_hint is True
    async with servers.add("a", "delay=60").add("b", "delay=60").client(pinned=pinned) as client:
        # The search no longer names the tools, since the servers' commands changed.
        assert await listed(client) == first | {"find_tools": ANY}


async def test_an_older_client_is_told_when_a_pin_changes(servers):
    told = []

    async def on_message(message):
        told.append(isinstance(message, ToolListChangedNotification))

    async with servers.add("s").client(message_handler=on_message, pinned=["get_forecast"]) as client:
        assert client.server_capabilities.tools.list_changed
        assert list(await listed(client)) == FIXED
        await call(client, "s/relist", {"add": [FORECAST]})
        await eventually(lambda: any(told))
        assert "get_forecast" in await listed(client)


async def test_a_2026_client_is_told_when_a_pin_changes(servers):
    async with servers.add("s").client("2026-07-28", pinned=["get_forecast"]) as client:
        async with client.listen(tools_list_changed=True) as changes:
            await call(client, "s/relist", {"add": [FORECAST]})
            with anyio.fail_after(20):
                await anext(aiter(changes))
        assert "get_forecast" in await listed(client)


def test_a_pin_on_an_unknown_server_is_refused_at_the_start(servers):
    with pytest.raises(InputError, match="cannot pin gthub/x: the servers are github"):
        Gateway(servers.add("github").config, pinned=["gthub/x"])


def test_a_search_result_stays_small_and_names_what_it_leaves_out():
    tools = [Tool(f"tool{at}", "Long. " + "x" * 15_000, server="s") for at in range(5)]
    found = json.loads(describe_found(PreparedCatalog(Catalog(tools)), Found(tool.id for tool in tools)))
    assert names(found) == ["s/tool0", "s/tool1"]
    assert found["note"].endswith("s/tool2, s/tool3, s/tool4")


def test_names_are_forgotten_once_a_server_is_started_another_way(tmp_path):
    def names_for(*command):
        return ToolNames(tmp_path / "mcp.json", Filter(), [ServerEntry("files", command=command)])

    names_for("serve").update([Tool("delete_file", server="files")])
    assert [len(names_for("serve", *more).tools) for more in ((), ("--read-only",))] == [1, 0]
