"""Whole-process time and memory of lint, trim and collapse, on a folder of MCP catalogs and on multiples of it.

python benchmarks/lint.py FOLDER
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from toolbudget import load_tools
from toolbudget.formats.write import dump_tool

COMMANDS = ("lint", "trim", "collapse")


def measure(label, *arguments, runs=3):
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        command = [sys.executable, "-m", "toolbudget", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 1), command
        results.append((time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    wall, cpu, memory = map(min, zip(*results, strict=True))
    print(f"{label:<28}{wall:6.2f} s wall {cpu:6.2f} s CPU {memory:5.0f} MB")


def copy_of(entry, number):
    """With text of its own, so that no cache makes a copy cheaper than its original."""
    text = re.sub(r'("description": "[^"\\]*)', rf"\1 v{chr(97 + number)}", json.dumps(entry))
    return json.loads(text) | {"server": f"{entry['server']}{number}"}


def main(folder):
    entries = [dump_tool(tool) for tool in load_tools(folder)]
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small.json"), Path(scratch, "large.json")
        small.write_text(json.dumps(entries[:: len(entries) // 100 or 1][:100], indent=2))
        for command in COMMANDS:  # before this process grows, since a child starts from its parent's peak memory
            measure(f"{command}, 100 tools", command, small)
            measure(f"{command}, {len(entries):,} tools", command, folder)
        copies = [copy_of(entry, number) for number in range(10_000 // len(entries) + 1) for entry in entries]
        large.write_text(json.dumps(copies[:10_000], indent=2))
        for command in COMMANDS:
            measure(f"{command}, 10,000 tools", command, large, runs=1)


if __name__ == "__main__":
    main(sys.argv[1])
