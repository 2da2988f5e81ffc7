import asyncio
import re
import socket
import subprocess
import sys

import pytest
from fastapi import Response
from openai.types.chat import ChatCompletionMessage

from tests.serving import serving, tool, usage
from toolbudget import AsyncClient, Client, Router
from toolbudget.client import ServiceError
from toolbudget.errors import InputError, ToolCallError, UnknownModelError
from toolbudget.store.errors import UnavailableError


@pytest.fixture
def client(shared):
    with Client(str(shared.base_url)) as client:
        yield client


def test_it_reads_like_the_local_router(client, examples):
    router, query = Router(examples), "refund the last payment"
    options = {
        "model": "gpt-4.1",
        "exclude": "web",
        "messages": [ChatCompletionMessage(role="assistant", content="Hi")],
    }
    remote, local = client.route(query, format="anthropic", **options), router.route(query, **options)
    assert (remote.ids, remote.selected, remote.confidence) == (local.ids, local.selected, local.confidence)
    assert (remote.cost.tokens, remote.cost.share, remote.cost.saved) == (
        local.cost.tokens,
        local.cost.share,
        local.cost.saved,
    )
    assert remote.tools() == remote.tools("anthropic") == local.tools("anthropic")
    assert client.rank(query, limit=2) == router.rank(query, limit=2)
    assert client.search("list channels", 2) == router.search("list channels", 2)
    call = ("refund_payment", {"payment_id": "p1"})
    assert client.resolve(*call, among=remote) == remote.resolve(*call) == local.resolve(*call)
    assert remote.to_dict() == local.to_dict("anthropic")
    with pytest.raises(ToolCallError, match="offered"):
        client.resolve("get_forecast", among=remote)
    with pytest.raises(InputError, match="format='gemini'"):
        remote.tools("gemini")


def test_it_raises_what_the_local_router_would(client):
    with pytest.raises(UnknownModelError) as caught:
        client.route("a", model="in-house-7b")
    assert isinstance(caught.value, ServiceError) and caught.value.status == 422
    with socket.socket() as closed, pytest.raises(ServiceError, match="no answer"):
        closed.bind(("127.0.0.1", 0))
        Client(f"http://127.0.0.1:{closed.getsockname()[1]}").route("a")


def test_the_async_client_manages_a_registry(shared, examples):
    def feed_cat(grams: int) -> None:
        """Feed the cat."""

    async def run():
        async with AsyncClient(str(shared.base_url), registry="managed") as client:
            first = await client.replace(examples / "web.json")
            await client.put(tool("../odd?#"), if_match=await client.put(feed_cat, if_match=first.version))
            with pytest.raises(ServiceError) as caught:
                await client.replace([], if_match=first.version)
            assert caught.value.status == 412
            await client.remove("../odd?#")
            tools, version = await client.read()
            assert [one.id for one in tools][-2:] == ["web/convert_currency", "feed_cat"]
            await client.remove("web/search", if_match=version)
            picked = await client.route("feed the cat")
            assert (await picked.resolve("feed_cat", {"grams": 5})).tool.id == picked.ids[0] == "feed_cat"
            assert await client.feedback([{"query": "dinner time", "needs": ["feed_cat"]}]) == 1
            assert not (await client.train())["adopted"]
            assert await client.record(usage(1), usage(2)) == (await client.usage())["requests"] == 2

    asyncio.run(run())


def test_it_sends_its_key_and_waits_out_a_503(database, monkeypatch):
    with serving(database, admin_key="an-admin-key-for-tests") as http:
        with pytest.raises(ServiceError, match="API key"):
            Client(str(http.base_url)).read()
        monkeypatch.setenv("TOOLBUDGET_API_KEY", "an-admin-key-for-tests")
        edit = http.service.edit

        def fail_once(*_):
            http.service.edit = edit
            raise UnavailableError("down")

        http.service.edit = fail_once
        assert Client(str(http.base_url)).replace([tool("feed_cat")]).tools == 1


def test_it_imports_no_model_or_server():
    code = (
        "import sys; from toolbudget import Client; print({'onnxruntime', 'sqlalchemy', 'fastapi'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_examples_in_the_docs_run(shared, examples, monkeypatch, capsys):
    monkeypatch.chdir(examples.parents[1])
    page = (examples.parents[1] / "docs" / "client.md").read_text()
    for code in re.findall(r"^```py\n(.*?)^```", page, re.M | re.S):
        exec(code.replace("http://localhost:8000", str(shared.base_url)), {})
    printed = capsys.readouterr().out
    assert "billing/refund_payment" in printed and "chat/list_channels" in printed


@pytest.mark.parametrize("key", ["tb_hunter2\nmore", "tb_hunter2\u2026"])
def test_a_key_that_cannot_be_sent_is_not_quoted(shared, key):
    with pytest.raises(InputError, match="API key") as caught:
        Client(str(shared.base_url), api_key=key).route("a")
    assert "hunter2" not in str(caught.value)


def test_another_servers_answer_is_a_service_error(client, monkeypatch):
    monkeypatch.setattr("toolbudget.server.route.answer", lambda _: Response("<h1>Sign in</h1>"))
    with pytest.raises(ServiceError, match="check the URL"):
        client.route("a")
