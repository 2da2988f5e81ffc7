import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lint.support import accepts, json_values, obj
from toolbudget import lint_tools, load_tools
from toolbudget.errors import LimitError, LoadError
from toolbudget.sources.openapi_fixed_fields import FixedFields
from toolbudget.walk import copy_json

TEXT = {"type": "string"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


SPEC = {
    "openapi": "3.0.3",
    "paths": {
        "/trees/{id}": {
            "parameters": [{"$ref": "#/components/parameters/id"}],
            "put": {
                "operationId": "plantTree",
                "summary": "Plant a tree",
                "description": "Only in spring.",
                "tags": ["garden"],
                "parameters": [
                    {"name": "Authorization", "in": "header"},
                    {"name": "id", "in": "query", "schema": TEXT},
                ],
                "requestBody": {"content": {"text/xml": {}, "application/json": {"schema": ref("Tree")}}},
            },
            "delete": {"requestBody": {"required": True, "content": {"application/json": {"schema": obj(id=TEXT)}}}},
        }
    },
    "components": {
        "parameters": {"id": {"name": "id", "in": "path", "description": "Its tag.", "schema": TEXT}},
        "schemas": {
            "Tree": obj(
                "height",
                "age",
                height={"type": "number", "minimum": 0, "exclusiveMinimum": True, "nullable": True, "x-unit": "m"},
                age={"type": "integer", "readOnly": True},
                graft=ref("Tree"),
            ),
            "Unused": {},
        },
    },
}


def test_an_operation_becomes_a_tool_that_stands_alone():
    plant, fell = load_tools(SPEC)
    assert (plant.name, plant.description, plant.tags) == ("plantTree", "Plant a tree\n\nOnly in spring.", ("garden",))
    assert list(plant.schema["properties"]) == ["id", "id_query", "height", "graft"]
    assert plant.schema["required"] == ["id", "height"] and list(plant.schema["$defs"]) == ["Tree"]
    calls = [{"height": None}, {"height": 1, "graft": {"height": 2}}, {"height": 0}, {"height": 1, "graft": {}}]
    assert [accepts(plant.schema, {"id": "a", **call}) for call in calls] == [True, True, False, False]
    assert (fell.name, fell.schema["required"]) == ("delete_trees_id", ["id", "body"])
    assert fell.extras == {"annotations": {"destructiveHint": True}}
    assert lint_tools([plant, fell]).passed


@pytest.mark.parametrize(
    ("schema", "is_required", "arguments"),
    [
        ({"allOf": [ref("Tree"), {"required": ["age"]}]}, True, {"body": {"height": 1}}),
        (obj("id", id=ref("Id"), kind=TEXT), True, {"kind": "oak"}),
        (obj("kind", kind=TEXT), False, {}),
        (obj(kind=TEXT) | {"additionalProperties": {}}, True, {"body": {"colour": "red"}}),
    ],
)
def test_a_valid_body_is_not_refused(schema, is_required, arguments):
    body = {"required": is_required, "content": {"application/json": {"schema": schema}}}
    schemas = SPEC["components"]["schemas"] | {"Id": TEXT | {"readOnly": True}}
    (tool,) = load_tools(SPEC | {"paths": {"/": {"post": {"requestBody": body}}}, "components": {"schemas": schemas}})
    assert accepts(tool.schema, arguments) and arguments.keys() <= tool.http_operation.parameters.keys()


def test_a_fixed_field_is_hidden_only_where_it_is_filled_in():
    party, to = obj("account", account=TEXT), {"$ref": "#/$defs/Party"}
    schema = obj(body={"allOf": [to, obj(to=to)]}) | {"$defs": {"Party": party}}
    fields = FixedFields(schema, "body", {"account": "mine"})
    shown = schema | {"properties": {"body": fields.shown_schema()}}
    assert accepts(shown, {"body": {"to": {"account": "b"}}}) and not accepts(shown, {"body": {"to": {}}})
    assert fields.fill(None) == fields.fill({"account": "other"}) == {"account": "mine"}
    either = FixedFields(obj(body={"oneOf": [party, obj(email=TEXT)]}), "body", {"account": "mine"})
    bodies = [None, {"email": "e"}, {"account": "other"}]
    assert list(map(either.fill, bodies)) == [None, {"email": "e"}, {"account": "mine"}]


def test_swagger_2_writes_schemas_inline():
    parameters = [
        {"name": "tags", "in": "query", "type": "array", "items": TEXT, "collectionFormat": "csv", "required": True},
        {"name": "photo", "in": "formData", "type": "file"},
        {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}},
    ]
    spec = {
        "swagger": "2.0",
        "paths": {"/": {"post": {"parameters": parameters}}},
        "definitions": {"Pet": obj(name=TEXT)},
    }
    (tool,) = load_tools(spec)
    assert tool.schema == obj(
        "tags", tags={"type": "array", "items": TEXT}, photo=TEXT | {"format": "binary"}, name=TEXT
    )


def test_findings_point_into_the_document_and_trim_will_not_overwrite_it(tmp_path, cli):
    path = tmp_path / "api.json"
    path.write_text(text := json.dumps(SPEC, indent=1).replace('"string"', '"float"'))
    errors = [one for one in lint_tools(load_tools(path)).findings if one.severity == "error"]
    assert errors and all('"float"' in text.splitlines()[one.line - 1] for one in errors)
    assert [tool["name"] for tool in json.loads(cli("trim", path)[1])["tools"]] == ["plantTree", "delete_trees_id"]
    assert cli("trim", path, "--write")[0] == 2 and cli("lint", path, "--fix")[0] == 2 and path.read_text() == text


@pytest.mark.parametrize(
    ("target", "cause"), [("other.yaml#/id", "no other is opened"), ("#/paths/~1", "back to itself")]
)
def test_references_that_lead_nowhere_are_refused(target, cause):
    with pytest.raises(LoadError, match=cause):
        load_tools({"openapi": "3.1.0", "paths": {"/": {"$ref": target}}})


def test_a_document_that_expands_without_bound_is_refused():
    operation = {"get": {"parameters": [{"name": "a", "in": "query", "schema": ref("Big")}]}}
    paths = {f"/{at}": operation for at in range(100)}
    with pytest.raises(LimitError, match="64 MB"):
        load_tools({"openapi": "3.1.0", "paths": paths, "components": {"schemas": {"Big": {"title": "x" * 2**20}}}})


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_document_loads_or_is_refused_clearly(data):
    spec = node = copy_json(SPEC)
    while True:
        key = data.draw(st.sampled_from([*node] if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 7))):
            break
        node = node[key]
    node[key] = data.draw(json_values)
    with contextlib.suppress(LoadError):
        assert lint_tools(load_tools(spec)).summary.tools <= 2
