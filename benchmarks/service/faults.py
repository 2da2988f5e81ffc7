"""Kill the service during writes, crash PostgreSQL under load, and fill the disk.

python -m benchmarks.service.faults kills [--times 100] [--postgres]
python -m benchmarks.service.faults restart
python -m benchmarks.service.faults disk [--folder A_SMALL_EMPTY_FILESYSTEM]

Each raises if a promise is broken. The tests run them at a small size.
"""

import argparse
import random
import resource
import shutil
import signal
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.service.harness import Load, Postgres, Served, show, wait_for

TOOLS = "/v1/registries/default/tools"
THINGS = ("invoice", "ticket", "photo", "parcel", "song", "flight")


def generation(number, size=120, padding=0):
    """Every tool is marked, so a mix of two writes shows. The marks are not embedded, so a write is mostly SQL."""
    mark = {"tags": [str(number)], "_meta": {"padding": "x" * padding}}
    names = (f"get_{THINGS[at % len(THINGS)]}_{at}" for at in range(size - number % 3))
    return [{"name": name, "description": "Fetch one.", "inputSchema": {"type": "object"}, **mark} for name in names]


def ask(http, number=0):
    return http.post("/v1/route", json={"query": f"fetch {THINGS[number % len(THINGS)]} {number}"})


class Writer:
    """Replaces one registry and adds tools to another, and remembers what was acknowledged."""

    def __init__(self, padding=2000):
        self.padding, self.sent, self.acknowledged, self.added = padding, 0, 0, set()

    def __call__(self, http, _=0):
        self.sent += 1
        if self.sent % 3 == 0:
            name = f"tool_{self.sent}"
            reply = http.put(f"/v1/registries/singles/tools/{name}", json={"name": name})
            self.added |= {name} if reply.is_success else set()
        else:
            reply = http.put(TOOLS, json={"tools": generation(self.sent, padding=self.padding)})
            self.acknowledged = self.sent if reply.is_success else self.acknowledged
        return reply

    def check(self, http):
        """Whether a write that was never acknowledged had been committed all the same."""
        tools = http.get(TOOLS).json()["tools"]
        stored = int(tools[0]["tags"][0])
        assert tools == generation(stored, padding=self.padding), "half-written"
        assert self.acknowledged <= stored <= self.sent, "an acknowledged write was lost"
        singles = http.get("/v1/registries/singles/tools").json().get("tools", [])
        assert self.added <= {tool["name"] for tool in singles}, "an acknowledged tool was lost"
        assert ask(http).json()["selected"]
        return stored > self.acknowledged


def kills(folder, times, database="toolbudget.db"):
    writer, chance = Writer(), random.Random(0)
    acknowledged = cut_off = committed_unacknowledged = 0
    for at in range(times + 1):
        with Served(folder, "--database", database) as service:
            committed_unacknowledged += writer.check(service.http) if at else 0
            assert writer(service.http).is_success
            if at == times:
                break
            with Load(service.url, writer, rate=1000, seconds=5) as load:
                time.sleep(chance.uniform(0.05, 0.4))
                service.stop(signal.SIGKILL)
            acknowledged += 1 + load.statuses[200] + load.statuses[201]
            cut_off += bool(load.statuses["no answer"])
    return {
        "kills": times,
        "kills_that_cut_off_the_writer": cut_off,
        "writes_acknowledged": acknowledged,
        "committed_but_not_acknowledged": committed_unacknowledged,
    }


def restart(folder, postgres, seconds=5.0):
    database, writer = postgres.new_database(), Writer()
    with Served(folder, "--database", database) as service:
        writer(service.http)
        with Load(service.url, ask, 100) as routes, Load(service.url, writer, 5) as writes:
            time.sleep(seconds)
            postgres.stop()
            try:
                wait_for(lambda: service.http.get("/readyz").json() == {"status": "ready", "database": "down"})
                refused = service.http.put("/v1/registries/other/tools", json={"tools": []})
                assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
                time.sleep(seconds)
            finally:
                postgres.start()
            back, before = time.monotonic(), writer.acknowledged
            wait_for(lambda: writer.acknowledged > before)
            recovery = time.monotonic() - back
            time.sleep(seconds)
        writer.check(service.http)
    assert set(routes.statuses) == {200}
    assert set(writes.statuses) <= {200, 201, 503}
    return {"routes": routes.summary(), "writes": dict(writes.statuses), "recovery_s": round(recovery, 2)}


def full_disk(folder, disk=None):
    """`disk` is a small filesystem to fill. Without one, the process is given a limit on the size of its files."""
    options, writer = ("--database", Path(disk or folder, "toolbudget.db")), Writer(padding=20_000)
    with Served(folder, *options) as service:

        def limit(size):
            resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        assert writer(service.http).is_success
        if disk:
            free = shutil.disk_usage(disk).free
            assert free < 2**28, "--folder must be a filesystem of its own, under 256 MB"
            (ballast := Path(disk, "ballast")).write_bytes(bytes(free - 100_000))
        else:
            limit(100_000)
        refused = writer(service.http)
        assert refused.status_code == 503, refused.text
        assert not writer.check(service.http)
        ballast.unlink() if disk else limit(resource.RLIM_INFINITY)
        assert writer(service.http).is_success and writer(service.http).is_success
    with Served(folder, *options) as service:
        writer.check(service.http)
    return {"refused_with": refused.json()["detail"], "routing_went_on": True, "recovered": True}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fault", choices=["kills", "restart", "disk"])
    parser.add_argument("--times", type=int, default=100)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--folder")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = stack.enter_context(Postgres()) if options.postgres or options.fault == "restart" else None
        if options.fault == "kills":
            show("kills", kills(folder, options.times, postgres.new_database() if postgres else "toolbudget.db"))
        elif options.fault == "restart":
            show("restart", restart(folder, postgres))
        else:
            show("disk", full_disk(folder, options.folder))


if __name__ == "__main__":
    main()
