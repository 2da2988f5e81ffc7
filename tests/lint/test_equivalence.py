"""A trimmed schema accepts and rejects the same arguments, shown on generated schemas and instances."""

import copy

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from tests.lint.support import accepts, json_values, make, obj
from toolbudget.lint.trim import LEVELS, trim_tool

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
NAMES = st.sampled_from(["a", "b", "title", "default"])
NOISE = {
    "title": st.sampled_from(["A", "Title", "Model"]),
    "description": st.sampled_from(["", "The a.", "One. Two. Three. It must be set."]),
    "default": st.none(),
    "examples": st.just([1, 2]),
    "minLength": st.integers(0, 1),
    "minItems": st.integers(0, 1),
    "uniqueItems": st.booleans(),
    "required": st.lists(NAMES, unique=True, max_size=2),
    "additionalProperties": st.sampled_from([True, False, {}]),
    "propertyNames": st.sampled_from([{"type": "string"}, {"maxLength": 1}]),
}
LEAVES = st.fixed_dictionaries({"type": st.sampled_from(["string", "integer", "array", "null"])}, optional=NOISE)


def _objects(inner):
    return st.fixed_dictionaries({"properties": st.dictionaries(NAMES, inner, max_size=2)}, optional=NOISE)


SUBSCHEMAS = st.recursive(
    LEAVES | st.fixed_dictionaries({"$ref": st.just("#/$defs/used")}, optional=NOISE),
    lambda inner: _objects(inner) | st.fixed_dictionaries({"anyOf": st.lists(inner, min_size=1, max_size=2)}),
    max_leaves=3,
)
SCHEMAS = st.builds(
    lambda root, used, dialect: root | {"type": "object", "$defs": {"used": used, "unused": {}}} | dialect,
    _objects(SUBSCHEMAS),
    LEAVES,
    st.sampled_from([{}, {"$schema": DRAFT_7}]),
)


def mutations(instance, other):
    """The instance with each member in turn dropped or replaced, and with one added."""
    yield other
    if isinstance(instance, dict):
        yield instance | {"extra": other}
        for key, value in instance.items():
            yield {name: item for name, item in instance.items() if name != key}
            yield from (instance | {key: changed} for changed in mutations(value, other))


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(SCHEMAS, st.data())
def test_generated_schemas_keep_their_verdicts(schema, data):
    original = copy.deepcopy(schema)
    valid = data.draw(from_schema(copy.deepcopy(schema)))
    instances = [valid, *mutations(valid, data.draw(json_values))]
    for level in LEVELS:
        trimmed = trim_tool(make(schema), level)
        assert [accepts(trimmed.schema, one) for one in instances] == [accepts(schema, one) for one in instances]
        assert trim_tool(trimmed, level) == trimmed
    assert schema == original


@pytest.mark.parametrize(
    ("schema", "instance"),
    [
        ({"$schema": DRAFT_7, **obj(a={"$ref": "#/$defs/n", "maximum": 1}), "$defs": {"n": {}}}, {"a": 2}),
        ({"$schema": DRAFT_7, **obj(a={"items": [{"type": "null"}], "additionalItems": False})}, {"a": [None, 1]}),
        ({"$schema": DRAFT_7, **obj(), "dependencies": {"a": ["b"]}}, {"a": 1}),
        ({"$schema": DRAFT_7, **obj(), "dependentRequired": {"a": ["b"]}}, {"a": 1}),
        ({"$schema": "http://json-schema.org/draft-04/schema#", **obj(a={"type": "integer"})}, {"a": 1.0}),
        ({"allOf": [obj(a={}) | {"additionalProperties": True}], "unevaluatedProperties": False}, {"b": 1}),
        (obj(a=obj(x={}) | {"additionalProperties": {}}, b={"$ref": "#/properties/a/additionalProperties"}), {"b": 1}),
        (obj(a={"$ref": "#it"}) | {"$defs": {"n": {"$anchor": "it", "type": "null"}}}, {"a": 1}),
        (obj(a={"$ref": "#/$defs/a~1b%20c"}) | {"$defs": {"a/b c": {"type": "null"}}}, {"a": 1}),
        (obj(a={"$ref": "#/parts/x"}) | {"parts": {"x": {"$ref": "#/$defs/n"}}, "$defs": {"n": False}}, {"a": 1}),
        (obj(a={"const": {"title": "A", "default": None}}), {"a": {}}),
    ],
)
def test_what_looks_idle_but_is_not_stays(schema, instance):
    assert accepts(trim_tool(make(schema), "minimal").schema, instance) == accepts(schema, instance)


def test_noise_goes_and_information_stays():
    pages = {"type": "integer", "title": "Pages to skip", "default": 0}
    free = {"type": "object", "additionalProperties": True}
    noisy = obj(user_id={"type": "string", "title": "User Id", "minLength": 0, "default": None}, n=pages, free=free)
    noisy |= {"$schema": DRAFT_7, "title": "Args", "required": [], "$defs": {"old": {}}}
    assert trim_tool(make(noisy), "lossless").schema == obj(user_id={"type": "string"}, n=pages, free=free)


def test_a_strict_tool_keeps_its_empty_required():
    tool = make(
        obj() | {"required": [], "additionalProperties": False}, format="openai-responses", extras={"strict": True}
    )
    assert trim_tool(tool) == tool
