"""What `diff_tools` calls breaking, case by case and against generated arguments."""

import random
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry

from tests.lint.support import make, obj
from toolbudget import diff_tools, load_tools, trim_tool
from toolbudget.walk import copy_json, walk

TEXT, WHOLE, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def changes(old, new):
    return [(one.kind, one.parameter) for one in diff_tools([make(old)], [make(new)]).changes]


def pet(kind, **more):
    return obj("kind", kind={"const": kind}, **more)


def tree(leaf, name):
    node = {"$ref": f"#/$defs/{name}"}
    return obj(a=node) | {"$defs": {name: obj(value=leaf, children={"type": "array", "items": node})}}


@pytest.mark.parametrize(
    ("wide", "narrow", "kind", "parameter"),
    [
        ({"type": "number"}, WHOLE, "narrower-type", "a"),
        ({"anyOf": [TEXT, NULL]}, TEXT, "narrower-type", "a"),
        (TEXT | {"nullable": True}, TEXT, "narrower-type", "a"),
        ({"enum": ["x", "y"]}, {"enum": ["x"]}, "narrower-enum", "a"),
        ({"enum": [1, True]}, {"enum": [1]}, "narrower-enum", "a"),
        (TEXT, TEXT | {"enum": ["x"]}, "narrower-enum", "a"),
        (WHOLE | {"maximum": 100}, WHOLE | {"exclusiveMaximum": 100}, "tighter-limit", "a"),
        (WHOLE | {"multipleOf": 2}, WHOLE | {"multipleOf": 4}, "tighter-limit", "a"),
        (TEXT, TEXT | {"maxLength": 9}, "tighter-limit", "a"),
        (TEXT, TEXT | {"format": "date"}, "tighter-limit", "a"),
        ({"type": "array"}, {"type": "array", "items": TEXT}, "narrower-type", "a[]"),
        (obj(b=TEXT), obj("b", b=TEXT), "now-required", "a.b"),
        (obj(b=TEXT), obj(b=TEXT) | {"additionalProperties": False}, "tighter-limit", "a"),
        (obj(b=TEXT, c=TEXT), obj(b=TEXT, c=TEXT) | {"dependentRequired": {"b": ["c"]}}, "now-required", "a.b"),
        (
            {"oneOf": [pet("cat"), pet("dog"), pet("eel")]},
            {"oneOf": [pet("cat"), pet("eel")]},
            "narrower-enum",
            "a.kind",
        ),
    ],
)
def test_a_narrowing_breaks_and_its_reverse_does_not(wide, narrow, kind, parameter):
    assert changes(obj(a=wide), obj(a=narrow)) == [(kind, parameter)]
    assert changes(obj(a=narrow), obj(a=wide)) == [("wider", parameter)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (obj(a=TEXT, b=TEXT), obj(a=TEXT), [("parameter-removed", "b")]),
        (obj(a=TEXT), {"type": "object"}, [("parameter-removed", "a")]),
        (obj(a=TEXT), obj(a=TEXT, b=TEXT), [("parameter-added", "b")]),
        (obj(a=TEXT), obj("b", a=TEXT, b=TEXT), [("now-required", "b")]),
        (obj("repo", repo=TEXT), obj("repository", repository=TEXT), [("parameter-renamed", "repo")]),
        (obj(a=TEXT), obj(b=WHOLE), [("parameter-removed", "a"), ("parameter-added", "b")]),
        (obj(a={"type": "object"}), obj(a=obj(b=TEXT)), [("narrower-type", "a.b")]),
        (obj(a=TEXT | {"pattern": "^a"}), obj(a=TEXT | {"pattern": "^b"}), [("may-be-narrower", "a")]),
        (obj(a=WHOLE | {"default": 1}), obj(a=WHOLE | {"default": 2}), [("default-changed", "a")]),
        (obj(a=WHOLE | {"default": 1}), obj(a=WHOLE), [("default-changed", "a")]),
        (obj(a=WHOLE | {"default": None}), obj(a=WHOLE | {"default": 5}), [("default-changed", "a")]),
        (obj(a=WHOLE | {"default": None}), obj(a=WHOLE), []),
        (tree({"type": "number"}, "Node"), tree(WHOLE, "Tree"), [("narrower-type", "a.value")]),
        (tree(TEXT, "Node"), tree(TEXT | {"description": "New."}, "Tree"), [("description-changed", None)]),
        (obj(a={"type": ["string", "null"]}), obj(a={"anyOf": [NULL, TEXT]}), []),
        (obj(a=WHOLE | {"minimum": 1, "maximum": 3}), obj(a={"enum": [3, 2, 1]}), []),
        (obj(a=WHOLE | {"exclusiveMinimum": 0}), obj(a=WHOLE | {"minimum": 1}), []),
        (obj("a", a=TEXT), {"allOf": [obj(a=TEXT), {"required": ["a"]}]}, []),
        ({"oneOf": [pet("cat"), pet("dog")]}, {"oneOf": [pet("dog", a=TEXT), pet("cat")]}, [("parameter-added", "a")]),
        (obj(), {"$ref": "#"}, [("may-be-narrower", None)]),
    ],
)
def test_changes_to_a_schema(old, new, expected):
    assert changes(old, new) == expected


def test_the_order_of_a_unions_branches_changes_no_description():
    branches = [obj(kind=TEXT | {"description": text}) for text in ("A cat's.", "A dog's.")]
    assert changes(obj(a={"anyOf": branches}), obj(a={"anyOf": branches[::-1]})) == []


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ({"readOnlyHint": True}, {"readOnlyHint": False}, ["hint-changed"]),
        ({"readOnlyHint": False}, {"readOnlyHint": True}, ["hint-changed"]),
        ({"idempotentHint": True}, {}, ["hint-changed"]),
        ({}, {"destructiveHint": True}, ["hint-changed"]),
        ({}, {"readOnlyHint": True}, ["hint-added"]),
        ({"openWorldHint": True, "title": "A"}, {"title": "B"}, []),
    ],
)
def test_hints(old, new, kinds):
    report = diff_tools([make(extras={"annotations": old})], [make(extras={"annotations": new})])
    assert [one.kind for one in report.changes] == kinds and report.passed == (kinds != ["hint-changed"])


def test_a_result_that_loses_a_field_is_told_but_breaks_no_call():
    old, new = (make(extras={"outputSchema": one}) for one in (obj("id", id=TEXT), obj("name", name=WHOLE)))
    report = diff_tools([old], [new])
    assert report.passed and "at `id`" in report.changes[0].message
    assert not diff_tools([old], [make(extras={"outputSchema": obj("id", id=TEXT, more=TEXT)})]).changes


def test_tools_are_matched_across_files_and_renames():
    def kinds(old, new):
        return [(one.kind, one.tool) for one in diff_tools(old, new).changes]

    a, b, c = (make(name=name, description=f"Do {name}.", server="v1") for name in "abc")
    later = [replace(tool, server="v2") for tool in (a, replace(b, name="z"), make(name="d"))]
    assert kinds([a, b, c], later) == [("tool-renamed", "v1/b"), ("tool-removed", "v1/c"), ("tool-added", "v2/d")]
    assert kinds([a, b], [a, replace(b, server="other")]) == [("tool-renamed", "v1/b")]
    twin = replace(a, server="twin")
    assert kinds([a, twin], [twin]) == [("tool-removed", "v1/a")]


def test_a_trim_only_saves_tokens(examples):
    tools = load_tools(examples)
    report = diff_tools(tools, [trim_tool(tool, "minimal") for tool in tools])
    assert report.passed and {one.kind for one in report.changes} <= {"description-changed"}
    summary = report.summary
    assert summary.tokens_before - summary.tokens_after == summary.tokens_lost and not summary.tokens_gained


def test_too_many_branches_count_as_breaking():
    def schema(most):
        return {"allOf": [{"anyOf": [{"required": [f"a{at}"]}, {"maxProperties": most}]} for at in range(40)]}

    assert changes(schema(5), schema(6)) == [("may-be-narrower", None)] and not changes(schema(5), schema(5))


SCALARS = [None, True, False, -1, 0, 1, 2, 3, 4, 300, 0.5, 2.5, "", "a", "b", "ab", "bab"]


def random_value(rng, depth=2):
    match rng.randrange(4) if depth else 0:
        case 2:
            return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
        case 3:
            return {name: random_value(rng, depth - 1) for name in rng.sample("abc", rng.randrange(4))}
    return rng.choice(SCALARS)


def random_keyword(rng, depth):
    def inner():
        return {key: value for _ in range(rng.randrange(3)) for key, value in random_keyword(rng, depth - 1).items()}

    flat = [
        lambda: {"type": rng.choice(["string", "integer", "number", "array", "object", ["string", "null"]])},
        lambda: {"enum": [random_value(rng, 1) for _ in range(3)]},
        lambda: {rng.choice(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]): rng.choice([0, 1, 2.5])},
        lambda: {rng.choice(["min", "max"]) + rng.choice(["Length", "Items", "Properties"]): rng.randrange(3)},
        lambda: rng.choice([{"multipleOf": 2}, {"multipleOf": 0.5}, {"pattern": "^a"}, {"uniqueItems": True}]),
        lambda: {"required": rng.sample("ab", 1)},
        lambda: rng.choice([{"dependentRequired": {"a": ["b"]}}, {"propertyNames": {"enum": ["a", "c"]}}]),
        lambda: {rng.choice(["additionalProperties", "unevaluatedProperties", "items"]): False},
    ]
    nested = [
        lambda: {"properties": {"a": inner(), "b": inner()}},
        lambda: {rng.choice(["anyOf", "oneOf", "allOf", "prefixItems"]): [inner(), inner()]},
        lambda: {rng.choice(["items", "additionalProperties", "not", "contains"]): inner()},
        lambda: {"if": inner(), rng.choice(["then", "else"]): inner()},
        lambda: rng.choice([{"patternProperties": {"^[ac]": inner()}}, {"dependentSchemas": {"a": inner()}}]),
        lambda: {"items": {"$ref": "#/properties/x"}},
    ]
    return rng.choice(flat + nested * 2 * (depth > 0))()


def random_edit(rng):
    """A schema, and the same with a keyword added, replaced or dropped somewhere. Its list of names stays."""
    old = random_keyword(rng, 2) | random_keyword(rng, 2) | random_keyword(rng, 1)
    new = copy_json(old)
    node = rng.choice([node for _, node in walk(new)])
    if node and rng.random() < 0.4:
        del node[rng.choice(list(node))]
    else:
        node.update(random_keyword(rng, 1))
    # Declaring every name makes each generated value a call that the diff answers for.
    for _, node in (*walk(old), *walk(new)):
        if "properties" in node:
            node["properties"].setdefault("c", {})
    return obj(x=old), obj(x=new)


def unsound_edits(seeds):
    rng = random.Random(0)
    calls = [{"x": value} for value in SCALARS + [random_value(rng) for _ in range(60)]]
    passed = 0
    for seed in seeds:
        old, new = random_edit(random.Random(seed))
        if diff_tools([make(old)], [make(new)]).passed:
            passed += 1
            was, now = (Draft202012Validator(one, registry=Registry()).is_valid for one in (old, new))
            yield from [(old, new, call) for call in calls if not now(call) and was(call)][:1]
    assert passed > len(seeds) / 3


def test_no_generated_call_breaks_where_the_diff_passes():
    assert list(unsound_edits(range(150))) == []
