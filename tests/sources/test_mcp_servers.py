import asyncio
import shlex
import sys

import pytest

from tests.gateway.support import Servers, is_running
from toolbudget.errors import LoadError
from toolbudget.sources.mcp_servers import list_live_tools


@pytest.fixture
def servers(tmp_path):
    return Servers(tmp_path)


def command_line(servers, *options):
    entry = servers.add("s", *options).entries["s"]
    return shlex.join([entry["command"], *entry["args"]])


def test_every_page_of_a_command_is_listed_even_inside_an_event_loop(servers):
    async def inside():
        # Some older servers say nothing to a method that they do not know, and must not be kept waiting for it.
        return list_live_tools(command_line(servers, "deaf"), timeout=9)

    tools = asyncio.run(inside())
    assert (len(tools), tools[0].id) == (8, "Scripted-Server/echo")
    assert not is_running(servers.pids("s")[0])


def test_a_config_names_its_servers_and_flawed_tools_are_kept_for_the_linter(servers):
    servers.add("new", "modern").add_catalog("old", [{"name": "flawed", "inputSchema": {"type": "array"}}])
    tools = list_live_tools(str(servers.config))
    assert (len(tools), tools[0].id, tools[-1].id) == (9, "new/echo", "old/flawed")
    assert tools[-1].schema == {"type": "array"}


def test_a_silent_server_times_out_and_is_stopped(servers):
    with pytest.raises(LoadError, match=r"did not list its tools within 0\.5 s"):
        list_live_tools(command_line(servers, "delay=60"), timeout=0.5)
    assert not any(map(is_running, servers.pids("s")))


def test_a_servers_last_words_are_given_without_its_secrets(servers):
    script = "import os, sys; exit(f'bad {os.environ[\"API_KEY\"]} {sys.argv[1:]}')"
    arguments = ["-c", script, "--token", "hunter2", "--password=hunter3", "db://me:hunter4@host"]
    servers.add_entry("s", {"command": sys.executable, "args": arguments, "env": {"API_KEY": "hunter1"}})
    with pytest.raises(LoadError) as raised:
        list_live_tools(str(servers.config))
    assert str(raised.value).endswith("code 1: bad *** ['--token', '***', '--password=***', 'db://me:***@host']")


def test_every_failure_is_named(servers):
    servers.add("good").add("loop", "endless").add_entry("gone", {"command": "no-such-program"})
    with pytest.raises(LoadError) as raised:
        list_live_tools(str(servers.config))
    assert str(raised.value).splitlines() == [
        "server 'loop': its list of tools does not end (stopped after 2 pages)",
        "server 'gone': it cannot be started: no-such-program: No such file or directory",
    ]


@pytest.mark.parametrize(
    ("target", "cause"), [(" ", "give a command"), ("none.json", "No such file"), ("ws://h", "http")]
)
def test_a_bad_target_is_refused(target, cause):
    with pytest.raises(LoadError, match=cause):
        list_live_tools(target)
