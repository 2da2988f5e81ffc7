import json
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
from mcp import Client

from toolbudget.gateway.core import Gateway
from toolbudget.gateway.protocol import GatewayServer

GATEWAY = [sys.executable, "-m", "toolbudget", "gateway"]
ERAS = ["legacy", "2026-07-28"]


class Servers:
    """A config file of scripted servers, and what each of them has received."""

    def __init__(self, folder):
        self.folder, self.config, self.entries = folder, folder / "mcp.json", {}

    def add(self, name, *options, **entry):
        script = Path(__file__).with_name("scripted_server.py")
        arguments = ["-S", str(script), str(self._log(name)), *options]
        return self.add_entry(name, {"command": sys.executable, "args": arguments, **entry})

    def add_catalog(self, name, tools, *options):
        path = self.folder / f"{name}.tools"
        path.write_text(json.dumps({"tools": tools}))
        return self.add(name, f"catalog={path}", *options)

    def add_entry(self, name, entry):
        self.entries[name] = entry
        self.config.write_text(json.dumps({"mcpServers": self.entries}))
        return self

    def received(self, name, method):
        lines = self._log(name).read_text().split("\n")[:-1] if self._log(name).exists() else []
        return [message for message in map(json.loads, lines) if message.get("method") == method]

    def pids(self, name):
        return [pid for start in self.received(name, "start") for pid in start["pids"]]

    @asynccontextmanager
    async def client(self, era="legacy", message_handler=None, middleware=None, **options):
        server = GatewayServer(Gateway(self.config, **options))
        async with Client(server, mode=era, message_handler=message_handler, middleware=middleware) as client:
            yield client

    def _log(self, name):
        return self.folder / f"{name.replace('/', '_')}.log"


async def call(client, name, arguments=None, via="call_tool", **options):
    return await client.call_tool(via, {"name": name, "arguments": arguments or {}}, **options)


async def find(client, *queries):
    result = await client.call_tool("find_tools", {"queries": list(queries)})
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


def names(found):
    return [tool["name"] for tool in found["tools"]]


def value(result):
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


def error(result):
    assert result.is_error, result.content
    return result.content[0].text


async def eventually(is_true, seconds=20):
    with anyio.fail_after(seconds):
        while not is_true():
            await anyio.sleep(0.02)


def is_running(pid):
    """A zombie has ended, and in a container nothing may ever collect it."""
    if (stat := Path(f"/proc/{pid}/stat")).parent.parent.exists():
        try:
            return stat.read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing) and not os.environ.get("CI"), reason=f"needs {', '.join(missing)}")
