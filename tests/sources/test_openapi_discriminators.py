import json

import pytest

from toolbudget import Call, ToolCallError, load_tools
from toolbudget.formats.arguments import check_arguments

TEXT = {"type": "string"}
BY_KIND = {"discriminator": {"propertyName": "kind"}}
CAT, DOG = ({"$ref": f"#/components/schemas/{name}"} for name in ("Cat", "Dog"))
PET = {"$ref": "#/components/schemas/Pet"}
EITHER = {"oneOf": [CAT, DOG]}


def tool_for(body, pet, kind=TEXT, **more):
    schemas = {
        "Pet": {"type": "object", "required": ["kind"], "properties": {"kind": kind}} | pet,
        "Cat": {"allOf": [PET, {"properties": {"age": {"type": "integer"}}}]},
        "Dog": {"allOf": [PET, {"properties": {"barks": {"type": "boolean"}}}]},
    }
    operation = {"requestBody": {"required": True, "content": {"application/json": {"schema": body}}}}
    document = {"openapi": "3.0.3", "paths": {"/pets": {"post": operation}}, "components": {"schemas": schemas | more}}
    (tool,) = load_tools(document)
    return tool


def takes(tool, **body):
    try:
        check_arguments(tool, {"body": body})
    except ToolCallError as error:
        assert "invalid arguments" in str(error)
        return False
    return json.loads(Call(tool, {"body": body}).http_request("http://127.0.0.1:9").content) == body


@pytest.mark.parametrize(
    ("body", "pet", "kind"),
    [
        pytest.param(EITHER | BY_KIND, {}, TEXT, id="on the union"),
        pytest.param(EITHER, BY_KIND, TEXT, id="on the base type"),
        pytest.param(EITHER, BY_KIND, {"enum": ["Cat", "Dog"]}, id="the base type lists all values"),
        pytest.param(PET, BY_KIND, TEXT, id="the body is the base type"),
        pytest.param(PET, EITHER | BY_KIND, TEXT, id="subtypes extend their own union"),
    ],
)
def test_the_discriminator_chooses_the_subtype(body, pet, kind):
    tool = tool_for(body, pet, kind)
    assert takes(tool, kind="Cat", age=3) and takes(tool, kind="Dog", age="old")
    assert not takes(tool, kind="Cat", age="old") and not takes(tool, kind="Fish")


def test_a_mapping_gives_the_values_and_a_subtype_stands_for_its_own():
    mapping = {"cat": CAT["$ref"], "kitten": "Cat", "dog": "Dog"}
    tool = tool_for(EITHER, {"discriminator": {"propertyName": "kind", "mapping": mapping}}, Puppy={"allOf": [DOG]})
    assert [takes(tool, kind=kind) for kind in (*mapping, "Puppy", "Cat")] == [True, True, True, True, False]


def test_subtypes_that_list_their_own_values_stay_as_they_are():
    own = {name: {"properties": {"kind": {"const": name.lower()}}} for name in ("Cat", "Dog")}
    tool = tool_for(EITHER | BY_KIND, {}, **own)
    assert tool.schema["properties"]["body"] == {"oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}]}


def test_a_base_type_that_may_be_null_takes_any_subtype():
    assert takes(tool_for({"anyOf": [PET, {"type": "null"}]}, BY_KIND), kind="Fish")


def test_swagger_2_names_the_property_and_each_subtype_its_value():
    pet = {"$ref": "#/definitions/Pet"}
    definitions = {
        "Pet": {"discriminator": "kind", "properties": {"kind": TEXT}},
        "Cat": {"allOf": [pet], "x-ms-discriminator-value": "cat", "properties": {"age": {"type": "integer"}}},
    }
    operation = {"parameters": [{"name": "pet", "in": "body", "schema": pet}]}
    (tool,) = load_tools({"swagger": "2.0", "paths": {"/pets": {"post": operation}}, "definitions": definitions})
    assert takes(tool, kind="cat", age=3) and takes(tool, kind="Pet") and not takes(tool, kind="Cat")
