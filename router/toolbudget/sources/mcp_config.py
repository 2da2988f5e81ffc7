"""Read the MCP server lists that Claude Desktop, Cursor and VS Code save."""

import logging
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from dotenv import dotenv_values

from toolbudget.errors import LoadError
from toolbudget.sources.document import read_document
from toolbudget.tool import Json, Origin

_log = logging.getLogger("toolbudget")
_SERVERS_AT = (
    ("mcpServers",),
    ("servers",),
    ("mcp", "servers"),  # VS Code's settings.json
    ("settings", "mcp", "servers"),  # a .code-workspace
    ("customizations", "vscode", "mcp", "servers"),  # devcontainer.json
)
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_VARIABLE = re.compile(r"\$\{([^${}]+)\}")
_SECRET = re.compile(r"^TOOLBUDGET_|TOKEN|SECRET|PASSW|CREDENTIAL|(?:KEY|_PAT|_DSN|DATABASE_URL)$", re.IGNORECASE)
_SHORTEST_SECRET = 6
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*+:)[^/@\s]++@")
# Bridges to remote servers print the URL and the headers that they were given.
_URL_SECRET = re.compile(
    r"([?&][\w.-]{0,40}(?:key|token|secret|password|auth|sig|signature)=)[^&\s\"']++", re.IGNORECASE
)
_BEARER = re.compile(r"(\bBearer |(?i:authorization)\W{1,5}Basic )(?!tokens?\b)[\w.~+/=-]{6,}+")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class ServerEntry:
    """How to reach one server. All but its name may hold secrets, so nothing else is ever shown."""

    name: str
    transport: Literal["stdio", "http", "sse"] = "stdio"
    command: tuple[str, ...] = field(default=(), repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    """The child's whole environment."""
    cwd: Path | None = None
    url: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    problem: str | None = None
    """Why it cannot be started. One such entry does not stop the others."""

    def redact(self, text: str) -> str:
        """A server's own output without the secrets that it was given, since that output may be shown to a model."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        for pattern in (_URL_SECRET, _BEARER):
            text = pattern.sub(r"\1***", text)
        return _URL_PASSWORD.sub(r"\1***@", text)

    @cached_property
    def _secrets(self) -> list[str]:
        options = [*pairwise(self.command), *(word.partition("=")[::2] for word in self.command)]
        named = [*self.env.items(), *((key, value) for key, value in options if key.startswith("-") and "=" not in key)]
        given = {value for key, value in named if _SECRET.search(key) and len(value) >= _SHORTEST_SECRET}
        return sorted(given, key=len, reverse=True)


def read_servers(path: str | Path) -> list[ServerEntry]:
    """The enabled servers of a config file, with its variables filled in. Nothing is started."""
    document = read_document(path, _plain_json)
    servers: dict[str, ServerEntry] = {}
    for steps in _SERVERS_AT:
        parent = _dig(document.values[0], steps[:-1]) if len(document.values) == 1 else None
        listed, origin = _dig(parent, steps[-1:]), Origin(document, (0, *steps))
        if listed is not None and not isinstance(listed, dict):
            raise LoadError(f"{origin}: {steps[-1]} must be an object, with a key for each server")
        for name, entry in (listed or {}).items():
            if _dig(entry, ("disabled",)) is not True and _dig(entry, ("enabled",)) is not False:
                try:
                    servers[name] = _EntryReader(Path(path), _dig(parent, ("inputs",))).read(name, entry)
                except LoadError as error:
                    servers[name] = ServerEntry(name, problem=f"{origin.child(name)}: {error}")
    if not servers:
        raise LoadError(f'{document.name}:1: no enabled server is listed under "mcpServers" or "servers"')
    return list(servers.values())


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


def _plain_json(text: str) -> str:
    """Blank out the comments and last commas that editors allow, so that every line keeps its number."""
    if text.lstrip().startswith(("{", "/")):
        for pattern in (_COMMENT, _LAST_COMMA):
            text = pattern.sub(lambda match: match[1] or re.sub(r"[^\r\n]", " ", match[0]), text)
    return text


def _dig(value: Any, steps: tuple[str, ...]) -> Any:
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    return value


class _EntryReader:
    def __init__(self, path: Path, inputs: Any) -> None:
        folder = path.expanduser().absolute().parent
        in_project = folder.name in (".vscode", ".cursor", ".devcontainer")
        self._workspace = folder.parent if in_project else folder
        self._default_cwd = self._workspace if in_project and self._workspace != Path.home() else None
        self._inputs = inputs if isinstance(inputs, list) else []

    def read(self, name: str, entry: Any) -> ServerEntry:
        if not isinstance(entry, dict):
            raise LoadError('a server must be an object with a "command" or a "url"')
        kind = entry.get("type") or entry.get("transport")
        url_key = next((key for key in _URL_KEYS if entry.get(key)), None)
        if url_key and not (kind == "stdio" and entry.get("command")):
            url = self._text(entry[url_key], url_key).strip()
            headers = {key: value.strip() for key, value in self._texts(entry, "headers").items() if value is not None}
            return url_entry(name, url, headers, kind)
        cwd = self._path(entry["cwd"], "cwd") if entry.get("cwd") else self._default_cwd
        command = self._command(entry, cwd)
        return ServerEntry(name, command=command, env=self._environment(entry, command), cwd=cwd)

    def _command(self, entry: Json, cwd: Path | None) -> tuple[str, ...]:
        program, arguments = self._text(entry.get("command") or "", "command").strip(), entry.get("args") or []
        if not program:
            raise LoadError('a server needs a "command" or a "url"')
        if not isinstance(arguments, list):
            raise LoadError('"args" must be a list')
        # Cursor accepts a whole command line here, but a path may hold spaces too.
        is_one_word = " " not in program or shutil.which(program) or os.path.exists((cwd or Path()) / program)  # noqa: PTH110
        first, *rest = [program] if is_one_word else split_command(program)
        return (os.path.expanduser(first), *rest, *(self._text(item, "args") for item in arguments))  # noqa: PTH111

    def _environment(self, entry: Json, command: tuple[str, ...]) -> dict[str, str]:
        # A secret reaches only a server whose entry names it, as `docker run -e NAME` does.
        named = set(re.findall(r"\w+", " ".join(command)))
        env: dict[str, str | None] = {
            key: value for key, value in os.environ.items() if key in named or not _SECRET.search(key)
        }
        if entry.get("envFile"):
            path = self._path(entry["envFile"], "envFile")
            try:
                with path.open(encoding="utf-8-sig") as file:
                    env |= dotenv_values(stream=file, interpolate=False)
            except (OSError, ValueError) as error:
                raise LoadError(f"{path}: {getattr(error, 'strerror', 'not valid UTF-8')}") from None
        return {key: value for key, value in (env | self._texts(entry, "env")).items() if value is not None}

    def _path(self, value: Any, key: str) -> Path:
        return self._workspace / os.path.expanduser(self._text(value, key))  # noqa: PTH111  (Path's can raise)

    def _texts(self, entry: Json, key: str) -> dict[str, str | None]:
        values = entry.get(key) or {}
        if not isinstance(values, dict):
            raise LoadError(f'"{key}" must be an object')
        return {name: None if value is None else self._text(value, key) for name, value in values.items()}

    def _text(self, value: Any, key: str) -> str:
        if isinstance(value, int | float):
            return str(value).lower()
        if not isinstance(value, str):
            raise LoadError(f'"{key}" must hold text, not {"null" if value is None else type(value).__name__}')
        return _VARIABLE.sub(self._variable, value)

    def _variable(self, match: re.Match[str]) -> str:
        name, has_default, default = match[1].partition(":-")
        kind, _, key = name.partition(":")
        places = {
            "workspaceFolder": self._workspace,
            "workspaceRoot": self._workspace,
            "workspaceFolderBasename": self._workspace.name,
            "userHome": Path.home(),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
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
            _log.warning("%s is not set, so %s is empty", key, match[0])
            return ""
        return os.environ.get(variable, match[0])  # a bare ${NAME} may be meant for the server's own shell

    def _input(self, id: str) -> str:
        """VS Code asks the user for these, which a server on standard input cannot."""
        variable = "TOOLBUDGET_INPUT_" + re.sub(r"\W", "_", id).upper()
        default = next((one.get("default") for one in self._inputs if _dig(one, ("id",)) == id), None)
        if (value := os.environ.get(variable, default)) is None:
            raise LoadError(f"${{input:{id}}} has no value; set {variable}")
        return str(value)
