from tests.lint.support import obj
from tests.serving import refusal

TOOL = {"name": "tag", "description": "Tag photos.", "input_schema": obj(ids={"type": "array", "title": "Ids"})}


def test_lint_answers_with_the_report(shared):
    assert shared.post("/v1/lint", json={"tools": [TOOL]}).json()["passed"]
    report = shared.post("/v1/lint", json={"tools": [TOOL], "target": "openai"}).json()
    assert not report["passed"] and report["findings"][0]["places"][0]["path"] == "schema/properties/ids"


def test_trim_answers_in_the_shape_given_with_repairs_apart(shared):
    answer = shared.post("/v1/trim", json={"tools": [TOOL], "target": "openai"}).json()
    assert answer["tools"] == [TOOL | {"input_schema": obj(ids={"type": "array", "items": {}})}]
    (change,) = answer["changes"]
    assert [one["kind"] for one in change["removed"] + change["repairs"]] == ["title", "array-items"]


def test_text_is_never_taken_for_a_path(shared, tmp_path):
    (tmp_path / "a.json").write_text('[{"name": "a"}]')
    assert "expected a tool" in refusal(shared.post("/v1/lint", json={"tools": [str(tmp_path / "a.json")]}), 422)


def test_a_body_of_two_values_is_refused(shared):
    reply = shared.post("/v1/lint", content='{"tools": []}\n' * 2, headers={"Content-Type": "application/json"})
    assert "one JSON value" in refusal(reply, 422)
