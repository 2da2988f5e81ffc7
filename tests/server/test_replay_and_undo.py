from tests.serving import JARGON, TOOLS, picks, refusal, serving, tool
from toolbudget import Router
from toolbudget.store.keys import Grant, create_key
from toolbudget.tokens.models import known_window

ASKED = {"role": "user", "content": "refund the last payment"}


def calling(*names):
    calls = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in names]
    results = [{"type": "tool_result", "tool_use_id": name, "content": "paid"} for name in names]
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]


def test_each_step_is_routed_as_it_stood_and_set_beside_the_real_calls(shared):
    messages = [ASKED, *calling("refund_payment", "get_forecast", "bash"), {"role": "assistant", "content": "Done."}]
    messages.append({"role": "user", "content": "tell the team"})
    answer = shared.post("/v1/replay", json={"request": {"model": "claude-sonnet-4-5", "messages": messages}}).json()
    first, second, third = steps = answer["steps"]
    assert [(step["asked_at"], step["at"]) for step in steps] == [(0, 1), (0, 3), (4, 5)]
    assert [(call["id"], call["picked"]) for call in first["called"]] == [
        ("billing/refund_payment", True),
        ("web/get_forecast", False),
        (None, False),
    ]
    assert (second["last_result"], second["called"], third["called"]) == ("paid", [], None)
    assert answer["counted_as"] == "claude-sonnet-4-5"
    for step in steps:
        assert [one["id"] for one in step["selected"]] == picks(shared, None, messages=messages[: step["at"]])


def test_a_reply_in_several_items_is_one_step(shared):
    calls = [{"type": "function_call", "call_id": name, "name": name, "arguments": "{}"} for name in ("a", "b")]
    (step,) = shared.post("/v1/replay", json={"request": {"input": [ASKED, *calls]}}).json()["steps"]
    assert [call["name"] for call in step["called"]] == ["a", "b"]


def test_a_logged_choice_holds_for_the_reply_to_come_and_a_search_is_no_unknown_tool(shared):
    def replayed(name):
        request = {"messages": [ASKED, *calling("find_tools")], "tool_choice": {"type": "tool", "name": name}}
        return shared.post("/v1/replay", json={"request": request}).json()["steps"]

    steps = replayed("get_forecast")
    assert ["web/get_forecast" in [one["id"] for one in step["selected"]] for step in steps] == [False, True]
    assert steps[0]["called"][0]["is_search"] and len(replayed("the_apps_own")) == 2


def test_a_row_can_be_undone_after_its_tool_is_gone(database):
    with serving(database) as http:
        row = {"query": "write to Ann", "needs": ["send_mail"]}
        http.put(TOOLS, json={"tools": [tool("send_mail")]})
        http.post("/v1/feedback", json=row)
        http.put(TOOLS, json={"tools": [tool("send_email")]})
        assert http.post("/v1/feedback/undo", json=row).json() == {"removed": 1}


def test_what_cannot_be_replayed_is_refused(shared):
    for request, cause in (
        ([], "no message from the user"),
        ({"hello": 1}, "expected a request"),
        ([ASKED, 5], "messages[1]"),
        ([ASKED, *calling("bash") * 200], "201 steps"),
    ):
        assert cause in refusal(shared.post("/v1/replay", json={"request": request}), 422)


def test_the_suggested_models_are_known(shared):
    models = shared.get("/v1/models").json()["models"]
    assert {"gpt-4.1", "claude-sonnet-4-5"} <= set(models)
    assert all(map(known_window, models[::7]))


def test_undo_removes_one_copy_of_a_row_and_what_was_learned_from_it(database, shared):
    with serving(database) as http:
        http.put(TOOLS, json=shared.get(TOOLS).json())
        rows = [*JARGON[:4], *JARGON[-4:], JARGON[0]]  # too few to be learned in the background
        http.post("/v1/feedback", json=rows)
        assert http.post("/v1/registries/default/train").json()["adopted"]
        http.post("/v1/feedback", json=JARGON[5])
        for row, removed, learned in ((JARGON[5], 1, True), (JARGON[5], 0, True), (JARGON[0], 1, False)):
            assert http.post("/v1/feedback/undo", json=row).json() == {"removed": removed}
            assert http.get("/v1/registries/default").json()["learned"] == learned
        kept = http.get("/v1/registries/default/export").json()["feedback"]
        assert [row["query"] for row in kept] == [row["query"] for row in rows[:-1]]


def test_a_row_that_is_undone_during_training_is_not_learned(database, shared, monkeypatch):
    with serving(database) as http:
        http.put(TOOLS, json=shared.get(TOOLS).json())
        http.post("/v1/feedback", json=[*JARGON[:4], *JARGON[-4:]])
        learn = Router.learn

        def learn_and_undo(*arguments):
            http.post("/v1/feedback/undo", json=JARGON[0])
            return learn(*arguments)

        monkeypatch.setattr(Router, "learn", learn_and_undo)
        assert "deleted while it was being learned" in refusal(http.post("/v1/registries/default/train"), 409)
        assert not http.get("/v1/registries/default").json()["learned"]


def test_a_replay_does_not_reveal_a_tool_that_the_key_cannot_see(database, examples):
    with serving(database, tools=(str(examples),)) as http:
        key = create_key(http.service.database, Grant("no-billing", "route", exclude=("server:billing",)))
        http.service.keyring.refresh()
        body, headers = {"request": [ASKED, *calling("refund_payment")]}, {"Authorization": f"Bearer {key}"}
        reply = http.post("/v1/replay", json=body, headers=headers)
        assert reply.json()["steps"][0]["called"] == [
            {"name": "refund_payment", "id": None, "picked": False, "is_search": False}
        ]
        assert "billing/" not in reply.text
        assert refusal(http.post("/v1/feedback/undo", json=JARGON[0], headers=headers), 403)
