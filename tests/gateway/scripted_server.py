"""An MCP server on stdio, written without the SDK so that it starts at once and can misbehave.

Usage: scripted_server.py LOG [OPTION[=VALUE]...]. Every message that it gets is appended to LOG.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

log = Path(sys.argv[1])
options = dict(option.partition("=")[::2] for option in sys.argv[2:])
is_modern = "modern" in options
writing = threading.Lock()
listeners, waiting = [], {}


def tool(name, description, read_only=False, **properties):
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


tools = [
    tool("echo", "Repeat the arguments back.", True, count={"type": "integer"}),
    tool("reply", "Answer with the given message."),
    tool("work", "Report progress for a while."),
    tool("hold", "Never answer."),
    tool("block", "Stop reading for a while."),
    tool("crash", "Exit."),
    tool("relist", "Change the list."),
    tool("environment", "Show the process.", True),
]
if "catalog" in options:
    tools = json.loads(Path(options["catalog"]).read_text())["tools"]


def send(**message):
    with writing:
        print(options.get("stray", ""), end="")
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(id, **result):
    send(id=id, result=({"resultType": "complete"} if is_modern else {}) | result)


def note(**event):
    with log.open("a") as file:
        file.write(json.dumps(event) + "\n")


def call(id, name, arguments, meta):
    if name == "reply":
        return send(id=id, **(json.loads(arguments["json"]) if "json" in arguments else arguments))
    if "echoing" in options:  # the answer to this, under the id of the call, is logged before the call's own
        waiting[id] = arguments
        return send(id=id, method="ping")
    if name == "hold":
        return None
    if name == "crash":
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(3)
    if name == "block":
        time.sleep(arguments["seconds"])
    if name == "work":
        for step in range(arguments["steps"]):
            time.sleep(arguments.get("pause", 0))
            progress = {"progress": step + 1, "total": arguments["steps"], "message": f"step {step + 1}"}
            send(method="notifications/progress", params={"progressToken": meta["progressToken"], **progress})
        if "error" in arguments:
            return send(id=id, error=arguments["error"])
    if name == "relist":
        tools[:] = [one for one in tools if one["name"] != arguments.get("remove")] + arguments.get("add", [])
        for listener in listeners if is_modern else [None]:
            stamp = {"_meta": {"io.modelcontextprotocol/subscriptionId": listener}} if listener else {}
            send(method="notifications/tools/list_changed", params=stamp)
    if name == "environment":
        arguments = {"pid": os.getpid(), "env": dict(os.environ), "cwd": str(Path.cwd())}
    return answer(id, content=[{"type": "text", "text": json.dumps(arguments)}])


def handle(id, method, params):
    capabilities = {"tools": {"listChanged": True}}
    fresh = {"ttlMs": 0, "cacheScope": "public"} if is_modern else {}
    if method == "initialize" and not is_modern:
        info = {"name": "Scripted Server", "version": "1"}
        answer(id, protocolVersion="2024-11-05", capabilities=capabilities, serverInfo=info)
    elif method == "server/discover" and is_modern:
        answer(id, supportedVersions=["2026-07-28"], capabilities=capabilities, **fresh)
    elif method == "subscriptions/listen":
        listeners.append(id)
        stamp = {"io.modelcontextprotocol/subscriptionId": id}
        send(method="notifications/subscriptions/acknowledged", params={**params, "_meta": stamp})
    elif method == "tools/list":
        start = int(params.get("cursor") or 0)
        end = start + int(options.get("page", 3))
        more = {"nextCursor": "0" if "endless" in options else str(end)} if end < len(tools) else {}
        more = more or ({"nextCursor": ""} if "empty_end" in options else {})
        answer(id, tools=tools[start:end], **more, **fresh)
        if "chatty" in options:
            send(method="notifications/tools/list_changed")
    elif method == "tools/call":
        call(id, params["name"], params.get("arguments", {}), params.get("_meta", {}))
    elif "touchy" in options:
        os._exit(4)
    elif "deaf" not in options:
        send(id=id, error={"code": -32601, "message": "Method not found"})


pids = [os.getpid()]
if "stubborn" in options:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    pids.append(subprocess.Popen(["sleep", "60"]).pid)
note(method="start", pids=pids)
print("Scripted server ready!", flush=True)
time.sleep(float(options.get("delay", 0)))
for line in sys.stdin:
    message = json.loads(line)
    if "echoing" in options:
        print("Received:", line, end="", flush=True)
    if "quiet" not in options:
        note(**message)
    if "id" in message and "method" in message:
        handle(message["id"], message["method"], message.get("params", {}))
    elif message.get("id") in waiting:
        answer(message["id"], content=[{"type": "text", "text": json.dumps(waiting.pop(message["id"]))}])
if "stubborn" in options:
    time.sleep(60)
