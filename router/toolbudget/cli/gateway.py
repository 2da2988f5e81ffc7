"""`toolbudget gateway`."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import anyio
import typer

from toolbudget.cli.common import printable, show_notices
from toolbudget.cli.server_options import Workspace
from toolbudget.cli.shared_options import with_shared_options
from toolbudget.errors import InputError
from toolbudget.gateway.apps import is_only_for_an_app
from toolbudget.gateway.backend import Timing
from toolbudget.gateway.core import Gateway
from toolbudget.gateway.http import TOKEN_VARIABLE, serve_http
from toolbudget.gateway.pins import ListLevel
from toolbudget.gateway.protocol import GatewayServer
from toolbudget.gateway.stdio import serve_stdio
from toolbudget.gateway.surface import is_read_only
from toolbudget.plural import plural
from toolbudget.shared_options import SharedOptions


@with_shared_options
def command(
    shared: SharedOptions,
    config: Annotated[str, typer.Option("--config", "-c", help="A server list of Claude Desktop, Cursor or VS Code.")],
    workspace: Workspace = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve HTTP at /mcp in place of stdio.")] = None,
    host: Annotated[str | None, typer.Option(help=f"Beyond this machine, needs {TOKEN_VARIABLE}.")] = None,
    timeout: Annotated[
        float, typer.Option(min=0.1, help="Seconds that a call may go without an answer or progress.")
    ] = Timing.call,
    usage: Annotated[Path | None, typer.Option(help="Append a record of each search and call to this file.")] = None,
    list_all: Annotated[
        bool, typer.Option("--list-all", help="List every tool, trimmed, in place of a search.")
    ] = False,
    level: Annotated[ListLevel | None, typer.Option(help="How far --list-all trims. Default: concise.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Start the servers, index them, report and exit.")] = False,
) -> None:
    """Put your MCP servers behind one that lists only a search tool and two ways to call."""
    show_notices()
    if host and port is None:
        raise InputError("--host needs --port")
    if level and not list_all:
        raise InputError("--level needs --list-all")
    trim: ListLevel | None = (level or "concise") if list_all else None
    gateway = Gateway(config, timing=Timing(call=timeout), workspace=workspace, usage=usage, list_all=trim, **shared)
    if check:
        raise typer.Exit(0 if asyncio.run(_check(gateway)) else 1)
    server = GatewayServer(gateway, is_shared=port is not None)
    if port is None:
        asyncio.run(_serve_until_signalled(server))
    else:  # uvicorn handles signals itself
        with suppress(KeyboardInterrupt):
            asyncio.run(serve_http(server, host or "127.0.0.1", port, os.environ.get(TOKEN_VARIABLE)))
    sys.stderr.flush()
    os._exit(0)  # the servers have been stopped, and a thread that is still indexing cannot be


async def _serve_until_signalled(server: GatewayServer) -> None:
    loop = asyncio.get_running_loop()
    with anyio.CancelScope() as scope:
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # on Windows, where the children's job ends with this process
                loop.add_signal_handler(number, scope.cancel)
        await serve_stdio(server)


async def _check(gateway: Gateway) -> bool:
    if not gateway.backends:
        raise InputError("there is no server to check")
    async with gateway.running():
        await gateway.settle()
        width = max(len(printable(name)) for name in gateway.backends)
        for name, backend in gateway.backends.items():
            tools = gateway.tools_of(name)
            state = f"{plural(len(tools), 'tool')}, {sum(map(is_read_only, tools))} read-only"
            print(printable(f"{printable(name):<{width}}  {f'down: {backend.trouble}' if backend.trouble else state}"))
            for tool in filter(is_only_for_an_app, backend.tools or ()):
                print(printable(f"{'':<{width}}  left out: {tool.name}, which only an MCP App may call"))
        mistakes = gateway.mistakes()
        for mistake in mistakes:
            print(printable(mistake))
        return not mistakes and not any(backend.trouble for backend in gateway.backends.values())
