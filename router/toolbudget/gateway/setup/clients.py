"""Where each client keeps its servers, and what else it keeps that depends on their names."""

import fnmatch
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_config_path

from toolbudget.errors import InputError
from toolbudget.gateway.setup.config_text import ConfigText, Place
from toolbudget.providers.values import objects
from toolbudget.sources.mcp_config import SERVERS_AT, dig, projects_in, turned_off_in
from toolbudget.tool import Json, Tool

_SETTINGS = ("settings.json", "settings.local.json")
_GATEWAY_CALL = "mcp__toolbudget__call_tool"
_LIST_OF_NAMES = re.compile(r"[\w ,|-]*")
_FRONT_MATTER = re.compile(r"\s*---(.*?)\n---", re.DOTALL)
_SERVERS_FIELD = re.compile(r"^mcpServers:(.*(?:\n[ \t-].*)*)", re.MULTILINE)
_MATCHER_FIELD = re.compile(r"""\bmatcher: *["']?([^"'\s]+)""")


def client_files() -> dict[str, Path]:
    return {
        "claude-desktop": user_config_path("Claude", appauthor=False, roaming=True) / "claude_desktop_config.json",
        "claude-code": Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json",
        "cursor": Path.home() / ".cursor" / "mcp.json",
        "vscode": user_config_path("Code", appauthor=False, roaming=True) / "User" / "mcp.json",
    }


def file_of(client: str) -> Path:
    """`client` is a client's name or a file's path."""
    files = client_files()
    if client not in files and re.fullmatch(r"[\w -]*", client):
        raise InputError(f"{client!r} is no client; name one of {', '.join(files)}, or a config file")
    return Path(os.path.abspath(os.path.expanduser(files.get(client, client))))  # noqa: PTH100, PTH111  (links stay)


def keeps_variables(file: Path, entry: Any) -> bool:
    """Whether the entry has a `${...}` that this file's client would pass on as it is."""
    return "${" in json.dumps(entry) and file.name == client_files()["claude-desktop"].name


def server_lists(config: Json) -> list[Place]:
    places = (*SERVERS_AT, *(("projects", project, "mcpServers") for project in projects_in(config)))
    return [place for place in places if dig(config, place)]


def project_of(place: Place) -> Path | None:
    return Path(place[1]) if place[0] == "projects" else None


class ClaudeCodeRules:
    """Claude Code hides, turns off and guards servers by name, and sees no such name behind the gateway."""

    def __init__(self, file: Path, config: Json, moved: Mapping[Path | None, Any]) -> None:
        """`moved` has the servers that are behind a gateway already, by project."""
        self._config, self._projects, self._moved = config, projects_in(config), moved
        folders = [Path(project) for project in self._projects]
        self._refused: list[Any] = []
        if file.name == ".mcp.json":
            folders.append(file.parent)
            own = projects_in(_read(client_files()["claude-code"])).get(str(file.parent))
            self._refused += turned_off_in(own)
            for settings in (own, *(_read(file.parent / ".claude" / name) for name in _SETTINGS)):
                self._refused += names if isinstance(names := dig(settings, ("disabledMcpjsonServers",)), list) else []
        user = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        paths: dict[Path, Path | None] = {folder / ".claude" / name: folder for folder in folders for name in _SETTINGS}
        paths[user / "settings.json"] = None
        for settings, folder in (*((folder / ".claude", folder) for folder in folders), (user, None)):
            paths |= dict.fromkeys(_subagents_in(settings), folder)
        is_claude_codes = file.name in (".claude.json", ".mcp.json")
        self._guards = [(path, folder, _guards_in(path)) for path, folder in paths.items() if is_claude_codes]
        self._shared = {project: dig(_read(Path(project, ".mcp.json")), ("mcpServers",)) for project in self._projects}

    def objections(self, name: str, project: Path | None) -> Iterator[str]:
        if name in self._refused:
            yield "it is turned off in Claude Code"
        for key, settings in self._projects.items():
            if project not in (None, Path(key)):
                continue
            if name in turned_off_in(settings):
                yield f"it is turned off in {key}"
            scopes = (
                (self._config.get("mcpServers"), self._moved.get(None)),
                (settings.get("mcpServers"), self._moved.get(Path(key))),
                (self._shared[key],),
            )
            if sum(any(isinstance(servers, dict) and name in servers for servers in lists) for lists in scopes) > 1:
                yield f"in {key}, one server of this name hides another"
        for path, guards in self._guards_for(project):
            if re.search(rf"{_prefix(name)}(?:__|(?![\w-]))", json.dumps(guards)):
                yield f"a permission rule or hook in {path} names it, and would no longer apply"

    def objections_to_tools(self, name: str, tools: Sequence[Tool], project: Path | None) -> Iterator[str]:
        """A pattern may guard some of a server's tools without naming the server."""
        for path, guards in self._guards_for(project):
            for pattern in (one for one in guards.patterns() if not one.search(_GATEWAY_CALL)):
                for tool in (one for one in tools if pattern.search(f"{_prefix(name)}__{one.name}")):
                    yield f"a permission rule or hook in {path} matches its {tool.name}, and would no longer apply"

    def _guards_for(self, project: Path | None) -> list[tuple[Path, "_Guards"]]:
        return [(path, guards) for path, folder, guards in self._guards if not project or folder in (None, project)]


class _Guards(NamedTuple):
    deny: Any
    ask: Any
    hooks: Any

    def patterns(self) -> Iterator[re.Pattern[str]]:
        """A rule is a glob. A hook's matcher is a regular expression, unless it is only a list of names."""
        rules = (rule for listed in (self.deny, self.ask) if isinstance(listed, list) for rule in listed)
        yield from (re.compile(f"^{fnmatch.translate(rule)}") for rule in map(str, rules) if "*" in rule)
        events = self.hooks.values() if isinstance(self.hooks, dict) else ()
        for matcher in (str(hook.get("matcher") or "") for hooks in events for hook in objects(hooks)):
            with suppress(re.error):
                yield from () if _LIST_OF_NAMES.fullmatch(matcher) else [re.compile(matcher)]


def _prefix(server: str) -> str:
    return "mcp__" + re.sub(r"[^\w-]", "_", server, flags=re.ASCII)


def _subagents_in(folder: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        return sorted(folder.glob("agents/**/*.md"))
    return []


def _guards_of_subagent(path: Path) -> _Guards:
    """Its front matter is searched as text, since it is often not valid YAML."""
    head = ""
    with suppress(OSError):
        head = found[1] if (found := _FRONT_MATTER.match(path.read_text("utf-8-sig", "replace"))) else ""
    servers = re.findall(r"[\w.-]+", "".join(_SERVERS_FIELD.findall(head)))
    names = [*re.findall(r"mcp__[\w*-]+", head), *map(_prefix, servers)]
    return _Guards(names, None, {"any": [{"matcher": one} for one in _MATCHER_FIELD.findall(head)]})


def _guards_in(path: Path) -> _Guards:
    if path.suffix == ".md":
        return _guards_of_subagent(path)
    settings = _read(path)
    return _Guards(*(dig(settings, place) for place in (("permissions", "deny"), ("permissions", "ask"), ("hooks",))))


def _read(path: Path) -> Any:
    with suppress(InputError, ValueError):  # Claude Code cannot use such a file either
        return ConfigText.read(path).value
    return None
