import json
from pathlib import Path

from tests.traffic import ROUTINE, traffic
from toolbudget import load_tools
from toolbudget.budget.log import read_usage

OLD_LOG = Path(__file__).with_name("usage-v1.jsonl")


def test_a_log_from_before_calls_were_noted_opens_whole(cli):
    assert [record.to_dict() for record in read_usage(OLD_LOG)] == list(
        map(json.loads, OLD_LOG.read_text().splitlines())
    )
    code, out, _ = cli("report", OLD_LOG)
    assert code == 0 and "2 requests" in out and "Unused" not in out


def test_the_report_shows_readiness_and_the_tools_searched_for_and_never_used(cli, examples, tmp_path):
    records = traffic([ROUTINE] * 3 + [["code/get_build_log", "read_file", "web/get_forecast"]])
    records[0]["tool_tokens"] = dict.fromkeys(["find_tools", "get_forecast", "post_message"], 9)
    records.append(records[0] | {"request_id": "chat", "calls": None, "tool_tokens": {"send_fax": 9}})
    (log := tmp_path / "usage.jsonl").write_text("\n".join(map(json.dumps, records)))
    use = json.loads(cli("report", OLD_LOG, log, "--tools", examples, "--json")[1])["tool_use"]
    assert (use["first_calls"], round(use["ready_share"], 3)) == (12, 0.667)
    assert use["most_searched"][0] == {"name": "code/get_build_log", "searched_for": 3, "first_calls": 4}
    assert use["never_used"] == sorted(t.id for t in load_tools(examples) if t.name not in [*ROUTINE, "read_file"])
    out = cli("report", log)[1]
    assert "66.7% of 12 first calls" in out and "Searched  get_build_log, for 3" in out
    assert "Unused    post_message, send_fax (" in out
