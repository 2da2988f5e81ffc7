import asyncio
import logging
import os
import re
import shlex
import shutil
import socket
import time

import anyio
import httpx2
import pytest
from mcp import MCPError
from mcp.client._message_kind import MESSAGE_KIND_EXTENSION
from mcp.shared.auth import OAuthClientInformationFull

from tests.gateway.oauth_server import oauth_server
from tests.gateway.support import call, error, find, names, value
from toolbudget.config import data_dir
from toolbudget.errors import LoadError
from toolbudget.sources.mcp_config import OAuthSettings, read_servers
from toolbudget.sources.mcp_oauth import ServerAuth, SignInError
from toolbudget.sources.mcp_servers import list_live_tools

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def browser(monkeypatch):
    monkeypatch.setattr("webbrowser.open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False))


@pytest.fixture
def issuer(servers):
    with oauth_server() as issuer:
        servers.add_entry("notes", {"url": issuer.url})
        yield issuer


async def follow_advice(cli, message):
    return await anyio.to_thread.run_sync(cli, *shlex.split(message.split("`")[1])[1:])


async def test_a_running_gateway_takes_up_a_sign_in_and_refreshes_it(servers, issuer, cli, caplog):
    caplog.set_level(logging.DEBUG)
    async with servers.client() as client:
        refusal = error(await call(client, "notes/list_notes"))
        assert issuer.approvals == 0 and not data_dir().exists()
        code, *printed = await follow_advice(cli, refusal)
        assert (code, printed[0]) == (0, "Signed in to notes, which has 1 tool.\n")
        assert value(await call(client, "notes/list_notes")) == []

        issuer.access.clear()
        results = await asyncio.gather(*(call(client, "notes/list_notes") for _ in range(3)))
        assert [value(result) for result in results] == [[], [], []]
        assert (issuer.approvals, issuer.refreshes) == (1, 1)

        await issuer.revoke_token(None)
        refusal = error(await call(client, "notes/list_notes"))
        assert "needs a new sign-in" in refusal and issuer.approvals == 1
        await follow_advice(cli, refusal)
        assert value(await call(client, "notes/list_notes")) == []
    assert not any(token in "".join([caplog.text, refusal, *printed]) for token in issuer.issued)
    (store,) = data_dir().glob("sign-ins/*/*")
    assert (store.stat().st_mode & 0o777, store.parent.stat().st_mode & 0o777) == (0o600, 0o700)


async def test_a_search_takes_up_a_sign_in_without_waiting_for_the_next_start(servers, issuer, cli, monkeypatch):
    monkeypatch.setattr("toolbudget.gateway.backend._FIRST_PAUSE", 600)
    async with servers.client() as client:
        (advice,) = re.findall(r"`toolbudget login [^`]*`", str(await find(client, "list notes")))
        await follow_advice(cli, advice)
        assert names(await find(client, "list notes")) == ["notes/list_notes"]


async def test_a_missing_scope_is_named_in_the_command_to_run(servers, issuer, cli):
    await anyio.to_thread.run_sync(cli, "login", issuer.url)
    async with servers.client() as client:
        await call(client, "notes/list_notes")
        for token in issuer.access.values():
            token.scopes.clear()
        refusal = error(await call(client, "notes/list_notes"))
        assert "--scope=read" in refusal
        await follow_advice(cli, refusal)
        assert value(await call(client, "notes/list_notes")) == []


async def test_two_gateways_share_one_refresh(servers, issuer, cli):
    await anyio.to_thread.run_sync(cli, "login", issuer.url)
    async with servers.client() as first, servers.client() as second:
        await call(first, "notes/list_notes"), await call(second, "notes/list_notes")
        issuer.access.clear()
        results = await asyncio.gather(call(first, "notes/list_notes"), call(second, "notes/list_notes"))
    assert [value(result) for result in results] == [[], []] and issuer.refreshes == 1


async def test_tokens_are_read_again_only_after_a_new_sign_in(servers, issuer, cli, monkeypatch):
    await anyio.to_thread.run_sync(cli, "login", issuer.url)
    (store,) = data_dir().glob("sign-ins/*/*")
    os.utime(store, (1, 1))
    async with servers.client() as client:
        await call(client, "notes/list_notes")
        with monkeypatch.context() as patch:
            patch.setattr("sqlite3.connect", None)
            assert value(await call(client, "notes/list_notes")) == []
        for token in issuer.access.values():
            token.scopes.clear()
        await anyio.to_thread.run_sync(cli, "login", issuer.url)
        os.utime(store, (2, 2))
        assert value(await call(client, "notes/list_notes")) == [] and issuer.refreshes == 0


@pytest.mark.parametrize("ending", ["refused", "expired", "signed out"])
async def test_a_token_that_is_kept_in_memory_is_given_up(servers, issuer, cli, monkeypatch, ending):
    await anyio.to_thread.run_sync(cli, "login", issuer.url)
    os.utime(*data_dir().glob("sign-ins/*/*"), (1, 1))
    async with servers.client() as client:
        await call(client, "notes/list_notes")
        if ending == "signed out":  # and the issuer would still take the token
            shutil.rmtree(data_dir() / "sign-ins")
            assert "sign in with" in error(await call(client, "notes/list_notes"))
            return
        if ending == "refused":
            issuer.access.clear()
        else:
            now = time.time
            monkeypatch.setattr("time.time", lambda: now() + issuer.lifetime)
        assert value(await call(client, "notes/list_notes")) == [] and issuer.refreshes == 1


@pytest.fixture
async def scripted(servers, issuer):
    """A client whose token is kept in memory. Its server takes `steps`, and `sent` gets the tokens that reach it."""
    auth, steps, sent = ServerAuth(*read_servers(servers.config)), [200], []

    async def answer(request):
        sent.append(request.headers["authorization"].removeprefix("Bearer "))
        if callable(steps[0]):
            await steps.pop(0)()
        return httpx2.Response(steps.pop(0))

    await auth.sign_in()
    os.utime(*data_dir().glob("sign-ins/*/*"), (1, 1))
    async with httpx2.AsyncClient(transport=httpx2.MockTransport(answer), auth=auth) as client:
        await client.post(issuer.url)
        sent.clear()
        yield client, steps, sent


async def test_a_failed_request_is_not_sent_again_and_a_refused_one_only_with_a_new_token(scripted, issuer):
    client, steps, sent = scripted
    steps += [500, client.auth.sign_in, 500]
    assert [(await client.post(issuer.url)).status_code for _ in range(2)] == [500, 500]
    os.utime(*data_dir().glob("sign-ins/*/*"), (2, 2))
    steps += [200, 401, 200]
    assert [(await client.post(issuer.url)).status_code for _ in range(2)] == [200, 200]
    first, second, refreshed = issuer.issued[::2]
    assert sent == [first, first, second, second, refreshed]


async def test_a_refusal_of_a_token_that_was_replaced_meanwhile_costs_no_refresh(scripted, issuer):
    client, steps, sent = scripted
    steps += [client.auth.sign_in, 401, 200]
    assert (await client.post(issuer.url)).is_success and sent == issuer.issued[::2] and issuer.refreshes == 0


async def test_a_servers_error_is_not_hidden_by_a_sign_in_that_ended_during_the_call(scripted, issuer, monkeypatch):
    async def end_sign_in():
        await issuer.revoke_token(None)
        now = time.time
        monkeypatch.setattr("time.time", lambda: now() + issuer.lifetime)

    client, steps, _ = scripted
    steps += [end_sign_in, 500]
    assert (await client.post(issuer.url)).status_code == 500


async def test_the_sdks_checks_hold_for_a_kept_token(scripted, issuer):
    client, steps, sent = scripted
    with pytest.raises(SignInError, match="different server"):
        await client.post("http://127.0.0.1:9/mcp")
    assert not sent
    steps.append(404)
    with pytest.raises(MCPError, match="Session not found"):
        await client.post(issuer.url, extensions={MESSAGE_KIND_EXTENSION: "response"})


def test_a_sign_in_over_sse_is_refreshed(cli):
    with oauth_server(transport="sse") as issuer:
        assert cli("login", issuer.url)[0] == 0
        issuer.access.clear()
        assert len(list_live_tools(issuer.url)) == 1 and issuer.refreshes == 1


def test_a_declined_sign_in_keeps_the_old_one_and_signing_out_revokes_it(servers, issuer, cli):
    assert cli("login", "notes", "-c", servers.config, "--scope", "write")[0] == 0
    assert [token.scopes for token in issuer.access.values()] == [["read", "write"]]
    issuer.declines = True
    code, _, message = cli("login", "notes", "-c", servers.config)
    assert code == 2 and "cannot sign in to notes" in message
    assert len(list_live_tools(str(servers.config))) == 1
    assert "revoked and deleted" in cli("logout", "notes", "-c", servers.config)[1]
    assert not issuer.refresh and not list(data_dir().glob("sign-ins/*"))
    assert "not signed in" in cli("logout", "notes", "-c", servers.config)[2]


def test_a_client_that_was_registered_by_hand(servers, cli):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with oauth_server(registers=False) as issuer:
        assert '"clientId"' in cli("login", issuer.url)[2]
        issuer.clients["mine"] = OAuthClientInformationFull(
            client_id="mine",
            client_secret="hunter2",
            token_endpoint_auth_method="client_secret_post",
            redirect_uris=[f"http://localhost:{port}/callback"],
            scope="read",
        )
        oauth = {"clientId": "mine", "clientSecret": "hunter2", "callbackPort": port}
        assert (
            cli("login", "notes", "-c", servers.add_entry("notes", {"url": issuer.url, "oauth": oauth}).config)[0] == 0
        )
        issuer.access.clear()
        with pytest.raises(LoadError, match="sign in with"):  # without the secret, which must not end the sign-in
            list_live_tools(issuer.url)
        assert "name the entry that you signed in with" in cli("logout", issuer.url)[2]
        assert len(list_live_tools(str(servers.config))) == 1 and issuer.refreshes == 1
    assert b"hunter2" not in next(data_dir().glob("sign-ins/*/*")).read_bytes()


def test_a_secret_whose_variable_is_not_set_is_refused(servers):
    oauth = {"clientId": "mine", "clientSecret": "${env:NO_SUCH_SECRET}"}
    (entry,) = read_servers(servers.add_entry("notes", {"url": "http://127.0.0.1:9/mcp", "oauth": oauth}).config)
    assert "NO_SUCH_SECRET is not set" in entry.problem


def test_each_clients_spelling_is_read(servers):
    url = "http://127.0.0.1:1/mcp"
    servers.add_entry("cursor", {"url": url, "auth": {"CLIENT_ID": "a", "CLIENT_SECRET": "b", "scopes": ["x", "y"]}})
    servers.add_entry("claude", {"url": url, "oauth": {"clientId": "a", "callbackPort": 8080, "scopes": "x y"}})
    cursor, claude, flawed = read_servers(servers.add_entry("z", {"url": url, "oauth": {"callbackPort": -1}}).config)
    assert (cursor.oauth, claude.oauth) == (
        OAuthSettings("a", "b", ("x", "y")),
        OAuthSettings("a", None, ("x", "y"), 8080),
    )
    assert "callbackPort" in flawed.problem


@pytest.mark.parametrize(
    ("name", "cause"), [("local", "local server"), ("keyed", "Authorization header"), ("other", "it has local, keyed")]
)
def test_a_server_that_needs_no_sign_in_is_refused(servers, cli, name, cause):
    servers.add("local").add_entry("keyed", {"url": "http://127.0.0.1:1/mcp", "headers": {"authorization": "x"}})
    code, _, message = cli("login", name, "-c", servers.config)
    assert code == 2 and cause in message


def test_a_sign_in_that_failed_is_none(issuer, cli):
    issuer.declines = True
    assert cli("login", issuer.url)[0] == 2
    assert "not signed in" in cli("logout", issuer.url)[2]
