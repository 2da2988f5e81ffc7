"""`toolbudget login`."""

import asyncio
from typing import Annotated

import typer

from toolbudget.cli.common import printable
from toolbudget.cli.server_options import ServerArgument, ServersFile, Workspace, find_sign_in
from toolbudget.plural import plural
from toolbudget.sources.mcp_servers import list_servers


def command(
    server: ServerArgument,
    config: ServersFile = None,
    workspace: Workspace = None,
    scope: Annotated[list[str] | None, typer.Option(help="Ask for this scope too. May be repeated.")] = None,
) -> None:
    """Sign in to a remote MCP server in your browser. The gateway then keeps the sign-in fresh."""
    entry, auth = find_sign_in(server, config, workspace)
    asyncio.run(auth.sign_in(scope or ()))
    (tools,) = list_servers([entry])
    if isinstance(tools, str):
        print(printable(f"Signed in to {entry.name}, but {tools}."))
        raise typer.Exit(1)
    print(printable(f"Signed in to {entry.name}, which has {plural(len(tools), 'tool')}."))
