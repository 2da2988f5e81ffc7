"""Which of a config file's servers the gateway starts."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

from toolbudget.catalog import Filter
from toolbudget.errors import InputError
from toolbudget.sources.mcp_config import NoServersError, ServerEntry, read_servers
from toolbudget.tool import Tool

_log = logging.getLogger("toolbudget")
_SERVING = "TOOLBUDGET_GATEWAY_SERVING"


def choose_servers(config: Path, filter: Filter, workspace: Path | None = None) -> tuple[list[ServerEntry], list[str]]:
    """Those to start, and the names of those that the filter leaves no tool of. The gateway's own entry is neither."""
    above, real = os.environ.get(_SERVING, "").splitlines(), os.path.realpath(config)
    if real in above:
        raise InputError(f"{config} starts a gateway on itself; move the servers to a file of their own")
    try:
        entries = [entry for entry in read_servers(config, workspace) if not _is_gateway_on(real, entry)]
        if not entries:
            raise NoServersError(f"{config}: no server is turned on, apart from the gateway itself")
    except NoServersError as error:  # the user may turn one on, and that needs no restart
        _log.warning("%s", error)
        return [], []
    left_out = [entry.name for entry in entries if not _may_pass(entry.name, filter)]
    if len(left_out) == len(entries):
        raise NoServersError(f"{config}: no server is left, since all are filtered out")
    mark = {_SERVING: "\n".join([*above, real])}
    return [replace(entry, env=entry.env | mark) for entry in entries if entry.name not in left_out], left_out


def any_tool_of(server: str) -> Tool:
    """A tool that only a pattern for the whole server matches."""
    return Tool("\0" * 200, server=server)


def is_gateway(entry: ServerEntry) -> bool:
    return "gateway" in entry.command and any("toolbudget" in word for word in entry.command)


def _is_gateway_on(config: str, entry: ServerEntry) -> bool:
    if not is_gateway(entry):
        return False
    paths = (os.path.expanduser(word.removeprefix("--config=")) for word in entry.command)  # noqa: PTH111
    return any(os.path.realpath((entry.cwd or Path()) / path) == config for path in paths if "\0" not in path)


def _may_pass(server: str, filter: Filter) -> bool:
    any_tool = any_tool_of(server)

    def may_include(pattern: str) -> bool:
        if pattern.startswith("server:"):
            return Filter((pattern,)).allows(any_tool)
        named = re.match(r"([^*?\[/:]+)/", pattern)
        return not named or named[1] == server.partition("/")[0]

    is_included = not filter.include or any(map(may_include, filter.include))
    return is_included and Filter(exclude=filter.exclude).allows(any_tool)
