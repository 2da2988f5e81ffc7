import json

import pytest

from toolbudget import Call, ToolCallError, load_tools
from toolbudget.formats.arguments import check_arguments
from toolbudget.sources.openapi_fixed_fields import FixedFields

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


def said_of_subtypes(tool):
    return [branch.get("description") for branch in tool.schema["properties"]["body"]["anyOf"]]


@pytest.mark.parametrize(
    ("body", "pet", "kind"),
    [
        pytest.param(EITHER | BY_KIND, {}, TEXT, id="on the union"),
        pytest.param(EITHER, BY_KIND, TEXT, id="on the base type"),
        pytest.param(EITHER, BY_KIND, {"enum": ["Cat", "Dog"]}, id="the base type lists all values"),
    ],
)
def test_a_body_may_fit_several_subtypes_and_each_says_what_chooses_it(body, pet, kind):
    tool = tool_for(body, pet, kind)
    assert takes(tool, kind="Cat", age=3) and not takes(tool, kind="Cat", age="old", barks="loudly")
    assert said_of_subtypes(tool) == ['kind: "Cat"', 'kind: "Dog"']


def test_without_a_discriminator_it_must_fit_only_one():
    assert not takes(tool_for(EITHER, {}), kind="Cat", age=3)


def test_a_mapping_gives_the_values_and_a_name_that_the_subtype_refuses_is_not_given():
    rule = {"discriminator": {"propertyName": "kind", "mapping": {"cat": CAT["$ref"], "kitten": "Cat"}}}
    tool = tool_for(EITHER | BY_KIND, rule, {"anyOf": [{"enum": ["cat", "kitten", "dog"]}, {"type": "null"}]})
    assert said_of_subtypes(tool) == ['kind: "cat" or "kitten"', None] and takes(tool, kind="dog")


def test_no_value_is_made_up_and_a_description_is_kept():
    assert said_of_subtypes(tool_for(EITHER | BY_KIND, {"properties": {}})) == [None, None]
    numbered = {"discriminator": {"propertyName": "kind", "mapping": {"1": "Cat"}}}
    assert said_of_subtypes(tool_for(EITHER, numbered, {"type": "integer"})) == ["kind: 1", None]
    either = {"anyOf": [CAT | {"description": "Purrs."}, DOG]}
    tool = tool_for(either, BY_KIND, Dog={"allOf": [PET], "x-discriminator-value": "dog"})
    assert said_of_subtypes(tool) == ['Purrs. kind: "Cat"', 'kind: "dog"']


def test_subtypes_that_list_their_own_values_stay_as_they_are():
    own = {name: {"properties": {"kind": {"const": name.lower()}}} for name in ("Cat", "Dog")}
    tool = tool_for(EITHER | BY_KIND, {}, **own)
    assert tool.schema["properties"]["body"] == {"oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}]}


def test_subtypes_may_extend_the_union_that_lists_them():
    own = {name: {"allOf": [PET], "properties": {"kind": {"enum": [name.lower()]}}} for name in ("Cat", "Dog")}
    tool = tool_for(PET, EITHER | BY_KIND, **own)
    assert [takes(tool, kind=kind) for kind in ("cat", "dog", "fish")] == [True, True, False]


def test_a_body_that_is_a_base_type_takes_a_subtypes_fields():
    assert takes(tool_for(PET, BY_KIND), kind="Cat", age=3)


def test_a_type_that_extends_a_mapped_subtype_has_its_value():
    rule = {"discriminator": {"propertyName": "kind", "mapping": {"cat": "Cat", "pet": "Pet"}}}
    tool = tool_for({"oneOf": [{"$ref": "#/components/schemas/NewCat"}, DOG]}, rule, NewCat={"allOf": [CAT]})
    assert said_of_subtypes(tool) == ['kind: "cat"', 'kind: "Dog"']


@pytest.mark.parametrize(("body", "pet"), [(EITHER, BY_KIND), (EITHER, {}), (CAT, {}), (PET, BY_KIND)])
def test_a_type_that_forbids_other_fields_takes_those_of_its_base_and_subtypes(body, pet):
    closed = {"additionalProperties": False}
    cat = {"allOf": [PET], "properties": {"age": {"type": "integer"}, "toy": {"properties": {}} | closed}} | closed
    dog = {"allOf": [PET, {"properties": {"barks": {"type": "boolean"}}} | closed]}
    tool = tool_for(body, pet | closed, Cat=cat, Dog=dog)
    assert takes(tool, kind="Cat", age=3) and not takes(tool, age=3)
    assert body == PET or not takes(tool, kind="Cat", toy={"ball": 1}, barks=1)


@pytest.mark.parametrize(("body", "pet"), [(EITHER, BY_KIND), (PET, EITHER | BY_KIND)])
def test_the_discriminator_decides_whether_a_fixed_field_is_filled_in(body, pet):
    fields = FixedFields(tool_for(body, pet).schema, "body", {"age": 3})
    bodies = [{"kind": "Cat"}, {"kind": "Cat", "barks": True}, {"kind": "Dog"}]
    assert [fields.fill(one).get("age") for one in bodies] == [3, 3, None]
