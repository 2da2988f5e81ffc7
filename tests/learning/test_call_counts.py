import json
import random
from pathlib import Path

import pytest

from tests.learning.test_learn import ROWS, STORED
from tests.traffic import ASKED, ROUTINE, after_calling, traffic
from toolbudget import Filter, Router
from toolbudget.errors import LoadError
from toolbudget.ranking.learned import Learned

OLD_LOG = Path(__file__).parents[1] / "budget" / "usage-v1.jsonl"


def next_call(router, *called, **options):
    ranked = router.rank(messages=after_calling(*called), limit=9, **options)
    return next(name for match in ranked if (name := match.id.partition("/")[2]) not in called)


def write(path, rows, encoding="utf-8"):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding)
    return path


@pytest.fixture(scope="module")
def trained(examples):
    router = Router(examples)
    report = router.learn(traffic([ROUTINE] * 30 + [["gone"]]))
    assert report.adopted and (report.rows, report.unknown_tools) == (90, ("gone",))
    return router


def test_it_learns_what_follows_what(trained):
    assert [next_call(trained, *ROUTINE[:at]) for at in range(3)] == ROUTINE
    assert [next_call(trained, *ROUTINE[:at], call_counts=False) for at in range(3)] != ROUTINE
    assert "code/get_build_log" in trained.route(messages=after_calling(*ROUTINE[:2])).ids


def test_a_request_still_gets_a_tool_that_was_never_used_and_chat_gets_none(trained, examples):
    router = Router(examples, learned=trained.learned)
    router.replace([*router.tools, {"name": "feed_fish", "description": "Feed the fish in the aquarium."}])
    assert "feed_fish" in router.route("feed the fish").ids
    assert "billing/refund_payment" in router.route("refund this payment").ids
    assert not router.route("hello, how are you?").ids
    assert router.search("read a file") == Router(router.tools).search("read a file")


def test_the_counts_bring_in_no_tool_that_is_filtered_out_or_destructive(trained, examples):
    assert not any("forecast" in id for id in trained.route(messages=ASKED, within=Filter(exclude=("web",))).ids)
    router = Router(examples)
    assert router.learn(traffic([["get_forecast", "delete_file"]] * 30)).adopted
    assert "files/delete_file" not in router.route(messages=after_calling("get_forecast")).ids


def test_thin_or_random_traffic_is_not_adopted(examples):
    router, chance = Router(examples), random.Random(0)
    names = [tool.id for tool in router.tools]
    for runs in ([], [ROUTINE] * 3, *([chance.sample(names, 3) for _ in range(size)] for size in (8, 30, 300))):
        assert not router.learn(traffic(runs)).adopted
    assert router.learned is None


def test_logged_rankings_decide_whether_the_counts_beat_the_ranker(examples):
    router = Router(examples)
    right = router.learn(traffic([ROUTINE] * 30, lambda earlier: {ROUTINE[len(earlier)]: 0.9}))
    assert not right.adopted and (right.before, right.after) == (1, 1)
    wrong = router.learn(traffic([ROUTINE] * 30, lambda earlier: {"read_file": 0.5}))
    assert wrong.adopted and (wrong.before, wrong.after) == (0, 1) and "ready@5" in wrong.summary


def test_the_counts_and_a_stored_classifier_are_kept_side_by_side(examples):
    router = Router(examples, learned=STORED)
    assert router.learned.call_counts is None and router.learn(traffic([ROUTINE] * 30)).adopted
    copy = Learned.from_bytes(router.learned.to_bytes())
    assert (
        copy.call_counts == router.learned.call_counts and copy.classifier.sets == Learned.load(STORED).classifier.sets
    )
    assert router.learn(ROWS).adopted and router.learned.call_counts == copy.call_counts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_train_takes_usage_logs_old_and_new_beside_labelled_rows(cli, examples, tmp_path, encoding):
    log, model = write(tmp_path / "usage.jsonl", traffic([ROUTINE] * 30), encoding), tmp_path / "model.npz"
    code, out, _ = cli("train", OLD_LOG, "--tools", examples, "--output", model)
    assert code == 1 and "0 first calls" in out and not model.exists()
    code, out, _ = cli("train", OLD_LOG, log, write(tmp_path / "rows.jsonl", ROWS), "-t", examples, "-o", model)
    assert code == 0 and out.count("Adopted") == 2
    assert cli("train", tmp_path / "rows.jsonl", "-t", examples, "-o", model)[0] == 0  # and the counts stay
    assert cli("train", OLD_LOG, "-t", examples, "-o", model)[0] == 1
    assert next_call(Router(examples, learned=model), *ROUTINE[:2]) == ROUTINE[2]


def test_a_bad_record_is_named(examples, tmp_path):
    records = traffic([ROUTINE])
    records[1]["calls"]["called"] = "x"
    for source, place in ((records, r"rows\[1\]"), (write(tmp_path / "usage.jsonl", records), "usage.jsonl:2")):
        with pytest.raises(LoadError, match=f"{place}: calls.called"):
            Router(examples).learn(source)
