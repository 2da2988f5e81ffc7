"""Each feature through a `toolbudget serve` process, one request at a time, as an HTTP client sees it."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from urllib.parse import quote

from benchmarks.service.harness import Served
from benchmarks.speed.command_line import STATED_LIMIT
from benchmarks.speed.figures import FIRST_INDEX, FROM_CACHE, Figure, seconds
from benchmarks.speed.requests import FIT_WINDOW, MODEL, STEP, WHOLE_RUN
from benchmarks.speed.workspace import Workspace
from toolbudget.errors import LimitError

NAME = "HTTP"
_REGISTRY = "/v1/registries/default"


def send(http, method: str, path: str, body: bytes = b""):
    answer = http.request(method, path, content=body, headers={"content-type": "application/json"})
    if answer.is_error:
        problem = answer.json()
        said = f"{answer.status_code}: {problem.get('detail') or problem.get('error', {}).get('message')}"
        is_limit = answer.status_code == 413 or (answer.status_code == 422 and STATED_LIMIT.search(said))
        raise LimitError(said) if is_limit else RuntimeError(said)
    return answer


@contextmanager
def served(space: Workspace, *options: object, command: str = "serve") -> Iterator[Served]:
    """Its log goes with the scratch folder, so the first fault in it is shown."""
    with Served(space.new_folder(), *options, command=("toolbudget", command)) as service:
        yield service
    sys.stderr.writelines([line for line in service.log.read_text().splitlines(True) if "Traceback" in line][:1])


def _json(**fields: object) -> bytes:
    return json.dumps(fields).encode()


def stored(space: Workspace) -> Iterator[Figure]:
    """A stored registry keeps its vectors in the database, so its first upload embeds everything."""
    timer, body = space.timer(NAME), space.tools.read_bytes()
    with served(space, "--model", MODEL) as service:
        put, before = partial(send, service.http, "PUT"), service.cpu_seconds()
        figure = timer.each("index", FIRST_INDEX, partial(put, f"{_REGISTRY}/tools"), [body])
        figure.cpu = service.cpu_seconds() - before
        yield figure
        last, path = json.loads(body)["tools"][-1], f"{_REGISTRY}/tools/{quote(space.ids()[-1])}"
        changed = (_json(**last | {"description": f"Version {at}. {last.get('description')}"}) for at in count())
        yield timer.each("index", "one changed tool", partial(put, path), changed)
        yield timer.memory(FIRST_INDEX, service.megabytes("VmHWM"))


def features(space: Workspace) -> Iterator[Figure]:
    timer, requests = space.timer(NAME), space.requests()
    is_routing = space.wants("route", "step", "replay", "search", "index", "learn", "fit")
    tools = ("--tools", space.tools) if is_routing else ()
    with served(space, *tools, "--model", MODEL) as service:
        post = partial(send, service.http, "POST")
        if is_routing:
            yield timer.figure("index", FROM_CACHE, cold=service.ready_seconds)

        def learn(rows: list[dict]) -> float:
            send(service.http, "DELETE", f"{_REGISTRY}/feedback")
            post("/v1/feedback", _json(rows=rows))
            return seconds(train)

        def train() -> None:
            report = post(f"{_REGISTRY}/train").json()
            assert report["adopted"], report["summary"]

        def fit(turn) -> bytes:
            return _json(request={"model": MODEL, "messages": turn.messages}, registry="default", window=FIT_WINDOW)

        bodies = (
            ("route", requests.kinds(), lambda turn: _json(query=turn.query, messages=turn.history, format="openai")),
            ("search", requests.searches(), lambda turn: _json(phrases=[turn.query])),
            ("fit", requests.kinds(), fit),
            ("count", requests.kinds(), lambda turn: turn.body(space.own_tools("openai"))),
        )
        for feature, kinds, body in bodies:
            for kind, turns in kinds.items() if space.wants(feature) else ():
                yield timer.each(feature, kind, partial(post, f"/v1/{feature}"), map(body, turns))
        if space.wants("step"):
            steps = (_json(messages=run) for run in requests.steps(space.ids()))
            yield timer.each("step", STEP, partial(post, "/v1/route"), steps)
        if space.wants("replay"):
            runs = (_json(request=run) for run in requests.runs(space.ids()))
            yield timer.each("replay", WHOLE_RUN, partial(post, "/v1/replay"), runs)
        if space.wants("learn"):
            yield timer.repeat("learn", "500 rows", map(learn, requests.feedback(space.ids())))
        for feature in filter(space.wants, ("lint", "trim")):
            yield timer.each(feature, "new tools", partial(post, f"/v1/{feature}"), map(str.encode, space.versions()))
        yield timer.memory("all else", service.megabytes("VmHWM"))
