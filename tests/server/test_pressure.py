"""Limits, slow indexing, and an encoder or database that fails."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.service.harness import wait_for
from tests.serving import TOOLS, Counting, picks, refusal, serving, tool
from toolbudget.errors import EncoderError

JSON = {"Content-Type": "application/json"}


class Held(Counting):
    """Indexing waits while `open` is clear."""

    def __init__(self):
        self.open, self.is_waiting = threading.Event(), threading.Event()
        super().__init__("held", lambda _: self.open.is_set() or self.is_waiting.set() or self.open.wait(30))


def test_a_body_past_its_limit_is_413_whether_or_not_it_says_its_length(database):
    padding = b" " * (2**20 + 1)
    with serving(database, max_body_mb=1, max_upload_mb=2) as http:
        assert "1 MB" in refusal(http.post("/v1/route", content=padding, headers=JSON), 413)
        refusal(http.post("/v1/lint", content=iter([padding]), headers=JSON), 413)
        assert http.put(TOOLS, content=b'{"tools": []}' + padding, headers=JSON).status_code == 201
        assert "2 MB" in refusal(http.put(TOOLS, content=padding * 2, headers=JSON), 413)


def test_a_registry_past_its_limit_is_refused(shared, registry, monkeypatch):
    monkeypatch.setattr("toolbudget.store.definitions.MAX_REGISTRY_TOOLS", 2)
    assert "at most 2" in refusal(shared.put(f"{registry}/tools", json={"tools": list(map(tool, "abc"))}), 422)
    shared.put(f"{registry}/tools", json={"tools": list(map(tool, "ab"))})
    refusal(shared.put(f"{registry}/tools/c", json=tool("c")), 422)


def test_routing_goes_on_while_writes_index_and_their_queue_is_full(database):
    (encoder := Held()).open.set()
    with serving(database, encoder=encoder, max_queue=1) as http, ThreadPoolExecutor() as pool:
        http.put(TOOLS, json={"tools": [tool("feed_cat")]})
        encoder.open.clear()
        write = pool.submit(http.put, TOOLS, json={"tools": [tool("walk_dog")]})
        assert encoder.is_waiting.wait(30)
        shed = http.put(f"{TOOLS}/a", json=tool("a"))
        assert refusal(shed, 429) and shed.headers["Retry-After"] == "1"
        assert picks(http, "walk the dog") == ["feed_cat"]
        assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
        encoder.open.set()
        assert write.result().status_code == 200
        assert picks(http, "walk the dog") == ["walk_dog"]


def test_a_new_encoder_embeds_again_and_is_alive_but_not_ready_meanwhile(database, monkeypatch):
    monkeypatch.setattr("toolbudget.server.service._INDEXING_SECONDS", 0.1)
    with serving(database) as http:
        http.put(TOOLS, json={"tools": [tool("feed_cat"), tool("walk_dog")]})
    with serving(database, wait=False, encoder=(encoder := Held())) as http:
        assert http.get("/healthz").status_code == 200
        refusal(http.get("/readyz"), 503)
        early = http.post("/v1/route", json={"query": "walk the dog"})
        assert "indexed" in refusal(early, 503) and early.headers["Retry-After"]
        encoder.open.set()
        wait_for(lambda: http.get("/readyz").is_success)
        assert len(encoder.texts) == 2 and picks(http, "walk the dog")[0] == "walk_dog"


def test_a_tool_that_cannot_be_embedded_is_not_stored(database):
    def fail(_):
        raise EncoderError("the endpoint is down")

    with serving(database, encoder=Counting(before=fail)) as http:
        assert "endpoint" in refusal(http.put(TOOLS, json={"tools": [tool("feed_cat")]}), 503)
        refusal(http.get("/v1/registries/default/export"), 404)


def test_while_the_database_hangs_writes_fail_at_once_and_reads_go_on(database, monkeypatch):
    monkeypatch.setattr("toolbudget.store.database._STALLED_SECONDS", 0.5)
    with serving(database) as http, pytest.MonkeyPatch.context() as patch:
        http.put(TOOLS, json={"tools": [tool("feed_cat")]})
        thaw = threading.Event()
        patch.setattr("toolbudget.server.upkeep.read_versions", lambda _: thaw.wait(30) and 1 / 0)
        wait_for(lambda: http.get("/readyz").json()["database"] == "down")
        assert "does not answer" in refusal(http.delete(f"{TOOLS}/feed_cat"), 503)
        assert picks(http, "feed the cat") == ["feed_cat"] and http.get(TOOLS).json()["total"] == 1
        patch.undo()
        thaw.set()
        wait_for(lambda: http.delete(f"{TOOLS}/feed_cat").is_success)


def test_large_bodies_share_one_room_and_give_it_back_however_they_end(database):
    padding = b" " * (2**20 - 100)

    def upload(http, name):
        content = b'{"tools": [{"name": "%b"}]}%b' % (name.encode(), padding)
        return http.put(f"/v1/registries/{name}/tools", content=content, headers=JSON)

    encoder = Held()
    with serving(database, encoder=encoder, max_body_mb=1, max_upload_mb=1) as http, ThreadPoolExecutor() as pool:
        for _ in range(3):
            refusal(http.put(TOOLS, content=iter([padding, padding]), headers=JSON), 413)
            refusal(http.put(TOOLS, content=b"{" + padding, headers=JSON), 400)
        waiting = []
        for name in "ab":
            encoder.is_waiting.clear()
            waiting.append(pool.submit(upload, http, name))
            assert encoder.is_waiting.wait(30)
        assert "large requests" in refusal(upload(http, "c"), 429)
        encoder.open.set()
        assert [one.result().status_code for one in waiting] + [upload(http, "c").status_code] == [201] * 3
