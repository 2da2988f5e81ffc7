"""An HTTP API behind the gateway: a real one, which FastAPI both describes and serves."""

import base64
import json
import socket
import threading
from typing import Annotated

import anyio
import httpx2
import pytest
import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, Header, Query, Request, Response, UploadFile
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import APIKeyHeader, APIKeyQuery
from pydantic import BaseModel, StrictInt

from tests.gateway.support import ERAS, call, error, find, value
from toolbudget.errors import LoadError
from toolbudget.gateway.backend import Timing
from toolbudget.sources.mcp_config import ApiSettings
from toolbudget.sources.mcp_servers import list_live_tools
from toolbudget.sources.openapi_exchange import result_of
from toolbudget.sources.openapi_fixed_fields import FixedFields
from toolbudget.sources.openapi_secrets import Secrets

pytestmark = pytest.mark.anyio
KEY, TICKET = "key-sesame", "ticket/sesame"
app = FastAPI(generate_unique_id_function=lambda route: route.name)
seen: list[Request] = []
ticket = Depends(APIKeyQuery(name="ticket", scheme_name="ticket"))


class Tree(BaseModel):
    kind: str
    height: float | None = None


@app.put("/trees/{id}", tags=["orchard"], dependencies=[Depends(APIKeyHeader(name="X-Api-Key", scheme_name="key"))])
def plant_tree(id: int, tree: Tree, rows: Annotated[list[str], Query()], x_api_key: Annotated[str, Header()]):
    """Plant a tree in the orchard."""
    return {"id": id, "rows": rows, "is_known": x_api_key == KEY} | tree.model_dump()


@app.get("/weather")
def get_weather(farm: int, x_version: Annotated[str, Header()]):
    return {"farm": farm, "version": x_version}


class Move(BaseModel):
    farm: StrictInt
    tree: int


@app.post("/moves")
def move_tree(tree: int, move: Move):
    """Its body stays one argument, since a field clashes with a parameter."""
    return move


@app.post("/mirror/{name}", include_in_schema=False)
def mirror(body: dict):
    return body


@app.post("/photos")
async def upload_photo(photo: UploadFile, title: Annotated[str, Form()]):
    return Response(await photo.read(), media_type=photo.content_type, headers={"Location": f"/photos/{title}"})


@app.post("/forward", dependencies=[ticket])
def forward(status: int, to: str):
    return RedirectResponse(to, status)


@app.get("/go", dependencies=[ticket])
def go(to: str, theme: Annotated[str | None, Cookie()] = None):
    return RedirectResponse(to or "go?to=", headers={"Set-Cookie": "session=1"})


@app.get("/echo", dependencies=[ticket])
def echo(request: Request, status: int = 200, size: int = 0):
    body = {"ticket": request.query_params["ticket"], "cookies": request.cookies, "padding": "x" * size}
    body["link"] = str(request.url)
    return Response(status_code=204) if status == 204 else JSONResponse(body, status)


@app.get("/slow")
async def wait_long(request: Request):
    while (await request.receive())["type"] != "http.disconnect":
        pass


@app.get("/old", deprecated=True)
def old_way():
    return "old"


@pytest.fixture(scope="module")
def ports():
    """The API answers at /v1 on both, so a request that should not be sent would be seen."""
    (site := FastAPI()).mount("/v1", app)

    async def recording(scope, receive, send):
        seen.append(Request(dict(scope)))
        await site(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(recording, log_config=None, ws="none", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        (thread := threading.Thread(target=server.run, args=([one, other],))).start()
        yield one.getsockname()[1], other.getsockname()[1]
        server.should_exit = True
        thread.join()


@pytest.fixture
def farm(servers, ports, monkeypatch):
    monkeypatch.setenv("FARM_KEY", KEY)
    seen.clear()
    elsewhere = {"servers": [{"url": f"http://127.0.0.1:{ports[1]}/v1"}]}
    (servers.folder / "farm.json").write_text(json.dumps(app.openapi() | elsewhere))
    entry = {
        "openapi": "farm.json",
        "baseUrl": f"http://127.0.0.1:{ports[0]}/v1/",
        "credentials": {"key": "${env:FARM_KEY}", "ticket": TICKET},
    }
    yield lambda **more: servers.add_entry("farm", entry | more)
    assert {request.url.port for request in seen} <= {ports[0]}


@pytest.mark.parametrize("era", ERAS)
async def test_an_operation_is_found_and_called(farm, era):
    async with farm().client(era, include=["tag:orchard"]) as client:
        (found,) = (await find(client, "plant a tree"))["tools"]
        assert list(found["inputSchema"]["properties"]) == ["id", "rows", "kind", "height"]
        assert "/trees" not in json.dumps(found)
        arguments = {"id": 7, "rows": ["a&b", "c d"], "kind": "oak"}
        assert value(await call(client, found["name"], arguments)) == arguments | {"height": None, "is_known": True}
        assert "takes no argument" in error(await call(client, found["name"], arguments | {"x-api-key": "mine"}))
        assert "not known to be read-only" in error(await call(client, found["name"], arguments, "call_read_tool"))
    assert len(seen) == 1


async def test_what_the_config_sets_is_hidden_from_the_model(farm):
    servers = farm(arguments={"farm": 3}, headers={"X-Version": "2025-01-01"})
    async with servers.client(pinned=["farm/get_weather"]) as client:
        answer = await call(client, "farm/get_weather", via="call_read_tool")
        assert value(answer) == {"farm": 3, "version": "2025-01-01"}
        assert "which the user has set" in error(await call(client, "farm/get_weather", {"farm": 4}))
        pinned = (await client.list_tools()).tools[-1]
        assert pinned.input_schema == {"type": "object", "properties": {}} and "/weather" not in repr(pinned)


async def test_a_fixed_argument_holds_inside_a_body(farm):
    async with farm(arguments={"farm": 3}).client(pinned=["farm/move_tree"]) as client:
        for body in ({"tree": 1}, {"tree": 1, "farm": 4}):
            assert value(await call(client, "farm/move_tree", {"tree": 1, "body": body})) == {"tree": 1, "farm": 3}
        assert "farm" not in json.dumps((await client.list_tools()).tools[-1].input_schema["properties"])


def test_a_fixed_argument_is_filled_in_where_every_branch_of_a_body_has_it():
    trees = [{"properties": {"farm": {}, "oak": False, kind: {}}} for kind in ("oak", "elm")]
    schema = {"properties": {"body": {"anyOf": [{"oneOf": trees}, {"type": "null"}]}}}
    fields = FixedFields(schema, "body", {"farm": 3, "oak": 1, "owner": "me"})
    assert fields.fill({"owner": "you"}) == {"farm": 3, "owner": "you"}  # no field of this body, so it is the model's
    assert [fields.fill(body) for body in ({}, {"oak": 2}, None)] == [{"farm": 3}, {"farm": 3, "oak": 1}, None]


def test_a_fixed_argument_is_filled_in_where_the_body_is_of_a_branch_that_has_it():
    branches = [
        {"properties": {"farm": {}, "kind": {"const": "oak"}}},
        {"properties": {"kind": {"enum": ["elm"]}}},
        {"properties": {"farm": {}, "rows": {}}, "required": ["farm", "rows"]},
        {"type": "array"},
    ]
    fields = FixedFields({"properties": {"body": {"oneOf": branches}}}, "body", {"farm": 3})
    bodies = [{"kind": "oak"}, {"rows": 2}, {"kind": "elm"}, {}]
    assert [fields.fill(body).get("farm") for body in bodies] == [3, 3, None, None]


async def test_a_fixed_argument_holds_in_a_subtype_and_in_no_other_body(farm):
    tree, oak, elm = ({"$ref": f"#/components/schemas/{name}"} for name in ("Tree", "Oak", "Elm"))
    schemas = {
        "Tree": {"properties": {"kind": {}}, "discriminator": {"propertyName": "kind"}},
        "Oak": {"allOf": [tree, {"properties": {"farm": {"type": "integer"}}}]},
        "Elm": {"allOf": [tree], "properties": {"age": {}}},
        "NewTree": {"allOf": [tree]},
    }
    bodies = {"tree": tree, "oak": oak, "elm": elm, "labels": {"type": "object"}}
    bodies["alias"] = {"$ref": "#/components/schemas/NewTree"}
    posts = {name: {"requestBody": {"content": {"application/json": {"schema": one}}}} for name, one in bodies.items()}
    paths = {f"/mirror/{name}": {"post": post | {"operationId": name}} for name, post in posts.items()}
    servers = farm(openapi="trees.json", credentials={}, arguments={"farm": "3"})
    document = {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}
    (servers.folder / "trees.json").write_text(json.dumps(document))
    async with servers.client() as client:
        sent = {name: value(await call(client, f"farm/{name}", {"body": {"farm": 4}}))["farm"] for name in bodies}
    assert sent == {"tree": 3, "oak": 3, "elm": 4, "labels": 4, "alias": 3}


async def test_a_fixed_argument_from_a_variable_takes_its_schemas_type(farm, monkeypatch):
    monkeypatch.setenv("FARM", "3")
    async with farm(arguments={"farm": "${FARM}"}).client() as client:
        assert value(await call(client, "farm/move_tree", {"tree": 1, "body": {"tree": 1}}))["farm"] == 3


@pytest.mark.parametrize("variable", ["${NO_FARM}", "${env:NO_FARM}", "${env:EMPTY}"])
def test_an_api_is_not_sent_a_variable_that_has_no_value(farm, monkeypatch, variable):
    monkeypatch.setenv("EMPTY", "")
    with pytest.raises(LoadError, match="is not set or is empty"):
        list_live_tools(str(farm(arguments={"farm": variable}).config))


def test_secrets_are_masked_however_they_are_written_and_ids_are_not(tmp_path):
    arguments = {"projectKey": "PLATFORM", "author": "margaret.h", "api_key": "sesame", "storeKey": "ab+cd/ef=Gh1"}
    secrets = Secrets(ApiSettings(tmp_path, arguments=arguments), {"X-Farm-Key": "barley"}, {})
    assert secrets.mask("PLATFORM-12 by margaret.h") == "PLATFORM-12 by margaret.h"
    for text in ("sesame", "barley", r"ab\u002Bcd\/ef\u003dGh1", "ab%2bcd%2Fef%3DGh1", "ab&#43;cd&#x2F;ef=Gh1"):
        assert secrets.mask(text) == "***"
    refusal = httpx2.Response(401, headers={"Content-Type": "application/json"})
    (shown,) = result_of(refusal, '"clé sesame"'.encode("latin-1"), (), secrets, "").content
    assert shown.text.endswith(r'"cl\xe9 ***"')


def test_the_start_of_a_long_secret_is_passed_over_without_backtracking(tmp_path):
    token = "a-%25\\\\" * 200
    secrets = Secrets(ApiSettings(tmp_path), {"Authorization": f"Bearer {token}"}, {})
    assert secrets.mask(f"{token[:800]}... {token}") == f"{token[:800]}... ***"


async def test_responses(farm, monkeypatch):
    monkeypatch.setattr("toolbudget.sources.openapi_exchange.MAX_RESPONSE_BYTES", 1000)
    data = base64.b64encode(b"\x89PNG\0").decode()
    async with farm().client() as client:
        echoed = value(await call(client, "farm/echo"))
        assert echoed["ticket"] == "***" and echoed["link"].endswith("/v1/echo?ticket=***")
        assert error(await call(client, "farm/echo", {"status": 404})).startswith(
            'HTTP 404 Not Found\n\n{"ticket":"***"'
        )
        assert (await call(client, "farm/echo", {"status": 204})).content[0].text == "HTTP 204 No Content"
        assert "ask for less" in error(await call(client, "farm/echo", {"size": 1000}))
        upload = {"title": "oak", "photo": f"data:image/png;base64,{data}"}
        image, head = (await call(client, "farm/upload_photo", upload)).content
        assert (image.type, image.data, head.text) == ("image", data, "HTTP 200 OK\nLocation: /photos/oak")
        upload["photo"] = f"data:application/zip;base64,{data}"
        assert (await call(client, "farm/upload_photo", upload)).content[0].resource.blob == data


async def test_redirects_are_followed_only_under_the_base_url(farm, ports):
    async with farm().client() as client:
        assert value(await call(client, "farm/go", {"to": "/v1/echo", "theme": "dark"}))["cookies"] == {"theme": "dark"}
        assert seen[-1].query_params["ticket"] == TICKET
        assert "more than 5 times" in error(await call(client, "farm/go", {"to": ""}))
        for place in (f"http://127.0.0.1:{ports[1]}/v1/echo", "/v1x", "/v1/../admin", "/v1/%2e%2e/admin"):
            seen.clear()
            assert "was not followed" in error(await call(client, "farm/go", {"to": place}))
            assert len(seen) == 1


async def test_a_write_that_is_redirected_never_passes_for_done(farm):
    async with farm().client() as client:
        for status in (301, 302):
            said = error(await call(client, "farm/forward", {"status": status, "to": "/v1/echo"}))
            assert "Location: /v1/echo" in said and "POST would become a GET" in said and seen[-1].method == "POST"
        result = await call(client, "farm/forward", {"status": 303, "to": "/v1/echo"})
        assert not result.is_error and "answered the POST with HTTP 303" in result.content[-1].text


async def test_a_missing_credential_is_named(farm):
    async with farm(credentials={}).client() as client:
        assert 'can give ticket under "credentials"' in error(await call(client, "farm/echo"))


async def test_an_api_that_hangs_or_is_down_fails_only_its_calls(farm):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        servers = farm()
        servers.add_entry("gone", servers.entries["farm"] | {"baseUrl": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        async with servers.client(timing=Timing(call=1)) as client:
            assert "may or may not have taken effect" in error(await call(client, "farm/wait_long"))
            assert "nothing was sent" in error(await call(client, "gone/echo"))
            with anyio.fail_after(10):
                assert value(await call(client, "farm/echo"))["cookies"] == {}


def test_deprecated_operations_are_served_when_asked_for(farm):
    assert "old_way" not in [tool.name for tool in list_live_tools(str(farm().config))]
    assert "old_way" in [tool.name for tool in list_live_tools(str(farm(includeDeprecated=True).config))]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"baseUrl": None}, r'mcp.json:1: an API needs a "baseUrl"'),
        ({"excludeTool": ["echo"]}, 'did you mean "excludeTools"'),
        ({"baseUrl": "/v1"}, "mcp.json:1: the base URL must start with http"),
        ({"openapi": "http://127.0.0.1:9/openapi.json"}, "must be a file"),
        ({"openapi": "lost.json"}, "lost.json: No such file"),
        ({"openapi": "mcp.json"}, "not an OpenAPI document"),
        ({"credentials": {"X-Api-Key": KEY}}, "can be used are: key, ticket"),
        ({"credentials": {"key": ""}}, "'key' is empty"),
        ({"credentials": {"key": "${NO_SUCH_KEY}"}}, "NO_SUCH_KEY is not set"),
        ({"arguments": {"barn": 1}}, "'barn', which no operation"),
    ],
)
def test_a_flawed_entry_is_explained(farm, entry, cause):
    with pytest.raises(LoadError, match=cause) as raised:
        list_live_tools(str(farm(**entry).config))
    assert KEY not in str(raised.value)
