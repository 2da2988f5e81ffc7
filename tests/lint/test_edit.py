import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from toolbudget.errors import InputError
from toolbudget.formats.read import read_tools
from toolbudget.lint.edit import rewrite
from toolbudget.lint.json_out import catalog_lines
from toolbudget.lint.trim.catalog import trim_document, trim_in_place
from toolbudget.sources.document import parse_document

TEXTS = st.sampled_from(
    ["a", "b", "title", "", "x: y", "it's # so", "one\ntwo\n", "null", "1", "é\x85", "- [a]", "a,b"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | TEXTS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", "c d", "e"]), inner, max_size=4)
    ),
    max_leaves=10,
)


def edited(value, draw):
    """A copy with members dropped, added or changed at random."""
    if draw(st.integers(0, 5)) == 0:
        return draw(VALUES)
    if isinstance(value, dict):
        kept = {key: edited(item, draw) for key, item in value.items() if draw(st.integers(0, 3))}
        return kept | ({"new": draw(VALUES)} if draw(st.integers(0, 4)) == 0 else {})
    if isinstance(value, list):
        return [edited(item, draw) for item in value[: draw(st.integers(0, 4))]]
    return value


def canonical(values):
    return json.dumps(values, sort_keys=True)


@settings(max_examples=150)
@given(VALUES, st.sampled_from([None, 2, "\t"]), st.data())
def test_edited_json_is_what_a_fresh_dump_would_be(value, indent, data):
    old, new = {"k": value, "z": 0}, {"k": edited(value, data.draw), "z": 0}
    text = json.dumps(old, indent=indent, ensure_ascii=False)
    assert rewrite(parse_document(text, "a.json"), [new]) == json.dumps(new, indent=indent, ensure_ascii=False)


@settings(max_examples=300)
@given(VALUES, st.sampled_from([None, True, False]), st.booleans(), st.data())
def test_edited_yaml_reads_back_with_every_comment(value, is_flow, is_windows, data):
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = is_flow, 10_000
    yaml.dump({"k": value, "z": 0}, stream)
    text = stream.getvalue()
    if "one" not in text and "é" not in text:  # a comment cannot stand inside a scalar of several lines
        text = "".join(f"{line}  # note{at}\n" for at, line in enumerate(text.splitlines()))
    text = text.replace("\n", "\r\n") if is_windows else text
    document = parse_document(text, "a.yaml")
    new = {"k": edited(document.values[0]["k"], data.draw), "z": 0}
    result = rewrite(document, [new])
    assert canonical(parse_document(result, "a.yaml").values) == canonical([new])
    assert re.findall(r"# note\d+", result) == re.findall(r"# note\d+", text)


@pytest.mark.parametrize(
    ("text", "new"),
    [
        ("- 1\n", [1, []]),
        ("-   - a\n", [["a", "b"]]),
        ("-\n-\n", [None, -3]),
        ("- a\n- # note - x\n  b\n", ["a"]),
        ("? a\n: ~\n", {"b": 1}),
        ("- ? >\n-\n", [{"": []}, None]),
        ("k: {a, b: 1}\n", {"k": {"a": "x"}}),
        ("k: [a: 1]\n", {"k": [{"a": 1, "b": 2}]}),
        ("{k: 1, ?: null}\n", {"k": 1}),
        ("k: [a, b]\n", {"k": ["a", "b", "c"]}),
        ("k:\n- a\n", {"k": ["a", "b"], "z": 1}),
        ("k: {a: [1, # note\n  2] }\n", {"k": {"a": "x"}}),
        ("k: [1, # note\n  2 ]\n", {"k": [None]}),
        ("k: {a: 1 # note\n  , b: 2}\n", {"k": {"b": 2}}),
        ("a: |\n  one", {"a": "one", "b": 1}),
        ("- |+\n  one\n- a\n\n", ["one\n"]),
        ("- |-\n  one\n- # note\n  b\n", ["one"]),
        ("a: 1\rb: 2 # note\rc: 3\r", {"a": 1, "c": 3, "d": 4}),
        ("{k: 1, ? z: 2}\n", {"k": 1}),
        ("k: [? a: 1]\n", {"k": [{}]}),
        ("k: [a, 'b': ]\n", {"k": ["a", {"b": None}, 1]}),
        ("{a: [{#\x85}]}\n", {"b": 1}),
        ("a: #\x85 []\nb: 1\n", {"a": {}, "b": 1}),
        ("{k: ! #\x85e, z: 1}\n", {"z": 1}),
        ('{"k":[1],"z":2}\n', {"renamed": [1], "z": 2}),
        ("'<<': []\nz: 1\n", {"<<": [1]}),
        ("k: [!!str ]\n", {"k": ["", "a"]}),
        ("k: !!int # note\n  1\nz: !!str # note\n  a\n", {"z": "b"}),
        ("k:\n|\n  one\n", {"k": " two"}),
        ("-\n|\n  one\n", [[1]]),
        ('k: "a"# note\n', {"k": 1}),
        ("k: |\n  one\nz: 1  # note\n      # note\n", {"k": "one\n"}),
        ("k: |\n  one\nz: 1\n    \nb: 2\n", {"k": "one\n", "b": 2}),
    ],
)
def test_unusual_yaml_is_edited_right(text, new):
    result = rewrite(parse_document(text, "a.yaml"), [new])
    assert parse_document(result, "a.yaml").values == [new]
    assert (result.count("# note"), "\n" in result) == (text.count("# note"), "\n" in text)


def test_a_key_that_is_only_an_anchor_holds_its_mapping_back():
    assert rewrite(parse_document("&x : []\nz: 1\n", "a.yaml"), [{"": [1], "z": 1}]) == "&x : []\nz: 1\n"


@pytest.mark.parametrize("merged", ["text", "[[a]]"])
def test_only_a_mapping_can_be_merged(merged):
    with pytest.raises(InputError, match=r"a\.yaml:2: << takes a mapping"):
        parse_document(f"name: a\n<<: {merged}\n", "a.yaml")


def test_a_refused_number_is_found_beside_one_too_long_to_read():
    with pytest.raises(InputError, match=r"a\.json:2: NaN and Infinity"):
        parse_document(f"[[\n1e999, {'9' * 5000}]]", "a.json")


def trim_text(text, name="a.yaml", level="concise", target=None):
    return trim_document(parse_document(text, name), level, target)


def test_yaml_keeps_its_layout():
    before = """\
# Our tools
tools:
    -   name: 'wipe'   # careful
        description: >  # shown to the model
            Wipe a disk. Useful for tidy people.
            It cannot be undone.

        inputSchema:
            title: WipeArguments
            type: object
            properties:
                disk: {title: Disk, type: string, default: null}
                # the next one is optional
                passes:
                    title: Passes  # from pydantic
                    anyOf:
                    - title: Passes
                      type: integer
                note:
                    default:
"""
    after = """\
# Our tools
tools:
    -   name: 'wipe'   # careful
        description: |-  # shown to the model
            Wipe a disk. It cannot be undone.

        inputSchema:
            type: object
            properties:
                disk: {type: string}
                # the next one is optional
                passes:
                    # from pydantic
                    anyOf:
                    - type: integer
                note:
                    {}
"""
    assert trim_text(before).text == after


def test_a_docstrings_last_line_of_spaces_goes_with_it():
    before = "name: a\ndescription: |-\n  Do it.\n  Now.\n      \n\n# next\nparameters: {}\n"
    assert trim_text(before, level="lossless").text == before.replace("      \n", "")


def test_json_keeps_its_spelling():
    before = (
        '{"name":"a",  "parameters": {"title":"A", "properties":{"n":{"maximum":1.50e2,"title":"N"},"\\u00e9":{}}}}\n'
    )
    after = '{"name":"a",  "parameters": {"properties":{"n":{"maximum":1.50e2},"\\u00e9":{}}}}\n'
    assert trim_text(before, "a.json").text == after


SHARED = """\
- name: a
  inputSchema: {type: object, title: A, properties: {repo: &repo {title: Repo, type: string}}}
- name: b
  inputSchema: {type: object, properties: {%s: *repo}}
"""


def test_an_anchor_is_edited_only_if_all_its_uses_agree():
    assert "title" not in trim_text(SHARED % "repo").text
    trimmed = trim_text(SHARED % "source")
    assert trimmed.text == (SHARED % "source").replace(" title: A,", "")
    assert trimmed.held_back == 1 and [one.text for one in trimmed.changes[0].removals] == ['"title":"A"']


def test_a_repair_that_an_anchor_holds_back_is_refused():
    text = "- name: a\n  inputSchema:\n    type: object\n    properties: {x: {<<: &list {type: array}}, y: *list}\n"
    with pytest.raises(InputError, match="anchors"):
        trim_text(text, target="openai")


def test_gemini_files_stay_in_their_dialect():
    schema = {"type": "OBJECT", "title": "A", "properties": {"n": {"type": "STRING", "nullable": True}}}
    trimmed = trim_text(json.dumps({"functionDeclarations": [{"name": "a", "parameters": schema}]}), "a.json")
    del schema["title"]
    assert json.loads(trimmed.text)["functionDeclarations"][0]["parameters"] == schema


@pytest.mark.parametrize("entries", [[], [{"a": [], "b": {}}, {"c": ["é\n", 1e16, 10**30]}], [{"half": "\ud800"}]])
def test_a_catalog_is_printed_as_json_would(entries):
    assert "".join(catalog_lines(entries)) == json.dumps({"tools": entries}, indent=2) + "\n"


def test_a_trim_leaves_the_values_that_it_was_given():
    schema = {"type": "object", "properties": {"id": {"type": "string", "title": "Id"}}}
    values = [{"toolSpec": {"name": "a.b", "description": " Do it. ", "inputSchema": {"json": schema}}}]
    before = json.dumps(values)
    trimmed, _ = trim_in_place(values, list(read_tools(values)), "concise", "bedrock")
    assert json.dumps(values) == before
    assert "Id" not in json.dumps(trimmed) and trimmed[0]["toolSpec"]["name"] != "a.b"
