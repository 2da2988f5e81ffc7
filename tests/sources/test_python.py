"""Tools that are Python functions, and the ways in which people hand them over."""

import datetime
import enum
import functools
import sys

import pytest
from pydantic import BaseModel, Field

from toolbudget import Router, ToolCallError, load_tools
from toolbudget.sources.imported import import_tools


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    street: str


LOG: list[str] = []


def book(day: datetime.date, /, to: Address, speed: Speed = Speed.SLOW, boxes: int = Field(1), log: list[str] = LOG):
    """Book a delivery."""
    return day, to, speed, boxes, log


def test_a_function_receives_the_types_that_it_declares():
    (tool,) = load_tools(book)
    *values, log = tool.function(day="2030-01-02", to={"street": "Elm"}, speed="fast")
    assert values == [datetime.date(2030, 1, 2), Address(street="Elm"), Speed.FAST, 1] and log is LOG


@pytest.mark.parametrize(("more", "cause"), [({"day": "soon"}, "day: "), ({"colour": 1}, "no parameter 'colour'")])
def test_what_the_schema_allows_and_the_function_cannot_take_goes_back_to_the_model(more, cause):
    with pytest.raises(ToolCallError, match=cause):
        load_tools(book)[0].function(**{"day": "2030-01-02", "to": {"street": "Elm"}} | more)


@pytest.mark.parametrize("wrap", [lambda bound, _: bound, functools.update_wrapper])
def test_what_a_partial_binds_is_neither_shown_nor_replaced(wrap):
    def search(index, text: str, user: str, **filters):
        """Search mail."""
        return index, text, user, filters

    (tool,) = load_tools(wrap(functools.partial(search, "mail", user="u-17"), search))
    assert (tool.name, tool.description, list(tool.schema["properties"])) == ("search", "Search mail.", ["text"])
    assert tool.function(text="hi", year=2030) == ("mail", "hi", "u-17", {"year": 2030})
    with pytest.raises(ToolCallError, match="'user'"):
        tool.function(text="hi", user="u-18")
    with pytest.raises(ToolCallError, match="'index'"):
        tool.function(text="hi", index="payroll")


def test_a_dispatch_table_names_its_tools_and_replacing_it_replaces_the_code():
    router = Router({"count": lambda: 1}, lazy=True)
    router.replace({"count": lambda: 2})
    assert router.resolve("count").tool.function() == 2


def test_a_framework_s_tools_keep_their_parameters():
    from agents import function_tool
    from langchain_core.tools import tool

    def water(bed: str) -> None:
        """Water a bed."""

    for wrap in (tool, function_tool):
        (loaded,) = load_tools([wrap(water)])
        assert (loaded.name, list(loaded.schema["properties"])) == ("water", ["bed"])


def test_a_module_may_be_named_by_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "garden_app").mkdir()
    (tmp_path / "garden_app/beds.py").write_text("def water(bed: str): ...")
    assert [tool.id for tool in import_tools("./garden_app/beds.py:water")] == ["beds/water"]
