"""What the gateway adds to a call, and how soon it answers, in front of a folder of MCP catalogs.

python -m benchmarks.gateway FOLDER [COPIES]

Each catalog is served by its own scripted server. COPIES repeats every tool under new names. Linux only.
"""

import atexit
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from http.client import HTTPConnection
from pathlib import Path

from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY

from tests.gateway import support
from tests.gateway.support import GATEWAY, Servers
from toolbudget import load_tools
from toolbudget.formats.mcp import MCP
from toolbudget.formats.write import write_entry
from toolbudget.tokens.counter import counter_for

CALLS = 2_000
PHRASES = ["create a pull request", "list the channels", "take a screenshot", "run a SQL query", "read a file"]


class Peer:
    """A client that does as little as it can, so that the time is the other side's."""

    def __init__(self, command):
        self.started = time.perf_counter()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        hello = {"name": "benchmark", "version": "1"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=hello)

    def ask(self, method, **params):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode())
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        while not (line := self.process.stdout.readline()).startswith(b"{"):
            assert line, "it exited"
        result = json.loads(line)["result"]
        assert not result.get("isError"), result
        return result

    def time(self, name, arguments):
        start = time.perf_counter()
        self.ask("tools/call", name=name, arguments=arguments)
        return (time.perf_counter() - start) * 1000

    def cpu_ms(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(") ")[2].split()
        return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")

    def memory_mb(self):
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


class HttpPeer(Peer):
    """The same over streamable HTTP, on the 2026-07-28 protocol. `command` prints its URL or port."""

    def __init__(self, command):
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        ports = (re.search(r"(?:^|:)(\d+)(?:/mcp)?$", line) for line in self.process.stdout)
        atexit.register(self.process.terminate)
        self.port = int(next(filter(None, ports))[1])
        self.connection = HTTPConnection("127.0.0.1", self.port)

    def ask(self, method, **params):
        meta = {PROTOCOL_VERSION_META_KEY: "2026-07-28", CLIENT_CAPABILITIES_META_KEY: {}}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}})
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": params["name"]}
        headers |= {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        self.connection.request("POST", "/mcp?key=sesame", body.encode(), headers)
        answer = self.connection.getresponse().read()
        assert b'"result"' in answer and b'"isError":true' not in answer, answer


def percentiles(times):
    return statistics.median(times), statistics.quantiles(times, n=20)[-1]


def compare(label, gateway, direct, tool, arguments, count):
    before, wrapped = gateway.cpu_ms(), {"name": f"s/{tool}", "arguments": arguments}
    pairs = [(gateway.time("call_tool", wrapped), direct.time(tool, arguments)) for _ in range(count)]
    median, p95 = percentiles([through - alone for through, alone in pairs])
    cpu = (gateway.cpu_ms() - before) / count
    print(f"{label:<24}{median:.2f} ms median, {p95:.2f} ms p95, {cpu:.2f} ms of CPU")


def measure_http(folder):
    local = Servers(folder).add("s", "quiet")
    gateway = HttpPeer([*GATEWAY, "--config", local.config, "--port", "0"])
    gateway.time("find_tools", {"queries": PHRASES[:1]})
    compare("added, client on HTTP", gateway, local_peer(local), "echo", {}, CALLS // 4)
    gateway.process.terminate()
    remote = HttpPeer([sys.executable, Path(support.__file__).with_name("sdk_server.py"), "0"])
    config = Servers(folder).add_entry("s", {"url": f"http://127.0.0.1:{remote.port}/mcp?key=sesame"}).config
    gateway = Peer([*GATEWAY, "--config", config])
    gateway.time("find_tools", {"queries": PHRASES[:1]})
    compare("added, server on HTTP", gateway, remote, "state", {}, CALLS // 4)
    gateway.process.communicate()
    remote.process.terminate()


def local_peer(servers):
    return Peer([servers.entries["s"]["command"], *servers.entries["s"]["args"]])


def measure(servers, tools):
    gateway = Peer([*GATEWAY, "--config", servers.config])
    listed = gateway.ask("tools/list")["tools"]
    print(f"launch to tool list     {time.perf_counter() - gateway.started:.2f} s")
    while "missing_servers" in str(gateway.ask("tools/call", name="find_tools", arguments={"queries": PHRASES[:1]})):
        pass
    print(f"launch to full search   {time.perf_counter() - gateway.started:.2f} s")
    counter = counter_for("gpt-4.1")
    print(f"tokens listed           {sum(map(counter.tool, load_tools(listed))):,}", end="")
    print(f", in place of {sum(map(counter.tool, tools)):,}")
    searches = [gateway.time("find_tools", {"queries": [f"{phrase} {at}"]}) for at in range(20) for phrase in PHRASES]
    print("search                  {:.1f} ms median, {:.1f} ms p95".format(*percentiles(searches)))
    direct = local_peer(servers)
    for label, size, count in (("small", 10, CALLS), ("100 kB", 100_000, CALLS // 10), ("1 MB", 10**6, CALLS // 50)):
        compare(f"added to a {label} call", gateway, direct, "echo", {"count": 1, "text": "x" * size}, count)
    print(f"memory                  {gateway.memory_mb():.0f} MB")
    for peer in (gateway, direct):
        peer.process.communicate()


def main(folder, copies="1"):
    tools, catalogs = load_tools(folder) * int(copies), defaultdict(list)
    for at, tool in enumerate(tools):
        copy = at // (len(tools) // int(copies))
        catalogs[tool.server].append(write_entry(tool, MCP) | {"name": tool.name + "_" * copy})
    with tempfile.TemporaryDirectory() as scratch:
        servers = Servers(Path(scratch)).add("s", "quiet")
        for name, entries in catalogs.items():
            servers.add_catalog(name, entries, "page=100")
        print(f"{len(tools):,} tools on {len(catalogs)} servers")
        measure(servers, tools)
        measure_http(Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
