"""The pre-commit hook and the GitHub Action."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from toolbudget.sources.document import read_document

ROOT = Path(__file__).parents[2]
(ACTION,) = read_document(ROOT / "action.yml").values
((HOOK,),) = read_document(ROOT / ".pre-commit-hooks.yaml").values


def test_the_hook_picks_tool_files_and_never_reads_a_name_as_a_flag(cli):
    names = ["tools.json", "a/tools/b.yaml", "mcp.tools.yml", "package.json", "devtools.json", "tools/a.py"]
    assert [name for name in names if re.search(HOOK["files"], name)] == names[:3]
    others = ["tools/package.json", ".config/dotnet-tools.json", ".github/workflows/build-tools.yml"]
    assert [name for name in names[:3] + others if re.search(HOOK["exclude"], name)] == others
    code, _, error = cli(*HOOK["entry"].split()[1:], *HOOK["args"], "--import=a:tools.json")
    assert code == 2 and "No such file" in error


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_actions_lint_step_annotates_and_summarises(tmp_path):
    (tmp_path / "toolbudget").symlink_to(Path(sys.executable).parents[1])
    shutil.copy(ROOT / "schemas/examples/code.json", tmp_path / "my $(tools).json")
    step = ACTION["runs"]["steps"][-1]
    given = dict.fromkeys(step["env"], "") | {
        "PATHS": "my $(tools).json\n",
        "MAX_TOOL_TOKENS": "20",
        "SARIF": "a b.sarif",
    }
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": "summary.md"}
    done = subprocess.run(
        ["bash", "-e", "-c", step["run"]], cwd=tmp_path, env=os.environ | given | runner, capture_output=True, text=True
    )
    assert done.returncode == 1 and done.stdout.startswith("::error file=my $(tools).json,line=4")
    assert "**Failed" in (tmp_path / "summary.md").read_text() and (tmp_path / "a b.sarif").exists()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_passes_the_action_and_its_steps(tmp_path):
    """actionlint reads workflows, so it is given one that uses the action and one made of the action's steps."""
    shutil.copy(ROOT / "action.yml", tmp_path)
    (tmp_path / ".git").mkdir()
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    for name, steps in {
        "uses": [{"uses": "./", "with": dict.fromkeys(inputs, "x")}],
        "steps": ACTION["runs"]["steps"],
    }.items():
        job = {"runs-on": "ubuntu-latest", "steps": steps}
        (workflows / f"{name}.yml").write_text(
            json.dumps({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}})
        )
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
