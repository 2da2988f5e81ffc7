"""`toolbudget setup`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from toolbudget.cli.common import ModelName, printable
from toolbudget.errors import InputError
from toolbudget.gateway.setup.clients import client_files, file_of, project_of
from toolbudget.gateway.setup.folder import SetupFolder
from toolbudget.gateway.setup.move import Undoing, plan_undo, set_up
from toolbudget.gateway.setup.plan import ListPlan, plan_setup
from toolbudget.plural import plural
from toolbudget.sources.mcp_config import workspace_of

_CAVEATS = (
    "Behind the gateway a server gets only the variables that its entry names, and a few basic ones. Servers and tools "
    "that you turned off or approved in the client's own menus are not known here; leave one as it is with --keep NAME."
)


def command(
    clients: Annotated[
        list[str] | None,
        typer.Argument(help="claude-desktop, claude-code, cursor, vscode, or a config file. [default: all found]"),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Move the servers back, with any edits made since.")] = False,
    keep: Annotated[list[str] | None, typer.Option(help="A server to leave where it is. May be repeated.")] = None,
    model: ModelName = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")] = False,
) -> None:
    """Move a client's MCP servers behind the gateway. It starts each one, shows what would change, and asks first."""
    files = [file_of(client) for client in clients] if clients else _files_found(undo)
    has_failed = False
    for file in dict.fromkeys(files):
        _say(str(file))
        try:
            if undo:
                _undo(plan_undo(SetupFolder(file), is_named=bool(clients)), yes, dry_run)
            else:
                _set_up(SetupFolder(file), keep or [], model, yes, dry_run)
        except InputError as error:  # one client's broken file does not hold up the others
            print(printable(f"error: {error}"), file=sys.stderr)
            has_failed = True
    raise typer.Exit(2 if has_failed else 0)


def _files_found(undo: bool) -> list[Path]:
    usual = client_files().values()
    if files := SetupFolder.files_set_up() if undo else [path for path in usual if path.is_file()]:
        return files
    if undo:
        raise InputError("no client has been set up, so there is nothing to undo")
    raise InputError(f"no client's config was found at {', '.join(map(str, usual))}; name the file")


def _set_up(folder: SetupFolder, keep: list[str], model: str | None, yes: bool, dry_run: bool) -> None:
    plans = plan_setup(folder, keep, model)
    for plan in plans:
        _show(plan, folder)
    for name in keep:
        if not any(name in plan.staying for plan in plans):
            _say(f"  --keep {name} matches no server here")
    if not any(plan.moving for plan in plans):
        return _say("No server can be moved, so nothing was changed.")
    _say(_CAVEATS)
    if workspace_of(folder.file):
        _say("This file belongs to a project. The gateway's entry works only on this machine, so do not commit it.")
    if _agrees(yes, dry_run):
        _say(f"Done. The file as it was is {set_up(folder, plans)}")
        _say("Restart the client. To move the servers back, run: toolbudget setup --undo")
    return None


def _show(plan: ListPlan, folder: SetupFolder) -> None:
    if (project := project_of(plan.place)) and (plan.moving or plan.staying):
        _say(f"In the project {project}:")
    width = max(map(len, [*plan.moving, *plan.staying]), default=0)
    for name, server in plan.moving.items():
        _say(f"  move  {name:<{width}}  {plural(server.tools, 'tool')}, {server.tokens:,} tokens")
    for name, reason in plan.staying.items():
        _say(f"  keep  {name:<{width}}  {reason}")
    if plan.moving:
        target = "A new entry starts the gateway on" if plan.gateway_tokens else "They join the gateway's servers in"
        _say(f"  {target} {folder.servers_file(plan.place)}")
        saved = plan.tokens - plan.gateway_tokens
        outcome = f"saves {saved:,}" if saved >= 0 else f"costs {-saved:,} more, since there are so few"
        _say(f"  Their tools' definitions go from {plan.tokens:,} tokens to {plan.gateway_tokens:,}, which {outcome}.")


def _undo(undoing: Undoing, yes: bool, dry_run: bool) -> None:
    for name, new_name in undoing.returning:
        _say(f"  move back  {name}" + f" as {new_name}, since the file has another of that name" * (name != new_name))
    for name, _ in undoing.left:
        _say(f"  leave out  {name}, which only the gateway can run; it stays in the backup")
    for key in undoing.other_keys:
        _say(f'  leave out  "{key}" of the gateway\'s file, which is no server; it stays in the backup')
    for name, key in undoing.limited:
        _say(f'  {name} has "{key}", which not every client obeys; check it in the client afterwards.')
    for name in undoing.unfilled:
        _say(f"  {name} has a ${{...}}, which Claude Desktop does not fill in; write its value there afterwards.")
    for name, settings in undoing.removed:
        _say(f"  The gateway's entry {name} is removed{', with ' * bool(settings)}{', '.join(settings)}.")
    if _agrees(yes, dry_run):
        backup = undoing.run()
        _say(f"Done. The files as they were are in {backup}")
        for name, file in undoing.left:
            _say(f"{name} is now only in {backup / undoing.folder.name_in_backup(file)}")
        _say("Restart the client.")


def _agrees(yes: bool, dry_run: bool) -> bool:
    if not dry_run and (yes or typer.confirm("Change the file?")):
        return True
    _say("Nothing was changed.")
    return False


def _say(line: str) -> None:
    print(printable(line), flush=True)
