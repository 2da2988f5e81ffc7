import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from dataclasses import replace

import bm25s
import numpy as np
import pytest

from toolbudget import Router, Tool, load_tools
from toolbudget.config import cache_dir
from toolbudget.errors import EncoderError, ToolbudgetError
from toolbudget.ranking import bags, hub
from toolbudget.ranking.bags import Bags, ToolTexts, read_bags
from toolbudget.ranking.bundled import bundled_examples
from toolbudget.ranking.encoders import FastembedEncoder, TunedEncoder, get_encoder
from toolbudget.ranking.glossary import gloss
from toolbudget.ranking.keywords import K1, B, Keywords, make_bag
from toolbudget.ranking.matrix import Matrix, Quantised
from toolbudget.ranking.profile import TRAITS
from toolbudget.ranking.vectors import DiskVectors, embed_groups
from toolbudget.ranking.weights import DATA, unit


@pytest.fixture
def endpoint(json_endpoint):
    """An OpenAI-compatible endpoint in front of the real model, and the texts that it was sent."""
    texts = []

    def answer(path, headers, body):
        texts.extend(body["input"])
        rows = [{"index": at, "embedding": row.tolist()} for at, row in enumerate(get_encoder().embed(body["input"]))]
        return (200, {"data": rows[::-1]}) if path == "/v1/embeddings" else (404, {})

    return json_endpoint(answer), texts


def test_an_endpoint_gets_32_texts_at_most_and_may_leave_out_an_index_of_0(json_endpoint):
    sizes = []

    def answer(path, headers, body):
        sizes.append(len(body["input"]))
        rows = ({"embedding": [1, int(text)]} | ({"index": at} if at else {}) for at, text in enumerate(body["input"]))
        return 200, {"data": list(rows)[::-1]}

    vectors = get_encoder(f"{json_endpoint(answer)}#m").embed(list(map(str, range(70))))
    assert sizes == [32, 32, 6]
    assert [round(second / first) for first, second in vectors] == list(range(70))


def test_a_restart_embeds_nothing_and_a_changed_tool_embeds_one(endpoint, examples, tmp_path):
    url, texts = endpoint
    tools, seen = load_tools(examples), []

    def start(tools, model="m"):
        texts.clear()
        options = {"vectors": DiskVectors(tmp_path / "v.db"), "progress": lambda *step: seen.append(step)}
        return Router(tools, encoder=f"{url}/v1#{model}", bundled_examples=False, **options)

    start(tools)
    assert len(texts) == len(tools) and seen[-1] == (len(tools), len(tools))
    router = start(tools)
    assert texts == []
    router.replace([replace(tools[0], description="Feed the office goldfish."), *tools[1:]])
    assert len(texts) == 1
    assert router.route("the goldfish needs feeding").ids[0] == tools[0].id
    start(tools, "another")
    assert len(texts) == len(tools)


def test_an_endpoint_that_fails_says_so(endpoint):
    with pytest.raises(EncoderError, match="answered 404"):
        Router([{"name": "a"}], encoder=f"{endpoint[0]}/wrong#m")


def test_a_replaced_list_ranks_like_a_new_one(examples):
    tools = load_tools(examples)
    router = Router(tools[:15])
    router.replace(tools[:4:-1])
    assert router.rank("delete the old file", limit=20) == Router(tools[:4:-1]).rank("delete the old file", limit=20)


def test_a_damaged_cache_costs_only_time(examples, tmp_path):
    (tmp_path / "v.db").write_bytes(b"not a database" * 100)
    assert Router(examples, vectors=DiskVectors(tmp_path / "v.db")).rank("will it rain")[0].id == "web/get_forecast"


def test_a_damaged_vector_is_made_again(examples, tmp_path):
    store = DiskVectors(tmp_path / "v.db")
    whole = Router(examples, vectors=store).rank("will it rain")
    for damage in ("substr(vector, 1, 99)", "zeroblob(length(vector))", "'text'"):
        with closing(sqlite3.connect(tmp_path / "v.db")) as database, database:
            database.execute(f"UPDATE vectors SET vector = {damage}")
        assert Router(examples, vectors=store).rank("will it rain") == whole


def test_a_truncated_model_is_built_again(tmp_path, monkeypatch):
    whole = get_encoder()
    folder = shutil.copytree(cache_dir() / "models" / whole.key, tmp_path / "models" / whole.key)
    os.truncate(folder / hub.MODEL_FILE, 1_000_000)
    monkeypatch.setenv("TOOLBUDGET_CACHE", str(tmp_path))
    assert np.array_equal(TunedEncoder().embed(["open a ticket"]), whole.embed(["open a ticket"]))


def test_a_vector_does_not_depend_on_its_batch():
    alone, beside = get_encoder().embed(["open a ticket"]), get_encoder().embed(["open a ticket", "far longer " * 30])
    assert np.array_equal(alone[0], beside[0])


def test_a_local_folder_and_a_hub_repository(examples, tmp_path):
    hub.download(hub.BASE_MODEL, [hub.BASE_FILE])
    for encoder in (hub.download_base(), hub.BASE_MODEL):
        assert Router(examples, encoder=encoder).route("will it rain tomorrow").ids[0] == "web/get_forecast"
    with pytest.raises(EncoderError, match="holds none of"):
        Router(examples, encoder=tmp_path)


def run_python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_concurrent_first_starts_build_one_whole_model(tmp_path):
    hub.download_base()
    code = "from toolbudget import Router; print(Router([{'name': 'a'}]).rank('a'))"
    starts = [run_python(code, TOOLBUDGET_CACHE=str(tmp_path)) for _ in range(2)]
    first, second = (start.communicate()[0] for start in starts)
    assert first == second and b"Match" in first
    assert len([path for path in (tmp_path / "models").iterdir() if path.is_dir()]) == 1


def test_offline_with_an_empty_cache_names_the_fix(tmp_path):
    code = "from toolbudget import Router; Router([{'name': 'a'}])"
    start = run_python(code, TOOLBUDGET_CACHE=str(tmp_path), HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert b"Connect once" in start.communicate()[1]


def test_loading_the_encoder_leaves_no_telemetry_identifier(tmp_path):
    variables = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "TOOLBUDGET_CACHE": str(cache_dir())}
    get_encoder()
    code = "import os; os.environ.pop('ORT_DISABLE_TELEMETRY'); import toolbudget; toolbudget.Router([{'name': 'a'}])"
    start = run_python(code, **variables)
    assert start.wait() == 0 and not list(tmp_path.iterdir())


def test_word_pieces_agree_with_the_hub_tokenizer():
    words = "open kubernetes überprüfen naïve s3 100 ? # сообщение x qzxqzxqzxqzx".split()
    theirs = FastembedEncoder(hub.BASE_MODEL)._model.model.tokenizer
    for word in words:
        assert get_encoder().pieces.encode([word])[0][1:-1] == list(theirs.encode(word).ids)[1:-1][:3]


@pytest.mark.parametrize("shape", [(1, 3), (7, 385), (300, 3072)])
def test_eight_bit_cosines_are_close_to_the_true_ones(shape):
    vectors = unit(np.random.default_rng(0).standard_normal(shape, np.float32))
    assert Matrix(Quantised.of(vectors)).cosines(vectors[:2]) == pytest.approx(vectors[:2] @ vectors.T, abs=0.005)


def test_keyword_scores_agree_with_bm25s():
    documents = np.random.default_rng(0).integers(0, 30, (40, 12)).tolist()
    documents = [document[: 3 + at % 9] for at, document in enumerate(documents)]
    peer = bm25s.BM25(k1=K1, b=B)
    peer.index([list(map(str, document)) for document in documents], show_progress=False)
    (ours,) = Keywords([make_bag((document, 1)) for document in documents]).scores([[3, 7, 11]])
    theirs = peer.get_scores(["3", "7", "11"])
    assert ours / ours.max() == pytest.approx(theirs / theirs.max(), abs=1e-5)


@pytest.mark.parametrize(
    "text", ["list slack channels", "git diff main", "die logs", "redis get user:1", "book a table at Café Sol"]
)
def test_terse_english_is_not_glossed(text):
    assert gloss(text) == text


def test_examples_are_indexed_and_never_sent(examples):
    tools = [*load_tools(examples), {"name": "run_job_7", "examples": ["the aquarium looks green again"]}]
    picked = Router(tools).route("my fish tank has turned green")
    assert picked.ids[0] == "run_job_7" and "aquarium" not in json.dumps(picked.to_dict())


def test_bundled_examples_follow_a_tool_under_any_server_name_but_not_a_namesake():
    names = ("git_status", "git_log", "git_commit", "git_reset")
    schema = {"properties": {"repo_path": {}}}
    renamed = [Tool(f"mcp__vcs__{name}", "", schema, server="work") for name in names]
    namesake = Tool("create_issue", "Publish the next number of a magazine.", {"properties": {"cover": {}}}, "press")
    *found, other = bundled_examples([*renamed, namesake])
    assert all(found) and not other
    assert Router(renamed).rank("what changed", limit=4) != Router(renamed, bundled_examples=False).rank(
        "what changed", limit=4
    )


def test_the_bundled_examples_ship_with_their_vectors():
    servers = json.loads((DATA / "examples.json").read_bytes())
    groups = [tuple(tool["examples"]) for tools in servers.values() for tool in tools.values()]
    means = embed_groups(groups, get_encoder(), store=None)  # so any miss fails
    for at in range(0, len(groups), 400):
        assert means[at] == pytest.approx(get_encoder().embed(groups[at]).mean(0), abs=0.02)


class FullStore(dict):
    def get(self, keys):
        return {key: self[key] for key in keys if key in self}

    def put(self, new):
        raise ToolbudgetError("the disk is full")


def test_stored_keywords_equal_fresh_ones_and_need_no_store(examples, tmp_path, monkeypatch):
    wordings = [ToolTexts.of(tool, [f"example {at}"]) for tool in load_tools(examples) for at in range(10)]
    fresh, store = list(map(Bags.of, wordings)), DiskVectors(tmp_path / "v.db")
    assert read_bags(wordings, store) == read_bags(wordings, FullStore()) == fresh
    monkeypatch.delattr(Bags, "of")
    assert read_bags(wordings, store) == fresh


def test_a_change_to_keywords_comes_with_a_new_version():
    schema = {"properties": {"path": {"description": "天気"}, "orderId": {}}, "required": ["orderId"]}
    tool = Tool("getHTTPStatus", "Löscht die Datei. It's 2 files.", schema, "my-tools")
    whole = Bags.of(ToolTexts.of(tool, ["running v2 isn't"]))
    keys = whole._replace(profile=whole.profile[: -2 * len(TRAITS)])  # the traits' weights are part of a stored key
    stored = keys.to_bytes() + " ".join((DATA / "glossary.tsv").read_text("utf-8").split()).encode()
    assert (bags._VERSION, zlib.crc32(stored)) == (2, 2486926489)


def test_what_ships_is_small_and_covers_sixty_servers():
    assert (DATA / "encoder.npz").stat().st_size < 5_000_000
    assert len(json.loads((DATA / "examples.json").read_bytes())) >= 60


@pytest.mark.parametrize("seed", range(20))
def test_keywords_that_reuse_an_earlier_index_score_like_new_ones(seed):
    random = np.random.default_rng(seed)

    def bags():
        return [make_bag((random.integers(0, 30, random.integers(0, 6)).tolist(), 1)) for _ in range(12)]

    old, queries = bags(), [[term] for term in range(30)]
    new = [other if random.random() < seed / 19 else bag for bag, other in zip(old, bags(), strict=True)]
    assert (Keywords(new, Keywords(old)).scores(queries) == Keywords(new).scores(queries)).all()
