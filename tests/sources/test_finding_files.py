import json

import pytest

from toolbudget import load_tools
from toolbudget.errors import LoadError


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {
        "a.json": [{"name": "x"}],
        "[a].json": [{"name": "x"}],
        "deep/package.json": [{"name": "x"}],
        "package.json": {"name": "my-app", "description": "An app.", "version": "1.0.0"},
        "tsconfig.json": {"compilerOptions": {}, "include": []},
        "node_modules/b/c.json": [{"name": "x"}],
        "code.py": 1,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(value))


@pytest.mark.parametrize(
    ("source", "servers"),
    [
        (".", ["[a]", "a", "package"]),
        ("**/*.json", ["[a]", "a", "package"]),
        ("*", ["[a]", "a", "package"]),
        ("*/", ["package"]),
        ("**", ["[a]", "a", "package"]),
        ("[a].json", ["[a]"]),
        ("node_modules/b/*.json", ["c"]),
    ],
)
def test_folders_and_patterns_pass_over_a_repository_s_other_files(source, servers):
    assert [(tool.server, tool.name) for tool in load_tools(source)] == [(server, "x") for server in servers]


@pytest.mark.parametrize(
    ("source", "advice"),
    [("*.yaml", "No such file"), ("code.py", "--import code.py:NAME"), ('[{"name": "x"}]', "json.loads")],
)
def test_a_wrong_string_says_what_to_do(source, advice):
    with pytest.raises(LoadError, match=advice):
        load_tools(source)


def test_the_lines_of_an_open_file_are_not_taken_for_paths(tmp_path):
    with (tmp_path / "a.json").open() as file, pytest.raises(LoadError, match="open file"):
        load_tools(file)


@pytest.mark.parametrize("value", [{"name": "x", "inputSchema": {}}, {"functions": [{"name": "x"}]}])
def test_tools_in_a_package_json_are_loaded_though_it_has_a_version(value, tmp_path):
    (tmp_path / "deep/package.json").write_text(json.dumps(value | {"version": "1.0.0"}))
    assert [tool.id for tool in load_tools("deep")] == ["package/x"]
