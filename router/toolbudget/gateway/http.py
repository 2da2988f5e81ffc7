"""Serve the gateway over streamable HTTP."""

import hmac
from typing import Any

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse

from toolbudget.errors import InputError
from toolbudget.gateway.protocol import GatewayServer
from toolbudget.listening import UVICORN_SETTINGS, is_loopback, listen, url_host

TOKEN_VARIABLE = "TOOLBUDGET_GATEWAY_TOKEN"
MAX_REQUEST_BYTES = 64 * 2**20


async def serve_http(server: GatewayServer, host: str, port: int, token: str | None) -> None:
    if not token and not is_loopback(host):
        raise InputError(f"anyone who reaches {host} could call your tools; set {TOKEN_VARIABLE} to a bearer token")
    # With no token, this is what keeps a web page from calling tools through the user's browser.
    hosts = [f"{name}:*" for name in (url_host(host), "localhost", "127.0.0.1", "[::1]")]
    security = TransportSecuritySettings(
        enable_dns_rebinding_protection=not token, allowed_hosts=hosts, allowed_origins=[f"http://{h}" for h in hosts]
    )
    app = server.streamable_http_app(transport_security=security, max_request_body_size=MAX_REQUEST_BYTES)
    # A client with no session is known by its address, and its open streams would hold up a stop.
    settings: dict[str, Any] = UVICORN_SETTINGS | {"proxy_headers": True, "timeout_graceful_shutdown": 1}
    config = uvicorn.Config(_with_token(app, token) if token else app, log_level="warning", **settings)
    with listen(host, port, "/mcp") as listener:
        await uvicorn.Server(config).serve([listener])


def _with_token(app: Any, token: str) -> Any:
    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
                refusal = PlainTextResponse("a bearer token is needed", 401, {"WWW-Authenticate": "Bearer"})
                return await refusal(scope, receive, send)
        return await app(scope, receive, send)  # type: ignore[no-any-return]

    return guarded
