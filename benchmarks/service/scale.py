"""A large registry: the time to restart, the time until one changed tool is live, memory, and routing meanwhile.

python -m benchmarks.service.scale FOLDER TOOLS.jsonl... [--size 10000]

The database stays in FOLDER, so that a second run embeds nothing.
"""

import argparse
import json
import time
import uuid
from pathlib import Path
from statistics import median
from urllib.parse import quote

from benchmarks.service.faults import TOOLS, ask
from benchmarks.service.harness import Load, Served, show


def read_tools(paths, size):
    rows = ((path.parent.name, json.loads(line)) for path in paths for line in path.read_text().splitlines())
    tools = {(suite, row["name"]): row | {"server": row.get("server") or suite} for suite, row in rows}
    return list(tools.values())[:size]


def change_one(service, tool):
    """From sending the change to an answer that shows it."""
    id, mark = f"{tool['server']}/{tool['name']}", uuid.uuid4().hex[:8]
    started = time.perf_counter()
    changed = tool | {"description": f"Revision {mark}. {tool.get('description', '')}"}
    service.http.put(f"{TOOLS}/{quote(id)}", json=changed).raise_for_status()
    answer = service.http.post("/v1/route", json={"query": "what is new?", "pinned": [id]})
    assert mark in answer.text
    return (time.perf_counter() - started) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tools", type=Path, nargs="+")
    parser.add_argument("--size", type=int, default=10_000)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    tools = read_tools(options.tools, options.size)
    body, headers = json.dumps({"tools": tools}), {"Content-Type": "application/json"}
    with Served(options.folder) as service:
        service.http.delete("/v1/registries/default")
        service.http.put("/v1/registries/small/tools", json={"tools": tools[:900]}).raise_for_status()

        def ask_small(http, number):
            return http.post("/v1/route", json={"query": f"find flight {number}", "registry": "small"})

        with Load(service.url, ask_small, 50) as idle:
            time.sleep(3)
        with Load(service.url, ask_small, 50) as busy:
            started = time.monotonic()
            service.http.put(TOOLS, content=body, headers=headers).raise_for_status()
            seconds = round(time.monotonic() - started, 1)
        show("upload:", {"tools": len(tools), "body_mb": round(len(body) / 1e6, 1), "seconds": seconds})
        show("memory after it:", {"mb": service.megabytes(), "peak_mb": service.megabytes("VmHWM")})
        show("routing before it:", idle.summary())
        show("routing during it:", busy.summary())
        service.http.delete("/v1/registries/small")
    for _ in range(2):
        with Served(options.folder) as service:
            cpu, started = service.cpu_seconds(), time.monotonic()
            ask(service.http).raise_for_status()
            first = round((time.monotonic() - started) * 1000)
            show("restart:", {"ready_s": round(service.ready_seconds, 2), "cpu_s": cpu, "first_route_ms": first})
    with Served(options.folder) as service:
        with Load(service.url, ask, 100) as routes:
            time.sleep(5)
        show("routing:", routes.summary())
        cpu = service.cpu_seconds()
        times = [change_one(service, tool) for tool in tools[:: len(tools) // 30]]
        cpu = round((service.cpu_seconds() - cpu) * 1000 / len(times))
        show("one changed tool, live:", {"median_ms": round(median(times)), "max_ms": round(max(times)), "cpu_ms": cpu})
        show("memory:", {"mb": service.megabytes(), "peak_mb": service.megabytes("VmHWM")})


if __name__ == "__main__":
    main()
