"""The examples in the docs run: each ```python block, and each `$ toolbudget` line of a ```console block."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.M | re.S)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if BLOCK.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, cli, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "schemas" / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "docs"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec", dont_inherit=True), namespace)
            continue
        for line in re.findall(r"^\$ (?:uv run )?(toolbudget (?:.*\\\n)*.*)", code, re.M):
            words = shlex.split(line.replace("\\\n", " "), comments=True)
            if {">", "|", "<"} & set(words):
                subprocess.run(f"{shlex.quote(sys.executable)} -m {line}", shell=True, check=True)
            else:
                status, _, error = cli(*words[1:])
                assert status == 0, f"{line}\n{error}"


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
