import json

import pytest

from toolbudget import Router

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
    assert code == 2 and "out of credit" in error
    model.refuse = None
    output.write_text(output.read_text() + '{"id": "jobs/job_b", "finger')
    assert run()[0] == 0 and model.asked == ["job_b"]
    assert run()[0] == 0 and model.asked == []
    tools.write_text(json.dumps([TOOLS[0] | {"description": "Changed."}, *TOOLS[1:]]))
    assert run()[0] == 0 and model.asked == ["job_a"]
    assert set(model.keys) == {None}
    assert Router(tools, examples=output).rank("puncture on my bike")[0].id == "jobs/job_b"
