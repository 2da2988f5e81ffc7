"""Rules that hold a tool's words against its schema, its hints and its neighbours."""

import pytest

from tests.lint.support import make, obj, places
from toolbudget import lint_tools
from toolbudget.lint.reporters import as_text
from toolbudget.lint.settings import Settings

TEXT = {"type": "string"}
COUNT = {"type": "integer"}
LOAN = obj("loan", "days", loan=TEXT, days=COUNT, until=TEXT, mode={"enum": ["renew", "hold"]})


def test_an_argument_list_is_held_against_the_schema():
    text = "Extend it.\n\nArgs:\n  loan (int): Which.\n  days (int, optional): Give either days or until.\n  note: Why."
    assert places([make(LOAN | {"additionalProperties": False}, description=text)], "prose-conflict", "message") == [
        "note is documented, but the schema refuses it",
        "days is required, though the text gives a choice of days or until",
        "loan has the type string, though the text says int",
        "days is required, though the text says that it may be left out",
    ]


@pytest.mark.parametrize(
    ("text", "is_flagged"),
    [
        ("Extend it.\n\n:param loan: Which.\n:param note: Why.\n:return: The date.", True),
        ("Extend it.\n- `loan` - which\n- `days` - how long\n- `note` - why", True),
        ("Extend it. Give a reason in the `note` parameter.", True),
        ('Extend it, as in do_it(loan="a=b", note="late").', True),
        ('Extend it, as in do_it(loan="x, a=b", days=3).', False),
        ("Extend it. Then call get_fine with the `note` parameter.", False),
        (
            "Extend it.\nArgs:\n  ctx: The context.\n  loan: Which, with:\n    shelf: Where.\nReturns:\n  due: When.",
            False,
        ),
        ("Extend it.\nParameters:\n- renew: For longer.\n- hold: For later.", False),
        ("Extend it.\nReturns:\n- loan: Which.\n- days: How long.\n- fine: How much.", False),
    ],
)
def test_a_parameter_that_only_the_text_has(text, is_flagged):
    found = places([make(LOAN, description=text)], "prose-conflict", "message")
    assert found == ["note is documented, but the schema does not declare it"] * is_flagged


@pytest.mark.parametrize(
    ("node", "is_required", "text", "is_flagged"),
    [
        (TEXT, True, "Optional note.", True),
        (TEXT, True, "The note. If omitted, none is kept.", True),
        ({"type": ["string", "null"]}, True, "Optional note.", False),
        (TEXT, True, "An object with 'name' (optional) and 'cell'.", False),
        (TEXT, False, "The note (required).", True),
        (TEXT, False, "Required when mode is hold.", False),
        (COUNT | {"default": 20}, False, "Lines (default: 10).", True),
        (COUNT | {"default": 1000}, False, "Lines (default: 1,000).", False),
        (COUNT | {"default": 60000}, False, "Milliseconds. Defaults to 60 seconds.", False),
        ({"type": "boolean", "default": False}, False, "Defaults to true.", True),
        ({"type": "boolean", "default": False}, False, "True by default.", True),
        ({"type": "boolean", "default": False}, False, "Not true by default.", False),
        ({"enum": ["asc", "desc"]}, False, "Sort order: 'ascending' or 'descending'.", True),
        (COUNT | {"maximum": 50}, False, "Lines, max 100.", True),
        (COUNT | {"minimum": 1}, False, "Lines, between 0 and 9.", True),
        (COUNT | {"maximum": 500}, False, "Lines (1-100).", False),
        ({"enum": ["open", "shut"]}, False, "One of open, shut or all.", True),
        ({"enum": ["open", "shut"]}, False, "The state, either open or shut.", False),
    ],
)
def test_a_parameters_text_is_held_against_its_schema(node, is_required, text, is_flagged):
    tool = make(obj(inner=obj(*["p"] * is_required, p=node | {"description": text})))
    assert places([tool], "prose-conflict") == ["schema/properties/inner/properties/p/description"] * is_flagged


@pytest.mark.parametrize(
    ("node", "keyword"),
    [
        ({"enum": ["a"], "default": "b"}, "default"),
        (COUNT | {"minimum": 1, "default": 0}, "default"),
        (COUNT | {"default": True}, "default"),
        (TEXT | {"enum": [1, 2]}, "enum"),
        ({"minLength": 3, "maxLength": 2}, "minLength"),
        (COUNT | {"default": 2.0}, None),
        (TEXT | {"enum": ["a"], "default": None}, None),
    ],
)
def test_a_schema_that_refuses_its_own_values(node, keyword):
    assert places([make(obj(p=node))], "schema-conflict") == [f"schema/properties/p/{keyword}"] * bool(keyword)


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("size", "Must be one of: small, large.", "small, large"),
        ("pick", "What to pick ('a', 'b' or 'c').", "a, b, c"),
        ("unit", "The unit (mm or inch)", "mm, inch"),
        ("step", "Options are:\n- 'add' - adds one, or two\n- 'cut' - cuts one", "add, cut"),
        ("owner", "The owner (user or team).", None),
        ("city", "A city, e.g. 'Oslo' or 'Rome'.", None),
        ("kind", "One of 'a', 'b', or any custom kind.", None),
        ("chain", "The chain ('a', 'b', 'c').", None),
        ("block", 'A number or "latest", "first" or "next"', None),
        ("query", "Use qualifiers: 'is:open' or 'is:shut'.", None),
        ("reason", "One of 'fraud', 'custom' or 'other'.", "fraud, custom, other"),
    ],
)
def test_only_a_complete_list_of_values_asks_for_an_enum(name, text, values):
    found = places([make(obj(**{name: TEXT | {"description": text}}))], "values-in-prose", "message")
    assert found == [f"{name} takes any string, but the text lists {values}"] * bool(values)
    assert not places([make(obj(**{name: TEXT | {"description": text, "pattern": "^a"}}))], "values-in-prose")


@pytest.mark.parametrize(
    ("text", "is_flagged"),
    [
        *((text, True) for text in ("TODO", "todo: write", "Get it. FIXME(ann): say more", "{{ description }}", "...")),
        *((text, True) for text in ("No description provided.", "Tool description", "[object Object]")),
        *((text, False) for text in ("Add a TODO item.", "TODO list of a user.", "Get the description.", "")),
    ],
)
def test_placeholders(text, is_flagged):
    assert bool(places([make(description=text)], "placeholder-text")) == is_flagged


def test_a_parameter_may_be_a_description():
    tool = make(obj(body={"description": "Description"}, todo={"description": "Todo"}, due={"description": "TBD"}))
    assert places([tool], "placeholder-text") == ["schema/properties/due/description"]


@pytest.mark.parametrize(
    ("name", "text", "hint", "value", "is_flagged"),
    [
        ("list_hives", "List the hives.", "destructiveHint", True, True),
        ("get_hive", "Get a hive.", "readOnlyHint", False, True),
        ("get_mail", "Get a mail and mark it as read.", "readOnlyHint", False, False),
        ("delete_hive", "Delete a hive.", "destructiveHint", False, True),
        ("remove_hive", "Remove a hive for good.", "destructiveHint", False, True),
        ("remove_label", "Remove a label from a hive.", "destructiveHint", False, False),
        ("send_mail", "Send a mail.", "idempotentHint", True, True),
        ("add_member", "Add a member.", "idempotentHint", True, False),
        ("lookup", "Search the web.", "openWorldHint", False, True),
    ],
)
def test_hints_are_checked_both_ways(name, text, hint, value, is_flagged):
    tool = make(name=name, description=text, extras={"annotations": {hint: value}})
    assert places([tool], "wrong-hint") == [f"annotations/{hint}"] * is_flagged


@pytest.mark.parametrize(
    ("other", "text", "is_flagged"),
    [
        (make(name="get_hours"), "The movie.", True),
        (make(obj("id", id=TEXT), "get_movie", "Get a movie."), "The movie.", True),
        (make(name="get_hours"), "As printed on the ticket.", False),
        (make(name="list_movies"), "The movie.", False),
        (make(name="search"), "The movie.", False),
        (make(name="get_hours", extras={"outputSchema": obj(movie_id=TEXT)}), "The movie.", False),
    ],
)
def test_an_id_needs_a_source(other, text, is_flagged):
    tool = make(obj("movieId", movieId=TEXT | {"description": text}), "rate", "Rate it.")
    assert places([tool, other], "unreachable-id") == ["schema/properties/movieId"] * is_flagged
    assert not places([tool], "unreachable-id")


def test_the_text_report_folds_what_is_not_worth_an_edit():
    tools = [make(obj(a=TEXT | {"title": "A"}), "noisy"), *(make(name=f"t{at}", description="") for at in range(30))]
    tools += [make(name=name, description="word " * size + "end") for name, size in (("large", 150), ("larger", 200))]
    report = lint_tools(tools, Settings(max_tool_tokens=100, ignore=["similar-tools"]))
    text = as_text(report)
    assert "(10 of 30 places)" in text and "advice[" not in text
    assert "Not shown: 21 more findings, with all of generator-noise." in text
    assert text.index("  larger: ") < text.index("  large: ")
    assert "advice[generator-noise]" in (whole := as_text(report, verbose=True)) and "Not shown" not in whole


@pytest.mark.parametrize(
    ("enum", "is_found"), [(["ASC", "DESC"], True), (["ascending", "descending"], True), (["up"], False)]
)
def test_prose_whose_every_value_is_misspelt_conflicts_with_the_enum(enum, is_found):
    tool = make(obj(sort={"type": "string", "enum": enum, "description": "One of: asc, desc"}))
    assert ("prose-conflict" in {one.rule for one in lint_tools([tool]).findings}) == is_found
