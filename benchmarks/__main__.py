"""Time every feature through each of its interfaces: python -m benchmarks DATA [--peers PYTHON] [--only NAME]

DATA holds catalogs/, bench/, tokens/ and peers/. Run it from the repository's root, on an idle machine.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path


def benchmarks(data: Path, peers: str | None, scratch: str) -> dict[str, list[list[object]]]:
    catalog, queries = data / "catalogs/mcp", data / "bench/mcp_real/queries.jsonl"
    litellm, dense = (["--litellm", peers], ["--peers", peers]) if peers else ([], [])
    return {
        "routing": [["routing", data, *dense]],
        "recall": [["recall", data, "realistic", "suites", "learning"]],
        "tokens": [
            ["tokens", "accuracy", data / "tokens/records.jsonl", *litellm],
            ["tokens", "speed"],
            ["tokens", "report"],
        ],
        "lint": [["lint", catalog], ["trim", catalog]],
        "service": [
            ["service.throughput", catalog, queries],
            ["service.scale", scratch, *sorted(data.glob("bench/*/tools.jsonl"))],
        ],
        "agents": [["conversation", data], ["proxy", data], ["gateway", catalog], ["adapters", catalog]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter that has the peers installed")
    parser.add_argument("--only", action="append", choices=benchmarks(Path(), None, ""))
    options, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch:
        groups = benchmarks(options.data, options.peers, scratch)
        for module, *arguments in (run for name in options.only or groups for run in groups[name]):
            command = ["-m", f"benchmarks.{module}", *map(str, arguments)]
            print("\n$ python", *command, flush=True)
            failed |= subprocess.run([sys.executable, *command]).returncode != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
