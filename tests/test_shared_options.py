"""Every way in takes the same examples, learned weights, pins and filters, and does the same with them."""

import asyncio
import json
from dataclasses import replace
from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest
from agents import Agent, FunctionTool, RunConfig, Runner
from fastmcp import Client, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.tools import Tool as ServerTool
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai import Tool as PydanticTool
from starlette.testclient import TestClient

from tests.adapters import test_langchain, test_openai_agents, test_pydantic_ai
from tests.gateway.support import Servers, find, names
from tests.serving import picks, refusal, serving
from toolbudget import Conversation, Router, fit, load_tools
from toolbudget.adapters.fastmcp import ToolBudgetSearch, ToolBudgetTrim
from toolbudget.adapters.langchain import ToolBudgetMiddleware
from toolbudget.adapters.openai_agents import route_tools
from toolbudget.adapters.pydantic_ai import ToolBudget
from toolbudget.errors import LoadError, SelectionError
from toolbudget.formats.write import dump_tool, write_entry, write_tools
from toolbudget.gateway.surface import FIXED_NAMES
from toolbudget.lint.rewrite.file import Rewrite, Rewrites, file_content, fingerprint
from toolbudget.lint.rewrite.texts import texts_of
from toolbudget.providers.table import get_format
from toolbudget.proxy.app import Proxy
from toolbudget.ranking.call_counts import CallCounts, Smoothing
from toolbudget.ranking.learned import Learned
from toolbudget.shared_options import SharedOptions, split_options
from toolbudget.store.keys import Grant, create_key

EXAMPLES = Path(__file__).parents[1] / "schemas" / "examples"
LEARNED = Path(__file__).parent / "learning" / "learned-v1.npz"
TOOLS = load_tools(EXAMPLES)
WINDOW = 6_000  # so that the example catalog does not fit the share whole
JARGON, TAUGHT, REFUND = "the flumph needs grokking", "do a zorblat for Riga", "refund this customer's payment"


def body_of(query, format="openai", tools=TOOLS):
    return {"messages": [{"role": "user", "content": query}], "tools": write_tools(tools, get_format(format))}


def names_in(body):
    return [tool.name for tool in load_tools(body.get("tools", []))]


class Ways:
    """Each gives the names of the tools that a model gets for each query."""

    def __init__(self, folder, cli, json_endpoint):
        self.folder, self.cli, self.endpoint = folder, cli, json_endpoint

    def router(self, queries, **options):
        router = Router(TOOLS, lazy=True, **options)
        return [names_in(router.route(query).to_dict()) for query in queries]

    def command(self, queries, **options):
        flags = [
            word
            for name, value in options.items()
            for one in (value if isinstance(value, list) else [value])
            for word in ("--pin" if name == "pinned" else f"--{name}", one)
        ]
        return [names_in(json.loads(self.cli("route", one, "-t", EXAMPLES, "--json", *flags)[1])) for one in queries]

    def conversation(self, queries, **options):
        return [names_in(Conversation(window=WINDOW, **options).prepare(body_of(query)).body) for query in queries]

    def fit(self, queries, **options):
        return [names_in(fit(body_of(query), **options).request) for query in queries]

    def service(self, queries, **options):
        with serving(self.folder / "db", tools=(str(EXAMPLES),), options=options) as http:
            return [[id.partition("/")[2] for id in picks(http, query)] for query in queries]

    def proxy(self, queries, window=WINDOW, more=None, **options):
        sent = []
        upstream = self.endpoint(lambda path, headers, body: (sent.append(body), (500, {}))[1])
        with TestClient(Proxy(upstream, window=window, **options), "http://127.0.0.1") as http:
            for query in queries:
                http.post("/v1/chat/completions", json=body_of(query) | (more or {}))
        return list(map(names_in, sent))

    def gateway(self, queries, **options):
        servers = Servers(self.folder)
        for server in {tool.server for tool in TOOLS}:
            servers.add_catalog(server, [write_entry(one, get_format("mcp")) for one in TOOLS if one.server == server])
        return asyncio.run(_searched(servers.client(**options), queries))

    def fastmcp(self, queries, **options):
        tools = [ServerTool(name=one.name, description=one.description, parameters=one.schema) for one in TOOLS]
        return asyncio.run(_searched(Client(FastMCP(tools=tools, transforms=[ToolBudgetSearch(**options)])), queries))

    def langchain(self, queries, window=WINDOW, **options):
        tools = [StructuredTool(name=one.name, description=one.description, args_schema=one.schema) for one in TOOLS]
        middleware, models = ToolBudgetMiddleware(window=window, **options), [test_langchain.model() for _ in queries]
        for query, model in zip(queries, models, strict=True):
            create_agent(model, tools, middleware=[middleware]).invoke({"messages": [query]})
        return [model.shown[0] for model in models]

    def pydantic_ai(self, queries, window=WINDOW, **options):
        tools, shown = [PydanticTool.from_schema(print, one.name, one.description, one.schema) for one in TOOLS], []
        agent = PydanticAgent(tools=tools, capabilities=[ToolBudget(model="gpt-4.1", window=window, **options)])
        for query in queries:
            asyncio.run(agent.run(query, model=test_pydantic_ai.model(shown, [])))
        return shown

    def openai_agents(self, queries, window=WINDOW, **options):
        tools = [FunctionTool(one.name, one.description, one.schema, print, False) for one in TOOLS]
        agents = [Agent("desk", model=test_openai_agents.model(), tools=tools) for _ in queries]
        models = [agent.model for agent in agents]
        config = route_tools(*agents, run_config=RunConfig(tracing_disabled=True), window=window, **options)
        for query, agent in zip(queries, agents, strict=True):
            asyncio.run(Runner.run(agent, query, run_config=config))
        return [test_openai_agents.shown(model)[0] for model in models]


async def _searched(connection, queries):
    async with connection as client:
        listing = await client.list_tools()
        listed = [tool.name for tool in getattr(listing, "tools", listing)]
        return [[*listed, *(id.rpartition("/")[2] for id in names(await find(client, one)))] for one in queries]


ADAPTERS = ["langchain", "pydantic_ai", "openai_agents"]
WAYS = ["router", "command", "conversation", "fit", "service", "proxy", "gateway", "fastmcp", *ADAPTERS]


@pytest.fixture
def ways(tmp_path, cli, json_endpoint):
    return Ways(tmp_path, cli, json_endpoint)


@pytest.fixture
def lines(tmp_path):
    line = {"id": "calendar/find_free_time", "examples": ["grok the flumph", "my flumph wants grokking"]}
    (path := tmp_path / "examples.jsonl").write_text(json.dumps(line))
    return path


def test_what_the_options_must_change(ways):
    jargon, taught, refund = ways.conversation([JARGON, TAUGHT, REFUND])
    assert "find_free_time" not in jargon and "get_build_log" not in taught
    assert "find_customer" in refund and "get_forecast" not in refund


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_takes_them(ways, way, lines):
    options = {"examples": lines, "learned": LEARNED, "pinned": ["get_forecast"], "exclude": ["find_cust*"]}
    jargon, taught, refund = getattr(ways, way)([JARGON, TAUGHT, REFUND], **options)
    assert "find_free_time" in jargon and {"get_build_log", "refund_payment"} <= set(taught)
    assert {"refund_payment", "get_forecast"} <= set(refund) and "find_customer" not in refund
    assert len(refund) < len(TOOLS) - 1


@pytest.fixture
def rewrites(tmp_path):
    """They tell nothing, so a tool is found only by its original."""
    entries = [Rewrite(one.id, one.name, fingerprint(one), short_texts(one)) for one in TOOLS]
    (path := tmp_path / "rewrites.json").write_bytes(file_content(entries))
    return path


def short_texts(tool):
    return dict.fromkeys(texts_of(tool), "Short.")


def check_rewritten(sent):
    tools = [tool for tool in load_tools(sent) if tool.name not in FIXED_NAMES]
    assert any(tool.name.endswith("refund_payment") for tool in tools)
    assert {text for tool in tools for text in texts_of(tool).values()} == {"Short."}


@pytest.mark.parametrize("window", [3_000, 10**6])
@pytest.mark.parametrize("format", ["openai", "openai-responses", "anthropic", "gemini"])
def test_a_requests_own_tools_are_sent_rewritten(rewrites, format, window):
    messages = {"openai-responses": "input", "gemini": "contents"}.get(format)
    body = body_of(REFUND, format)
    body = {messages: REFUND, "tools": body["tools"]} if messages else body
    turn = Conversation(window=window, rewrites=rewrites).prepare(body, format=format)
    assert turn.plan.whole == (window > 3_000)
    check_rewritten(turn.body["tools"])


def test_the_router_fit_and_the_service_send_rewrites(rewrites, cli, tmp_path):
    check_rewritten(json.loads(cli("route", REFUND, "-t", EXAMPLES, "--json", "--rewrites", rewrites)[1])["tools"])
    check_rewritten(Router(TOOLS, rewrites=Rewrites.load(rewrites), lazy=True).route(REFUND, trim="none").tools())
    for tools in (TOOLS, [one for one in TOOLS if one.name == "refund_payment"]):
        check_rewritten(fit(body_of(REFUND, tools=tools), rewrites=rewrites).request["tools"])
    with serving(tmp_path / "db", tools=(str(EXAMPLES),), options={"rewrites": rewrites}) as http:
        check_rewritten(http.post("/v1/route", json={"query": REFUND}).json()["tools"])
        posted = {"tools": write_tools(TOOLS, get_format("mcp"))}
        check_rewritten(http.post("/v1/trim", json=posted).json()["tools"])
        tokens = http.post("/v1/lint", json=posted).json()["summary"]["tokens"]
        assert (
            tokens == json.loads(cli("lint", EXAMPLES, "--rewrites", rewrites, "--format=json")[1])["summary"]["tokens"]
        )


def test_the_proxy_sends_rewrites(rewrites, json_endpoint):
    sent = []
    upstream = json_endpoint(lambda path, headers, body: (sent.append(body), (500, {}))[1])
    with TestClient(Proxy(upstream, window=3_000, rewrites=rewrites), "http://127.0.0.1") as http:
        for more in ({}, {"n": 2}):
            http.post("/v1/chat/completions", json=body_of(REFUND) | more)
            check_rewritten(sent.pop()["tools"])


@pytest.mark.parametrize("way", ["gateway", "fastmcp"])
def test_searches_and_pins_give_rewrites(ways, way, rewrites, monkeypatch):
    async def check(connection, queries):
        async with connection as client:
            check_rewritten((await find(client, REFUND))["tools"])
            listing = await client.list_tools()
            check_rewritten([one.model_dump(by_alias=True) for one in getattr(listing, "tools", listing)])
            return "checked"

    monkeypatch.setitem(globals(), "_searched", check)
    assert getattr(ways, way)([], rewrites=rewrites, pinned=["refund_payment"]) == "checked"


def test_a_whole_list_is_served_rewritten(rewrites, tmp_path):
    tools = [ServerTool(name=one.name, description=one.description, parameters=one.schema) for one in TOOLS]
    servers = Servers(tmp_path)
    servers.add_catalog("desk", write_tools(TOOLS, get_format("mcp")))

    async def check():
        async with Client(FastMCP(tools=tools, transforms=[ToolBudgetTrim(rewrites=rewrites)])) as client:
            check_rewritten([one.model_dump(by_alias=True) for one in await client.list_tools()])
        async with servers.client(list_all="concise", rewrites=rewrites) as client:
            check_rewritten([one.model_dump(by_alias=True) for one in (await client.list_tools()).tools])

    asyncio.run(check())


@pytest.mark.parametrize("window", [3_000, 10**6])
@pytest.mark.parametrize("way", ADAPTERS)
def test_the_adapters_show_the_model_rewrites(ways, way, rewrites, window, monkeypatch):
    shown = []
    module = import_module(f"toolbudget.adapters.{way}")
    name = "_reword" if way == "langchain" else "_as_planned"
    reword = getattr(module, name)
    monkeypatch.setattr(module, name, lambda own, new: (shown.append(reword(own, new)), shown[-1])[1])
    (names,) = getattr(ways, way)([REFUND], window=window, rewrites=rewrites)
    read = [module._read_tool(one).tool() for one in shown]
    assert {one.name for one in read} >= set(names) - {"find_tools"}
    check_rewritten(read)


@pytest.mark.parametrize("way", ["proxy", *ADAPTERS])
def test_a_filter_holds_where_all_tools_are_sent(ways, way):
    (sent,) = getattr(ways, way)([REFUND], include=["cancel_*", "find_*"], exclude=["is:destructive"], window=10**6)
    assert sorted(sent) == ["find_customer", "find_free_time"]


def test_the_proxy_filters_a_request_that_it_does_not_route(ways):
    assert ways.proxy([REFUND], more={"n": 2}, include=["refund_*"]) == [["refund_payment"]]
    assert ways.proxy([REFUND], include=["nothing"]) == [[]]


def test_a_filter_reaches_into_every_shape_of_list_and_keeps_its_cache_mark():
    def filtered(body, format):
        return Conversation(exclude=["b", "server:old"]).prepare(body, format=format).body["tools"]

    tools, mark = load_tools([{"name": name} for name in ("a", "mcp__old__c", "b")]), {"type": "ephemeral"}
    claude = body_of("hi", "anthropic", tools)
    claude["tools"][-1]["cache_control"] = mark
    assert filtered(claude, "anthropic") == [claude["tools"][0] | {"cache_control": mark}]
    a, _, b = body_of("hi", "openai-responses", tools)["tools"]
    spaces = [{"type": "namespace", "name": name, "tools": [a, b]} for name in ("new", "old")]
    given = [*spaces, b | {"defer_loading": True}, {"type": "web_search"}]
    assert filtered({"input": "hi", "tools": given}, "openai-responses") == [spaces[0] | {"tools": [a]}, given[-1]]
    gemini = {"contents": "hi", "tools": [{"functionDeclarations": [{"name": "a"}, {"name": "b"}], "googleSearch": {}}]}
    assert filtered(gemini, "gemini") == [{"functionDeclarations": [{"name": "a"}], "googleSearch": {}}]


@pytest.mark.parametrize("way", ["conversation", "proxy", *ADAPTERS])
def test_a_pin_or_exclusion_by_id_holds_for_tools_that_come_with_no_server(ways, way):
    (sent,) = getattr(ways, way)([REFUND], pinned=["web/get_forecast"], exclude=["billing/refund_payment"])
    assert "get_forecast" in sent and "refund_payment" not in sent


def test_an_excluded_tool_leaves_the_tool_choice():
    def sent(*names):
        choices = [{"type": "function", "function": {"name": name}} for name in names]
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": choices}}
        body = Conversation(exclude=["refund_*"]).prepare(body_of(REFUND) | {"tool_choice": choice}).body
        return [one["function"]["name"] for one in body["tool_choice"]["allowed_tools"]["tools"]]

    assert sent("refund_payment", "find_customer") == ["find_customer"]
    with pytest.raises(SelectionError, match="refund_payment, which a filter excludes"):
        sent("refund_payment")


def test_the_service_filters_the_tools_that_a_request_brings_to_fit(tmp_path):
    with serving(f"sqlite:///{tmp_path}/s.db", tools=(str(EXAMPLES),), options={"exclude": ["refund_*"]}) as http:
        left_out = http.post("/v1/fit", json={"request": body_of(REFUND)}).json()["left_out"]
    assert ("refund_payment", "filtered out") in {(one["id"], one["reason"]) for one in left_out}


def test_fit_lists_what_a_filter_took():
    assert ("search", "filtered out") in {(one.id, one.reason) for one in fit(body_of("hi"), exclude="search").left_out}


def test_a_filtered_tool_of_a_fastmcp_server_cannot_be_called_by_its_own_name():
    server = FastMCP(transforms=[ToolBudgetSearch(exclude=["tag:admin"])])
    server.tool(lambda: "purged", name="purge", tags={"admin"})

    async def call():
        async with Client(server) as client:
            await client.call_tool("purge")

    with pytest.raises(ToolError, match="Unknown tool"):
        asyncio.run(call())


@pytest.mark.parametrize("pattern", ["{name}", "mcp__{server}__{name}"])
def test_links_and_call_counts_reach_tools_that_come_without_their_server(pattern, tmp_path):
    tools = [replace(one, name=pattern.format(name=one.name, server=one.server), server=None) for one in TOOLS]
    sent = {one.name: tool.name for one, tool in zip(TOOLS, tools, strict=True)}
    line = {"id": "billing/refund_payment", "preceded_by": ["find_customer", "web/get_forecast"]}
    (path := tmp_path / "examples.jsonl").write_text(json.dumps(line))
    first = [sent["find_customer"], sent["get_forecast"]]
    for why in Router(tools, examples=path, lazy=True).explain(REFUND, first).values():
        assert why["links"] == [f"needed first for {sent['refund_payment']}"]
    usual = {"files/list_directory": 50}
    router = Router(tools, learned=Learned(None, CallCounts({"files": 1}, usual, {}, {"": usual}, Smoothing())))
    assert sent["list_directory"] in router.route("do the usual").ids


def test_a_file_is_read_at_once_and_again_only_when_it_has_changed(lines, tmp_path):
    first, _ = split_options({"examples": lines, "learned": LEARNED})
    assert first == split_options({"examples": lines, "learned": LEARNED})[0]
    lines.write_text("[1]")
    for options in ({"examples": lines}, {"learned": lines}, {"learned": tmp_path / "absent"}):
        with pytest.raises(LoadError, match=r"examples\.jsonl|absent"):
            ToolBudgetMiddleware(**options)


def test_the_services_pins_and_filters_are_checked_and_give_way_to_a_key(tmp_path):
    for tools, options, error in (
        ((str(EXAMPLES),), {"exclude": ["biling"]}, SelectionError),
        ((str(EXAMPLES),), {"pinned": ["search"], "exclude": ["web"]}, SelectionError),
    ):
        with pytest.raises(error), serving(tmp_path / "db", tools=tools, options=options):
            pass
    with serving(tmp_path / "db", tools=(str(EXAMPLES),), options={"pinned": ["search"], "exclude": ["code"]}) as http:
        key = create_key(http.service.database, Grant("app", "route", ("*",), ("billing",), ()))
        http.service.keyring.refresh()
        assert {id.partition("/")[0] for id in picks(http, REFUND, {"authorization": f"Bearer {key}"})} == {"billing"}


@pytest.mark.parametrize("has_servers", [True, False])
def test_the_services_pins_and_filters_hold_for_a_stored_registry_which_keeps_every_tool(tmp_path, has_servers):
    url, stored = "/v1/registries/default", [tool if has_servers else replace(tool, server=None) for tool in TOOLS]
    ids = {tool.name: tool.id for tool in stored}
    tools = list({tool.id: dump_tool(tool) for tool in stored}.values())
    refund, forecast = ids["refund_payment"], ids["get_forecast"]
    options = {"pinned": ["web/get_forecast", "absent"], "exclude": ["billing/refund_payment", "absent"]}

    def check(http):
        sent, said = picks(http, REFUND), http.get(url).json()
        assert refund not in sent and forecast in sent
        assert (said["tools"], said["excluded"], said["pinned"]) == (len(tools), 1, [forecast])
        assert forecast not in picks(http, REFUND, exclude=[refund, forecast])
        assert refund not in str(http.post("/v1/search", json={"phrases": [refund]}).json()["selected"])
        assert "a filter excludes it" in refusal(http.post("/v1/resolve", json={"name": refund}), 422)
        assert len(http.get(f"{url}/tokens").json()["tools"]) == len(tools) - 1
        assert len(http.get(f"{url}/tools").json()["tools"]) == len(tools)

    with serving(tmp_path / "db", options=options) as http:
        http.put(f"{url}/tools", json={"tools": tools}).raise_for_status()
        check(http)
        http.put(f"{url}/tools/{refund}", json={"name": "refund_payment", "description": "Refund."}).raise_for_status()
        rows = [{"query": f"money back, case {at}", "needs": [[refund]]} for at in range(30)]
        http.post("/v1/feedback", json=rows).raise_for_status()
        assert http.post(f"{url}/train").json()["unknown_tools"] == []
        check(http)
    with serving(tmp_path / "db", options=options) as http:
        check(http)
    with serving(tmp_path / "db", options={"include": ["absent"]}) as http:
        assert picks(http, REFUND) == []
    with serving(tmp_path / "db") as http:
        assert picks(http, REFUND)[0] == refund


@pytest.mark.parametrize("name", ["route", "eval", "fit", "serve", "proxy", "gateway"])
def test_the_commands_take_them(name):
    assert SharedOptions.__annotations__.keys() <= set(
        signature(import_module(f"toolbudget.cli.{name}").command).parameters
    )
