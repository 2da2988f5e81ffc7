import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.service.harness import wait_for
from tests.serving import JARGON, TOOLS, new_database, picks, refusal, serving, tool

PETS = [
    tool("feed_cat"),
    tool("walk_dog", server="park", tags=["outdoor"], examples=["take Rex out"], followed_by=["feed_cat"]),
    tool("wash_car"),
]
LARGE = tool("explain", "This tool explains things at some length. " * 40)


def names(http, registry):
    return [one["name"] for one in http.get(f"{registry}/tools").json()["tools"]]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_writes_are_seen_at_once_and_outlive_a_restart(kind, tmp_path):
    database = new_database(kind, tmp_path)
    with serving(database) as http:
        assert "PUT" in refusal(http.post("/v1/route", json={"query": "a"}), 404)
        assert http.put(TOOLS, json={"tools": PETS}).status_code == 201
        assert picks(http, "take Rex out")[0] == "park/walk_dog"
        linked = tool("water_plants", preceded_by=["park/walk_dog"])
        assert http.put(f"{TOOLS}/garden/water_plants", json=linked).status_code == 201
        assert picks(http, "water the plants")[0] == "garden/water_plants"
        assert http.put(f"{TOOLS}/feed_cat", json=tool("feed_cat", "Order tuna.")).status_code == 200
        assert http.delete(f"{TOOLS}/wash_car").status_code == 204
        assert "wash_car" not in picks(http, "wash the car")
        before = http.get(TOOLS)
    with serving(database) as http:
        after = http.get(TOOLS)
        assert (after.json(), after.headers["ETag"]) == (before.json(), before.headers["ETag"])
        assert after.json()["tools"] == [
            tool("feed_cat", "Order tuna."),
            PETS[1],
            tool("water_plants", server="garden", preceded_by=["park/walk_dog"]),
        ]
        assert http.delete("/v1/registries/default").status_code == 204
        refusal(http.get(TOOLS), 404)


def test_tools_come_back_in_their_own_shapes(shared, registry):
    schema = {"type": "object", "properties": {"z": {"type": "string"}, "a": {"type": "string"}}}
    tools = [
        {"type": "function", "function": {"name": "chat", "parameters": schema, "strict": False}},
        {"name": "claude", "input_schema": schema, "cache_control": {"type": "ephemeral"}},
        {"toolSpec": {"name": "bedrock", "inputSchema": {"json": schema}}},
        {"name": "mcp", "inputSchema": schema, "annotations": {"readOnlyHint": True}, "_meta": {"a": 1}},
    ]
    shared.put(f"{registry}/tools", json={"tools": tools})
    assert json.dumps(shared.get(f"{registry}/tools").json()["tools"]) == json.dumps(tools)


@pytest.mark.parametrize("bad", [{"description": "No name."}, PETS[0], "/etc/hostname", tool("huge", "x" * 2**21)])
def test_one_bad_tool_leaves_the_registry_as_it_was(shared, registry, bad):
    version = shared.put(f"{registry}/tools", json={"tools": PETS}).json()["version"]
    refusal(shared.put(f"{registry}/tools", json={"tools": [tool("new"), PETS[0], bad]}), 422)
    assert shared.get(registry).json()["version"] == version


def test_a_string_is_never_taken_for_a_path(shared, registry, examples):
    for body in ({"tools": str(examples)}, {"tools": [str(examples / "web.json")]}, str(examples)):
        assert "forecast" not in refusal(shared.put(f"{registry}/tools", json=body), 422)
    refusal(shared.put(f"{registry}/tools/search", json=str(examples / "web.json")), 422)
    refusal(shared.get(registry), 404)


def test_an_empty_registry_routes_to_nothing(shared):
    shared.put("/v1/registries/empty/tools", json={"tools": []})
    assert picks(shared, "read a file", registry="empty") == []


def test_pages_never_mix_two_versions(shared, registry):
    shared.put(f"{registry}/tools", json={"tools": PETS})
    first = shared.get(f"{registry}/tools?limit=2").json()
    rest = f"{registry}/tools?limit=2&cursor={first['next']}"
    assert (first["tools"], first["total"]) == (PETS[:2], 3)
    assert shared.get(rest).json() == {"tools": PETS[2:], "total": 3, "next": None}
    shared.delete(f"{registry}/tools/feed_cat")
    refusal(shared.get(rest), 412)


def test_etags_stop_lost_updates(shared, registry):
    path, one = f"{registry}/tools", f"{registry}/tools/feed_cat"
    refusal(shared.put(path, json={"tools": PETS}, headers={"If-Match": "*"}), 412)
    old = shared.put(path, json={"tools": PETS}, headers={"If-None-Match": "*"}).headers["ETag"]
    refusal(shared.put(path, json={"tools": []}, headers={"If-None-Match": "*"}), 412)
    assert shared.get(path, headers={"If-None-Match": old}).status_code == 304
    assert shared.put(path, json={"tools": PETS}).headers["ETag"] == old
    own = {"If-Match": shared.get(one).headers["ETag"]}
    assert shared.put(path, json={"tools": PETS[::-1]}, headers={"If-Match": old}).status_code == 200
    refusal(shared.put(path, json={"tools": []}, headers={"If-Match": old}), 412)
    assert shared.put(one, json=tool("feed_cat", "Twice a day."), headers=own).status_code == 200
    refusal(shared.put(one, json=tool("feed_cat", "Once a day."), headers=own), 412)
    refusal(shared.delete(one, headers=own), 412)
    assert names(shared, registry) == ["wash_car", "walk_dog", "feed_cat"]


def test_of_writers_who_race_with_one_etag_one_wins(shared, registry):
    seen = {"If-Match": shared.put(f"{registry}/tools", json={"tools": []}).headers["ETag"]}
    with ThreadPoolExecutor(8) as pool:
        racing = pool.map(lambda at: shared.put(f"{registry}/tools/t{at}", json=tool(f"t{at}"), headers=seen), range(8))
        assert sorted(reply.status_code for reply in racing) == [201] + [412] * 7
        list(pool.map(lambda at: shared.put(f"{registry}/tools/u{at}", json=tool(f"u{at}")), range(16)))
    assert len(names(shared, registry)) == 17


def test_the_url_and_the_body_must_name_one_tool(shared, registry):
    assert "park/walk_dog" in refusal(shared.put(f"{registry}/tools/walk_dog", json=PETS[1]), 422)


def test_a_policy_refuses_an_oversized_tool_with_the_findings(shared, registry):
    shared.put(f"{registry}/tools", json={"tools": [LARGE]})
    assert shared.put(f"{registry}/policy", json={"max_tool_tokens": 100}).json()["policy"] == {"max_tool_tokens": 100}
    assert shared.put(f"{registry}/tools", json={"tools": [LARGE, *PETS]}).status_code == 200
    grown = LARGE | {"name": "grown"}
    for reply in (
        shared.put(f"{registry}/tools/grown", json=grown),
        shared.put(f"{registry}/tools", json={"tools": [grown]}),
    ):
        assert "grown" in refusal(reply, 422)
        assert (reply.json()["findings"][0]["rule"], reply.json()["findings"][0]["tool"]) == ("tool-too-large", "grown")
    assert len(names(shared, registry)) == 4


def test_export_and_import(shared, registry):
    shared.put(f"{registry}/tools", json={"tools": [*PETS, LARGE]})
    shared.put(f"{registry}/policy", json={"max_tool_tokens": 100})
    shared.post(f"/v1/feedback?registry={registry.split('/')[-1]}", json={"query": "walkies", "needs": ["walk_dog"]})
    export = shared.get(f"{registry}/export").json()
    assert export["feedback"] == [{"query": "walkies", "needs": [["park/walk_dog"]]}]
    assert shared.put("/v1/registries/restored/export", json=export).json()["tools"] == 4
    assert shared.get("/v1/registries/restored/export").json() == export
    assert "upgrade" in refusal(shared.put(f"{registry}/export", json=export | {"toolbudget_export": 2}), 422)


def test_files_are_read_only_and_never_enter_the_database(database, examples):
    with serving(database) as stored, serving(database, tools=(str(examples),)) as files:
        assert "read-only" in refusal(files.put(TOOLS, json={"tools": PETS}), 409)
        assert files.post("/v1/feedback", json=JARGON[0]).json() == {"accepted": 1}
        refusal(stored.get(TOOLS), 404)
        stored.put(TOOLS, json={"tools": PETS})
        stored.put("/v1/registries/later/tools", json={"tools": PETS})
        wait_for(lambda: files.service.registries.held("later"))
        assert files.get(TOOLS).json()["total"] > 20
        assert stored.get("/v1/registries/default/export").json()["feedback"] == []
    assert b"refund_payment" not in b"".join(
        path.read_bytes() for path in database.parent.glob("*.db*") if path.is_file()
    )


def test_files_are_watched_and_a_broken_edit_leaves_the_last_good_version(database, tmp_path, caplog):
    (folder := tmp_path / "tools").mkdir()
    (folder / "home.json").write_text(json.dumps([PETS[0]]))
    with serving(database, tools=(str(folder),)) as http:
        (folder / "garage.json").write_text(json.dumps([PETS[2]]))
        wait_for(lambda: picks(http, "wash the car")[0] == "garage/wash_car")
        (folder / "garage.json").write_text('[\n{"name": ')
        wait_for(lambda: "toolbudget_files_stale 1" in http.get("/metrics").text)
        assert picks(http, "wash the car")[0] == "garage/wash_car"
        wait_for(lambda: "garage.json:2" in caplog.text)
        (folder / "garage.json").unlink()
        wait_for(lambda: picks(http, "wash the car") == ["home/feed_cat"])
        wait_for(lambda: "toolbudget_files_stale 0" in http.get("/metrics").text)


def test_where_the_tokens_go(shared):
    sizes = shared.get("/v1/registries/default/tokens?model=gpt-4.1").json()
    cost = shared.post("/v1/route", json={"query": "read a file", "model": "gpt-4.1"}).json()["cost"]
    assert sum(one["tokens"] for one in sizes["tools"]) == sizes["total"] == cost["all_tokens"] - cost["overhead"]


def test_a_tools_diff_rebuilds_both_sides(shared, registry):
    shared.put(f"{registry}/tools", json={"tools": [LARGE]})
    review = shared.get(f"{registry}/findings/explain").json()
    before, after = (
        "".join(text for change, text in review["diff"] if change != other) for other in ("added", "removed")
    )
    assert json.loads(before) == LARGE
    assert [json.loads(after)] == shared.post("/v1/trim", json={"tools": [LARGE]}).json()["tools"]
    assert review["after"] < review["before"] and review["findings"]


SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "function", "name": "ping", "parameters": SCHEMA, "server": "net"},
        {"type": "function", "function": {"name": "ping", "server": "net"}},
        {"name": "ping", "parameters": SCHEMA, "server": "net"},
        {"name": "ping", "parameters": {"type": "OBJECT"}, "server": "net"},
        {"server": "net", "tags": [], "name": "ping", "description": "", "input_schema": SCHEMA},
        {"toolSpec": {"name": "ping", "inputSchema": {"json": SCHEMA}}, "server": "net"},
    ],
)
def test_a_tool_is_read_back_as_it_was_sent(shared, registry, entry):
    version = shared.put(f"{registry}/tools", json={"tools": [entry]}).json()["version"]
    assert shared.get(f"{registry}/tools").json()["tools"] == [entry]
    assert shared.put(f"{registry}/tools/net/ping", json=entry).json()["registry_version"] == version
    assert shared.get(f"{registry}/tools/net/ping").json() == entry
    shared.put(f"{registry}-copy/export", json=shared.get(f"{registry}/export").json())
    assert shared.get(f"{registry}-copy/tools").json()["tools"] == [entry]


def test_gemini_declarations_take_the_server_of_their_entry(shared, registry):
    declared = [{"name": "ping", "parameters": SCHEMA}, {"name": "trace", "parametersJsonSchema": SCHEMA}]
    groups = [{"functionDeclarations": declared, "server": server} for server in ("lan", "wan")]
    assert shared.put(f"{registry}/tools", json={"tools": groups}).status_code == 201
    assert shared.get(f"{registry}/tools").json()["tools"] == [
        {"name": name, "parametersJsonSchema": SCHEMA, "server": server}
        for server in ("lan", "wan")
        for name in ("ping", "trace")
    ]


def test_the_answer_names_the_entries_that_were_not_stored(shared, registry):
    answer = shared.put(f"{registry}/tools", json={"tools": [PETS[0], {"type": "web_search"}]}).json()
    assert (answer["tools"], answer["passed_over"]) == (1, [1])


def test_true_is_no_limit_of_tokens(shared, registry):
    refusal(shared.put(f"{registry}/policy", json={"max_tool_tokens": True}), 422)


def test_an_import_drops_what_was_learned_at_once(shared, registry):
    shared.put(f"{registry}/tools", json=shared.get(TOOLS).json())
    export = shared.get(f"{registry}/export").json()
    shared.post(f"/v1/feedback?registry={registry.split('/')[-1]}", json=JARGON)
    assert shared.post(f"{registry}/train").json()["adopted"]
    assert not shared.put(f"{registry}/export", json=export).json()["learned"]
    assert picks(shared, JARGON[0]["query"], registry=registry.split("/")[-1]) == picks(shared, JARGON[0]["query"])


def test_feedback_does_not_outlive_a_registry_that_is_deleted_meanwhile(shared, registry, monkeypatch):
    shared.put(f"{registry}/tools", json={"tools": PETS})
    monkeypatch.setattr("toolbudget.server.feedback.label_rows", lambda rows, *_: shared.delete(registry) and rows)
    refusal(shared.post(f"/v1/feedback?registry={registry.split('/')[-1]}", json=JARGON), 404)
    shared.put(f"{registry}/tools", json={"tools": PETS})
    assert shared.get(f"{registry}/export").json()["feedback"] == []


def test_one_tool_that_leans_on_anothers_note_is_refused(tmp_path):
    with serving(tmp_path / "db") as http:
        tool = {"name": "list_dir", "description": "List a folder. [see note 412907]"}
        assert "whole list" in refusal(http.put("/v1/registries/default/tools/list_dir", json=tool), 422)
