"""Read the MCP server lists that Claude Desktop, Claude Code, Cursor and VS Code save."""

import json
import logging
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from dotenv import dotenv_values

from toolbudget.errors import InputError, LoadError
from toolbudget.formats.http_request import parse_base_url
from toolbudget.sources.document import read_document
from toolbudget.sources.mcp_environment import inherited, redact, secrets_in
from toolbudget.tool import Json, Origin

_log = logging.getLogger("toolbudget")
SERVERS_AT = (
    ("mcpServers",),
    ("servers",),
    ("mcp", "servers"),  # VS Code's settings.json
    ("settings", "mcp", "servers"),  # a .code-workspace
    ("customizations", "vscode", "mcp", "servers"),  # devcontainer.json
)
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_API_KEYS = "baseUrl credentials headers arguments includeDeprecated includeTools excludeTools disabledTools disabled"
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'  # one that is left open is passed over once, not from each quote in it
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_VARIABLE = re.compile(r"\$\{([^${}]+)\}")
_UNSPEAKABLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # the surrogates between stand for a path's raw bytes
_PROJECT_FOLDERS = (".vscode", ".cursor", ".devcontainer")
_PROJECT_FILES = (".mcp.json", ".devcontainer.json")
_NAME_THE_FOLDER = "write the folder's path in its place, or pass the gateway --workspace FOLDER"
_SCOPE = re.compile(r"[!#-\[\]-~]+")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class NoServersError(LoadError):
    """A config file is sound, and has a list of servers, but none of them is to be started."""


@dataclass(frozen=True)
class OAuthSettings:
    """All are optional: most servers register a client by themselves, and say which scopes they need."""

    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    scopes: tuple[str, ...] = ()
    callback_port: int = 0


@dataclass(frozen=True)
class ApiSettings:
    """An API that an OpenAPI document describes. Its base URL and headers are its entry's."""

    document: Path
    credentials: dict[str, str] = field(default_factory=dict, repr=False)
    """By the name of a security scheme."""
    arguments: Json = field(default_factory=dict, repr=False)
    """Given to each operation that takes them, and hidden from the model."""
    include_deprecated: bool = False


@dataclass(frozen=True)
class ServerEntry:
    """How to reach one server. All but its name may hold secrets, so nothing else is ever shown."""

    name: str
    transport: Literal["stdio", "http", "sse", "openapi"] = "stdio"
    command: tuple[str, ...] = field(default=(), repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    """The child's whole environment."""
    cwd: Path | None = None
    url: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    oauth: OAuthSettings = field(default=OAuthSettings(), repr=False)
    found_by: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """The arguments by which `toolbudget login` finds it."""
    api: ApiSettings | None = None
    problem: str | None = None
    """Why it cannot be started. One such entry does not stop the others."""
    only_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()

    def offers(self, tool: str) -> bool:
        return tool not in self.disabled_tools and (self.only_tools is None or tool in self.only_tools)

    def redact(self, text: str) -> str:
        """A server's own output without the secrets that it was given, since that output may be shown to a model."""
        return redact(text, self._secrets)

    @cached_property
    def _secrets(self) -> list[str]:
        return secrets_in(self.command, self.env | self.headers)


def read_servers(path: str | Path, workspace: Path | None = None) -> list[ServerEntry]:
    """The enabled servers of a config file, with its variables filled in. Nothing is started."""
    document = read_document(path, plain_json)
    top = document.values[0] if len(document.values) == 1 else None
    project = _choose_project(top, workspace, document.name)
    if project and not workspace and not _holds_home(Path(project)):
        workspace = Path(project)
    servers: dict[str, ServerEntry] = {}
    places = (*SERVERS_AT, ("projects", project, "mcpServers")) if project else SERVERS_AT
    for steps in places:
        parent = dig(top, steps[:-1])
        listed, origin = dig(parent, steps[-1:]), Origin(document, (0, *steps))
        if listed is not None and not isinstance(listed, dict):
            raise LoadError(f"{origin}: {steps[-1]} must be an object, with a key for each server")
        reader = EntryReader(Path(path), dig(parent, ("inputs",)), workspace)
        for name, entry in (listed or {}).items():
            servers.pop(name, None)  # a project's server hides the user's of the same name
            if is_enabled(entry) and name not in turned_off_in(dig(top, ("projects", project or ""))):
                try:
                    servers[name] = reader.read(name, entry)
                except LoadError as error:
                    servers[name] = ServerEntry(name, problem=f"{origin.child(name)}: {error}")
    if not servers:
        has_list = any(dig(top, steps) is not None for steps in places)
        error_type = NoServersError if has_list else LoadError
        raise error_type(f'{document.name}:1: no enabled server is listed under "mcpServers" or "servers"')
    return list(servers.values())


def is_enabled(entry: Any) -> bool:
    return dig(entry, ("disabled",)) is not True and dig(entry, ("enabled",)) is not False


def projects_in(config: Any) -> dict[str, Json]:
    """What Claude Code keeps in `~/.claude.json` for each project's folder."""
    projects = dig(config, ("projects",))
    return {key: one for key, one in projects.items() if isinstance(one, dict)} if isinstance(projects, dict) else {}


def turned_off_in(project: Any) -> list[Any]:
    return names if isinstance(names := dig(project, ("disabledMcpServers",)), list) else []


def _choose_project(config: Any, workspace: Path | None, name: str) -> str | None:
    """The project that is the workspace, or else the working folder or its repository."""
    if not (projects := projects_in(config)):
        return None
    here = (workspace or Path()).resolve()
    repository = next((one for one in (here, *here.parents) if os.path.exists(one / ".git")), here)  # noqa: PTH110
    keys = {os.path.realpath(key): key for key in projects if not _UNSPEAKABLE.search(key)}
    chosen = keys.get(str(here)) or keys.get(str(repository))
    if others := [key for key, project in projects.items() if key != chosen and project.get("mcpServers")]:
        named = ", ".join(others[:5]) + f" and {len(others) - 5} more" * (len(others) > 5)
        _log.warning("%s: other projects' servers are read only in their folder, or with --workspace: %s", name, named)
    return chosen


def url_entry(name: str, url: str, headers: dict[str, str] | None = None, kind: object = None) -> ServerEntry:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise LoadError("the URL must start with http:// or https:// and name a host")
    for key, value in (headers or {}).items():
        if not (_HEADER_NAME.fullmatch(key) and value.isascii() and value.isprintable()):
            raise LoadError(f"the header {key!r} holds a character that HTTP does not allow")
    is_sse = kind == "sse" or (not kind and parts.path.rstrip("/").endswith("/sse"))
    return ServerEntry(name, "sse" if is_sse else "http", url=url, headers=headers or {})


def split_command(line: str) -> list[str]:
    try:
        return shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
    except ValueError as error:
        raise LoadError(f"the command cannot be split into words: {str(error).lower()}") from None


def plain_json(text: str) -> str:
    """Blank out the comments and last commas that editors allow, so that every line keeps its number."""
    if text.lstrip().startswith(("{", "/")):
        for pattern in (_COMMENT, _LAST_COMMA):
            text = pattern.sub(lambda match: match[1] or re.sub(r"[^\r\n]", " ", match[0]), text)
    return text


def comments_in(text: str) -> list[str]:
    return [found[0] for found in _COMMENT.finditer(text) if not found[1]]


def dig(value: Any, steps: tuple[str, ...]) -> Any:
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def workspace_of(config: Path) -> Path | None:
    """The folder that a config belongs to, where its place shows that. A copy that is kept elsewhere has none."""
    folder = config.parent
    project = folder.parent if folder.name in _PROJECT_FOLDERS else folder if config.name in _PROJECT_FILES else None
    return None if not project or _holds_home(project) else project


def _holds_home(folder: Path) -> bool:
    return Path(os.path.realpath(Path.home())).is_relative_to(os.path.realpath(folder))


class EntryReader:
    def __init__(self, path: Path, inputs: Any, workspace: Path | None) -> None:
        path = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100  (it drops `..`, and keeps links)
        self._workspace = workspace or workspace_of(path)
        self._folder = self._workspace or (path.parents[1] if path.parent.name in _PROJECT_FOLDERS else path.parent)
        self._options = ("--config", str(path), *(("--workspace", str(workspace)) if workspace else ()))
        self._inputs = inputs if isinstance(inputs, list) else []

    def read(self, name: str, entry: Any) -> ServerEntry:
        if not isinstance(entry, dict):
            raise LoadError('a server must be an object with a "command" or a "url"')
        return replace(
            self._server(name, entry),
            only_tools=None if entry.get("includeTools") is None else self._list(entry, "includeTools"),
            disabled_tools=self._list(entry, "disabledTools") + self._list(entry, "excludeTools"),
        )

    def _server(self, name: str, entry: Json) -> ServerEntry:
        if "openapi" in entry:
            return self._api(name, entry)
        kind = entry.get("type") or entry.get("transport")
        url_key = next((key for key in _URL_KEYS if entry.get(key)), None)
        if url_key and not (kind == "stdio" and entry.get("command")):
            url = self._text(entry[url_key], url_key).strip()
            remote = url_entry(name, url, self._stripped(entry, "headers"), kind)
            return replace(remote, oauth=self._oauth(entry), found_by=(name, *self._options))
        if entry.get("sandboxEnabled"):
            raise LoadError(
                'it has "sandboxEnabled", and toolbudget has no sandbox to run it in; '
                "leave this server in VS Code's own config, or remove that key to run it with all your rights"
            )
        cwd = self._cwd(entry["cwd"]) if entry.get("cwd") else self._workspace
        command = self._command(entry, cwd)
        return ServerEntry(name, command=command, env=self._environment(entry, command), cwd=cwd)

    def _api(self, name: str, entry: Json) -> ServerEntry:
        for key in sorted(entry.keys() - {*_API_KEYS.split(), "enabled"}):  # a misspelt key may leave a tool exposed
            if meant := get_close_matches(key, _API_KEYS.split(), 1, 0.8):
                raise LoadError(f'"{key}" is not a key of an API; did you mean "{meant[0]}"?')
        if "://" in self._text(entry["openapi"], "openapi"):
            raise LoadError('"openapi" must be a file; download the document first')
        if not (url := self._text(entry.get("baseUrl") or "", "baseUrl").strip()):
            raise LoadError('an API needs a "baseUrl"; the servers that its document lists are never called')
        try:
            parse_base_url(url)
        except InputError as error:
            raise LoadError(str(error)) from None
        if not isinstance(arguments := entry.get("arguments") or {}, dict):
            raise LoadError('"arguments" must be an object')
        self._check_set([entry.get(key) for key in ("credentials", "headers", "arguments")])
        api = ApiSettings(
            self._folder / self._path(entry["openapi"], "openapi"),
            self._stripped(entry, "credentials"),
            {key: self._text(one, "arguments") if isinstance(one, str) else one for key, one in arguments.items()},
            entry.get("includeDeprecated") is True,
        )
        return replace(url_entry(name, url, self._stripped(entry, "headers")), transport="openapi", api=api)

    def _oauth(self, entry: Json) -> OAuthSettings:
        """Claude Code and VS Code write `oauth.clientId`, and Cursor `auth.CLIENT_ID`."""
        written: Json = next((entry[key] for key in ("oauth", "auth") if isinstance(entry.get(key), dict)), {})
        given = {key.replace("_", "").lower(): value for key, value in written.items() if value is not None}
        self._check_set(given.get("clientsecret"))
        id, secret, port = (
            self._text(given.get(key.lower(), ""), key) for key in ("clientId", "clientSecret", "callbackPort")
        )
        if not re.fullmatch(r"[0-9]{0,5}", port) or int(port or 0) > 65535:
            raise LoadError('"callbackPort" must be a number up to 65535')
        if secret and not id:
            raise LoadError('"clientSecret" needs a "clientId"')
        is_text = isinstance(given.get("scopes"), str)
        scopes = (self._text(given["scopes"], "scopes") if is_text else " ".join(self._list(given, "scopes"))).split()
        if not all(map(_SCOPE.fullmatch, scopes)):
            raise LoadError('"scopes" holds a character that OAuth does not allow')
        return OAuthSettings(id or None, secret or None, tuple(scopes), int(port or 0))

    def _check_set(self, sent: Any) -> None:
        """For values that no shell will see, and that would do harm if they were sent empty."""
        for found in _VARIABLE.finditer(json.dumps(sent)):
            variable = re.sub("^(?:env|localEnv):", "", found[1])
            if variable.isidentifier() and self._variable(found) in ("", found[0]):
                raise LoadError(f"{variable} is not set or is empty, so there is nothing to send for {found[0]}")

    def _cwd(self, written: Any) -> Path:
        path = self._path(written, "cwd")
        if not self._workspace and not path.is_absolute() and _holds_home(self._folder / path):
            raise LoadError(f'"cwd" is relative to a project, and this file is in none; {_NAME_THE_FOLDER}')
        return self._folder / path

    def _command(self, entry: Json, cwd: Path | None) -> tuple[str, ...]:
        program = self._text(entry.get("command") or "", "command").strip()
        # Cursor accepts a whole command line here, but a path may hold spaces too.
        is_one_word = " " not in program or shutil.which(program) or os.path.exists((cwd or Path()) / program)  # noqa: PTH110
        first, *rest = [program] if is_one_word else split_command(program)
        if not first:
            raise LoadError('a server needs a "command" or a "url"')
        return (os.path.expanduser(first), *rest, *self._list(entry, "args"))  # noqa: PTH111

    def _environment(self, entry: Json, command: tuple[str, ...]) -> dict[str, str]:
        env: dict[str, str | None] = dict(inherited(command))
        if entry.get("envFile"):
            path = self._folder / self._path(entry["envFile"], "envFile")
            try:
                with path.open(encoding="utf-8-sig") as file:
                    env |= dotenv_values(stream=file, interpolate=False)
            except (OSError, ValueError) as error:
                raise LoadError(f"{path}: {getattr(error, 'strerror', 'not valid UTF-8')}") from None
        given = {key: value for key, value in (env | self._texts(entry, "env")).items() if value is not None}
        for key, value in given.items():
            if not key or "=" in key or _UNSPEAKABLE.search(key + value):
                raise LoadError(f"the variable {key!r:.100} has a name or value that no environment can hold")
        return given

    def _path(self, value: Any, key: str) -> Path:
        return Path(os.path.expanduser(self._text(value, key)))  # noqa: PTH111  (Path's can raise)

    def _list(self, entry: Json, key: str) -> tuple[str, ...]:
        if not isinstance(items := entry.get(key) or [], list):
            raise LoadError(f'"{key}" must be a list')
        return tuple(self._text(item, key) for item in items)

    def _texts(self, entry: Json, key: str) -> dict[str, str | None]:
        values = entry.get(key) or {}
        if not isinstance(values, dict):
            raise LoadError(f'"{key}" must be an object')
        return {name: None if value is None else self._text(value, key) for name, value in values.items()}

    def _stripped(self, entry: Json, key: str) -> dict[str, str]:
        return {name: value.strip() for name, value in self._texts(entry, key).items() if value is not None}

    def _text(self, value: Any, key: str) -> str:
        if isinstance(value, int | float):
            return str(value).lower()
        if not isinstance(value, str):
            raise LoadError(f'"{key}" must hold text, not {"null" if value is None else type(value).__name__}')
        if found := _UNSPEAKABLE.search(value) or _UNSPEAKABLE.search(text := _VARIABLE.sub(self._variable, value)):
            raise LoadError(f'"{key}" holds {found[0]!r}, which cannot be passed to a server')
        return text

    def _variable(self, match: re.Match[str]) -> str:
        name, has_default, default = match[1].partition(":-")
        kind, _, key = name.partition(":")
        if kind in ("workspaceFolder", "workspaceRoot", "workspaceFolderBasename"):
            # A guess could hand a server that reads files far more of them than was meant.
            if not self._workspace or key not in ("", self._workspace.name):
                raise LoadError(f"the folder that {match[0]} means is not known; {_NAME_THE_FOLDER}")
            return self._workspace.name if kind.endswith("Basename") else str(self._workspace)
        places = {"userHome": Path.home(), "pathSeparator": os.sep, "/": os.sep}
        if kind in places:
            return str(places[kind])
        if kind == "input":
            return self._input(key)
        if kind in ("command", "config"):
            raise LoadError(f"only VS Code can fill in {match[0]}; write its value, or use ${{env:NAME}}")
        variable = key if kind in ("env", "localEnv") else name
        if has_default:
            return os.environ.get(variable) or default
        if variable == key and key not in os.environ:
            if match.string.startswith(("/", "\\", "${/}", "${pathSeparator}"), match.end()):
                raise LoadError(f"{key} is not set, so the path after {match[0]} would start at the root")
            _log.warning("%s is not set, so %s is empty", key, match[0])
            return ""
        return os.environ.get(variable, match[0])  # a bare ${NAME} may be meant for the server's own shell

    def _input(self, id: str) -> str:
        """VS Code asks the user for these, which a server on standard input cannot."""
        variable = "TOOLBUDGET_INPUT_" + re.sub(r"\W", "_", id).upper()
        default = next((one.get("default") for one in self._inputs if dig(one, ("id",)) == id), None)
        if (value := os.environ.get(variable, default)) is None:
            raise LoadError(f"${{input:{id}}} has no value; set {variable}")
        return str(value)
