"""Route, write, record usage and scrape for ten minutes, and show memory each minute.

python -m benchmarks.service.soak TOOLS QUERIES.jsonl [--minutes 10] [--rate 30]
"""

import argparse
import json
import tempfile
import time
import uuid
from pathlib import Path

from benchmarks.service.harness import Load, Served, show


def soak(folder, tools, queries, seconds, rate):
    def route(http, number):
        query = f"{queries[number % len(queries)]} {uuid.uuid4().hex[:8]}"
        shape = ("openai", "anthropic", "gemini")[number % 3]
        return http.post("/v1/route", json={"query": query, "format": shape, "window": 8000 + number})

    def write(http, number):
        path = f"/v1/registries/changing/tools/tool_{number % 50}"
        return http.put(path, json={"name": f"tool_{number % 50}", "description": f"Revision {uuid.uuid4()}."})

    def other(http, number):
        records = [{"request_id": str(uuid.uuid4()), "model": "gpt-4o", "tokens": {"tools": number}}] * 20
        return (
            lambda: http.post("/v1/usage", json=records),
            lambda: http.get("/metrics"),
            lambda: http.get(f"/no/such/{number}"),
            lambda: http.post("/v1/route", json={"query": "x", "model": f"unknown-{number}"}),
        )[number % 4]()

    with Served(folder, "--tools", tools) as service:
        loads = [Load(service.url, send, each, seconds) for send, each in ((route, rate), (write, 2), (other, 2))]
        with loads[0], loads[1], loads[2]:
            memory = [time.sleep(seconds / 10) or service.megabytes() for _ in range(10)]
    statuses = {"writes": dict(loads[1].statuses), "others": dict(loads[2].statuses)}
    return {"mb_at_each_tenth": memory, "routes": loads[0].summary(), **statuses}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tools", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=int, default=30)
    options = parser.parse_args()
    queries = [json.loads(line)["query"] for line in options.queries.read_text().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        show("soak:", soak(folder, options.tools.resolve(), queries, options.minutes * 60, options.rate))


if __name__ == "__main__":
    main()
