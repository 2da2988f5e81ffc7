"""Two replicas over PostgreSQL: how soon one serves the other's change, and routing while one trains.

python -m benchmarks.service.replicas TOOLS FEEDBACK.jsonl [--rows 3000]
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.service.faults import TOOLS, ask
from benchmarks.service.harness import Load, Postgres, Served, show, wait_for
from toolbudget import Client


def spread_ms(writer, reader, number):
    """From the write's answer to the other replica's first answer that shows it."""
    name = f"new_tool_{number}"
    time.sleep(random.random() / 4)
    writer.http.put(f"{TOOLS}/{name}", json={"name": name}).raise_for_status()
    started = time.monotonic()
    wait_for(lambda: reader.http.post("/v1/route", json={"query": "a", "pinned": [name]}).is_success, pause=0.01)
    return round((time.monotonic() - started) * 1000)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tools", type=Path)
    parser.add_argument("feedback", type=Path)
    parser.add_argument("--rows", type=int, default=3000)
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.feedback.read_text().splitlines()[: options.rows]]
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        database = ("--database", postgres.new_database())
        with Served(folder, *database) as one, Client(one.url) as client:
            client.replace(options.tools)
            with Served(folder, *database) as other:
                times = [spread_ms(one, other, number) for number in range(20)]
            show("a change reaches the other replica:", {"median_ms": median(times), "max_ms": max(times)})
            with Load(one.url, ask, 50) as idle:
                time.sleep(5)
            with Load(one.url, ask, 50) as busy:
                client.feedback(rows)
                wait_for(lambda: "held-out" in one.log.read_text(), 600, pause=0.5)
            show("routing before training:", idle.summary())
            show("routing during training:", busy.summary())
            show("memory after it:", {"mb": one.megabytes(), "peak_mb": one.megabytes("VmHWM")})


if __name__ == "__main__":
    main()
