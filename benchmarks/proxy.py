"""The time that `toolbudget proxy` adds before the first byte, on a tool list that it has seen.

    python benchmarks/proxy.py DATA    # DATA holds catalogs/mcp and bench/mcp_real/queries.jsonl

Each request ends in a query that is new to the proxy, after 10 earlier turns. It is sent to a loopback upstream
directly and then through the proxy, and the difference is taken. The upstream reads the body and does not parse it.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from toolbudget import load_tools
from toolbudget.catalog import Catalog
from toolbudget.formats.providers import get_format
from toolbudget.formats.write import prepare, write_entry

APIS = (
    ("/v1/chat/completions", "openai", "gpt-4.1", "messages"),
    ("/v1/responses", "openai-responses", "gpt-5.6", "input"),
    ("/v1/messages", "anthropic", "claude-opus-5-5", "messages"),
)
TURNS = 10


class Upstream(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", "6")
        self.end_headers()
        self.wfile.write(b": ok\n\n")

    def log_message(self, *_):
        pass


def first_byte(connection, path, body):
    start = time.perf_counter()
    connection.request("POST", path, body, {"content-type": "application/json"})
    response = connection.getresponse()
    response.read(1)
    milliseconds = (time.perf_counter() - start) * 1000
    response.read()
    time.sleep(0.05)  # a model takes longer than this to answer, and usage is recorded meanwhile
    return milliseconds, response.getheader("x-toolbudget-mode")


def measure(direct, proxied, tools, queries):
    history = []
    for query in queries[:TURNS]:
        history += {"role": "user", "content": query}, {"role": "assistant", "content": "Done. " * 500}
    for path, format, model, key in APIS:
        shape, names = get_format(format), Catalog(tools).names(format)
        entries = [write_entry(prepare(tool, shape, names[tool.id]).tool, shape) for tool in tools]
        added = []
        for query in queries[TURNS:]:
            messages = [*history, {"role": "user", "content": query}]
            body = json.dumps({"model": model, "stream": True, key: messages, "tools": entries}).encode()
            (without, _), (through, mode) = first_byte(direct, path, body), first_byte(proxied, path, body)
            added.append(through - without)
        first, *seen = added
        median, high = statistics.median(seen), statistics.quantiles(seen, n=20)[-1]
        print(f"| {len(tools)} | {format} | {mode} | {first:.0f} | {median:.1f} | {high:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--requests", type=int, default=100)
    options = parser.parse_args()
    tools = load_tools(options.data / "catalogs/mcp")
    lines = (options.data / "bench/mcp_real/queries.jsonl").read_text().splitlines()
    queries = [json.loads(line)["query"] for line in lines[: TURNS + 1 + options.requests]]
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as upstream, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{upstream.server_port}"
        command = [sys.executable, "-m", "toolbudget", "proxy", "--upstream", url, "--port", "0"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as proxy:
            try:
                port = next(int(found[1]) for line in proxy.stderr if (found := re.search(r"listening.*:(\d+)", line)))
                print("| tools | API | mode | first request, ms | added, median ms | p95 |\n" + "|---" * 6 + "|")
                for count in (50, 128, len(tools)):
                    connections = (HTTPConnection("127.0.0.1", one) for one in (upstream.server_port, port))
                    measure(*connections, tools[:count], queries)
            finally:
                proxy.terminate()


if __name__ == "__main__":
    main()
