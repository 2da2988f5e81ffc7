import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from toolbudget.errors import ToolCallError
from toolbudget.formats import arguments
from toolbudget.formats.arguments import check_arguments, parse_arguments, validator_for
from toolbudget.tool import Tool

SNAKE_CASE = "^([a-z]+_?)+$"
NEARLY = "warehouseinventoryreconciliationschedule-day"


def check(schema, value):
    check_arguments(Tool("t", schema=schema), value)


def tree(leaf, depth):
    return {"child": tree(leaf, depth - 1), "kind": "c"} if depth else {"kind": leaf}


# Work that is more than linear would end in the time limit's own message.
@pytest.mark.parametrize(
    ("schema", "good", "bad", "said"),
    [
        ({"pattern": SNAKE_CASE}, "a_b", NEARLY, "does not match"),
        ({"propertyNames": {"pattern": SNAKE_CASE}}, {"a_b": 1}, {NEARLY: 1}, "does not match"),
        (
            {"patternProperties": {SNAKE_CASE: {}}, "additionalProperties": False},
            {"a_b": 1},
            {f"{NEARLY}{at}": 1 for at in range(1000)},
            "a name must match",
        ),
        (
            {"allOf": [{"patternProperties": {SNAKE_CASE: {}}}], "unevaluatedProperties": False},
            {"a_b": 1},
            {NEARLY: 1},
            "was unexpected",
        ),
        (
            {"patternProperties": {r"^\p{L}+$": {"type": "integer"}}, "additionalProperties": False},
            {"größe": 1},
            {"größe": "1"},
            "is not of type",
        ),
        ({"items": {"multipleOf": 0.01}}, [cents / 100 for cents in range(2_000)], [19.995], "is not a multiple"),
        ({"pattern": r"^(?!-)[\w-]+\Z"}, "é-a", "-a", "does not match"),
        (
            {"uniqueItems": True},
            [{"n": [at]} for at in range(20_000)] + [{"n": [True]}],
            [{"a": 1, "b": 2}, {}, {"b": 2.0, "a": 1}],
            "items 0 and 2 are the same",
        ),
        (
            {"oneOf": [{"properties": {"child": {"$ref": "#"}, "kind": {"const": kind}}} for kind in "abc"]},
            tree("a", 60),
            tree("z", 60),
            "not valid under any",
        ),
        (
            {
                "$ref": "#/$defs/0",
                "$defs": {str(at): {"allOf": [{"$ref": f"#/$defs/{at + 1}"}] * 2} for at in range(50)}
                | {"50": {"items": {"type": "string"}}},
            },
            ["a"],
            ["a", 1],
            r": \$\[1\]: 1 is not of type 'string'; \$\[1\]: ",
        ),
    ],
)
def test_a_check_takes_linear_time(schema, good, bad, said):
    check(schema, good)
    with pytest.raises(ToolCallError, match=f"invalid arguments.*{said}"):
        check(schema, bad)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"items": {"not": {"pattern": "^(?=a)(a|aa)+$"}}}, ["a" * 24 + "!"] * 10_000),
        ({"items": {"allOf": [{"minimum": 0}] * 3000}}, [1] * 100_000),
    ],
)
def test_one_time_limit_covers_the_whole_check(schema, value, monkeypatch):
    monkeypatch.setattr(arguments, "CHECK_SECONDS", 0.05)
    with pytest.raises(ToolCallError, match=r"could not be checked within 0\.05 s"):
        check(schema, value)


def test_slow_checks_take_turns_and_a_quick_one_waits_for_none():
    running, released, quick = [], threading.Event(), validator_for({})

    class Slow:
        def problems(self, value, seconds):
            if seconds < 1:
                raise TimeoutError
            running.append(value)
            assert released.wait(20)
            return []

    with ThreadPoolExecutor(6) as pool:
        slow = [pool.submit(check_arguments, Tool("t"), {}, Slow()) for _ in range(6)]
        while len(running) < 2:
            time.sleep(0.01)
        check_arguments(Tool("t"), {}, quick)
        assert len(running) == 2
        released.set()
    assert [one.result() for one in slow] == [None] * 6


@pytest.mark.parametrize("pattern", ["(", "((a{1000}){1000}){1000}"])
def test_a_pattern_that_cannot_be_compiled_is_left_to_the_tool(pattern):
    check({"patternProperties": {pattern: False}, "additionalProperties": False}, {"a": 1})
    check({"pattern": pattern}, "a")


def test_arguments_that_nest_too_deeply_are_the_models_to_mend():
    with pytest.raises(ToolCallError, match="nested"):
        parse_arguments(tree("a", 200), "t")


KEYS = st.sampled_from(["a", "b", "ab"])
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, "1", "a", None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=5,
)


def schemas_around(inner):
    singles = "additionalProperties unevaluatedProperties unevaluatedItems items contains if then else not".split()
    keywords = dict.fromkeys(singles, inner)
    keywords |= dict.fromkeys(("properties", "patternProperties", "dependentSchemas"), st.dictionaries(KEYS, inner))
    keywords |= dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), st.lists(inner, min_size=1, max_size=2))
    return st.lists(st.one_of(st.tuples(st.just(key), one) for key, one in keywords.items()), max_size=4).map(dict)


LEAVES = st.sampled_from([True, False, {"type": "integer"}, {"uniqueItems": True}, {"$ref": "#/$defs/a"}])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(schemas_around(LEAVES | schemas_around(LEAVES)), st.lists(VALUES, max_size=5))
def test_our_keywords_agree_with_jsonschemas(schema, values):
    schema = schema | {"$defs": {"a": {"properties": {"a": {"type": "string"}}, "prefixItems": [{}]}}}
    ours, stock = validator_for(schema), Draft202012Validator(schema)
    assert [not ours.problems(value, 60) for value in values] == [stock.is_valid(value) for value in values]
