import json
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters, stdio_client

from tests.gateway.support import call, value
from toolbudget.gateway.setup.clients import client_files
from toolbudget.gateway.setup.config_text import ConfigText
from toolbudget.gateway.setup.folder import SetupFolder

COMMENTED = """// mine
{
\t"servers": { // the list
\t\t// about a
\t\t"a": @a, // after a
\t\t"boxed": {"command": "x", "sandboxEnabled": true},
\t\t/* about b */
\t\t"b": @b,
\t\t// "old": {}
\t},
\t"inputs": [],
}
"""
COMMENTS = ["// mine", "// the list", "// about a", "// after a", "/* about b */", '// "old": {}']


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert all(path.is_relative_to(tmp_path) for path in client_files().values())
    return tmp_path / "home"


@pytest.fixture
def entry(servers):
    return lambda name, *options, **keys: servers.add(name, *options, **keys).entries[name]


@pytest.fixture
def vscode(entry):
    return write("vscode", COMMENTED.replace("@a", json.dumps(entry("a"))).replace("@b", json.dumps(entry("b"))))


def write(client, content):
    path = client_files().get(client, client)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return path


def read(path):
    return ConfigText.read(path).value


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def behind(path, key="servers"):
    return SetupFolder(path).servers_file((key,))


@pytest.mark.anyio
async def test_every_client_found_is_set_up_and_its_entry_serves_the_servers(cli, entry, home, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "sesame")
    server = entry("a", env={"KEY": "${env:NOTES_KEY}"})
    files = [write(name, {"mcpServers": {"a": server}, "theme": "dark"}) for name in list(client_files())[1:]]
    originals = [file.read_bytes() for file in files]
    code, printed, _ = cli("setup", "--yes")
    assert code == 0 and printed.count("move  a  8 tools") == 3 and "sesame" not in printed
    assert all(list(read(file)["mcpServers"]) == ["toolbudget"] and read(file)["theme"] == "dark" for file in files)
    gateway = read(files[2])["mcpServers"]["toolbudget"]
    assert gateway["env"]["NOTES_KEY"] == "${env:NOTES_KEY}"
    parameters = StdioServerParameters(command=gateway["command"], args=gateway["args"], env=dict(os.environ))
    async with Client(stdio_client(parameters, errlog=sys.__stderr__)) as client:
        assert "sesame" in json.dumps(value(await call(client, "a/environment")))
    assert cli("setup", "--undo", "--yes")[0] == 0
    assert [file.read_bytes() for file in files] == originals
    assert "nothing to undo" in cli("setup", "--undo", "--yes")[2]


def test_the_preview_gives_the_saving_and_changes_nothing(cli, servers, tmp_path, monkeypatch):
    tools = [
        {"name": f"get_{at}", "description": "Get a record by its id. " * 20, "inputSchema": {}} for at in range(30)
    ]
    file = write("cursor", {"mcpServers": servers.add_catalog("big", tools).entries})
    original = file.read_bytes()
    monkeypatch.setattr("typer.confirm", lambda _: False)
    for options in ([], ["--dry-run", "--yes"]):
        printed = cli("setup", "cursor", *options)[1]
        line = next(line for line in printed.splitlines() if "which saves" in line)
        before, after, saved = (int(word) for word in line.replace(",", "").rstrip(".").split() if word.isdigit())
        assert before > 4000 and 100 < after < 1000 and saved == before - after
    assert file.read_bytes() == original and not SetupFolder(file).path.exists()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_comments_go_with_their_servers_and_secrets_stay_private(cli, vscode, encoding, newline):
    vscode.write_text(vscode.read_text(), encoding, newline=newline)
    original = vscode.read_bytes()
    assert cli("setup", "vscode", "--yes")[0] == 0
    text, moved = vscode.read_bytes().decode(encoding), behind(vscode).read_text()
    assert [comment in moved for comment in COMMENTS] == [False, False, True, True, True, False]
    assert all((comment in text) != (comment in moved) for comment in COMMENTS)
    assert text.count("\n") == text.count(newline) and list(read(vscode)["servers"]) == ["boxed", "toolbudget"]
    backup = SetupFolder(vscode).backed_up(vscode)
    assert backup.read_bytes() == original
    assert {path.stat().st_mode & 0o777 for path in (backup, behind(vscode))} == {0o600}
    cli("setup", "vscode", "--undo", "--yes")
    assert vscode.read_bytes() == original


def test_undoing_keeps_the_edits_of_both_files(cli, vscode):
    cli("setup", "vscode", "--yes")
    edit(vscode, '"toolbudget": {', '"a": {"command": "mine"}, // again\n"renamed": {')
    edit(vscode, '"inputs": []', '"inputs": [1]')
    edit(behind(vscode), '"b": {', '// new\n"c": {"command": "c"},\n"api": {"openapi": "x"},\n"b": {"cwd": "/",')
    code, printed, _ = cli("setup", "--undo", "--yes")
    assert code == 0 and "a as a-from-gateway" in printed and "leave out  api" in printed
    servers = read(vscode)["servers"]
    assert list(servers) == ["boxed", "a", "a-from-gateway", "c", "b"]
    assert (servers["a"], servers["b"]["cwd"], read(vscode)["inputs"]) == ({"command": "mine"}, "/", [1])
    assert all(comment in vscode.read_text() for comment in [*COMMENTS, "// again", "// new"])
    assert any('"api"' in path.read_text() for path in SetupFolder(vscode).path.glob("backups/*/*"))


def test_undoing_names_what_the_client_will_not_keep_to(cli, vscode):
    cli("setup", "vscode", "--yes")
    config = read(vscode)
    gateway = config["servers"]["toolbudget"]
    config["servers"]["copy"] = gateway | {"args": [*gateway["args"], "--exclude", "a/crash"], "env": {"KEY": "sesame"}}
    write(vscode, config)
    edit(behind(vscode), '"b": {', '"api": {"openapi": "x"}, "b": {"disabled": true,')
    printed = cli("setup", "--undo", "--yes")[1]
    assert "copy is removed, with --exclude, KEY" in printed and "toolbudget is removed." in printed
    assert 'b has "disabled"' in printed and "sesame" not in printed
    assert list(read(vscode)["servers"]) == ["boxed", "a", "b"]
    (kept,) = [path for path in SetupFolder(vscode).path.glob("backups/*/*") if '"api"' in path.read_text()]
    assert f"api is now only in {kept}" in printed


def test_undoing_fills_in_the_variables_that_go_with_the_gateways_entry(cli, entry):
    file = write("claude-desktop", {"mcpServers": {"a": entry("a")}})
    cli("setup", "claude-desktop", "--yes")
    (config := read(file))["mcpServers"]["toolbudget"]["env"] = {"KEY": 'se"same\\', "ALIAS": "${env:OTHER}"}
    write(file, config)
    added = {"b": {"command": "b", "env": {"K": "${env:KEY}"}, "args": ["-k${KEY}"]}, "c": {"command": "${env:ALIAS}"}}
    added["d"] = {"command": "${env:OTHER}"}
    write(behind(file, "mcpServers"), {"mcpServers": added})
    printed = cli("setup", "--undo", "--yes")[1]
    added["b"] |= {"env": {"K": 'se"same\\'}, "args": ['-kse"same\\']}
    assert read(file)["mcpServers"] == added | {"c": {"command": "${env:OTHER}"}}
    assert "c has a ${...}" in printed and "b has a" not in printed and "same" not in printed


def test_undoing_names_what_is_no_server(cli, vscode):
    cli("setup", "vscode", "--yes")
    edit(behind(vscode), '"servers"', '"inputs": [], "servers"')
    assert cli("setup", "--undo", "--yes")[1].count('leave out  "inputs"') == 1


@pytest.mark.parametrize(("options", "stays"), [(["--include", "server:a"], True), (["--exclude=b/crash"], False)])
def test_a_server_stays_if_the_gateways_filter_would_hide_it(cli, vscode, options, stays):
    cli("setup", "vscode", "--yes", "--keep", "b")
    (config := read(vscode))["servers"]["toolbudget"]["args"] += options
    write(vscode, config)
    assert ("would hide all its tools" in cli("setup", "vscode", "--yes")[1]) == stays
    assert ("b" in read(vscode)["servers"]) == stays


def test_an_api_in_a_clients_file_is_shown_its_place(cli):
    file = write("cursor", {"mcpServers": {"api": {"openapi": "api.json", "baseUrl": "http://127.0.0.1:8080"}}})
    assert f"OpenAPI entry; add it to {behind(file, 'mcpServers')}" in cli("setup", "cursor", "--yes")[1]


def test_an_edit_made_while_undoing_asks_is_not_lost(cli, vscode, monkeypatch):
    cli("setup", "vscode", "--yes")
    monkeypatch.setattr("typer.confirm", lambda _: edit(behind(vscode), '"b": {', '"new": {') or True)
    assert "was written meanwhile" in cli("setup", "--undo")[2]
    assert "new" in read(behind(vscode))["servers"] and "toolbudget" in read(vscode)["servers"]


@pytest.mark.parametrize("deleted", ["client", "servers"])
def test_undoing_gives_the_servers_back_after_a_file_is_deleted(cli, vscode, deleted):
    cli("setup", "vscode", "--yes")
    (vscode if deleted == "client" else behind(vscode)).unlink()
    assert cli("setup", "--undo", "--yes")[0] == 0
    assert read(vscode)["servers"].keys() - {"boxed"} == {"a", "b"}


def test_a_second_run_moves_what_is_new(cli, vscode, entry, monkeypatch):
    monkeypatch.setenv("LATER", "1")
    cli("setup", "vscode", "--yes", "--keep", "b")
    assert "nothing was changed" in cli("setup", "vscode", "--yes", "--keep", "b")[1]
    edit(vscode, '"b": {', '"a": {"command": "other"}, "b": {"env": {"X": "${env:LATER}"}, ')
    assert "behind the gateway already" in cli("setup", "vscode", "--yes")[1]
    assert list(read(behind(vscode))["servers"]) == ["a", "b"]
    assert list(servers := read(vscode)["servers"]) == ["boxed", "a", "toolbudget"]
    assert servers["toolbudget"]["env"]["LATER"] == "${env:LATER}"
    cli("setup", "vscode", "--undo", "--yes")
    assert list(read(vscode)["servers"]) == ["boxed", "a", "a-from-gateway", "b"]


def test_an_edit_during_the_preview_is_kept(cli, vscode, monkeypatch):
    monkeypatch.setattr("typer.confirm", lambda _: edit(vscode, '"b": {', '"b": {"cwd": "/", ') or True)
    code, _, message = cli("setup", "vscode")
    assert code == 2 and "b was edited meanwhile" in message and not behind(vscode).exists()
    monkeypatch.setattr("typer.confirm", lambda _: edit(vscode, "// mine", "// yours") or True)
    assert cli("setup", "vscode")[0] == 0
    cli("setup", "vscode", "--undo", "--yes")
    assert "// yours" in vscode.read_text() and read(vscode)["servers"]["b"]["cwd"] == "/"


def test_what_cannot_work_behind_the_gateway_stays(cli, servers, entry, home):
    app = {"name": "chart", "inputSchema": {}, "_meta": {"ui": {"resourceUri": "ui://chart"}}}
    write(home / "keys.env", "A=1")
    staying = {
        "turned off": entry("off", disabled=True),
        "sandbox": entry("boxed", sandboxEnabled=True),
        "only VS Code holds": entry("asks", env={"KEY": "${input:key}"}),
        "is not known": entry("folder", cwd="${workspaceFolder}"),
        "relative to this file": entry("relative", envFile="keys.env"),
        "headersHelper": {"url": "http://127.0.0.1:1/mcp", "headersHelper": "token.sh"},
        "cannot be started": {"command": str(home / "missing")},
        "gateway itself": {"command": "toolbudget", "args": ["gateway", "-c", "other.json"]},
        "no tools": servers.add_catalog("empty", []).entries["empty"],
        "shows an app": servers.add_catalog("app", [app]).entries["app"],
        "must be an object": None,
    }
    listed = {f"s{at}": one for at, one in enumerate(staying.values())}
    file = write("cursor", {"mcpServers": listed | {"fine": entry("fine")}})
    lines = cli("setup", "cursor", "--yes")[1].splitlines()
    for name, reason in zip(listed, staying, strict=True):
        assert reason in next(line for line in lines if line.startswith(f"  keep  {name} "))
    assert {name: one for name, one in read(file)["mcpServers"].items() if name != "toolbudget"} == listed
    assert not servers.pids("off") and not servers.pids("boxed")


@pytest.mark.parametrize(
    ("settings", "stays"),
    [
        ({"permissions": {"ask": ["mcp__*__cra*"]}}, True),
        ({"hooks": {"PreToolUse": [{"matcher": "mcp__.*__crash"}]}}, True),
        ({"permissions": {"deny": ["Bash(rm *)", "mcp__*__fly"]}}, False),
        ({"hooks": {"PreToolUse": [{"matcher": one} for one in ("mcp__.*", "*", "crash|Bash", "(")]}}, False),
    ],
)
def test_a_server_stays_if_a_pattern_guards_only_some_tools(cli, entry, home, settings, stays):
    write(home / ".claude" / "settings.json", settings)
    write("claude-code", {"mcpServers": {"notes": entry("notes")}})
    out = cli("setup", "claude-code", "--dry-run")[1]
    assert ("matches its crash" in out, "move  notes" in out) == (stays, not stays)


@pytest.mark.parametrize(
    ("field", "stays"),
    [
        ("disallowedTools: mcp__notes__crash", True),
        ("tools:\r\n  - mcp__*__crash", True),
        ("mcpServers:\n- notes\nmodel: inherit", True),
        ('hooks:\n  PreToolUse:\n    - matcher: "mcp__.*__crash"', True),
        ("mcpServers: [other]\ndescription: Takes notes: all", False),
    ],
)
def test_a_server_stays_if_a_subagent_names_it(cli, entry, home, field, stays):
    write(home / ".claude" / "agents" / "team" / "a.md", f"---\nname: a\n{field}\n---\nUse mcp__notes__echo.")
    write("claude-code", {"mcpServers": {"notes": entry("notes")}})
    out = cli("setup", "claude-code", "--dry-run")[1]
    assert ("a.md" in out, "move  notes" in out) == (stays, not stays)


def test_a_project_that_has_moved_is_undone_in_its_new_place(cli, entry, home):
    file = write(home / "app" / ".mcp.json", config := {"mcpServers": {"db": entry("db")}})
    cli("setup", file, "--yes")
    copy = write(home / "copy" / ".mcp.json", file.read_text())
    assert f"a copy of the gateway's entry in {file}" in cli("setup", copy, "--undo", "--yes")[2]
    moved = file.parent.rename(home / "shop") / file.name
    write(file, {})
    assert "no longer has the gateway's entry" in cli("setup", "--undo", "--yes")[2] and read(file) == {}
    assert cli("setup", moved, "--undo", "--yes")[0] == 0
    assert read(moved) == config and SetupFolder.files_set_up() == []


def test_claude_codes_projects_get_gateways_of_their_own_and_its_rules_still_hold(cli, entry, home):
    app, gone = home / "app", home / "gone"
    write(app / ".claude" / "settings.json", {"permissions": {"deny": ["mcp__guarded__crash"]}})
    own = {"mcpServers": {"db": entry("db"), "twin": entry("twin")}, "disabledMcpServers": ["off"]}
    users = {name: entry(name) for name in ("guard", "guarded", "twin", "off")}
    original = {"mcpServers": users, "projects": {str(app): own, str(gone): {"mcpServers": {"x": entry("x")}}}}
    file = write("claude-code", original)
    assert cli("setup", "claude-code", "--yes")[0] == 0
    config = read(file)
    assert list(config["mcpServers"]) == ["guarded", "twin", "off", "toolbudget"]
    assert list(config["projects"][str(gone)]["mcpServers"]) == ["x"]
    assert list(listed := config["projects"][str(app)]["mcpServers"]) == ["twin", "toolbudget-local"]
    assert listed["toolbudget-local"]["args"][-2:] == ["--workspace", str(app)]
    write("claude-code", config | {"numStartups": 2})
    cli("setup", "claude-code", "--undo", "--yes")
    assert json.loads(file.read_text()) == original | {"numStartups": 2}


def test_a_server_that_would_hide_one_that_has_moved_stays(cli, entry, home):
    (home / "app").mkdir(parents=True)
    file = write("claude-code", {"mcpServers": {"twin": entry("twin")}})
    cli("setup", "claude-code", "--yes")
    write(file, read(file) | {"projects": {str(home / "app"): {"mcpServers": {"twin": entry("twin")}}}})
    assert "one server of this name hides another" in cli("setup", "claude-code", "--dry-run")[1]


def test_a_server_stays_if_its_client_does_not_fill_in_variables(cli, entry):
    file = write("claude-desktop", {"mcpServers": {"a": entry("a", "template=${HOME}"), "b": entry("b")}})
    assert "passes its ${...} on as it is" in cli("setup", "--yes")[1]
    assert list(read(file)["mcpServers"]) == ["a", "toolbudget"]


def test_undoing_keeps_a_comment_outside_the_gateways_list(cli, vscode):
    cli("setup", "vscode", "--yes")
    behind(vscode).write_text(f"// on top\n{behind(vscode).read_text()}/* below */")
    cli("setup", "vscode", "--undo", "--yes")
    assert all(vscode.read_text().count(comment) == 1 for comment in [*COMMENTS, "// on top", "/* below */"])


def test_a_projects_file_keeps_its_workspace_and_the_servers_that_were_refused(cli, entry, home):
    listed = {"db": entry("db", cwd="${workspaceFolder}"), "refused": entry("refused")}
    file = write(home / "app" / ".mcp.json", {"mcpServers": listed})
    write(home / "app" / ".claude" / "settings.local.json", {"disabledMcpjsonServers": ["refused"]})
    assert "do not commit it" in cli("setup", file, "--yes")[1]
    listed = read(file)["mcpServers"]
    assert list(listed) == ["refused", "toolbudget-project"]
    assert listed["toolbudget-project"]["args"][-2:] == ["--workspace", str(file.parent)]


def test_a_broken_or_read_only_file_is_left_alone_and_the_others_are_set_up(cli, vscode, entry):
    write("cursor", '{\n"mcpServers": {')
    write("claude-desktop", {"mcpServers": {"a": entry("a")}}).chmod(0o444)
    write("claude-code", "")
    code, _, message = cli("setup", "--yes")
    assert message.count("error:") == 2
    assert code == 2 and "mcp.json:2: not valid JSON" in message and "read-only" in message
    assert SetupFolder.files_set_up() == [vscode]


GAP = st.lists(st.sampled_from([" ", "\n", "\r\n", "\t", "//, {#}\n", '/* ",\n// {#} */']), max_size=3).map("".join)


@given(st.lists(st.tuples(GAP, GAP, GAP, st.booleans()), max_size=4), GAP, st.booleans(), st.booleans())
def test_members_move_between_any_layouts_with_every_comment(members, end, has_last_comma, is_compact):
    parts = [f'{before}"k{at}":{inside}["//"]{after}' for at, (before, inside, after, _) in enumerate(members)]
    text = "{" + ",".join(parts) + "," * bool(has_last_comma and parts) + end + "}"
    source = ConfigText(text.encode(), "a")
    target = ConfigText(b'{"x":1/*c*/}' if is_compact else b'{ // c\n  "x": 1 // d\n}', "b")
    moving = [f"k{at}" for at, member in enumerate(members) if member[3]]
    for name in moving:
        target.open(()).adopt(name, source.open(()).members.pop(name))
    left, right = source.to_bytes(), target.to_bytes()
    assert ConfigText(right, "b").value == {"x": 1} | {name: ["//"] for name in moving}
    assert list(ConfigText(left, "a").value) == [name for name in source.value if name not in moving]
    assert (left + right).count(b"{#}") == text.count("{#}")
