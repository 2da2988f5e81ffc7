import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.lint.support import make, obj
from toolbudget.errors import InputError
from toolbudget.lint.prose.outline import outline, tidy
from toolbudget.lint.trim import LEVELS, trim_tool, trim_with_report

OPENING = "Manage the records of a workspace. Teams like to organise their work with the help of it."
FILLER = "The product grew out of an internal project at the company."
RULES = [
    "This cannot be undone.",
    "There is no way to get the data back.",
    "The old key stops working.",
    "Use this when the user has confirmed the order.",
    "Use this if the account is verified.",
    "All attendees get an email.",
    "Existing rows are replaced.",
    "Members lose access to the shared folders.",
    "Each call uses 3 credits.",
    "The customer's card is charged right away.",
    "Child pages go to the trash too.",
    "Amounts are in the smallest currency unit.",
    "Durations are milliseconds.",
    "Times are UTC.",
    "Dates look like 2024-05-31.",
    "Write phone numbers as E.164.",
    "Separate several names with a semicolon.",
    "Pages count from zero.",
    "Results come newest first.",
    "Call open_session beforehand.",
    "Get the id from list_projects.",
    "The branch has to exist.",
    "Works on draft invoices alone.",
    "Needs the billing role.",
    "Available to workspace owners.",
    "A value of -1 turns the cache off.",
    "An empty list matches everything.",
    "Falls back to the home region.",
    "Left out, the current user is taken.",
    "Names are case sensitive.",
    "Ten files per request is the most it takes.",
    "Anything over a megabyte is cut off.",
    "Pass one of url and path.",
    "Links are good for an hour.",
    "Don’t retry on a timeout.",
    "Old versions of the document are pruned as part of this operation.",
    "Results are listed from the highest score to the lowest.",
    "Returns distances as nautical miles between the two airports.",
    "It ends every other session that the user has open on any device.",
    "Useful for tidying up, but the bucket goes with it.",
    "You can get a slug by calling the search endpoint.",
]


def describe(text, level="concise", schema=None):
    return trim_tool(make(schema, description=text), level).description


def describe_parameter(name, text, level="concise", tool="update_issue", **keywords):
    schema = obj(**{name: {"type": "string", "description": text, **keywords}})
    return trim_tool(make(schema, name=tool), level).schema["properties"][name].get("description")


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_kept_word_for_word(rule):
    assert describe(f"{OPENING} {FILLER} {rule} {FILLER}", "minimal") == f"Manage the records of a workspace. {rule}"
    assert rule in describe_parameter("x", f"The thing for the job. {rule}", "minimal")


POINTERS = [
    "For large archives, run export_records.",
    "For large archives, run compact.",
    "Useful for a quick look, and getRecordDetails gives the rest.",
    "See also: Search Issues.",
    "Similar to list-sessions for terminals.",
    "Returns a token for the `download` tool.",
    "Use this to follow a job started with Jobs.submit.",
    'For most use cases, consider hiding it instead:\nhide_record(record_id="a1", hidden=True).',
    "Use cases:\n- a look ahead of merge_records",
    "Examples:\n- archive_record(7)",
]
EFFECTS = [
    "Useful for mirroring, as it prunes the remote copy.",
    "Great for tidying, since it squashes the history.",
    "Returns the record and marks it as seen.",
    "Returns the receipt, which is emailed to the buyer.",
    "This tool creates a snapshot of the volume.",
    "Adds the caller to the watchers of the record.",
    "Great for onboarding; the user gets a welcome email.",
    "Ideal for fresh starts, clearing the local cache.",
    "Features:\n- notifies the owner",
    "Returns:\n The draft, once the original is archived.",
]


@pytest.mark.parametrize("level", ["concise", "minimal"])
@pytest.mark.parametrize("text", POINTERS + EFFECTS)
def test_a_sentence_that_names_another_tool_or_a_side_effect_stays(text, level):
    assert describe(f"{OPENING} {FILLER}\n\n{text}", level).endswith(text)
    assert describe_parameter("x", f"The thing for the job.\n\n{text}", level).endswith(text)


def test_a_tools_own_names_are_not_another_tools():
    tool = make(obj(record_id={}), name="get_record", description=f"{OPENING}\nReturns what get_record found.")
    assert "get_record" not in trim_tool(tool).description


def test_a_list_of_arguments_does_not_lose_the_one_that_is_real():
    text = "Fetch a team.\n\nArgs:\n ctx: The context\n team_id: The ID of the team\n client: The API client"
    assert describe(text, "minimal", obj(team_id={})) == text


def test_each_level_keeps_its_share_of_other_text():
    text = f"{OPENING} {FILLER}\nExample: a red one\nExample: a blue one"
    assert describe(text, "lossless") == text
    assert describe(text) == f"{OPENING}\nExample: a red one"
    assert describe(text, "minimal") == "Manage the records of a workspace."


def test_an_example_stays_or_goes_whole_unless_it_explains_a_value():
    example = "Example:\n  name: Night shift\n  start: {hour: 22}\n\n  members: [ann]"
    assert describe(f"Add the shift.\n\n{example}") == f"Add the shift.\n\n{example}"
    assert describe(f"Add the shift.\n\n{example}", "minimal") == "Add the shift."
    glossed = "Read the log.\nExamples:\n- offset: -5 → the tail"
    assert describe(f"{glossed}\n- Show me the log", "minimal", obj(offset={})) == glossed


def test_a_few_statements_without_a_cue_stay_and_an_essay_goes():
    unusual = "This operation drains the node and evicts the pods that run on it."
    assert describe(f"{OPENING} {FILLER} {unusual}", "minimal").endswith(f"workspace. {unusual}")
    essay = " ".join(f"The archive of the {part} wing has a long and colourful history." for part in "abcd")
    assert describe(f"{OPENING} {essay}") == OPENING


def test_a_docstring_entry_loses_only_what_its_own_parameter_says():
    rule = "It must be an absolute path."
    text = f"Copy a file.\n\nArgs:\n source: The original. {rule}\n copy: The duplicate. {rule}"
    kept = describe(text, schema=obj(source={"description": f"The original. {rule}"}, copy={}))
    assert kept == f"Copy a file.\n\nArgs:\n copy: The duplicate. {rule}"


def test_indentation_narrows_unless_it_lays_out_code():
    assert describe("Do it.\nRules:\n    - a\n        - b") == "Do it.\nRules:\n - a\n  - b"
    code = "Run it.\nExample:\n  steps:\n    - name: a\n      run: b"
    assert describe(code) == code


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("text", "The name of the field in the records that contains the text to embed."),
        ("countries", "Filter the results by country ISO codes."),
        ("users", "List of user emails to assign the review to"),
        ("season", "The season of the league, usually two years."),
        ("line", "The line of the diff. For multi-line comments, the last line of the range"),
        ("type_id", "Example: '10002' for Task."),
    ],
)
def test_a_definition_that_shows_what_the_value_is_made_of_stays(name, text):
    assert describe_parameter(name, text, "minimal").endswith(text.rpartition(". ")[2])


@pytest.mark.parametrize(
    ("tool", "name", "text"),
    [
        ("send_eth", "amount", "The amount to send in ETH"),
        ("create_annotated_tag", "message", "Tag message (for annotated tags)"),
        ("change_password", "password", "Current password"),
        ("commit_file", "branch", "An existing branch"),
        ("plan_tour", "rooms", "Rooms in the order to visit them"),
    ],
)
def test_a_unit_condition_or_order_stays_even_in_the_words_of_the_tools_name(tool, name, text):
    assert describe_parameter(name, text, tool=tool) == text


@pytest.mark.parametrize(
    "section",
    [
        "Available colours:\n- teal\n- ochre",
        "Best practices:\n- Log each step",
        "Returns:\n- stars: The rating (1-5)\n- seen: The last visit (ISO string)",
        "Use cases:\n- `do_it(since)` - all records from that day on",
    ],
)
def test_lists_of_values_advice_and_the_scale_of_a_result_stay(section):
    assert describe(f"{OPENING}\n\n{section}", "minimal").endswith(section)


def test_a_further_example_stays_if_it_names_a_new_field():
    text = "Search the shelves.\nExamples:\n- author:hugo\n- year:1862"
    assert describe(f"{text}\n- author:sand") == text


def test_the_report_lists_what_went():
    removals = trim_with_report(make(description=f"{OPENING} {FILLER}")).removals
    assert [(one.kind, one.pointer, one.text) for one in removals] == [("sentence", ("description",), FILLER)]


def test_a_list_stays_with_the_heading_that_makes_it_a_rule():
    rules = "Do not use it for:\n- payroll\n- medical records\n\nModes:\n- fast: skims the text\n- deep: reads it all"
    text = f"Summarise a file.\n\nUse cases:\n- meeting notes\n- long reports\n\n{rules}\n\nReturns:\n    The summary."
    assert describe(text) == f"Summarise a file.\n\n{rules}"


def test_a_rule_keeps_the_sentence_that_it_leans_on():
    pair = "The server looks for a draft. Otherwise it must create one."
    assert describe(f"{OPENING} {FILLER} {pair}") == f"{OPENING} {pair}"


def test_a_warning_at_the_top_does_not_take_the_place_of_the_purpose():
    text = "WARNING: data is lost. Empty the queue of a worker."
    assert describe(f"{text} {FILLER}", "minimal") == text


def test_docstring_lines_stay_if_they_say_more_than_the_name():
    text = "Fetch a team.\n\nArgs:\n    team_id: The ID of the team\n    depth: Levels of sub-teams. Default 1."
    kept = describe(text, schema=obj(team_id={}, depth={}))
    assert kept == "Fetch a team.\n\nArgs:\n depth: Levels of sub-teams. Default 1."


@pytest.mark.parametrize(
    ("name", "text", "is_kept"),
    [
        ("issue_id", "The ID of the issue to update", False),
        ("title", "New title for the issue.", False),
        ("repo", "Repository name", False),
        ("team_id", "ID of the team that owns the label", False),
        ("team_id", "ID of the parent team", True),
        ("user", "The user ID", True),
        ("timeout_seconds", "Timeout in seconds", True),
        ("issue_id", "The ID or name of the issue", True),
        ("title", "Title, e.g. 'Crash on save'", True),
        ("title", "问题的标题", True),
    ],
)
def test_parameter_text_goes_only_if_it_repeats_the_name(name, text, is_kept):
    assert describe_parameter(name, text) == (text if is_kept else None)


@pytest.mark.parametrize(
    "text",
    [
        "Löscht eine Datei. Sie liegt im Ordner. Das geht schnell. Der Vorgang ist endgültig.",
        "Borra un archivo. Es muy rapido. Sirve para limpiar. La accion es definitiva.",
        "删除文件。速度很快。用于清理。此操作无法撤销。",
    ],
)
def test_other_languages_are_left_whole(text):
    assert describe(text, "minimal") == text


@pytest.mark.parametrize(
    "sentence",
    [
        "Use a unit, e.g. Kelvin or Rankine.",
        "Ask Dr. Jones about v1.2. first (see the note. It is short) today.",
        'Say "Stop. Now." to the\nrunning job.',
        "Run `a. B` here.",
    ],
)
def test_sentences_are_not_split_inside(sentence):
    assert [one.text for one in outline(f"{sentence} Next one.")] == [" ".join(sentence.split()), "Next one."]


def test_tidying_keeps_the_shape_of_lists():
    assert tidy("\n    Do it.  \n\n\n\n    - a\n      - b\n    ") == "Do it.\n\n- a\n  - b"


def test_an_unknown_level_is_refused():
    with pytest.raises(InputError, match="lossless, concise, minimal"):
        trim_tool(make(), "tiny")


PIECES = [
    *RULES[:3],
    FILLER,
    "Args:",
    "Example:",
    "Returns:",
    "# Notes",
    "<a>",
    "a: the a",
    "```",
    "{",
    "}",
    "(",
    '"',
    "`",
]
PIECES += ["- ", "1. ", "\n", "\n", "\n\n", "\r\n", "  ", " ", "\t", "\x0c", "\u2028", "。", ".", ":", "NOTES", "e.g."]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
@example("Example: It grew out of a project. There is no way to get the data back.")
@example("Rotate it.\n  The old key stops working.\n(")
def test_any_text_is_outlined_whole_and_trims_to_a_fixed_point(text):
    assert "".join("".join(text[one.start : one.end].split()) for one in outline(text)) == "".join(text.split())
    tool = make(obj(a={"description": text}), description=text)
    for level in LEVELS:
        trimmed = trim_tool(tool, level)
        assert trim_tool(trimmed, level) == trimmed
        assert bool(trimmed.description) == bool(text.strip())
    assert trim_tool(tool, "lossless").description.split() == text.split()


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels", "Labels to remove from the item"),
        ("owners", "Owners to add to the item"),
        ("quantity", "Quantity to subtract from the item"),
        ("phone", "Phone with country code"),
        ("color", "Hex color of the item"),
        ("price", "Net price of the item"),
    ],
)
def test_a_parameter_keeps_its_direction_and_form(name, text, level):
    tool = make(obj(**{name: {"type": "string", "description": text}}), name="update_item")
    assert trim_tool(tool, level).schema["properties"][name]["description"] == text
