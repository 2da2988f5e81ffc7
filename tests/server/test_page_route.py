"""The page's Route view, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.server.test_page import KEY, MARKUP, enter
from tests.serving import TOOLS, picks, serving, tool

ASKED = {"role": "user", "content": f"refund the last payment {MARKUP}"}


def calling(name, result):
    call = {"type": "tool_use", "id": name, "name": name, "input": {}}
    answer = {"type": "tool_result", "tool_use_id": name, "content": result}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]


LOGGED = {
    "model": "claude-sonnet-4-5",
    "messages": [
        ASKED,
        *calling("refund_payment", "refunded"),
        *calling("get_forecast", "rain"),
        *calling("bash", "ok"),
    ],
}


@pytest.fixture(scope="module")
def http(shared, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("route") / "toolbudget.db", admin_key=KEY) as http:
        http.headers["Authorization"] = f"Bearer {KEY}"
        http.put(TOOLS, json=shared.get(TOOLS).json())
        http.put("/v1/registries/bare/tools", json={"tools": []})
        yield http


@pytest.fixture
def page(browser, http):
    page, faults = browser.new_page(), []
    expect.set_options(timeout=30_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(str(http.base_url))
    expect(page.get_by_label("API key")).to_be_focused()
    enter(page, KEY)
    expect(page.locator("#query")).to_be_focused()
    yield page
    page.close()
    http.delete("/v1/registries/default/feedback")
    assert not faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def route(page, query):
    page.locator("#query").fill(query)
    press(page, "Route")


def paste(page, text):
    page.get_by_label("Paste a log").check()
    page.get_by_label("Logged request").fill(text)
    press(page, "Route")


def feedback(http):
    return http.get("/v1/registries/default/export").json()["feedback"]


def test_earlier_turns_change_the_picks_and_go_into_feedback(page, http):
    earlier = [
        {"role": "user", "content": "find the issue about the login bug"},
        {"role": "assistant", "content": "42"},
    ]
    for message in earlier:
        press(page, "Add an earlier turn")
        page.keyboard.insert_text(message["content"])
    route(page, "now close it")
    after = picks(http, "now close it", messages=earlier)
    assert after != picks(http, "now close it")
    expect(page.locator("#picked .tool")).to_have_text(after)
    page.get_by_label(f"{after[0]} is a right tool").check()
    press(page, "Save as feedback")
    expect(page.locator("#saved")).to_contain_text("Saved")
    assert feedback(http) == [{"query": "now close it", "needs": [after[:1]], "messages": earlier}]
    press(page, "Previous")
    expect(page.locator("#picked .tool")).to_have_text(picks(http, earlier[0]["content"]))
    page.get_by_label("Kind of turn").last.select_option("Tool call")
    page.get_by_label("The tool's name").fill("get_forecast")
    press(page, "Route")
    expect(page.locator("#picked li", has_text="web/get_forecast")).to_contain_text("called earlier")


def test_a_logged_request_opens_at_its_miss_which_one_click_saves_once_and_another_undoes(page, http):
    page.set_viewport_size({"width": 340, "height": 700})
    paste(page, json.dumps(LOGGED))
    expect(page.locator("#steps-title")).to_have_text("Step 2 of 4")
    expect(page.locator("#steps-note")).to_contain_text("1 of 2 calls")
    expect(page.locator("#called")).to_have_text("web/get_forecast missed")
    page.get_by_role("button", name="Save this miss").dblclick()
    expect(page.locator("#saved")).to_contain_text("Saved")
    assert feedback(http) == [{"query": ASKED["content"], "needs": [["billing/refund_payment"], ["web/get_forecast"]]}]
    assert page.locator("html").evaluate("node => node.scrollWidth") <= 340
    assert page.locator("main").locator("img, b").count() == 0
    press(page, "Next")
    expect(page.locator("#called")).to_contain_text("bash unknown")
    press(page, "Undo")
    expect(page.locator("#saved")).to_contain_text("taken back")
    assert feedback(http) == []


def test_the_rows_add_up_and_the_model_and_window_are_named(page):
    route(page, "refund the last payment")
    expect(page.locator("#basis")).to_contain_text(
        "gpt-4.1, since no model is named, against a default window of 128,000"
    )
    page.locator("#model").fill("claude-sonnet-4-5")
    expect(page.locator("#model-names option[value='claude-sonnet-4-5']")).to_have_count(1)
    press(page, "Route")
    expect(page.locator("#basis")).to_contain_text("claude-sonnet-4-5, against its own window")
    expect(page.locator("#sums")).to_contain_text("The provider's own tokens")
    *rows, total = (int(re.sub(r"\D", "", text)) for text in page.locator(".picks .number").all_text_contents())
    assert sum(rows) == total
    expect(page.locator("#figures")).to_contain_text(f"Tokens{total:,}")


def test_errors_speak_of_the_fields(page):
    page.locator("#model").fill("in-house-7b")
    route(page, "refund the last payment")
    expect(page.get_by_role("alert")).to_contain_text("“in-house-7b” is not known. Give its size in “Window”")
    for text, cause in (("{", "is not valid JSON"), ("5", "must be a request body"), ("[]", "cannot be routed")):
        paste(page, text)
        expect(page.get_by_role("alert")).to_contain_text(f"“Logged request” {cause}")
    expect(page.locator("#routing")).to_be_hidden()


def test_nothing_fitting_and_an_empty_registry_do_not_look_like_success(page):
    page.locator("#window").fill("100")
    route(page, "refund the last payment")
    expect(page.locator("#shortfall")).to_contain_text("No tool fits")
    expect(page.locator("#remarks")).to_contain_text(re.compile(r"and the provider's own \d+ do not fit under"))
    expect(page.locator("#figures")).to_be_hidden()
    page.get_by_label("Registry").select_option("bare")
    expect(page.locator("#answer")).to_be_hidden()
    press(page, "Route")
    expect(page.locator("#shortfall")).to_contain_text("This registry has no tools")
    expect(page.locator("#remarks")).to_be_empty()


def test_a_slow_request_shows_progress_and_an_edit_meanwhile_takes_no_feedback(page):
    held = []
    page.route("**/v1/replay", lambda request: held.append(request))
    route(page, "refund the last payment")
    expect(page.locator("#routing")).to_be_visible()
    page.locator("#query").fill("will it rain?")
    page.unroute("**/v1/replay")  # which lets the held request go
    expect(page.locator("#edited")).to_be_visible()
    expect(page.locator("#routing")).to_be_hidden()
    expect(page.locator("#answer")).to_have_attribute("inert", "")
    page.locator("#query").fill("refund the last payment")
    expect(page.locator("#answer")).not_to_have_attribute("inert", "")


def test_a_new_key_drops_the_answer(page):
    route(page, "refund the last payment")
    expect(page.locator("#answer")).to_be_visible()
    page.route("**/v1/feedback", lambda request: request.fulfill(status=401, json={"detail": "revoked"}), times=1)
    page.get_by_label("It needs no tool").check()
    press(page, "Save as feedback")
    expect(page.get_by_label("API key")).to_be_focused()
    page.get_by_label("API key").fill(KEY)
    press(page, "Use this key")
    expect(page.locator("#query")).to_be_visible()
    expect(page.locator("#answer")).to_be_hidden()


def test_feedback_can_name_two_unlisted_tools_or_none(page, http):
    route(page, "refund the last payment")
    page.get_by_label("A right tool that is not listed").fill("get_forecast")
    page.get_by_label("Another right tool").fill("no_such_tool")
    press(page, "Save as feedback")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("^Nothing was changed: .*no_such_tool"))
    page.get_by_label("Another right tool").first.fill("post_message")
    page.get_by_role("button", name="Save as feedback").dblclick()
    expect(page.locator("#saved")).to_contain_text("Saved")
    assert [row["needs"] for row in feedback(http)] == [[["web/get_forecast"], ["chat/post_message"]]]
    press(page, "Undo")
    page.get_by_label("It needs no tool").check()
    press(page, "Save as feedback")
    expect(page.locator("#saved")).to_contain_text("needs no tool")
    assert [row["needs"] for row in feedback(http)] == [[]]


def test_the_picks_follow_a_change_of_the_tools(page, http):
    http.put("/v1/registries/pets/tools", json={"tools": [tool("walk_dog")]})
    page.get_by_label("Registry").select_option("pets")
    route(page, "feed the cat")
    expect(page.locator("#answer")).to_be_visible()
    http.put("/v1/registries/pets/tools", json={"tools": [tool("feed_cat")]})
    expect(page.locator("#picked .tool")).to_have_text(["feed_cat"])


def test_unsaved_marks_outlive_a_change_of_the_tools(page, http):
    route(page, "refund the last payment")
    page.get_by_label("billing/refund_payment is a right tool").check()
    page.get_by_label("A right tool that is not listed").fill("web/get_forecast")
    http.put(f"{TOOLS}/refund_last_payment", json=tool("refund_last_payment"))
    expect(page.locator("#picked")).to_contain_text("refund_last_payment")
    http.delete(f"{TOOLS}/refund_last_payment")
    expect(page.get_by_label("billing/refund_payment is a right tool")).to_be_checked()
    expect(page.get_by_label("A right tool that is not listed")).to_have_value("web/get_forecast")


def test_a_picks_dialog_opens_on_its_count_and_guessed_counts_say_so(page):
    page.get_by_label("Model").first.fill("gpt-4.11")
    page.get_by_label("Window").fill("100000")
    route(page, "refund the last payment")
    expect(page.locator("#basis")).to_contain_text("These are estimates")
    tokens = page.locator("#picked .number").first.inner_text()
    page.locator("#picked .tool").first.click()
    expect(page.locator("#level")).to_have_value("lossless")
    expect(page.locator("#trim-title")).to_contain_text(f"→ {tokens}")


def test_a_key_that_no_header_can_hold_is_refused_at_its_field(page):
    page.reload()
    page.get_by_label("API key").fill(f"“{KEY}”")
    page.keyboard.press("Enter")
    assert page.get_by_label("API key").evaluate("field => field.validity.patternMismatch")
    expect(page.get_by_text("The service cannot be reached")).to_be_hidden()
