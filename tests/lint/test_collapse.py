import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from tests.lint.support import accepts, make, obj
from toolbudget import CollapseMap, collapse
from toolbudget.errors import InputError, LoadError, ToolCallError
from toolbudget.lint.size import tool_tokens

COMMON = {
    "site": {"type": "string", "description": "Code of the site, as printed on its gate."},
    "label": {"type": "string", "description": "Shown on the map, and unique within the site."},
    "notes": {"type": "string", "description": "Free text that the next shift will read."},
    "spot": {
        "type": "string",
        "description": "The square of the yard's grid, as a letter from A to Z for the row and then a number from 1 to "
        "99 for the column, such as C14. Rows run from the gate to the river, and columns from west to east. A thing "
        "that covers several squares goes by the one that is nearest to the gate, and then by the most western one.",
    },
}


def sibling(name, description=None, required=(), server="yard", **own):
    schema = obj("site", *required, **COMMON, **own) | {"additionalProperties": False}
    verb, _, thing = name.partition("_")
    return make(schema, name, description or f"{verb.title()} a {thing} in the yard register.", server=server)


FAMILY = [
    sibling("create_shed"),
    sibling("create_crane", required=["size"], size={"type": "integer", "description": "In tonnes."}),
    sibling("create_truck", size={"enum": ["small", "large"]}),
    sibling("create_dock", required=["mode"], mode={"type": "boolean"}),
]
COLLAPSED = collapse([sibling("delete_shed"), *FAMILY])
(GROUP,) = COLLAPSED.map.groups


def merged_names(tools):
    return {member.name for group in collapse(tools).map.groups for member in group.modes.values()}


def test_siblings_become_one_smaller_plain_object():
    assert [tool.name for tool in COLLAPSED.tools] == ["delete_shed", "create_any"]
    assert tool_tokens(GROUP.tool) < 0.7 * sum(map(tool_tokens, FAMILY))
    assert set(GROUP.tool.schema) == {"type", "properties", "required", "additionalProperties"}
    assert GROUP.tool.schema["required"] == ["tool_mode", "site"]
    assert GROUP.tool.description.startswith("Create a <tool_mode> in the yard register.\n- crane (requires size)\n")
    assert collapse(FAMILY[::-1]).map == COLLAPSED.map


@settings(max_examples=30)
@given(st.sampled_from(FAMILY).flatmap(lambda tool: st.tuples(st.just(tool), from_schema(tool.schema))))
def test_every_call_of_an_original_can_be_made_and_comes_back(pair):
    tool, arguments = pair
    call = {"tool_mode": tool.name.removeprefix("create_"), **arguments}
    assert accepts(GROUP.tool.schema, call)
    assert COLLAPSED.resolve(GROUP.tool.id, json.dumps(call)) == (tool.id, arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tool_mode": "crane"}, "'size' is a required property"),
        ({"tool_mode": "crane", "size": "small"}, "not of type 'integer'"),
        ({"tool_mode": "shed", "size": 3}, "size does not apply"),
        ({"tool_mode": ["shed"]}, "must be one of crane, dock, shed, truck"),
        ({}, "must be one of"),
    ],
)
def test_a_call_is_checked_against_its_own_mode(arguments, cause):
    with pytest.raises(ToolCallError, match=cause):
        COLLAPSED.resolve("create_any", {"site": "n", **arguments})


def test_a_null_for_another_modes_parameter_is_dropped():
    call = {"tool_mode": "shed", "site": "n", "size": None}
    assert COLLAPSED.resolve("create_any", call) == ("yard/create_shed", {"site": "n"})


def test_rules_stay_with_the_mode_that_states_them():
    shared = "Dates must be in UTC."
    tools = [
        sibling("get_load_daily", f"Get the daily load. {shared} Never for today."),
        sibling("get_load", f"Get the load. {shared}"),
    ]
    (tool,) = collapse(tools).tools
    assert tool.description.splitlines()[1:] == [
        "- load: Get the load.",
        "- load_daily: Get the daily load. Never for today.",
        "In every mode:",
        shared,
    ]
    assert tool.name not in ("get_load", "get_load_daily")


@pytest.mark.parametrize(
    "risky",
    [
        sibling("update_job_cancel"),
        sibling("update_job_end", "Update a job, removing its history."),
        sibling("update_job_end", "Update a job. Its logs are lost."),
        sibling("update_job_end", "Update a job and charge the customer."),
        sibling("update_job_end", "Update a job. This is irreversible."),
        sibling("update_job_end", "更新并删除任务"),
        sibling("update_job_end", "Put an end to a job."),
        sibling("update_job_end", "Update a job to call it off."),
        sibling("update_job_paymentintent"),
        sibling("update_job_payment"),
        sibling("update_job_state", state={"enum": ["open", "cancelled"]}),
        sibling("update_job_state", amount={"type": "number"}),
        sibling("update_job_state", hard={"type": "boolean", "description": "Erases the files too."}),
        sibling("update_job_state", labels={"type": "array", "description": "Replaces all existing labels."}),
        sibling("update_job_state", labels={"type": "array", "description": "Leave it empty to clear them all."}),
        replace(sibling("update_job_state"), extras={"annotations": {"destructiveHint": True}}),
        sibling("update_job_state", server="other"),
        replace(sibling("update_job_state"), tags=("admin",)),
        replace(sibling("update_job_state"), extras={"strict": True}),
        sibling("get_job_state"),
    ],
)
def test_what_never_joins_a_family_of_writes(risky):
    mild = [sibling("update_job_title"), sibling("update_job_owner")]
    assert merged_names([*mild, sibling("update_job_state")]) > {tool.name for tool in mild}
    assert merged_names([*mild, risky]) == {tool.name for tool in mild}


@pytest.mark.parametrize(
    "risky",
    [
        sibling("get_job_and_delete"),
        sibling("get_job_or_create"),
        sibling("get_job_next", "Get the next job and mark it as taken."),
        sibling("get_job_next", "Get the next job, which is consumed."),
        sibling("get_job_next", "Creates a job."),
        sibling("get_job_rows", sql={"type": "string"}),
        sibling("get_job_rows", action={"enum": ["show", "purge"]}),
        sibling("get_job_rows", delete_after={"type": "boolean"}),
    ],
)
def test_what_only_looks_like_a_read_is_left_out_whatever_its_annotations(risky):
    tools = [sibling("get_job_title"), sibling("get_job_owner"), risky]
    hinted = [replace(tool, extras={"annotations": {"readOnlyHint": True}}) for tool in tools]
    assert merged_names(hinted) == {"get_job_title", "get_job_owner"}


def test_a_name_alone_does_not_make_a_read():
    tools = [sibling("get_job_title"), sibling("get_job_owner"), sibling("get_job_loan", "Borrow against a job.")]
    assert merged_names(tools) == {"get_job_title", "get_job_owner"}


@pytest.mark.parametrize("verb", ["delete", "cancel", "refund", "obliterate", "obliterate_list"])
def test_dangerous_and_unknown_verbs_do_not_merge_with_each_other(verb):
    assert not merged_names([sibling(f"{verb}_job_a"), sibling(f"{verb}_job_b")])


def test_nothing_merges_unless_tokens_fall_and_the_result_is_within_the_limit():
    assert not merged_names(
        [make(name="get_job_a", description="Get a."), make(name="get_job_b", description="Get b.")]
    )
    assert not collapse(FAMILY, max_tool_tokens=100).map.groups


def test_a_saved_map_resolves_and_knows_when_it_no_longer_fits(tmp_path):
    COLLAPSED.map.save(tmp_path / "a.map")
    loaded = CollapseMap.load(tmp_path / "a.map")
    assert loaded.apply(FAMILY) == dict.fromkeys((tool.id for tool in FAMILY), GROUP.tool)
    assert loaded.resolve("yard/create_any", {"tool_mode": "shed", "site": "n"})[0] == "yard/create_shed"
    with pytest.raises(InputError, match="create_shed is not among"):
        loaded.apply(FAMILY[1:])
    with pytest.raises(InputError, match="create_shed has changed"):
        loaded.apply([replace(FAMILY[0], description="Burn a shed."), *FAMILY[1:]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"version": 2}', "newer"), ("[]", "no version"), ('{"version": 1, "groups": [{}]}', "not a whole")],
)
def test_other_maps_are_refused(tmp_path, text, cause):
    (tmp_path / "a.map").write_text(text)
    with pytest.raises(LoadError, match=cause):
        CollapseMap.load(tmp_path / "a.map")


def test_links_follow_their_tools_into_the_merged_one():
    crane = replace(FAMILY[1], preceded_by=("find_site", "create_shed"))
    finder = make(name="find_site", server="yard", followed_by=("create_dock", "create_truck"))
    merged, finder = collapse([FAMILY[0], crane, *FAMILY[2:], finder]).tools
    assert (merged.preceded_by, finder.followed_by) == (("find_site",), (merged.id,))


def described(text, **keywords):
    return {"type": "string", "description": text, **keywords}


def test_siblings_that_differ_by_a_noun_merge():
    source = COMMON | {"folder": described("Where the new file is put. Left out, the root of the drive is taken.")}
    source |= {"link": described("An address that the server can reach without signing in. Give it or the notes.")}
    imports = [
        make(obj("site", **source), "import_doc", "Imports Markdown or HTML, converting its headings and lists."),
        make(obj("site", **source), "import_sheet", "Import a CSV file. Formulas are kept as text."),
    ]
    action = described("What to do. A reply needs the notes, and to resolve needs the label.", enum=["create", "reply"])
    comments = [
        make(obj(key, **{key: {}}, action=action, **source), f"manage_{noun}_comment", f"Manage a {noun}'s comments.")
        for noun, key in (("doc", "document_id"), ("sheet", "spreadsheet_id"))
    ]
    collapsed = collapse(imports + comments)
    assert [tool.name for tool in collapsed.tools] == ["import_doc_or_sheet", "manage_comment"]
    call = {"mode": "sheet", "spreadsheet_id": "s1"}
    assert collapsed.resolve("manage_comment", call) == ("manage_sheet_comment", {"spreadsheet_id": "s1"})


@pytest.mark.parametrize("action", [{"enum": ["create", "delete"]}, {"type": "string"}])
def test_tools_that_manage_stay_apart_unless_they_name_only_mild_actions(action):
    def family(action):
        return [sibling(f"manage_{noun}", action=action) for noun in ("shed", "crane", "dock", "truck")]

    assert merged_names(family({"enum": ["create", "rename"]}))
    assert not merged_names(family(action))


@pytest.mark.parametrize("name", ["batch_create_sheds", "create_sheds_bulk", "create_multiple_sheds"])
def test_a_tool_merges_with_its_batch_twin(name):
    rule = "It must be written just as it stands in the register of the yard, with no space before it or after it."
    fields = {key: described(f"{node['description']} {rule}") for key, node in COMMON.items()}
    one = make(obj("site", **fields), "create_shed", "Create a shed.")
    batch = make(obj("sheds", sheds={"type": "array", "items": one.schema}), name, "Create up to 50 sheds.")
    collapsed = collapse([one, batch])
    (tool,) = collapsed.tools
    assert tool.name == "create_shed_or_batch" and json.dumps(tool.schema).count(rule) == len(fields)
    assert "Each item's site, label, notes" in tool.schema["properties"]["sheds"]["description"]
    assert batch.schema["properties"]["sheds"]["items"] == obj("site", **fields)
    for mode, original, arguments in (("one", one, {"site": "n"}), ("batch", batch, {"sheds": [{"site": "n"}]})):
        assert accepts(tool.schema, {"mode": mode, **arguments})
        assert collapsed.resolve(tool.name, {"mode": mode, **arguments}) == (original.id, arguments)


def test_a_merge_that_saves_under_100_tokens_is_skipped():
    family = [replace(sibling(f"get_job_{noun}"), schema=obj(notes=COMMON["notes"])) for noun in "abcdef"]
    assert merged_names(family) and not merged_names(family[:3])
