import json

import pytest


def run(id, request, *names):
    messages = [{"role": "user", "content": request}]
    for at, name in enumerate(names):
        call = {"id": str(at), "type": "function", "function": {"name": name, "arguments": "{}"}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(at), "content": ""},
        ]
    return json.dumps({"id": id, "messages": messages})


@pytest.fixture
def runs(tmp_path):
    lines = [
        run("rain@1", "will it rain in Oslo?", "get_forecast", "get_forecast", "a_providers_own"),
        run("rain@2", "will it rain in Oslo?", "read_file"),
        run("odd", "refund Acme's payment", "get_build_log", "refund_payment"),
    ]
    (tmp_path / "runs.jsonl").write_text("\n".join(lines))
    return tmp_path / "runs.jsonl"


def test_only_first_calls_of_each_tasks_first_run_count(cli, runs, examples):
    report = json.loads(cli("eval", runs.parent, "--tools", examples, "--json")[1])
    assert (report["runs"], report["first_calls"], report["runs_all_ready"]) == (2, 3, 0.5)
    assert report["ready@5"] == pytest.approx(2 / 3, abs=0.001)


def test_a_miss_names_a_fix_that_works(cli, runs, examples):
    (miss,) = json.loads(cli("eval", runs, "--tools", examples, "--misses", "--json")[1])["misses"]
    assert miss["fix"] == ['add "code/get_build_log" to the "preceded_by" of billing/refund_payment']
    assert "it is a look-up for billing/refund_payment" in cli("eval", runs, "--tools", examples, "--misses")[1]
    links = runs.with_name("links.jsonl")
    links.write_text(json.dumps({"id": "billing/refund_payment", "preceded_by": ["code/get_build_log"]}))
    assert json.loads(cli("eval", runs, "--tools", examples, "--examples", links, "--json")[1])["ready@5"] == 1


def test_a_bad_run_names_its_line(cli, runs, examples):
    runs.write_text(f'{runs.read_text()}\n{{"id": "empty"}}')
    code, _, error = cli("eval", runs, "--tools", examples)
    assert code == 2 and "runs.jsonl:4" in error


@pytest.mark.parametrize("ids", [(None, None), ("chat", "chat"), ("ann@a.example", "ann@b.example")])
def test_runs_that_are_no_attempts_at_one_task_all_count(cli, runs, examples, ids):
    runs.write_text("\n".join(run(id, "will it rain in Oslo?", "get_forecast") for id in ids))
    assert json.loads(cli("eval", runs, "--tools", examples, "--json")[1])["runs"] == 2


def test_calls_that_are_not_scored_are_named(cli, runs, examples):
    assert "'a_providers_own'" in cli("eval", runs, "--tools", examples)[2]


def test_a_miss_of_a_search_is_laid_to_its_phrases(cli, runs, examples):
    row = {"query": "will it rain?", "needs": ["get_forecast"]}
    runs.write_text(json.dumps(row))
    code, _, error = cli("eval", runs, "--tools", examples, "--searches")
    assert code == 2 and '"searches"' in error
    runs.write_text(json.dumps(row | {"searches": ["read_file write_file post_message list_events create_issue"]}))
    assert "search phrases do not find it" in cli("eval", runs, "--tools", examples, "--searches", "--misses")[1]


def test_a_log_of_every_request_is_one_run(cli, runs, examples):
    names = "get_forecast", "read_file", "post_message"
    runs.write_text("\n".join(run(f"request-{at}", "will it rain in Oslo?", *names[:at]) for at in range(4)))
    report = json.loads(cli("eval", runs, "--tools", examples, "--json")[1])
    assert (report["runs"], report["first_calls"]) == (1, 3)


@pytest.mark.parametrize("flaw", [{"searches": 5}, {"searches": ["rain"], "messages": ["hi", 3]}])
def test_a_bad_row_names_its_line(cli, runs, examples, flaw):
    runs.write_text(json.dumps({"query": "will it rain?", "needs": ["get_forecast"]} | flaw))
    code, _, error = cli("eval", runs, "--tools", examples, "--searches")
    assert code == 2 and "runs.jsonl:1" in error


def test_a_miss_is_not_laid_to_the_order_of_needs_or_an_excluded_alternative(cli, runs, examples):
    needs = [["refund_payment", "get_build_log"], ["get_forecast"]]
    runs.write_text(json.dumps({"query": "will it rain in Oslo?", "needs": needs}))
    report = json.loads(cli("eval", runs, "--tools", examples, "--exclude", "billing", "--misses", "--json")[1])
    assert report["misses"][0]["fix"] == ["give code/get_build_log examples"]
