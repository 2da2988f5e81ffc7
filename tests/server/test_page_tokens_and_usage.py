"""The page's Tokens and Usage views, in Chromium."""

import json
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.serving import TOOLS, require, serving, tool, usage

START = datetime(2025, 3, 1, tzinfo=UTC)
FIELDS = {f"field_{at}": {"type": "integer", "maximum": 2**63 - 1} for at in range(120)}
WIDE = tool(
    "describe_self",
    server="wiki",
    inputSchema={"type": "object", "properties": FIELDS, "$defs": {"unused": {"type": "object", "properties": FIELDS}}},
    annotations={"readOnlyHint": True},
    outputSchema={"type": "object", "properties": {"name": {"type": "string"}}},
)


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    lists = [tool(f"list_{at}", server="wiki") for at in range(91)]
    with serving(tmp_path_factory.mktemp("views") / "toolbudget.db") as http:
        http.put(TOOLS, json={"tools": [WIDE, *lists, tool("get_current_time", server="clock")]})
        yield http


@pytest.fixture
def page(browser, http):
    """At a phone's size."""
    page = browser.new_page(
        base_url=str(http.base_url), viewport={"width": 380, "height": 700}, timezone_id="UTC", locale="en-GB"
    )
    faults = []
    expect.set_options(timeout=30_000)
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def show_usage(page, http, registry):
    def show(records):
        name = registry.rpartition("/")[2]
        http.put(f"{registry}/tools", json={"tools": [tool("feed_cat")]})
        if records:
            http.post(f"/v1/usage?registry={name}", json=records).raise_for_status()
        page.goto(f"/#usage?registry={name}")

    return show


def at(minutes):
    return (START + timedelta(minutes=minutes)).isoformat()


def test_a_tool_has_one_count_for_the_chosen_model(page):
    page.goto("/#tokens")
    counts = set()
    for model in ("gpt-4.1", "claude-sonnet-4-5"):
        expect(page.locator("#tokens-measure")).to_contain_text(f"as {model} bills it")
        row = page.get_by_role("row", name="describe_self")
        counts.add(listed := row.locator(".number").first.inner_text())
        row.get_by_role("button").click()
        expect(page.locator("#trim-title")).to_contain_text(f"Trim: {listed} →")
        expect(page.locator("#trim-title")).to_contain_text(f"for {model}")
        page.get_by_role("button", name="Close").click()
        expect(row.get_by_role("button")).to_be_focused()
        page.get_by_label("Count for").fill("claude-sonnet-4-5" if len(counts) == 1 else "in-house-7b")
        page.keyboard.press("Enter")
    assert len(counts) == 2
    expect(page.locator("#tokens-measure")).to_contain_text("estimates for in-house-7b")
    page.get_by_role("button", name="wiki/describe_self").click()
    expect(page.locator("#trim-title")).to_contain_text("for in-house-7b")


def test_a_picked_tool_is_counted_for_the_model_that_it_was_routed_for(page):
    page.goto("/#route")
    page.get_by_label("Model", exact=True).fill("claude-sonnet-4-5")
    page.get_by_role("textbox", name="Request").fill("what time is it")
    page.get_by_role("button", name="Route").click()
    page.get_by_role("button", name="clock/get_current_time").click()
    expect(page.locator("#trim-title")).to_contain_text("for claude-sonnet-4-5")


def test_the_whole_trimmed_tool_can_be_copied_and_downloaded(page, http):
    (trimmed,) = http.post("/v1/trim", json={"tools": [WIDE]}).json()["tools"]
    assert {"annotations", "outputSchema"} <= trimmed.keys() and trimmed != WIDE
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("/#tokens?tool=wiki/describe_self")
    page.get_by_role("button", name="Copy the trimmed tool").click()
    expect(page.locator("#copied")).to_have_text("Copied.")
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == trimmed
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "wiki_describe_self.json"
    assert json.loads(download.value.path().read_text()) == trimmed

    page.evaluate("delete Navigator.prototype.clipboard")  # as on a host that is served over plain HTTP
    page.get_by_role("button", name="Copy the trimmed tool").click()
    assert json.loads(page.evaluate("String(getSelection())")) == trimmed


def test_the_diff_is_folded_and_close_stays_in_reach(page):
    page.goto("/#tokens?tool=wiki/describe_self")
    diff = page.locator("#diff")
    expect(diff).to_be_visible()
    assert diff.bounding_box()["height"] < 700
    expect(diff.get_by_role("button", name="removed lines")).to_be_visible()
    diff.get_by_role("button", name="unchanged lines").first.click()
    assert diff.bounding_box()["height"] > 7000
    page.get_by_role("dialog").evaluate("node => node.scrollTo(0, node.scrollHeight)")
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)


def test_find_takes_words_counts_its_matches_and_points_past_a_zoomed_server(page):
    page.goto("/#tokens?server=wiki")
    found, rows = page.locator("#found"), page.locator("#largest .tool")
    page.get_by_label("Find").fill("list")
    expect(found).to_have_text("Showing the largest 25 of 91 tools in wiki matching “list”.")
    page.get_by_role("button", name="Show 66 more").click()
    expect(rows).to_have_count(91)
    page.get_by_label("Find").fill("get current time")
    expect(found).to_have_text("There is no tool in wiki matching “get current time”. Other servers have 1.")
    page.get_by_role("button", name="Search all servers").click()
    expect(rows).to_have_text(["clock/get_current_time"])
    page.get_by_label("Find").fill("currentTime")
    expect(found).to_have_text("Showing 1 tool matching “currentTime”.")


def test_peaks_are_drawn_at_their_time_and_the_alerting_section_is_marked(page, show_usage):
    spiky = [usage(4000 if number % 5 else 25_600, number, time=at(number)) for number in range(300)]
    show_usage([*spiky, usage(4000, 300, time=at(600))])
    tools = page.locator("#charts .alerting")
    expect(tools.locator("figcaption")).to_have_text("tools alertingmean 6.5%, peak 20%, against 2% to 8%")
    expect(tools.locator("text")).to_have_text(["0%", "5%", "10%", "15%", "20%", "0:09", "5:04", "10:00"])
    top = tools.locator(".grid").last
    left, right, height = (float(top.get_attribute(name)) for name in ("x1", "x2", "y1"))
    peaks = tools.locator(".is-over").evaluate_all(
        "all => all.map(one => [one.cx.baseVal.value, one.cy.baseVal.value])"
    )
    assert [y for _, y in peaks] == pytest.approx([height] * len(peaks))
    assert max(x for x, _ in peaks) == pytest.approx((left + right) / 2, abs=5)


def test_it_shows_how_often_the_tool_was_ready(page, show_usage):
    steps = [{"called": ["feed_cat"], "earlier": [], "searched_for": ["feed_cat"] * (step < 5)} for step in range(20)]
    from_gateway = [usage(0, step, model=None, tokens={}, time=at(step), calls=one) for step, one in enumerate(steps)]
    show_usage(from_gateway)
    expect(page.locator("#usage-figures")).to_contain_text("Tool ready75%of 20 first calls")
    expect(page.locator("#charts svg")).to_have_accessible_name("tool ready: 75% of first calls needed no search")
    points = page.locator("#charts circle").all_text_contents()
    assert ["100%" in point for point in points] == [False] * 5 + [True] * 15


def test_an_unknown_window_is_not_shown_as_unused(page, show_usage):
    show_usage([usage(4000, model="in-house-7b")])
    expect(page.locator("#usage-figures")).to_contain_text("Window usedunknown")
    expect(page.locator("#alerts p")).to_contain_text(["No window is known for in-house-7b"])
    expect(page.locator("#alerts")).not_to_contain_text("No alerts")


def test_the_empty_view_gives_a_command_that_fills_it(browser, database, tmp_path):
    require(shutil.which("curl"), "curl")
    key = "an-admin-key-for-tests"
    records = "".join(json.dumps(usage(4000, n)) + "\n" for n in range(3))
    (tmp_path / "toolbudget-usage.jsonl").write_text(records + '{"request_id": "cut sh')
    with serving(database, admin_key=key) as http, browser.new_page() as page:
        http.headers["Authorization"] = f"Bearer {key}"
        http.put("/v1/registries/pets/tools", json={"tools": [tool("feed_cat")]})
        page.goto(f"{http.base_url}/#usage?registry=pets")
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        command = page.get_by_text("curl ").inner_text()
        assert f"curl '{http.base_url}/" in command and key not in command
        variables = {"PATH": os.environ["PATH"], "TOOLBUDGET_API_KEY": key}
        subprocess.run(command, shell=True, cwd=tmp_path, env=variables, check=True)
        page.get_by_role("button", name="Refresh").click()
        expect(page.locator("#usage-figures")).to_contain_text("Requests3")
        expect(page.get_by_text("curl ")).to_be_hidden()
