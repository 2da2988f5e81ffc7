"""Each feature as a Python call. A cold call includes whatever it imports and loads."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count, repeat
from pydoc_data.topics import topics

import toolbudget
from benchmarks.speed.figures import FIRST_INDEX, FROM_CACHE, Figure, seconds
from benchmarks.speed.requests import FIT_WINDOW, MODEL, STEP, USAGE_LOG, Turn
from benchmarks.speed.workspace import RandomVectors, Workspace

NAME = "library"
_LONG_REQUEST_TOKENS, _LONG_REQUEST_MESSAGES = 150_000, 101


def make_router(tools: object, **options: object) -> "toolbudget.Router":
    """Ready to answer: the peers' indexing includes a first query too."""
    router = toolbudget.Router(tools, model=MODEL, progress=lambda *_: None, **options)
    router.route("warm up", abstain=False).tools()
    return router


def first_index(space: Workspace) -> Iterator[Figure]:
    """Fills the cache that the later jobs start from. As for the peers, the model and the tools are loaded before."""
    timer, tools = space.timer(NAME), toolbudget.load_tools(space.tools)
    if not space.is_small and not space.embeds_all:
        make_router(tools, vectors=RandomVectors())
        yield timer.figure("index", FIRST_INDEX, outcome="not run", note="--embed runs it")
        return
    make_router([toolbudget.Tool("ping")])
    start = time.process_time()
    wall = seconds(make_router, tools)
    yield timer.figure("index", FIRST_INDEX, cold=wall, cpu=time.process_time() - start)
    yield timer.memory(FIRST_INDEX)


def routing(space: Workspace) -> Iterator[Figure]:
    timer, requests, start = space.timer(NAME), space.requests(), time.perf_counter()
    router, ids = make_router(space.tools), space.ids()
    yield timer.figure("index", FROM_CACHE, cold=time.perf_counter() - start)

    def fit(turn: Turn) -> None:
        toolbudget.fit({"model": MODEL, "messages": turn.messages}, router=router, window=FIT_WINDOW)

    def learn(rows: list[dict]) -> None:
        report = router.learn(rows)
        assert report.adopted, report.summary

    calls = (
        ("route", requests.kinds(), lambda turn: router.route(turn.query, messages=turn.history).tools("openai")),
        ("search", requests.searches(), lambda turn: router.search([turn.query])),
        ("fit", requests.kinds(), fit),
    )
    for feature, kinds, call in calls:
        for kind, turns in kinds.items() if space.wants(feature) else ():
            yield timer.each(feature, kind, call, turns)
    if space.wants("step"):
        yield timer.each("step", STEP, lambda run: router.route(messages=run).tools("openai"), requests.steps(ids))
    if space.wants("conversation"):
        bodies = ({"model": MODEL, "messages": run} for run in requests.steps(ids))
        yield timer.each("conversation", STEP, toolbudget.Conversation(router).prepare, bodies)
    yield timer.memory("route, search, fit")
    if space.wants("index"):
        *kept, last = router.tools
        changed = ([*kept, replace(last, description=f"Version {at}. {last.description}")] for at in count())
        yield timer.each("index", "one changed tool", router.replace, changed)
    if space.wants("learn"):
        yield timer.each("learn", "500 rows", learn, requests.feedback(ids))
        logs = (list(map(toolbudget.UsageRecord.model_validate, log)) for log in requests.usage(ids))
        yield timer.each("learn", USAGE_LOG, learn, logs)
    if space.wants("index", "learn"):
        yield timer.memory("then a change, learn")


def counting(space: Workspace) -> Iterator[Figure]:
    timer, tools = space.timer(NAME), space.own_tools("openai")
    for kind, turns in space.requests().kinds().items():
        bodies = (json.loads(turn.body(tools)) for turn in turns)
        yield timer.each("count", kind, lambda body: toolbudget.count_request(body), bodies)
    yield timer.memory("count")


def catalog_job(space: Workspace, feature: str) -> Iterator[Figure]:
    calls = {
        "lint": lambda tools: toolbudget.lint_tools(tools),
        "trim": lambda tools: [toolbudget.trim_tool(tool) for tool in tools],
        "collapse": lambda tools: toolbudget.collapse(tools),
        "diff": lambda tools: toolbudget.diff_tools(old, tools),
    }
    timer, catalogs = space.timer(NAME), (toolbudget.load_tools(json.loads(text)) for text in space.versions())
    old = next(catalogs) if feature == "diff" else []
    yield timer.each(feature, "new tools", calls[feature], catalogs)
    yield timer.memory(feature)


def long_request(space: Workspace) -> Iterator[Figure]:
    """Counting and fitting plain prose, beside the tokenizer alone. Each call has a text of its own."""
    from toolbudget.tokens.vocabulary import encoding

    timer, vocabulary = space.timer(NAME), encoding("o200k_base")
    prose = vocabulary.encode_ordinary(" ".join("\n".join(topics.values()).split(" " * 3)))
    prose, each = prose * (1 + _LONG_REQUEST_TOKENS // len(prose)), _LONG_REQUEST_TOKENS // _LONG_REQUEST_MESSAGES
    texts = [vocabulary.decode(prose[at * each : (at + 1) * each]) for at in range(_LONG_REQUEST_MESSAGES)]
    said = list(zip(["user", "assistant"] * len(texts), texts, strict=False))
    bodies = ({"messages": [{"role": role, "content": f"{at}. {text}"} for role, text in said]} for at in count())
    case = f"{_LONG_REQUEST_TOKENS:,} tokens"
    if space.wants("count"):
        yield space.timer("tiktoken").each("count", case, vocabulary.encode_ordinary, repeat("".join(texts)))
    for feature, call in ("count", toolbudget.count_request), ("fit", partial(toolbudget.fit, window=128_000)):
        for model in ("gpt-4o", "claude-sonnet-4-5", "gemini-2.5-flash") if space.wants(feature) else ():
            yield timer.each(feature, f"{case}, {model}", partial(call, model=model), bodies, most=10)
