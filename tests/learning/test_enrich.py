import json
import re
import sys
import time
from pathlib import Path

import pytest

from toolbudget import ChatModel, Router, Tool, load_tools
from toolbudget.catalog import Catalog
from toolbudget.errors import ChatError
from toolbudget.learning.enrich import enrich, resume
from toolbudget.learning.enrich_plan import EnrichPlan
from toolbudget.learning.enrich_prompt import Batch
from toolbudget.sources.examples import Enrichment, read_examples

TOOLS = [
    {"name": "job_a", "description": "Runs job A."},
    {"name": "job_b"},
    {"name": "job_c", "examples": ["has one"], "followed_by": ["job_a"]},
]
ANSWERS = {
    "job_a": {"examples": ["the aquarium looks green"]},
    "job_b": {"examples": ["my bicycle has a flat tyre"], "preceded_by": ["made_up", "job_b", "job_c"]},
}
JOBS = [Tool(f"job_{at:02}", f"Does {at:02}.") for at in range(12)]
SERVER = """
from mcp.server.mcpserver import MCPServer

app = MCPServer("shop")

@app.tool()
def weigh(parcel_id: str) -> int:
    return 1

if __name__ == "__main__":
    app.run()
"""


def names_in(prompt, part="tools_to_write_about"):
    block = re.search(rf"^<{part}>\n(.*?)^</", prompt, re.M | re.S)
    return re.findall(r"^[^(\n]+", block[1], re.M) if block else []


def answer(names):
    return "\n".join(json.dumps({"name": name} | ANSWERS.get(name, {"examples": ["start"]})) for name in names)


def run(tools, chat, path="out.jsonl", **options):
    return enrich(EnrichPlan(Catalog(tools), resume(Path(path))), chat, Path(path), **options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs.json").write_text(json.dumps(TOOLS))


@pytest.fixture
def model(json_endpoint, cli):
    class Model:
        def __init__(self):
            self.prompts, self.keys, self.refuse = [], [], None
            self.url = json_endpoint(self.answer)

        @property
        def asked(self):
            return [name for prompt in self.prompts for name in names_in(prompt)]

        def answer(self, path, headers, body):
            self.prompts.append(prompt := body["messages"][0]["content"])
            self.keys.append(headers.get("Authorization") or headers.get("x-api-key"))
            text = f"```json\n{answer(names_in(prompt))}\n```"
            replies = {
                "/v1/chat/completions": {"choices": [{"message": {"content": text}}]},
                "/v1/messages": {"content": [{"type": "text", "text": text}]},
            }
            return (400, {"error": "filtered"}) if self.refuse in names_in(prompt) else (200, replies[path])

        def enrich(self, *arguments):
            self.prompts.clear()
            return cli("enrich", "-m", "m", "--base-url", f"{self.url}/v1", "-o", "out.jsonl", *arguments)

    return Model()


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_it_resumes_and_asks_again_only_about_changed_tools(api, model, monkeypatch):
    monkeypatch.setenv(f"{api.upper()}_API_KEY", "meant for the provider alone")
    arguments, output = ("jobs.json", "--api", api), Path("out.jsonl")
    model.refuse = "job_b"
    code, _, error = model.enrich(*arguments)
    assert code == 1 and "jobs/job_b: m answered 400" in error and "filtered" in error
    model.refuse = None
    output.write_text(output.read_text() + '{"id": "jobs/job_b", "finger')
    assert model.enrich(*arguments)[0] == 0 and model.asked == ["job_b"]
    assert model.enrich(*arguments)[0] == 0 and model.asked == []
    Path("jobs.json").write_text(json.dumps([TOOLS[0] | {"description": "Changed."}, *TOOLS[1:], {"name": "new"}]))
    output.write_text(output.read_text().rstrip())
    assert model.enrich(*arguments)[0] == 0 and model.asked == ["job_a", "new"]
    assert names_in(model.prompts[0], "other_tools") == ["job_b", "job_c"] and set(model.keys) == {None}
    assert len(read_examples(output)) == 3


@pytest.mark.parametrize("tools", ["jobs.json", TOOLS], ids=["from the file", "with no server"])
def test_routing_gets_the_examples_and_the_links_that_name_another_tool(model, tools, caplog):
    assert "less 1 link to no tool" in model.enrich("jobs.json")[1]
    assert read_examples("out.jsonl")["jobs/job_b"].preceded_by == ("job_c",)
    router = Router(tools, examples="out.jsonl")
    best = router.rank("puncture on my bike")[0].id
    assert best.endswith("job_b") and "unknown tools" not in caplog.text
    assert f"needed first for {best}" in router.explain("puncture on my bike", "job_c")["job_c"]["links"]


def test_a_file_from_before_links_loads_and_gains_them(model):
    old = {"id": "jobs/job_b", "fingerprint": "0f6c1d5f4b7a9e21", "examples": ["water the ferns"]}
    Path("out.jsonl").write_text(json.dumps(old) + "\n")
    assert Router("jobs.json", examples="out.jsonl").rank("my plants are dry")[0].id == "jobs/job_b"
    assert model.enrich("jobs.json")[0] == 0
    assert read_examples("out.jsonl")["jobs/job_b"][1:3] == (("my bicycle has a flat tyre",), ("job_c",))


def test_new_notes_are_a_change_and_leaving_them_out_is_not(model):
    Path("notes.txt").write_text("We keep bees. {A} super is a box.\n")
    model.enrich("jobs.json")
    model.enrich("jobs.json", "--notes", "notes.txt")
    assert model.asked == ["job_a", "job_b"] and "{A} super is a box." in model.prompts[0]
    for arguments in (("--notes", "notes.txt"), ()):
        assert model.enrich("jobs.json", *arguments)[0] == 0 and not model.prompts
    Path("notes.txt").write_text("bees " * 2_000)
    assert "8,000 characters" in model.enrich("jobs.json", "--notes", "notes.txt")[2]
    assert "absent.txt" in model.enrich("jobs.json", "--notes", "absent.txt")[2]


def test_the_cost_comes_before_any_request(model):
    code, output, _ = model.enrich("jobs.json", "--dry-run")
    assert code == 0 and "2 of 3 tools, in 1 request" in output and "not known" in output
    assert not model.prompts and not Path("out.jsonl").exists()
    assert re.match(r"To ask .* about \$0\.0\d\.\nWrote", model.enrich("jobs.json", "-m", "claude-opus-4-1")[1])


def test_a_slip_in_a_line_of_the_users_own_is_reported_and_not_removed(model):
    Path("out.jsonl").write_text(
        text := '{"id": "jobs/job_a", "examples": ["mine"]}\n{"id": "job_b", "examples": ["too"]'
    )
    code, _, error = model.enrich("jobs.json")
    assert code == 2 and "out.jsonl" in error and Path("out.jsonl").read_text() == text


def test_a_well_known_tool_is_asked_about_only_if_its_bundled_links_lead_nowhere(model, examples):
    model.enrich(examples)
    assert "billing/list_invoices" in model.asked and "code/merge_pull_request" not in model.asked


@pytest.mark.parametrize(
    ("source", "id"), [(("--connect", "mcp.json"), "post/weigh"), (("--import", "parcels:app"), "parcels/weigh")]
)
def test_it_reads_live_servers_and_code(model, source, id, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("parcels.py").write_text(SERVER)
    entry = {"command": sys.executable, "args": [str(Path("parcels.py").resolve())]}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"post": entry}}))
    assert model.enrich("jobs.json", *source)[0] == 0 and f"{id}(parcel_id*)" in model.prompts[0]
    assert id in read_examples("out.jsonl")


def test_in_a_large_catalog_a_tool_is_shown_with_its_own_server_and_its_like():
    others = [Tool(f"get_thing{at}", server=server) for server in ("erp", "crm") for at in range(300)]
    tools = [*others, Tool("find_invoice", server="erp"), Tool("void_invoice", server="erp")]
    plan = EnrichPlan(Catalog(tools), {})
    assert [tool for batch in plan.batches for tool in batch.tools] == tools
    assert {len(batch.tools) + len(batch.siblings) for batch in plan.batches} == {160}
    done = {tool.id: Enrichment(plan.fingerprint(tool), ("a",)) for tool in tools[:-1]}
    (batch,) = EnrichPlan(Catalog(tools), done).batches
    assert tools[-2] in batch.siblings and {tool.server for tool in batch.siblings} == {"erp"}


def test_a_link_to_a_namesake_on_another_server_keeps_its_id():
    tools = load_tools([{"name": name, "server": server} for server in "ab" for name in ("find", "ship")])
    line = {"name": "a/ship", "examples": ["send it"], "preceded_by": ["b/find", "a/find"]}
    run(tools, lambda _: json.dumps(line))
    assert read_examples("out.jsonl")["a/ship"].preceded_by == ("b/find", "find")


@pytest.mark.parametrize(
    "shape", ["{}", "Sure! [{}]", '{{"tools": [{}]}}', '{{"name": 3, "examples": 4}} {} {{"name": "']
)
def test_an_answer_is_read_whatever_stands_around_it(shape):
    entry = {"name": "job_00", "examples": ["cut\n\ud83d", 7, " ", "two", "three"], "followed_by": "job_01"}
    found, _ = Batch(JOBS[:1], JOBS[1:], 2).read(shape.format(json.dumps(entry, indent=2)) + answer(["job_01"]))
    assert found == {"job_00": ("", ("cut ?", "two"), (), ("job_01",))}


def test_what_a_cut_answer_left_out_is_asked_again():
    asked = []
    report = run(JOBS, lambda prompt: asked.append(names_in(prompt)) or answer(asked[-1])[:250])
    assert (report.written, list(map(len, asked))) == (12, [12, 7, 2])


def test_a_refused_tool_does_not_block_the_rest_but_a_row_of_refusals_stops_the_run():
    def refusing(text):
        def chat(prompt):
            if text in prompt:
                raise ChatError("filtered", of_prompt=True)
            return answer(names_in(prompt))

        return chat

    report = run(JOBS, refusing("Does 00"))
    assert (report.written, report.failed) == (11, {"job_00": "filtered"})
    for chat in (refusing("Does"), lambda _: "I would rather not."):
        with pytest.raises(ChatError, match="10 tools in a row"):
            run(JOBS, chat, "all.jsonl")


@pytest.mark.parametrize(("source", "output"), [(".", "examples.jsonl"), ("jobs.json", "absent/examples.jsonl")])
def test_an_output_that_would_break_the_tools_folder_or_cannot_be_written_costs_nothing(model, source, output):
    code, _, error = model.enrich(source, "-o", output)
    assert code == 2 and output in error and not model.prompts and not Path(output).exists()


def test_a_fatal_error_stops_the_retries_and_keeps_the_answers_under_way():
    asked = []

    def chat(prompt):
        asked.append(first := names_in(prompt)[0])
        if first == "job_0":
            raise ChatError("busy", retry=True)
        time.sleep(0.1 if first == "job_20" else 0.2)
        if first == "job_20":
            raise ChatError("no credit")
        return answer(names_in(prompt))

    with pytest.raises(ChatError, match="no credit"):
        run([Tool(f"job_{at}") for at in range(100)], chat, workers=3)
    assert sorted(asked) == ["job_0", "job_20", "job_40"] and len(read_examples("out.jsonl")) == 20


def test_route_and_eval_point_to_it_once_where_bare_tools_leave_them_unsure(model, cli, examples):
    vague, tools = "sort out the thing from before", ("--tools", examples)
    Path("rows.jsonl").write_text(f"{json.dumps({'query': vague, 'needs': ['get_forecast']})}\n" * 3)
    assert "tools have no examples" in cli("route", vague, *tools)[2]
    assert "".join(cli("eval", "rows.jsonl", *tools, "--misses")[1:]).count("toolbudget enrich") == 1
    assert "enrich" not in cli("route", "will it rain in Lisbon?", *tools)[2]
    model.enrich(examples)
    assert "enrich" not in cli("route", vague, *tools, "--examples", "out.jsonl")[2]


@pytest.mark.parametrize(
    "content",
    ['<think>Perhaps ["a draft"].</think>["done"]', [{"type": "thinking"}, {"type": "text", "text": '["done"]'}]],
)
def test_a_models_reasoning_is_not_its_answer(json_endpoint, content):
    url = json_endpoint(lambda *_: (200, {"choices": [{"message": {"content": content}}]}))
    assert ChatModel("m", url)("cut in an emoji \ud83d") == '["done"]'


def test_a_key_read_from_a_file_works_and_a_bad_one_is_never_quoted(json_endpoint):
    url = json_endpoint(
        lambda _, headers, body: (200, {"choices": [{"message": {"content": headers["Authorization"]}}]})
    )
    assert ChatModel("m", url, "secret\n")("hi") == "Bearer secret"
    with pytest.raises(ChatError) as raised:
        ChatModel("m", url, "secret\nmore")("hi")
    assert "secret" not in str(raised.value)


def test_an_edited_last_line_is_reported_and_not_removed(model):
    model.enrich("jobs.json")
    Path("out.jsonl").write_text(text := Path("out.jsonl").read_text().rstrip().replace('["my bi', '["mine" "my bi'))
    assert model.enrich("jobs.json", "--dry-run")[0] == 2 and Path("out.jsonl").read_text() == text


def test_a_tool_that_links_to_a_renamed_one_is_asked_about_again():
    def asked(link):
        tools = Catalog([Tool("get", server="s"), Tool("look_up", server="s")])
        fingerprint = EnrichPlan(tools, {}).fingerprint(tools.tools[0])
        written = {"s/get": Enrichment(fingerprint, ("a",), (link,))}
        return EnrichPlan(tools, written | dict.fromkeys(["s/search", "other/find"], Enrichment("1", ("b",)))).rows

    assert (asked("search"), asked("find")) == ([0, 1], [1])
