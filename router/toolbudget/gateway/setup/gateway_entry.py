"""The entry by which a client starts the gateway."""

import json
import os
import re
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

from toolbudget.catalog import Filter
from toolbudget.config import cache_dir, data_dir
from toolbudget.sources.mcp_config import dig
from toolbudget.tool import Json

_OWN_SETTINGS = ("--config", "--workspace", "TOOLBUDGET_DATA", "TOOLBUDGET_CACHE")


def gateway_entry(servers_file: Path, workspace: Path | None, has_type: bool) -> Json:
    # -P keeps a project's own modules from being imported in place of ours.
    arguments = ["-P", "-m", "toolbudget", "gateway", "--config", str(servers_file)]
    arguments += ["--workspace", str(workspace)] if workspace else []
    return ({"type": "stdio"} if has_type else {}) | {"command": sys.executable, "args": arguments}


def gateway_variables(entries: Any) -> dict[str, str]:
    """Those that the entries read from the client's environment, and our folders where the shell has moved them."""
    variables = {name: f"${{env:{name}}}" for name in re.findall(r"\$\{env:(\w+)\}", json.dumps(entries))}
    for kind, folder in (("DATA", data_dir()), ("CACHE", cache_dir())):
        if os.environ.get(f"TOOLBUDGET_{kind}") or os.environ.get(f"XDG_{kind}_HOME"):
            variables[f"TOOLBUDGET_{kind}"] = str(folder.absolute())
    return variables


def added_settings(entry: Json) -> list[str]:
    """The names of the options and variables that the user gave the gateway's entry."""
    words, variables = entry.get("args"), entry.get("env")
    names = re.findall(r'"(--\w[\w-]*)["=]', json.dumps(words))
    if isinstance(variables, dict):
        names += [name for name, value in variables.items() if value != f"${{env:{name}}}"]
    return [name for name in dict.fromkeys(names) if name not in _OWN_SETTINGS]


def with_values_of(entry: Json, text: str) -> str:
    """JSON text, with each variable filled in to which the gateway's entry gives a value."""

    def filled(found: re.Match[str]) -> str:
        value = dig(entry, ("env", found[1]))
        is_given = isinstance(value, str) and value not in ("", f"${{{found[1]}}}", f"${{env:{found[1]}}}")
        return json.dumps(value, ensure_ascii=False)[1:-1] if is_given else found[0]

    return re.sub(r'\$\{(?:env:)?(\w+)(?::-[^${}"]*)?\}', filled, text)


def filter_of(entry: Json) -> Filter:
    words = entry["args"] if isinstance(entry.get("args"), list) else []
    parts = (part for word in map(str, words) for part in (word.split("=", 1) if word.startswith("--") else [word]))
    pairs = list(pairwise(parts))
    return Filter(*(tuple(value for key, value in pairs if key == option) for option in ("--include", "--exclude")))


def find_gateway(entries: Json, servers_file: Path) -> str | None:
    """The name of the entry that serves this file, even if it was renamed or its command was rewritten."""
    tail = json.dumps(str(Path(*servers_file.parts[-2:])))[1:-1]
    commands = {name: json.dumps([dig(entry, ("command",)), dig(entry, ("args",))]) for name, entry in entries.items()}
    return next((name for name, command in commands.items() if tail in command and "gateway" in command), None)
