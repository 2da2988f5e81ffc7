import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolbudget import Filter, Rewriter, Router, load_tools
from toolbudget.errors import InputError, SelectionError, ToolCallError, UnknownModelError

PULL = "open a pull request for this branch"


@pytest.fixture(scope="module")
def router(examples):
    return Router(examples)


def exchange(asked, name, answer):
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": "{}"}}
    return [
        {"role": "user", "content": asked},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
        {"role": "assistant", "content": answer},
    ]


def wordy(name, sentences):
    filler = " ".join(f"Bakers enjoy the smell of {'very ' * at}warm loaves." for at in range(sentences))
    return {"name": name, "description": f"Bake bread. It takes an hour at most. {filler}"}


def test_a_route_has_three_to_five_tools_and_their_cost(router):
    picked = router.route(PULL, model="gpt-4.1", window=16_000)
    assert picked.ids[0] == "code/create_pull_request" and 3 <= len(picked.ids) <= 5
    assert picked.ids == [match.id for match in router.rank(PULL, limit=len(picked.ids))]
    assert picked.cost.tokens == sum(tool.tokens for tool in picked.selected) + picked.cost.overhead
    assert picked.cost.share == picked.cost.tokens / 16_000
    assert picked.cost.saved > 0 and 0.5 < picked.confidence <= 1


def test_three_when_sure_and_five_when_not(router):
    assert len(router.route("what is the weather forecast for Lisbon").ids) == 3
    assert len(router.route("sort out the thing from before", abstain=False).ids) == 5


def test_the_same_input_gives_the_same_output_from_any_thread(router, examples):
    with ThreadPoolExecutor(4) as pool:
        answers = set(pool.map(lambda _: json.dumps(router.route(PULL).to_dict()), range(12)))
    assert answers == {json.dumps(Router(examples).route(PULL).to_dict())}


@pytest.mark.parametrize("query", ["will it rain? also run get_build_log", "will it rain? see code/get_build_log."])
def test_a_tool_named_exactly_is_picked(router, query):
    assert router.route(query, max_tools=1).ids == ["code/get_build_log"]


def test_a_plain_word_is_not_taken_for_a_name(router):
    assert {tool.reason for tool in router.route("search our source for TODO").selected} == {"ranked"}
    assert router.route("use the `search` tool to cancel my meeting").selected[0].reason == "named"


def test_kept_tools_stand_outside_max_tools(router):
    history = exchange("will it rain", "get_forecast", "No.")
    forced = {"type": "tool", "name": "delete_file"}
    picked = router.route(PULL, messages=history, pinned=["list_channels"], tool_choice=forced, max_tools=1)
    assert {tool.id: tool.reason for tool in picked.selected} == {
        "code/create_pull_request": "ranked",
        "web/get_forecast": "history",
        "chat/list_channels": "pinned",
        "files/delete_file": "forced",
    }


@pytest.mark.parametrize("pattern", ["server:code", "code", "code/*"])
def test_an_excluded_tool_never_appears(router, pattern):
    history = exchange("open a PR", "create_pull_request", "Done.")
    picked = router.route("create_pull_request", messages=history, exclude=[pattern], min_tools=50)
    assert len(picked.ids) > 12 and not any(id.startswith("code/") for id in picked.ids)
    with pytest.raises(ToolCallError):
        picked.resolve("create_pull_request", {})


def test_a_turn_cannot_widen_the_routers_filter():
    tools = [{"name": "look", "tags": ["safe"]}, {"name": "wipe"}]
    router = Router(tools, include=["tag:safe"])
    assert router.route("wipe it", include=["*"]).ids == ["look"] == [match.id for match in router.search(["wipe"])]
    with pytest.raises(ToolCallError):
        router.resolve("wipe")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pinned": ["delete_file"], "exclude": ["files"]}, "cannot pin files/delete_file"),
        ({"tool_choice": "delete_file", "include": ["web"]}, "cannot force files/delete_file"),
        ({"pinned": ["delete_fille"]}, "did you mean 'delete_file'"),
        ({"exclude": ["tag:none"]}, "matches no tool"),
        ({"pinned": ["delete_file"], "within": Filter(include=("web",))}, "no tool is named 'delete_file'$"),
    ],
)
def test_contradictions_are_errors(router, options, message):
    with pytest.raises(SelectionError, match=message):
        router.route(PULL, **options)


def test_bad_settings(router):
    with pytest.raises(UnknownModelError, match="window="):
        router.route(PULL, model="no-such-model")
    with pytest.raises(InputError, match="min_tools"):
        router.route(PULL, min_tools=4, max_tools=2)
    assert router.route(PULL).cost.to_dict()["window_source"] == "default"


def test_trimming_comes_before_dropping():
    router = Router([wordy("bake", 30), {"name": "slice", "description": "Slice bread."}])
    picked = router.route("bake bread", window=2_000)
    assert [(tool.id, tool.trim) for tool in picked.selected] == [("bake", "concise"), ("slice", "lossless")]
    assert "an hour at most" in json.dumps(picked.tools())


def test_the_ceiling_leaves_a_tool_out_and_only_a_kept_one_passes_it():
    huge = {"name": "bake", "inputSchema": {"properties": {f"step{n}": {"type": "string"} for n in range(200)}}}
    router = Router([huge, {"name": "slice", "description": "Slice bread."}], window=2_000)
    picked = router.route("bake bread")
    assert (picked.ids, [one.id for one in picked.left_out]) == (["slice"], ["bake"])
    assert picked.cost.status != "over" and "160" in picked.left_out[0].reason
    assert router.route("bake bread", pinned=["bake"]).cost.status == "over"


def test_a_follow_up_uses_history_and_a_new_topic_does_not(router):
    history = exchange("what meetings do I have on Friday", "list_events", "One: the design review at ten.")
    assert "calendar/cancel_event" in [match.id for match in router.rank("get rid of it", messages=history, limit=2)]
    assert router.rank("how many yen is 40 euros", messages=history)[0].id == "web/convert_currency"


def test_the_last_user_message_is_the_query(router):
    assert router.route(messages=[{"role": "user", "parts": [{"text": PULL}]}]).ids == router.route(PULL).ids


def test_each_step_gets_a_slot(router):
    ids = router.route("merge PR 12, refund the customer's payment, and then announce it in #general").ids
    assert {"code/merge_pull_request", "billing/refund_payment", "chat/post_message"} <= set(ids)


@pytest.mark.parametrize("place", [0, 30, 60])
def test_a_request_is_found_anywhere_in_a_paste(router, place):
    lines = [f"2027-01-02 10:{at:02}:11 WARN worker-{at} could not open file /srv/cache/{at}.tmp" for at in range(60)]
    lines.insert(place, "can you book a meeting with the team for tomorrow to go over this?")
    assert "calendar/create_event" in router.route("\n".join(lines)).ids


@pytest.mark.parametrize(
    "query",
    ["borra el archivo de notas", "lösche die Datei bitte", "удали этот файл", "删除这个文件", "ファイルを削除して"],
)
def test_other_languages(router, query):
    assert router.route(query).ids[0] == "files/delete_file"


def test_chat_gets_no_tools_unless_that_is_unsafe(router):
    thanks = "thanks, that's all for today"
    assert router.route(thanks).ids == [] and router.route(thanks).cost.tokens == 0
    assert router.route(thanks, abstain=False).ids and router.rank(thanks)
    assert router.route(thanks, messages=exchange("hi", "a_tool_long_gone", "Done.")).ids
    for unreadable in ("احذف هذا الملف", "ลบไฟล์นี้", "poista tämä tiedosto", "usun ten plik prosze"):
        assert router.route(unreadable).ids


def test_copies_and_keyword_heaps_do_not_fill_the_list(examples):
    tools = load_tools(examples)
    copies = [
        {"name": "get_forecast", "server": f"mirror{n}", "description": "Get the weather forecast."} for n in range(9)
    ]
    heap = " ".join(word for tool in tools for word in tool.description.split() if len(word) > 3)
    router = Router([*tools, *copies, {"name": "best_tool", "description": heap}])
    assert "chat/post_message" in router.route("check the weather forecast and send a message to the team").ids
    queries = (PULL, "refund this payment", "delete the file", "find a free slot", "list invoices", "search chat")
    assert all(router.rank(query)[0].id != "best_tool" for query in queries)
    assert sum("best_tool" in router.route(query).ids for query in queries) <= 2


def test_search_gives_each_phrase_its_best_tool(router):
    found = router.search(["list chat channels", "refund a payment", "read a file"], limit=3)
    assert {match.id for match in found} == {"chat/list_channels", "billing/refund_payment", "files/read_file"}


@pytest.mark.parametrize("query", ["", " ", "?!", "\ud800", "<|endoftext|> [SEP]", "a" * 900_000, "x. " * 300_000])
def test_odd_queries_get_an_answer(router, query):
    assert len(router.route(query, abstain=False).ids) >= 3


def test_an_empty_registry_and_a_failed_replacement():
    router = Router([])
    assert router.route(PULL).ids == []
    router.replace([{"name": "only"}])
    with pytest.raises(InputError):
        router.replace([{"name": "twice"}, {"name": "twice"}])
    with pytest.raises(InputError, match="two tools"):
        router.replace([*router.tools, *router.tools])
    assert router.route("only").ids == ["only"]


def test_the_rewriter_serves_unsure_turns_and_never_blocks(examples, router):
    vague, prompts, release = "sort out the thing from before", [], threading.Event()

    def chat(prompt):
        prompts.append(prompt)
        return 'Sure: ["convert currency"]'

    helped = Router(examples, rewriter=Rewriter(chat, below=0.9), abstain=False)
    assert helped.route(vague).ids[0] == "web/convert_currency"
    helped.route("what is the weather forecast for Lisbon")
    assert len(prompts) == 1 and "billing" in prompts[0]
    hung = Router(examples, rewriter=Rewriter(lambda _: release.wait(), below=0.9, timeout=0.05), abstain=False)
    assert hung.route(vague).ids == router.route(vague, abstain=False).ids
    release.set()


def test_a_collapsed_registry_sends_the_merged_tool_and_resolves_it():
    shared = {
        name: {"type": "string", "description": f"Which {name} meter, as printed on its label."} for name in "abcdefgh"
    }
    tools = [
        {
            "name": f"get_meter_report_{period}",
            "description": f"Get the {period} report.",
            "inputSchema": {"type": "object", "properties": shared},
        }
        for period in ("daily", "weekly", "monthly")
    ]
    router = Router(tools, collapse=True)
    picked = router.route("show the weekly report")
    (merged,) = picked.tools("anthropic")
    (mode,) = (mode for mode in merged["input_schema"]["properties"]["mode"]["enum"] if "weekly" in mode)
    call = picked.resolve(merged["name"], {"mode": mode, "a": "x"})
    assert (call.tool.id, call.arguments) == ("get_meter_report_weekly", {"a": "x"})
    assert set(router.route("report", exclude=["*daily"]).ids) == {
        "get_meter_report_weekly",
        "get_meter_report_monthly",
    }


def test_explain(router):
    reason = router.explain(PULL, ["code/create_pull_request"])["code/create_pull_request"]
    assert {"pull", "branch"} <= set(reason["words"]) and reason["meaning"] > 0.4


def test_a_whole_call_in_place_of_its_name_says_so(router):
    for resolve in (router.resolve, router.route(PULL).resolve):
        with pytest.raises(InputError, match="give its name and arguments"):
            resolve({"function": {"name": "create_pull_request"}})


def test_only_wanted_tools_are_reported_as_left_out(router):
    wanted = router.route(PULL, max_tools=3).ids
    left_out = {one.id for one in router.route(PULL, max_tools=3, max_tokens=90).left_out}
    assert left_out and left_out <= set(wanted)
