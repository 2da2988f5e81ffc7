import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.gateway.support import ERAS, GATEWAY, call, eventually, is_running, value

pytestmark = pytest.mark.anyio
HELLO = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


@contextmanager
def gateway(servers, *options, **env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*GATEWAY, "--config", servers.config, *options]
    with subprocess.Popen(command, **pipes, env=os.environ | env, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(process, method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())["result"]


@pytest.mark.parametrize("ending", ["end of input", signal.SIGTERM, signal.SIGKILL])
async def test_no_child_outlives_the_gateway(servers, ending):
    with gateway(servers.add("up", "stubborn").add("starting", "stubborn", "delay=60")) as process:
        assert ask(process, "initialize", **HELLO)["protocolVersion"] == "2025-03-26"
        process.stdin.write("\nnot json\n")
        process.stdin.flush()
        await eventually(lambda: servers.pids("up") and servers.pids("starting"))
        pids = servers.pids("up") + servers.pids("starting")
        assert len(pids) == 4 and all(map(is_running, pids))
        process.stdin.close() if ending == "end of input" else process.send_signal(ending)
        assert process.wait(20) == (-ending if ending == signal.SIGKILL else 0)
        await eventually(lambda: not any(map(is_running, pids)), 10)
        assert "Traceback" not in process.stderr.read()


async def progress_precedes_an_error(client):
    seen = []

    async def on_progress(step, *_):
        seen.append(step)

    with pytest.raises(MCPError, match="stuck"):
        await call(
            client, "s/work", {"steps": 40, "error": {"code": 5, "message": "stuck"}}, progress_callback=on_progress
        )
    await eventually(lambda: len(seen) == 40)


async def test_over_http_with_a_token(servers):
    with gateway(servers.add("s"), "--port", "0", TOOLBUDGET_GATEWAY_TOKEN="sesame") as process:
        url = next(line for line in process.stderr if "listening on" in line).split()[-1]
        async with httpx2.AsyncClient(headers={"Authorization": "Bearer sesame"}, timeout=30) as http:
            assert (await http.post(url, json={}, headers={"Authorization": "Bearer no"})).status_code == 401
            for era in ERAS:
                async with Client(streamable_http_client(url, http_client=http), mode=era) as client:
                    assert len((await client.list_tools()).tools) == 3
                    await progress_precedes_an_error(client)
                    assert "sesame" not in value(await call(client, "s/environment"))["env"].values()
        process.terminate()
        process.wait(20)
        assert len(servers.pids("s")) == 1 and not is_running(servers.pids("s")[0])


def test_over_http_a_web_page_is_refused(servers):
    with gateway(servers.add("s"), "--port", "0") as process:
        url = next(line for line in process.stderr if "listening on" in line).split()[-1]
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
        for origin, status in (("http://localhost:3000", 200), ("https://example.com", 403)):
            assert httpx2.post(url, json=hello, headers={"Origin": origin}, timeout=30).status_code == status


def test_an_open_address_needs_a_token(servers, cli, monkeypatch):
    monkeypatch.delenv("TOOLBUDGET_GATEWAY_TOKEN", raising=False)
    monkeypatch.delattr("socket.create_server")
    code, _, err = cli("gateway", "--config", servers.add("s").config, "--host", "0.0.0.0", "--port", "0")
    assert code == 2 and "TOOLBUDGET_GATEWAY_TOKEN" in err


def test_check_reports_each_server_and_skips_the_gateways_own_entry(servers, cli):
    servers.add("good").add_entry(
        "self", {"command": "uvx", "args": ["toolbudget", "gateway", "-c", str(servers.config)]}
    )
    assert cli("gateway", "--config", servers.config, "--check")[:2] == (0, "good  8 tools, 2 read-only\n")
    servers.add_entry("bad", {"command": sys.executable, "args": ["-c", "exit('no key')"]})
    code, out, _ = cli("gateway", "--config", servers.config, "--check", "--exclude", "crsh", "--pin", "ecco")
    assert code == 1
    assert out.splitlines()[1:] == [
        "bad   down: it exited with code 1: no key",
        "cannot pin ecco: no tool is named 'ecco'",
        "the filter 'crsh' matches no tool",
    ]


def test_a_tool_that_only_an_app_may_call_is_left_out_and_named(servers, cli):
    seen_by = {"show_cart": ["model", "app"], "confirm": ["app"]}
    tools = [{"name": name, "inputSchema": {}, "_meta": {"ui": {"visibility": who}}} for name, who in seen_by.items()]
    code, out, _ = cli("gateway", "--config", servers.add_catalog("shop", tools).config, "--check")
    assert code == 0 and out.splitlines() == [
        "shop  1 tool, 0 read-only",
        "      left out: confirm, which only an MCP App may call",
    ]


def test_a_gateway_will_not_start_inside_itself(servers, cli, monkeypatch):
    monkeypatch.setenv("TOOLBUDGET_GATEWAY_SERVING", str(servers.add("s").config.resolve()))
    code, _, err = cli("gateway", "--config", servers.config, "--check")
    assert code == 2 and "starts a gateway on itself" in err


def test_the_handshake_does_not_wait_for_the_router_to_be_imported():
    check = "import sys, toolbudget.cli.gateway; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
