import json
import threading
import time

import pytest

from toolbudget import ChatModel, Router, Tool
from toolbudget.learning.enrich import enrich
from toolbudget.llm import ChatError

TOOLS = [{"name": "job_a", "description": "Runs job A."}, {"name": "job_b"}, {"name": "c", "examples": ["has one"]}]
ANSWERS = {"job_a": ["the aquarium looks green"], "job_b": ["my bicycle has a flat tyre"]}


@pytest.fixture
def model(json_endpoint):
    class Model:
        def __init__(self):
            self.asked, self.keys, self.refuse = [], [], None
            self.url = json_endpoint(self.answer)

        def answer(self, path, headers, body):
            name = next(name for name in ANSWERS if f'/{name}"' in body["messages"][0]["content"])
            self.asked.append(name)
            self.keys.append(headers.get("Authorization") or headers.get("x-api-key"))
            text = f"```json\n{json.dumps(ANSWERS[name])}\n```"
            replies = {
                "/v1/chat/completions": {"choices": [{"message": {"content": text}}]},
                "/v1/messages": {"content": [{"type": "text", "text": text}]},
            }
            return (400, {"error": "out of credit"}) if name == self.refuse else (200, replies[path])

    return Model()


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_it_resumes_and_rewrites_only_changed_tools(api, model, cli, tmp_path, monkeypatch):
    monkeypatch.setenv(f"{api.upper()}_API_KEY", "meant for the provider alone")
    (tools := tmp_path / "jobs.json").write_text(json.dumps(TOOLS))
    output = tmp_path / "out.jsonl"

    def run():
        model.asked.clear()
        return cli(
            "enrich", tools, "-m", "m", "--base-url", f"{model.url}/v1", "--api", api, "-o", output, "--workers", 1
        )

    model.refuse = "job_b"
    code, _, error = run()
    assert code == 1 and "jobs/job_b: m answered 400" in error and "out of credit" in error
    model.refuse = None
    output.write_text(output.read_text() + '{"id": "jobs/job_b", "finger')
    assert run()[0] == 0 and model.asked == ["job_b"]
    assert run()[0] == 0 and model.asked == []
    tools.write_text(json.dumps([TOOLS[0] | {"description": "Changed."}, *TOOLS[1:]]))
    assert run()[0] == 0 and model.asked == ["job_a"]
    assert set(model.keys) == {None}
    assert Router(tools, examples=output).rank("puncture on my bike")[0].id == "jobs/job_b"


def test_a_refused_tool_does_not_block_the_rest_but_a_row_of_refusals_stops_the_run(tmp_path):
    def refusing(name):
        def chat(prompt):
            if f'"id": "{name}' in prompt:
                raise ChatError("filtered", of_prompt=True)
            return '["do it"]'

        return chat

    tools = [Tool(f"job_{at:02}") for at in range(12)]
    report = enrich(tools, refusing("job_00"), tmp_path / "one.jsonl", workers=1)
    assert (report.written, report.failed) == (11, {"job_00": "filtered"})
    with pytest.raises(ChatError):
        enrich(tools, refusing("job"), tmp_path / "all.jsonl", workers=1)


def test_an_output_that_would_break_the_tools_folder_is_refused(model, cli, tmp_path):
    (tmp_path / "jobs.json").write_text(json.dumps(TOOLS))
    code, _, error = cli("enrich", tmp_path, "-m", "m", "--base-url", model.url, "-o", tmp_path / "examples.jsonl")
    assert code == 2 and "outside" in error and not (tmp_path / "examples.jsonl").exists()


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


def test_a_fatal_error_stops_the_other_workers_retrying(tmp_path):
    busy = []

    def chat(prompt):
        if '"id": "busy"' in prompt:
            busy.append(threading.current_thread())
            raise ChatError("busy", retry=True)
        time.sleep(0.1)
        raise ChatError("no credit")

    with pytest.raises(ChatError, match="no credit"):
        enrich([Tool("busy"), Tool("other")], chat, tmp_path / "examples.jsonl")
    busy[0].join()
    assert len(busy) == 1
