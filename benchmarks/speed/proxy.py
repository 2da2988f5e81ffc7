"""What `toolbudget proxy` adds to a request: each is sent to a loopback upstream directly, and then through it."""

import json
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import httpx2

from benchmarks.service.harness import Served
from benchmarks.speed.figures import Figure, seconds
from benchmarks.speed.library import make_router
from benchmarks.speed.requests import MODEL, Turn
from benchmarks.speed.service import NAME, send, served
from benchmarks.speed.workspace import RandomVectors, Workspace

APIS = {
    "openai": ("/v1/chat/completions", MODEL, "messages"),
    "openai-responses": ("/v1/responses", "gpt-5.6", "input"),
    "anthropic": ("/v1/messages", "claude-opus-5-5", "messages"),
}


class Upstream(BaseHTTPRequestHandler):
    """It reads a request without parsing it, and answers with an empty stream."""

    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", "6")
        self.end_headers()
        self.wfile.write(b": ok\n\n")

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


def fill_cache(space: Workspace) -> Iterator[Figure]:
    """A request's own tools have other names than the registry's, so a large list would be embedded all over again."""
    make_router(json.loads(space.own_tools("openai")), vectors=RandomVectors())
    yield from ()


def _added(
    space: Workspace, direct: httpx2.Client, proxy: Served, api: str, kind: str, turns: Iterator[Turn]
) -> Figure:
    (path, model, key), tools, modes = APIS[api], space.own_tools(api), set()

    def through(body: bytes) -> None:
        modes.add(send(proxy.http, "POST", path, body).headers["x-toolbudget-mode"])

    def added(turn: Turn) -> float:
        body = turn.body(tools, key, model=model, stream=True)
        without, proxied = seconds(send, direct, "POST", path, body), seconds(through, body)
        time.sleep(0.05)  # a model takes longer than this to answer, and usage is recorded meanwhile
        return proxied - without

    timer = replace(space.timer(NAME), always_repeats=True)  # a cold call catches up with the whole history
    figure = timer.repeat("proxy", f"{api}, {kind}", map(added, turns))
    if unrouted := modes & {"whole", "untouched"}:
        figure.note = f"the list was sent {' or '.join(sorted(unrouted))}, with no routing"
    return figure


def features(space: Workspace) -> Iterator[Figure]:
    requests, first = space.requests(), "a new list, from a cache of random vectors"
    if space.is_small:
        os.environ.update(space.empty_cache())
        first = "a new list"
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as upstream:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{upstream.server_port}"
        direct = httpx2.Client(base_url=url, timeout=60, trust_env=False)
        with direct, served(space, "--upstream", url, command="proxy") as proxy:
            yield _added(space, direct, proxy, "openai", first, islice(requests.short(), 1))
            for kind, turns in requests.kinds().items():
                yield _added(space, direct, proxy, "openai", kind, turns)
            for api in APIS if space.is_small else ():
                yield _added(space, direct, proxy, api, "10 turns", requests.conversation(10))
            yield space.timer(NAME).memory("proxy", proxy.megabytes("VmHWM"))
        upstream.shutdown()
