import json
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, StreamingResponse

from tests.conversation.providers import Provider, Refused
from tests.proxy.streams import stream
from toolbudget.proxy.app import Proxy

FORMATS = {"/v1/chat/completions": "openai", "/v1/responses": "openai-responses", "/v1/messages": "anthropic"}


class Swappable:
    """A loopback server whose app a test can replace, as a restart would."""

    app = url = None

    async def __call__(self, scope, receive, send):
        await self.app(scope, receive, send)


@contextmanager
def serving():
    front = Swappable()
    config = uvicorn.Config(front, lifespan="off", log_level="warning", server_header=False, date_header=False)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        front.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield front
        server.should_exit = server.force_exit = True
        thread.join(10)


class Upstream:
    def __init__(self):
        self.provider, self.requests = Provider(), []
        self.instead = {}
        """By the number of a request, a response to give in place of the provider's."""

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        self.requests.append((request, raw := await request.body()))
        response = self.instead.get(len(self.requests)) or self._answer(request.url.path, raw)
        await response(scope, receive, send)

    def _answer(self, path, raw):
        if path.startswith("/v1/responses/"):
            return JSONResponse(self.provider.stored[path.rpartition("/")[2]][1])
        format, body = FORMATS[path], json.loads(raw)
        try:
            response = self.provider.respond(format, body)
        except Refused as refusal:
            error = {"type": "invalid_request_error", "message": str(refusal)}
            return JSONResponse({"type": "error", "error": error}, 400)
        if body.get("stream"):
            return StreamingResponse(stream(format, response, body), media_type="text/event-stream")
        return JSONResponse(response)


@pytest.fixture(scope="package")
def servers():
    with serving() as upstream, serving() as proxy:
        yield upstream, proxy


@pytest.fixture
def upstream(servers):
    servers[0].app = app = Upstream()
    app.url = servers[0].url
    return app


@pytest.fixture
def proxy(servers, upstream):
    front = servers[1]

    def restart(path="", **options):
        front.app = Proxy(upstream.url + path, **options)

    front.restart = restart
    restart()
    return front
