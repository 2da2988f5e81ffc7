import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.lint.support import obj
from toolbudget.errors import LoadError
from toolbudget.server import lint, trim

app = FastAPI()
app.include_router(lint.router)
app.include_router(trim.router)
client = TestClient(app)
TOOL = {"name": "tag", "description": "Tag photos.", "input_schema": obj(ids={"type": "array", "title": "Ids"})}


def test_lint_answers_with_the_report():
    assert client.post("/v1/lint", json={"tools": [TOOL]}).json()["passed"]
    report = client.post("/v1/lint", json={"tools": [TOOL], "target": "openai"}).json()
    assert not report["passed"] and report["findings"][0]["places"][0]["path"] == "schema/properties/ids"


def test_trim_answers_in_the_shape_given_with_repairs_apart():
    answer = client.post("/v1/trim", json={"tools": [TOOL], "target": "openai"}).json()
    assert answer["tools"] == [TOOL | {"input_schema": obj(ids={"type": "array", "items": {}})}]
    (change,) = answer["changes"]
    assert [one["kind"] for one in change["removed"] + change["repairs"]] == ["title", "array-items"]


def test_text_is_never_taken_for_a_path(tmp_path):
    (tmp_path / "a.json").write_text('[{"name": "a"}]')
    with pytest.raises(LoadError, match="expected a tool"):
        client.post("/v1/lint", json={"tools": [str(tmp_path / "a.json")]})
