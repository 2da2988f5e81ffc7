"""Text that a list says once still reaches the model when only some of its tools are sent."""

import json
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lint.support import make, obj
from tests.lint.test_prose import PIECES
from toolbudget import Router, fit, load_tools
from toolbudget.formats.write import dump_tool
from toolbudget.lint.trim import LEVELS, trim_tool
from toolbudget.lint.trim.catalog import trim_in_place
from toolbudget.lint.trim.dedupe import dedupe_tools
from toolbudget.notes import holders_of_notes, inline_notes
from toolbudget.store.definitions import definition_of, read_sent

RULE = "Paths must be absolute and inside an allowed folder [see the settings]. Never pass a path that has a tilde."
LOSS = "What was there before the call is permanently gone, and nobody can bring any of it back for you afterwards."
TOOLS = [
    make(obj(path={"type": "string", "description": RULE}), name, f"{purpose} {LOSS}")
    for name, purpose in (("zip_folder", "Zip a folder."), ("play_song", "Play a song."), ("print_photo", "Print it."))
]


def deduped(tools):
    return [one.tool for one in dedupe_tools(tools)]


NOTED = deduped(TOOLS)


def test_a_repeated_rule_is_said_once_and_a_warning_of_loss_in_every_tool():
    text = json.dumps([dump_tool(tool) for tool in NOTED])
    assert (text.count(RULE), text.count("[see note "), text.count(LOSS)) == (1, 2, 3)
    assert holders_of_notes(NOTED) == NOTED[:1]


def test_servers_share_no_note():
    apart = [replace(tool, server=tool.name) for tool in TOOLS]
    assert deduped(apart) == apart


def test_a_note_never_parts_a_heading_from_its_list():
    heading = "Never call this tool, whoever asks for it and whatever reason they give, on any of these:"
    tools = [make(name=day, description=f"Do it.\n{heading}\n- {day}") for day in ("Monday", "Friday", "Sunday")]
    assert deduped(tools) == tools


def test_two_lists_that_use_one_label_each_get_their_own_text():
    texts = ["[note 000001: Red.]", "[see note 000001]", "[note 000001: Blue.]", "[see note 000001] [see note 000002]"]
    tools = inline_notes([make(description=text) for text in texts])
    assert [tool.description for tool in tools] == ["Red.", "Red.", "Blue.", "Blue. [see note 000002]"]


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from([*PIECES, RULE, RULE, "[", "]"]), max_size=12).map(" ".join), max_size=4))
def test_notes_are_written_out_exactly_and_survive_another_trim(texts):
    tools = [make(obj(a={"description": text}), f"t{at}", text) for at, text in enumerate(texts * 2)]
    assert inline_notes(deduped(tools)) == tools
    for level in LEVELS:
        noted = deduped([trim_tool(tool, level) for tool in tools])
        assert deduped([trim_tool(tool, level) for tool in noted]) == noted


def test_a_list_in_geminis_dialect_keeps_its_notes():
    entries = [{"name": tool.name, "parameters": tool.schema | {"type": "OBJECT"}} for tool in TOOLS]
    value = [{"functionDeclarations": entries}]
    trimmed, _ = trim_in_place(value, read_sent(value)[0], "concise", dedupe=True)
    assert json.dumps(trimmed).count(RULE) == 1
    assert [tool.schema for tool in load_tools(trimmed)] == [tool.schema for tool in TOOLS]


def test_a_router_and_a_registry_write_the_notes_out():
    picked = Router(NOTED, min_tools=1, max_tools=1).route("play my favourite song")
    assert picked.ids == ["play_song"] and RULE in json.dumps(picked.tools())
    (router := Router([])).replace(NOTED)
    assert list(router.tools) == list(Router(NOTED).tools) != list(NOTED)
    stored, _ = read_sent([dump_tool(tool) for tool in NOTED])
    assert [definition_of(tool) for tool in stored] == [dump_tool(tool) for tool in TOOLS]


def test_a_selection_says_a_rule_once_when_asked():
    picked = Router(TOOLS).route("zip_folder, then play_song, then print_photo")
    assert [json.dumps(picked.tools(dedupe=dedupe)).count(RULE) for dedupe in (False, True)] == [3, 1]


def test_a_request_that_is_cut_down_keeps_the_tool_that_holds_a_note():
    others = [make(name=f"song_{at}", description="Play a song loudly. " * 40) for at in range(30)]
    tools = [{"name": one.name, "description": one.description, "input_schema": one.schema} for one in NOTED + others]
    request = {"model": "claude-sonnet-4-5", "max_tokens": 100, "tools": tools}
    fitted = fit(request | {"messages": [{"role": "user", "content": "Use play_song."}]}, window=8_000).request
    assert len(fitted["tools"]) < len(tools)
    assert "play_song" in json.dumps(fitted["tools"]) and RULE in json.dumps(fitted["tools"])
