import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest

from tests.gateway.support import call, error, value
from toolbudget.errors import LoadError
from toolbudget.sources.mcp_servers import list_live_tools

pytestmark = pytest.mark.anyio
TOKEN = {"Authorization": "Bearer sesame"}


@contextmanager
def remote(port=0):
    command = [sys.executable, Path(__file__).with_name("sdk_server.py"), str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline()), process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    with remote() as (port, _):
        yield f"http://127.0.0.1:{port}"


@pytest.mark.parametrize(("path", "protocol"), [("mcp", "2026-07-28"), ("older", "2025-11-25"), ("sse", "2025-11-25")])
async def test_large_results_progress_and_cancellation_over_http(servers, url, path, protocol):
    seen = []

    async def record(*report):
        seen.append(report)

    async def give_up(*_):
        scope.cancel()

    async with servers.add_entry("r", {"url": f"{url}/{path}", "headers": TOKEN}).client("2026-07-28") as client:
        result = await call(client, "r/fill", {"size": 2_000_000}, progress_callback=record)
        assert result.structured_content == {"result": "x" * 2_000_000}
        assert seen == [(1, 2, "half")]
        before = value(await call(client, "r/state"))
        assert before["protocol"] == protocol
        with anyio.CancelScope() as scope:
            await call(client, "r/hold", progress_callback=give_up)
        with anyio.fail_after(20):
            while value(await call(client, "r/state"))["cancelled"] == before["cancelled"]:
                await anyio.sleep(0.05)


@pytest.mark.parametrize("path", ["mcp", "older"])
async def test_calls_name_their_protocol_and_keep_their_connection(servers, url, path):
    states = []
    async with servers.add_entry("r", {"url": f"{url}/{path}", "headers": TOKEN}).client("2026-07-28") as client:
        for _ in range(12):
            await call(client, "r/fill", {"size": 1})  # its progress makes the answer a stream
            states.append(value(await call(client, "r/state")))
    assert all(state["protocol_header"] == state["protocol"] for state in states)
    assert len({state["client_port"] for state in states}) <= 6  # a call may overtake the end of the last one's stream


@pytest.mark.parametrize(("era", "protocol"), [("legacy", "2025-11-25"), ("2026-07-28", "2026-07-28")])
async def test_a_server_that_has_both_protocols_gets_the_clients(servers, url, era, protocol):
    servers.add_entry("local", {"command": sys.executable, "args": [str(Path(__file__).with_name("sdk_server.py"))]})
    async with servers.add_entry("remote", {"url": f"{url}/mcp", "headers": TOKEN}).client(era) as client:
        for name in servers.entries:
            assert value(await call(client, f"{name}/state"))["protocol"] == protocol


async def test_half_an_emoji_fails_only_its_own_call(servers, url):
    async with servers.add_entry("r", {"url": f"{url}/older", "headers": TOKEN}).client() as client:
        for arguments in (r'{"a": "cut \ud83d"}', r'{"\ud83d": 1}'):
            assert "half of a surrogate pair" in error(await call(client, "r/state", arguments))
        assert value(await call(client, "r/state", r'{"a": "\ud83d\ude00"}'))


async def test_a_refusal_is_named_without_the_secret(servers, url):
    async with servers.add_entry("r", {"url": f"{url}/mcp?key=hunter2"}).client() as client:
        message = error(await call(client, "r/state"))
    assert "HTTP 401" in message and "hunter2" not in message


def test_a_message_refused_over_sse_ends_the_connection_and_logs_no_url(url, caplog):
    # The key opens the stream, and the address for messages comes without it.
    with pytest.raises(LoadError, match="HTTP 401"):
        list_live_tools(f"{url}/sse?key=sesame", timeout=20)
    assert url not in caplog.text


def test_tools_are_listed_from_a_url(url):
    assert [tool.id for tool in list_live_tools(f"{url}/mcp?key=sesame")] == [
        "remote/fill",
        "remote/hold",
        "remote/state",
    ]
    with pytest.raises(LoadError, match=r"server '127.0.0.1:\d+': it answered HTTP 404$"):
        list_live_tools(f"{url}/wrong?key=sesame")


async def test_a_remote_server_that_goes_away_is_connected_again(servers):
    with remote() as (port, process):

        async def kill(*_):
            process.kill()

        for path in ("mcp", "older", "sse"):
            servers.add_entry(path, {"url": f"http://127.0.0.1:{port}/{path}", "headers": TOKEN})
        async with servers.client() as client:
            await call(client, "older/state"), await call(client, "sse/state")
            assert "not retried" in error(await call(client, "mcp/hold", progress_callback=kill))
            for path in servers.entries:
                assert f"server {path}" in error(await call(client, f"{path}/state"))
            with remote(port):
                for path in servers.entries:
                    assert value(await call(client, f"{path}/state"))["cancelled"] == 0
