"""Which of a client's servers can go behind the gateway, and what that saves. It starts them, and writes nothing."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolbudget.errors import LoadError
from toolbudget.formats.read import read_tools
from toolbudget.gateway.apps import shows_an_app
from toolbudget.gateway.servers import is_gateway
from toolbudget.gateway.setup.clients import ClaudeCodeRules, keeps_variables, project_of, server_lists
from toolbudget.gateway.setup.config_text import ConfigText, Place
from toolbudget.gateway.setup.folder import SetupFolder
from toolbudget.gateway.setup.gateway_entry import filter_of, find_gateway
from toolbudget.gateway.surface import fixed_tools
from toolbudget.lint.size import tool_tokens
from toolbudget.sources.mcp_config import EntryReader, ServerEntry, dig, is_enabled, workspace_of
from toolbudget.sources.mcp_servers import list_servers
from toolbudget.tool import Json, Tool

_OBEYED = (
    "type transport command args env envFile cwd url serverUrl httpUrl headers oauth auth "
    "disabled enabled includeTools excludeTools disabledTools"
)
_HARMLESS = "name description version gallery autoApprove alwaysAllow sandboxEnabled"  # the reader refuses a sandbox
_KNOWN_KEYS = {*_OBEYED.split(), *_HARMLESS.split()}


@dataclass(frozen=True)
class MovingServer:
    entry: Json = field(repr=False)
    tools: int
    tokens: int


@dataclass
class ListPlan:
    """For one list of servers in a client's file."""

    place: Place
    workspace: Path | None
    moving: dict[str, MovingServer] = field(default_factory=dict)
    staying: dict[str, str] = field(default_factory=dict)
    """Why, for each."""
    gateway_tokens: int = 0
    """What the gateway's own tools cost, or 0 if the client has them already."""

    @property
    def tokens(self) -> int:
        return sum(server.tokens for server in self.moving.values())


def plan_setup(folder: SetupFolder, keep: Collection[str] = (), model: str | None = None) -> list[ListPlan]:
    config = ConfigText.read(folder.file)
    moved = {project_of(place): dig(folder.read_servers(place).value, place[-1:]) for place in folder.record.places}
    rules = ClaudeCodeRules(folder.file, config.value, moved)
    return [_plan_list(folder, config, place, rules, keep, model) for place in server_lists(config.value)]


def _plan_list(
    folder: SetupFolder,
    config: ConfigText,
    place: Place,
    rules: ClaudeCodeRules,
    keep: Collection[str],
    model: str | None,
) -> ListPlan:
    plan = ListPlan(place, project_of(place) or workspace_of(folder.file))
    listed = {name: member.value for name, member in config.open(place).members.items()}
    gateway = find_gateway(listed, folder.servers_file(place))
    behind = folder.read_servers(place).with_object_at(place[-1:]).open(place[-1:]).members
    candidates = []
    for name, entry in listed.items():
        if name == gateway:
            continue
        try:
            if name in keep:
                raise LoadError("you asked to keep it")
            if objection := next(rules.objections(name, project_of(place)), None):
                raise LoadError(objection)
            if name in behind and behind[name].value != entry:
                raise LoadError("another server of this name is behind the gateway already")
            candidates.append(_read_movable(name, entry, folder, plan))
        except LoadError as reason:
            plan.staying[name] = str(reason)
    moved_tools: list[Tool] = []
    for server, tools in zip(candidates, list_servers(candidates), strict=True):
        if isinstance(tools, str):
            plan.staying[server.name] = tools
        elif objection := next(rules.objections_to_tools(server.name, tools, project_of(place)), _objection_to(tools)):
            plan.staying[server.name] = objection
        elif gateway and not any(map(filter_of(listed[gateway]).allows, tools)):
            plan.staying[server.name] = f"the --include or --exclude of {gateway} would hide all its tools"
        else:
            moved_tools += tools
            tokens = sum(tool_tokens(tool, model) for tool in tools)
            plan.moving[server.name] = MovingServer(listed[server.name], len(tools), tokens)
    if plan.moving and not gateway:
        plan.gateway_tokens = sum(
            tool_tokens(tool, model) for tool in read_tools(fixed_tools(plan.moving, moved_tools))
        )
    return plan


def _read_movable(name: str, entry: Any, folder: SetupFolder, plan: ListPlan) -> ServerEntry:
    """The server as the gateway would run it. Raises with the reason if that is not how the client runs it."""
    if not is_enabled(entry):
        raise LoadError("it is turned off")
    if plan.workspace and not plan.workspace.is_dir():
        raise LoadError("its project's folder is missing")
    if "${input:" in json.dumps(entry):
        raise LoadError("only VS Code holds the answer to its ${input:...}")
    if keeps_variables(folder.file, entry):
        raise LoadError("Claude Desktop passes its ${...} on as it is, and the gateway would fill it in")
    server = EntryReader(folder.file, None, plan.workspace).read(name, entry)
    if server.api:
        raise LoadError(f"only the gateway can run an OpenAPI entry; add it to {folder.servers_file(plan.place)}")
    if unknown := sorted(entry.keys() - _KNOWN_KEYS):
        raise LoadError(f'the gateway would not obey its "{unknown[0]}"')
    if dig(entry, ("oauth", "authServerMetadataUrl")):
        raise LoadError('the gateway would not obey its "authServerMetadataUrl"')
    if is_gateway(server):
        raise LoadError("it is a gateway itself")
    try:
        is_same = EntryReader(folder.servers_file(plan.place), None, plan.workspace).read(name, entry) == server
    except LoadError:
        is_same = False
    if not is_same:
        raise LoadError('its "cwd" or "envFile" is relative to this file; write the whole path')
    return server


def _objection_to(tools: list[Tool]) -> str | None:
    if not tools:
        return "it has no tools, so there is nothing to save"
    for tool in tools:
        if shows_an_app(tool):
            return f"its tool {tool.name} shows an app, which a client does only for tools that it lists"
    return None
