import json

import pytest


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"query": "refund this payment", "needs": ["refund_payment"]}))
    return tmp_path / "rows.jsonl"


def test_eval_takes_the_file_that_train_takes(cli, rows, examples):
    code, output, _ = cli("eval", rows, "--tools", examples, "--json")
    assert code == 0 and json.loads(output)["recall@5"] == 1


def test_train_checks_where_it_will_write_before_it_trains(cli, rows, examples):
    code, _, error = cli("train", rows, "--tools", examples, "--output", rows.parent / "absent/learned.npz")
    assert code == 2 and "there is no folder" in error
