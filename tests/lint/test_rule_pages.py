import json
import re
import tomllib
from pathlib import Path

import pytest

from tests.lint.support import places
from toolbudget.lint.rules import RULES
from toolbudget.sources.load import iter_tools

PAGES = Path(__file__).parents[2] / "docs" / "rules"


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_finds_its_pages_before_and_not_its_after(rule):
    page = (PAGES / f"{rule}.md").read_text()
    table = tomllib.loads("".join(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)))
    settings = {key.replace("-", "_"): value for key, value in table.items()}
    before, after = (iter_tools(json.loads(block)) for block in re.findall(r"```json\n(.*?)```", page, re.DOTALL))
    assert places(before, rule, severity=RULES[rule].severity, **settings)
    assert not places(after, rule, **settings)
    assert f"({rule}.md) | {RULES[rule].severity} |" in (PAGES / "README.md").read_text()
