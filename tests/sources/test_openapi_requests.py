"""The request that a call of an OpenAPI tool gives. Nothing is sent."""

import email.policy
import json
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lint.support import obj
from tests.serving import serving
from toolbudget import Call, Client, InputError, LoadError, Router, ToolCallError, collapse, fit, load_tools
from toolbudget.providers.table import FORMATS

BASE = "http://127.0.0.1:9/v1"
TEXT, FILE = {"type": "string"}, {"type": "string", "format": "binary"}
FORM = "application/x-www-form-urlencoded"
SCHEMES = {
    "key": {"type": "apiKey", "in": "header", "name": "X-Api-Key"},
    "ticket": {"type": "apiKey", "in": "query", "name": "ticket"},
    "session": {"type": "apiKey", "in": "cookie", "name": "sid"},
    "login": {"type": "http", "scheme": "basic"},
    "token": {"type": "oauth2"},
}


def parameter(name, place, **more):
    return {"name": name, "in": place, "schema": {}} | more


def tool_of(*parameters, path="/t", version="openapi", **operation):
    paths = {path: {"post": {"parameters": list(parameters), **operation}}}
    (tool,) = load_tools({version: "", "paths": paths, "components": {"securitySchemes": SCHEMES}})
    return tool


def with_body(media_type, schema=None, required=False, **more):
    return tool_of(requestBody={"required": required, "content": {media_type: {"schema": schema or {}, **more}}})


def request(tool, arguments, **options):
    return Call(tool, arguments).http_request(BASE, **options)


def target(tool, arguments, **options):
    return str(request(tool, arguments, **options).url).removeprefix(BASE)


def parts(sent):
    text = f"Content-Type: {sent.headers['content-type']}\r\n\r\n".encode() + sent.content
    return [
        (one.get_param("name", header="content-disposition"), one.get_filename(), one.get_content_type(), body)
        for one in email.message_from_bytes(text, policy=email.policy.HTTP).iter_parts()
        for body in [one.get_payload(decode=True)]
    ]


@pytest.mark.parametrize(
    ("place", "style", "explode", "written"),
    [
        ("path", None, None, ["/oak", "/oak,elm", "/age,9,tall,true"]),
        ("path", "simple", True, ["/oak", "/oak,elm", "/age=9,tall=true"]),
        ("path", "label", False, ["/.oak", "/.oak,elm", "/.age,9,tall,true"]),
        ("path", "label", True, ["/.oak", "/.oak.elm", "/.age=9.tall=true"]),
        ("path", "matrix", False, ["/;t=oak", "/;t=oak,elm", "/;t=age,9,tall,true"]),
        ("path", "matrix", True, ["/;t=oak", "/;t=oak;t=elm", "/;age=9;tall=true"]),
        ("query", None, None, ["/?t=oak", "/?t=oak&t=elm", "/?age=9&tall=true"]),
        ("query", "form", False, ["/?t=oak", "/?t=oak,elm", "/?t=age,9,tall,true"]),
        ("query", "spaceDelimited", None, ["/?t=oak", "/?t=oak%20elm", "/?t=age%209%20tall%20true"]),
        ("query", "pipeDelimited", None, ["/?t=oak", "/?t=oak%7Celm", "/?t=age%7C9%7Ctall%7Ctrue"]),
        ("query", "deepObject", True, ["/?t=oak", "/?t%5B0%5D=oak&t%5B1%5D=elm", "/?t%5Bage%5D=9&t%5Btall%5D=true"]),
    ],
)
def test_styles(place, style, explode, written):
    stated = {key: value for key, value in {"style": style, "explode": explode}.items() if value is not None}
    tool = tool_of(parameter("t", place, **stated), path="/{t}" if place == "path" else "/")
    assert [target(tool, {"t": value}) for value in ("oak", ["oak", "elm"], {"age": 9.0, "tall": True})] == written


@pytest.mark.parametrize(
    ("collection", "written"), [(None, "a,b"), ("multi", "a&t=b"), ("ssv", "a%20b"), ("tsv", "a%09b")]
)
def test_swagger_2_lists(collection, written):
    tool = tool_of({"name": "t", "in": "query", "type": "array", "collectionFormat": collection}, version="swagger")
    assert target(tool, {"t": ["a", "b"]}) == f"/t?t={written}"


def test_other_ways_to_write_a_parameter():
    tool = tool_of(
        {"name": "near", "in": "query", "content": {"application/json": {}}},
        parameter("link", "query", allowReserved=True),
        parameter("id", "query"),
        parameter("X-Tags", "header"),
        parameter("theme", "cookie"),
        path="/t/{undeclared}?mode=fast#post",
        responses={"200": {"content": {"text/xml": {}, "application/json": {}}}},
    )
    arguments = {"near": {"x": 1}, "link": "a/b?c&d#e", "id": None, "X-Tags": ["é", "b c"], "theme": "a; sid=b"}
    sent = request(tool, arguments | {"undeclared": 7})
    assert sent.url.raw_path == b"/v1/t/7?mode=fast&near=%7B%22x%22%3A1%7D&link=a/b?c%26d%23e"
    assert (sent.headers["x-tags"], sent.headers["cookie"]) == ("é,b c", "theme=a%3B%20sid%3Db")
    assert (sent.method, sent.headers["accept"], sent.content) == ("POST", "application/json", b"")


EVERYWHERE = tool_of(
    parameter("id", "path"),
    parameter("q", "query"),
    parameter("X-Note", "header"),
    parameter("Host", "header"),
    parameter("any", "query", style="pipeDelimited"),
    path="/t/{id}/notes",
    security=[{"ticket": []}],
)


@settings(max_examples=200, derandomize=True)
@given(st.text("/\\.?#&=%;+@: {}é2e\n", min_size=1).filter(lambda text: text != "." and ".." not in text))
def test_an_argument_stays_text(text):
    url = request(EVERYWHERE, {"id": text, "q": text}).url
    path, _, query = url.raw_path.decode().partition("?")
    assert (url.netloc, [*map(unquote, path.split("/"))]) == (b"127.0.0.1:9", ["", "v1", "t", text, "notes"])
    assert parse_qsl(query) == [("q", text)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"id": ".."}, "cannot be part of a path"),
        ({"id": "../../admin"}, "cannot be part of a path"),
        ({"id": ""}, "missing or empty"),
        ({"id": None}, "missing or empty"),
        ({"id": "\ud800"}, "not valid Unicode"),
        ({"q": "x" * 100_000}, "too long"),
        ({"X-Note": "a\r\nX-Admin: 1"}, "line break"),
        ({"Host": "127.0.0.1:10"}, "no argument named Host"),
        ({"q": {"Ticket": "mine"}}, "may not have the key"),
        ({"any": ["a|b"]}, "none may hold it"),
    ],
)
def test_what_cannot_stay_text_is_refused(arguments, cause):
    with pytest.raises(ToolCallError, match=cause):
        request(EVERYWHERE, {"id": "a"} | arguments)


def test_a_document_cannot_lead_a_request_away():
    assert target(tool_of(path="@127.0.0.1:10/t"), {}) == "/@127.0.0.1:10/t"
    assert target(tool_of(servers=[{"url": "http://127.0.0.1:10"}]), {}) == "/t"
    with pytest.raises(ToolCallError, match="part of a path"):
        request(tool_of(path="/%2e%2e/admin"), {})


@pytest.mark.parametrize("base", ["/v1", "ftp://127.0.0.1", "http://u:p@127.0.0.1", "http://127.0.0.1/?a=b"])
def test_a_flawed_base_url_is_refused(base):
    with pytest.raises(InputError, match="base URL"):
        Call(tool_of(), {}).http_request(base)


def test_credentials_come_from_the_caller():
    listed = parameter("x-api-key", "header", required=True), parameter("ticket", "query"), parameter("sid", "cookie")
    tool = tool_of(*listed, security=[{}, {"ticket": [], "session": []}, {"login": []}, {"token": []}])
    assert tool.schema == {"type": "object", "properties": {}}

    def sent(**credentials):
        one = request(tool, {}, credentials=credentials)
        return [one.url.query.decode(), *map(one.headers.get, ("cookie", "authorization", "x-api-key"))]

    assert sent() == ["", None, None, None]
    assert sent(ticket="a&b", session="c==", token="t", key="k") == ["ticket=a%26b", "sid=c==", None, "k"]
    assert sent(ticket="a", login="ann:pw") == ["", None, "Basic YW5uOnB3", None]
    assert sent(token="t") == sent(token="Bearer t") == ["", None, "Bearer t", None]
    assert "authorization" not in request(tool_of(security=[]), {}, credentials={"token": "t"}).headers
    with pytest.raises(InputError, match="user:password"):
        sent(login="ann")


def test_json_bodies():
    tool = with_body("application/merge-patch+json", obj(name=TEXT, note={}))
    sent = request(tool, {"name": "Åsa", "note": None})
    assert (sent.headers["content-type"], sent.content) == (
        "application/merge-patch+json",
        '{"name":"Åsa","note":null}'.encode(),
    )
    assert request(tool, {}).content == b""
    assert request(with_body("application/json", obj(name=TEXT), required=True), {}).content == b"{}"
    assert request(with_body("*/*", {"type": "array"}), {"body": [1]}).content == b"[1]"


@pytest.mark.parametrize("is_whole", [False, True])
def test_forms(is_whole):
    schema = obj(name=TEXT, tags={}, place={}, meta={}, photo=FILE)
    arguments = {"name": "a&b", "tags": ["x", "y"], "place": {"x": 1}, "meta": {"k": "v"}}
    schema, wrap = ({"allOf": [schema]}, lambda body: {"body": body}) if is_whole else (schema, dict)
    sent = request(with_body(FORM, schema, encoding={"meta": {"style": "deepObject"}}), wrap(arguments))
    assert parse_qsl(sent.content.decode()) == [
        ("name", "a&b"),
        ("tags", "x"),
        ("tags", "y"),
        ("place", '{"x":1}'),
        ("meta[k]", "v"),
    ]
    upload = {"tags": ["x", "y"], "place": {"x": 1}, "photo": "data:image/png;base64,AAH/"}
    assert parts(request(with_body("multipart/form-data", schema), wrap(upload))) == [
        ("tags", None, "text/plain", b"x"),
        ("tags", None, "text/plain", b"y"),
        ("place", None, "application/json", b'{"x":1}'),
        ("photo", "photo.png", "image/png", b"\0\1\xff"),
    ]


@pytest.mark.parametrize(
    ("given", "name", "media_type", "content"),
    [
        ("data:text/csv;name=q%203.csv,a,5%25%0Aé", "q 3.csv", "text/csv", "a,5%\né".encode()),
        ("data:image/png;name=my oak.png;base64,AAH/", "my oak.png", "image/png", b"\0\1\xff"),
        ("data:text/plain;name=../..%5Cnotes.txt,a", "notes.txt", "text/plain", b"a"),
        ("data:text/plain;name=..,a", "file.txt", "text/plain", b"a"),
        ("data:text/csv;base64;name=a.csv,YSxi", "a.csv", "text/csv", b"a,b"),
        ("data:image/png; BASE64,AAH/", "file.png", "image/png", b"\0\1\xff"),
        ("data:text/csv,a%2Cb", "file.csv", "text/csv", b"a,b"),
        ("data:;a,b%20", "file.bin", "application/octet-stream", b"data:;a,b%20"),
    ],
)
def test_a_data_url_may_name_its_file(given, name, media_type, content):
    sent = request(with_body("multipart/form-data", obj(file=FILE)), {"file": given})
    assert parts(sent) == [("file", name, media_type, content)]


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ('data:text/x-c;name=a.c,printf("%02d")', "%25"),
        ("data:text/plain;name=a.sql,LIKE '%dan'", "%25"),
        ("data:text/plain,50% off a%20b", "%25"),
        ("data:image/png;name=Oak, old.png;base64,AAH/", "%2C"),
        ('data:text/csv;name="Oak, old.csv",a,b', "%2C"),
    ],
)
def test_a_data_url_that_would_damage_its_file_is_refused(given, advice):
    with pytest.raises(ToolCallError, match=advice):
        request(with_body("multipart/form-data", obj(file=FILE)), {"file": given})


def test_swagger_2_forms():
    name, photo = {"name": "name", "in": "formData", "type": "string"}, {"name": "f", "in": "formData", "type": "file"}
    plain = request(tool_of(name, version="swagger", consumes=["application/json", FORM]), {"name": "a b"})
    assert (plain.headers["content-type"], plain.content) == (FORM, b"name=a%20b")
    upload = tool_of(name, photo, version="swagger")
    sent = request(upload, {"f": "notes/a.txt"}, headers={"Content-Type": "application/json"})
    assert parts(sent) == [("f", "f.bin", "application/octet-stream", b"notes/a.txt")]


def test_other_bodies_are_given_as_text():
    tool = with_body("application/xml", obj(name=TEXT))
    assert tool.schema["properties"]["body"]["type"] == "string"
    assert request(tool, {"body": "<a/>"}).content == b"<a/>"
    sent = request(with_body("image/*"), {"body": "data:image/png;base64,AAH/"})
    assert (sent.headers["content-type"], sent.content) == ("image/png", b"\0\1\xff")
    with pytest.raises(ToolCallError, match="not valid base64"):
        request(with_body("image/png"), {"body": "data:image/png;base64,!"})


def lister(kind, **more):
    described = {"description": "The text that each result is compared with, exactly and in full."}
    shared = [parameter(name, "query", schema=TEXT, **described) for name in ("where[id]", "after", "before", "owner")]
    return {
        "get": {
            "operationId": f"list_{kind}",
            "summary": f"List the {kind} that grow in the garden, newest first.",
            "parameters": shared,
        }
        | more
    }


GARDEN = {"openapi": "3.1.0", "paths": {f"/secret/{kind}": lister(kind) for kind in ("oaks", "elms", "yews")}}
ELMS = f"{BASE}/secret/elms?where%5Bid%5D=7"


@pytest.fixture
def garden(tmp_path):
    (path := tmp_path / "garden.json").write_text(json.dumps(GARDEN))
    return path


def test_no_model_is_sent_the_operation(garden, cli):
    picked = Router(garden).route("list the elms")
    assert picked.resolve("list_elms", {"where[id]": "7"}).http_request(BASE).url == ELMS
    entries = json.loads(cli("trim", garden)[1])["tools"]
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "list the elms"}]}
    functions = [{"type": "function", "function": {"name": "a"}, "http_operation": entries[0]["http_operation"]}]
    sent = [
        *map(picked.tools, FORMATS),
        Router(entries).route("elms").tools("mcp"),
        fit(body | {"tools": functions}).request,
    ]
    assert "/secret" in json.dumps(entries) and "/secret" not in json.dumps(sent)


def test_a_trimmed_tool_is_called_under_the_names_that_a_provider_needs(garden, cli):
    router = Router(json.loads(cli("trim", garden, "--target", "anthropic")[1]))
    renamed = next(iter(router.resolve("list_elms").tool.schema["properties"]))
    assert renamed != "where[id]" and router.resolve("list_elms", {renamed: "7"}).http_request(BASE).url == ELMS


def test_a_collapsed_tool_is_called_with_or_without_its_map(garden, cli):
    collapsed = collapse(load_tools(garden))
    (group,) = collapsed.map.groups
    arguments = {group.parameter: next(mode for mode in group.modes if "elms" in mode), "where[id]": "7"}
    for router in (Router(garden, collapse=collapsed.map), Router(json.loads(cli("collapse", garden)[1]))):
        assert router.resolve(group.tool.name, arguments).http_request(BASE).url == ELMS


def test_a_stored_tool_is_called_after_an_export_and_an_import(garden, cli, tmp_path):
    first, second, export = tmp_path / "first.db", tmp_path / "second.db", tmp_path / "export.json"
    assert cli("registry", "import", "default", garden, "--database", first)[0] == 0
    export.write_text(cli("registry", "export", "default", "--database", first)[1])
    assert cli("registry", "import", "default", export, "--database", second)[0] == 0
    with serving(second) as http, Client(str(http.base_url)) as client:
        assert client.resolve("list_elms", {"where[id]": "7"}).http_request(BASE).url == ELMS


def test_a_tool_with_no_operation_or_a_damaged_one():
    with pytest.raises(InputError, match="not loaded from OpenAPI"):
        request(*load_tools({"name": "a"}), {})
    with pytest.raises(LoadError, match=r"http_operation of 'a' is not valid.*path"):
        load_tools({"name": "a", "http_operation": {"type": "operation", "method": "GET"}})


def test_deprecated_operations_are_left_out_unless_asked_for(garden, cli):
    garden.write_text(json.dumps(GARDEN | {"paths": {"/a": lister("oaks", deprecated=True), "/b": lister("elms")}}))
    assert [tool.name for tool in load_tools(garden)] == ["list_elms"]
    assert len(load_tools([garden], include_deprecated=True)) == 2
    assert len(json.loads(cli("trim", garden, "--include-deprecated")[1])["tools"]) == 2
