"""A server built on the official SDK, over HTTP. Usage: sdk_server.py PORT; it prints the port that it listens on.
Without a port it runs on stdio.

`/mcp` serves both protocols, `/older` refuses 2026-07-28 as an older server would, and `/sse` is the oldest transport.
"""

import socket
import sys
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field
from starlette.datastructures import Headers
from starlette.responses import Response

server = MCPServer("remote")
cancelled = []


@server.tool()
async def fill(size: Annotated[int, Field(json_schema_extra={"x-mcp-header": "Size"})], context: Context) -> str:
    """Return that many characters."""
    await context.report_progress(1, 2, "half")
    return "x" * size


@server.tool()
async def hold(context: Context) -> str:
    """Never answer."""
    try:
        await context.report_progress(0)
        await anyio.sleep(60)
    finally:
        cancelled.append(1)
    return "late"


@server.tool()
def state(context: Context) -> dict:
    """Show what the server has seen."""
    request = context.request_context.request
    return {
        "cancelled": len(cancelled),
        "protocol": context.request_context.protocol_version,
        "protocol_header": request and request.headers.get("mcp-protocol-version"),
        "client_port": request and request.client.port,
    }


streamable, sse = server.streamable_http_app(), server.sse_app()


async def app(scope, receive, send):
    if scope["type"] == "http":
        headers = Headers(scope=scope)
        if headers.get("authorization") != "Bearer sesame" and scope["query_string"] != b"key=sesame":
            return await Response(status_code=401)(scope, receive, send)
        if scope["path"] == "/older":
            if headers.get("mcp-protocol-version") == "2026-07-28":
                return await Response("No session", status_code=400)(scope, receive, send)
            scope["path"] = "/mcp"
        if scope["path"] != "/mcp":
            return await sse(scope, receive, send)
    return await streamable(scope, receive, send)


if not sys.argv[1:]:
    sys.exit(server.run())
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
