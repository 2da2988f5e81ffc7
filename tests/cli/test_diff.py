import json
import sys
from pathlib import Path

import pytest
from jsonschema import validate

from tests.lint.schemas import schema_files
from tests.lint.support import obj

CODE = "def ship(\n    order: str,\n    {}\n):\n    'Ship an order.'\n"


@pytest.fixture(autouse=True)
def versions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, speeds in (("old", ["slow", "[x](y)|\n::error::"]), ("new", ["slow"])):
        tool = {"name": "ship", "description": "Ship it.", "inputSchema": obj(note={}, speed={"enum": speeds})}
        Path(f"{name}.json").write_text(json.dumps([tool], indent=1))


def test_exit_codes(cli):
    pairs = ["old.json old.json", "new.json old.json", "old.json new.json", "old.json gone.json", "old.json", "", "- -"]
    assert [cli("diff", *pair.split())[0] for pair in pairs] == [0, 0, 1, 2, 2, 2, 2]


def test_json_fits_its_schema_and_points_at_the_line(cli):
    report = json.loads(cli("diff", "old.json", "new.json", "--format", "json")[1])
    validate(report, json.loads(schema_files()["diff-report.schema.json"]))
    (change,), (size,) = report["changes"], report["tokens"]
    assert '"speed"' in Path(change["file"]).read_text().splitlines()[change["line"] - 1]
    assert size["before"] - size["after"] == report["summary"]["tokens_lost"] > 0


def test_every_format_has_the_change_and_keeps_its_text_as_text(cli):
    out = {
        name: cli("diff", "old.json", "new.json", "--format", name) for name in ("text", "github", "markdown", "sarif")
    }
    assert all(code == 1 and "narrower-enum" in text and "lost" in text for code, text, _ in out.values())
    assert [line[:21] for line in out["github"][1].splitlines() if line.startswith("::")] == ["::error file=new.json"]
    assert "[x](y)" not in out["markdown"][1]
    (run,) = json.loads(out["sarif"][1])["runs"]
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] and result["level"] == "error"


def test_report_files_are_written_but_never_over_an_input(cli):
    assert cli("diff", "old.json", "new.json", "--summary", "a.md", "--sarif", "a.sarif")[0] == 1
    assert "1 breaking change" in Path("a.md").read_text() and json.loads(Path("a.sarif").read_text())["runs"]
    assert cli("diff", "old.json", "new.json", "--sarif", "old.json")[0] == 2


def test_either_side_may_be_code(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("shipping_one.py").write_text(CODE.format(""))
    Path("shipping_two.py").write_text(CODE.format("carrier: str,"))
    assert cli("export", "--import", "shipping_one:ship", "-o", "saved.json")[0] == 0
    assert cli("diff", "saved.json", "--import", "shipping_one:ship")[0] == 0
    for old in ("saved.json", "--import=shipping_one:ship"):
        code, out, _ = cli("diff", old, "--import", "shipping_two:ship")
        assert code == 1 and "shipping_two.py:3: shipping_two/ship: `carrier` is new and required" in out


def test_the_new_version_is_by_default_the_settings_paths(cli):
    Path("toolbudget.toml").write_text('paths = ["new.json"]')
    assert cli("diff", "old.json") == cli("diff", "old.json", "new.json")
