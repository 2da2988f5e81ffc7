"""`toolbudget gateway` in front of a process for each server, as the MCP SDK's client sees it."""

import json
import logging
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from unittest.mock import patch

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.service.harness import free_port, is_listening, megabytes, wait_for
from benchmarks.speed.figures import FIRST_INDEX, FROM_CACHE, Figure, Timer, seconds
from benchmarks.speed.requests import Requests
from benchmarks.speed.workspace import Workspace
from tests.gateway import support
from tests.gateway.oauth_server import oauth_server
from tests.gateway.support import GATEWAY, Servers
from toolbudget.sources.mcp_config import read_servers
from toolbudget.sources.mcp_oauth import ServerAuth

NAME = "MCP"
_CALLS = 300
_INDEXING_SECONDS = 900
logging.getLogger("mcp.client.stdio").disabled = True  # the scripted server starts with a line that is not JSON


class Session:
    def __init__(self, portal, client: Client) -> None:
        self._portal, self._client = portal, client

    def ask(self, method: str, *arguments: object) -> None:
        self._portal.call(getattr(self._client, method), *arguments)

    def call(self, name: str, arguments: dict) -> str:
        result = self._portal.call(self._client.call_tool, name, arguments)
        assert not result.is_error, result.content
        return result.content[0].text

    def find(self, query: str) -> dict:
        return json.loads(self.call("find_tools", {"queries": [query]}))

    def settle(self, requests: Requests) -> None:
        """Until a search covers every server."""
        wait_for(lambda: not self.find(next(requests.short()).query).get("missing_servers"), _INDEXING_SECONDS, 0.1)


@contextmanager
def connected(server: object, mode: str = "auto", **variables: str) -> Iterator[Session]:
    """To a URL or a transport, or to a command over stdio."""
    with start_blocking_portal() as portal, Path(os.devnull).open("w") as log:
        if isinstance(server, list):
            program, *arguments = map(str, server)
            server = stdio_client(
                StdioServerParameters(command=program, args=arguments, env=os.environ | variables), log
            )
        with portal.wrap_async_context_manager(Client(server, mode=mode, cache=None)) as client:
            yield Session(portal, client)


@contextmanager
def listening(*command: object) -> Iterator[str]:
    """The URL of a command that takes its port last."""
    port, nowhere = free_port(), subprocess.DEVNULL
    with subprocess.Popen([*map(str, command), str(port)], stdout=nowhere, stderr=nowhere) as process:
        try:
            wait_for(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.terminate()


def _echo_server(space: Workspace) -> tuple[Servers, list]:
    servers = Servers(space.new_folder()).add("own", "quiet")
    return servers, [servers.entries["own"]["command"], *servers.entries["own"]["args"]]


def _added(timer: Timer, case: str, gateway: Session, direct: Session, tool: str, arguments: dict) -> Figure:
    """A call through the gateway, less the same call made straight to the server."""
    wrapped = {"name": f"own/{tool}", "arguments": arguments}
    runs = (seconds(gateway.call, "call_tool", wrapped) - seconds(direct.call, tool, arguments) for _ in repeat(None))
    return timer.repeat("gateway", f"added to {case}", runs, _CALLS)


def _peak_of_child() -> int:
    lists = Path("/proc/self/task").glob("*/children")
    return max(megabytes(pid, "VmHWM") for children in lists for pid in children.read_text().split())


def _gateway_over_all(space: Workspace) -> tuple[list, list]:
    """Its command, and that of the server behind it that echoes."""
    (servers, echo), catalogs = _echo_server(space), defaultdict(list)
    for entry in json.loads(space.tools.read_bytes())["tools"]:
        catalogs[entry.pop("server")].append(entry)
    while catalogs:
        servers.add_catalog(*catalogs.popitem(), "page=100", "quiet")
    return [*GATEWAY, "--config", servers.config], echo


def features(space: Workspace) -> Iterator[Figure]:
    timer, requests, (command, echo) = space.timer(NAME), space.requests(), _gateway_over_all(space)
    if space.wants("index") and space.is_small:
        variables, start = space.empty_cache(), time.perf_counter()
        with connected(command, **variables) as gateway:
            gateway.settle(requests)
            yield timer.figure("index", FIRST_INDEX, cold=time.perf_counter() - start)
    start = time.perf_counter()
    with connected(command) as gateway:
        gateway.ask("list_tools")
        yield timer.figure("gateway", "start, to the tool list", cold=time.perf_counter() - start)
        gateway.settle(requests)
        yield timer.figure("index", FROM_CACHE, cold=time.perf_counter() - start)
        for kind, turns in requests.searches().items() if space.wants("search") else ():
            yield timer.each("search", kind, gateway.find, (turn.query for turn in turns))
        if space.wants("gateway"):
            with connected(echo) as direct:
                yield _added(timer, "a small call", gateway, direct, "echo", {"count": 1})
            listing = {"queries": [], "list_service": "*"}
            yield timer.each("gateway", "a page of names", partial(gateway.call, "find_tools"), repeat(listing))
        yield timer.memory("gateway", _peak_of_child())


def whole_list(space: Workspace) -> Iterator[Figure]:
    timer, start = space.timer(NAME), time.perf_counter()
    with connected([*_gateway_over_all(space)[0], "--list-all"]) as gateway:
        gateway.ask("list_tools")
        yield timer.figure("gateway", "--list-all, to the first list", cold=time.perf_counter() - start)
        time.sleep(1 + (space.size or 0) / 1000)  # for the servers that start late
        yield timer.each("gateway", "--list-all, a later list", gateway.ask, repeat("list_tools"))


def relayed(space: Workspace) -> Iterator[Figure]:
    servers = Servers(space.new_folder()).add_library("own", "modern")
    server = [servers.entries["own"]["command"], *servers.entries["own"]["args"]]
    with connected([*GATEWAY, "--config", servers.config]) as gateway, connected(server) as direct:
        for request in (("read_resource", "doc://index"), ("get_prompt", "review")):
            runs = (seconds(gateway.ask, *request) - seconds(direct.ask, *request) for _ in repeat(None))
            yield space.timer(NAME).repeat("gateway", f"added to {request[0]}", runs, _CALLS)


def transports(space: Workspace) -> Iterator[Figure]:
    """Large calls, and HTTP on either side of the gateway."""
    timer, (local, echo) = space.timer(NAME), _echo_server(space)

    def added(config: Path, direct: object, tool: str, cases: dict, on_http=False, mode="auto") -> Iterator[Figure]:
        with ExitStack() as stack:
            command = [*GATEWAY, "--config", config]
            reached = stack.enter_context(listening(*command, "--port")) if on_http else command
            gateway, alone = (stack.enter_context(connected(one, mode)) for one in (reached, direct))
            gateway.settle(space.requests())
            yield from (_added(timer, case, gateway, alone, tool, arguments) for case, arguments in cases.items())

    large = {"a 100 kB call": {"text": "x" * 100_000}, "a 1 MB call": {"text": "x" * 10**6}}
    yield from added(local.config, echo, "echo", large)
    yield from added(local.config, echo, "echo", {"a small call, client on HTTP": {}}, on_http=True)
    yield from added(
        local.config, echo, "echo", {"a small call, older client on HTTP": {}}, on_http=True, mode="legacy"
    )
    with listening(sys.executable, Path(support.__file__).with_name("sdk_server.py")) as url:
        for path, case in (("/mcp", "server on HTTP"), ("/older", "older server on HTTP")):
            keyed = f"{url.removesuffix('/mcp')}{path}?key=sesame"
            remote = Servers(space.new_folder()).add_entry("own", {"url": keyed})
            yield from added(remote.config, keyed, "state", {f"a small call, {case}": {}})
    with oauth_server() as issuer:
        os.environ["TOOLBUDGET_DATA"] = str(space.new_folder())
        with patch("webbrowser.open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False)):
            remote = Servers(space.new_folder()).add_entry("own", {"url": issuer.url})
            anyio.run(ServerAuth(read_servers(remote.config)[0]).sign_in)
        time.sleep(2)  # tokens that were only just stored are read anew for each call
        headers = {"Authorization": f"Bearer {next(iter(issuer.access))}"}
        signed = streamable_http_client(issuer.url, http_client=httpx2.AsyncClient(headers=headers, trust_env=False))
        yield from added(remote.config, signed, "list_notes", {"a small call, server with OAuth": {}})
