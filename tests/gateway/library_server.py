"""A server with prompts, resources and questions, on stdio. Usage: library_server.py NAME older|modern [OPTION]...

Whatever it answers holds its name. Each list has one entry to a page, and the first page's cursor is empty.
"""

import json
import os
import sys
import time

name, era, *options = sys.argv[1:]
is_modern = era == "modern"
FORM = {
    "method": "elicitation/create",
    "params": {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}},
}
QUESTIONS = {"form": FORM, "roots": {"method": "roots/list"}}
TOOLS = ("ask", "link", "log", "touch", "grow", "state", "hold", "crash")
lists = {
    "tools/list": (
        "tools",
        [{"name": tool, "description": f"Library {tool}.", "inputSchema": {"type": "object"}} for tool in TOOLS],
    ),
    "prompts/list": ("prompts", [{"name": "review"}, {"name": f"only_{name}"}, {"name": 7}]),
    "resources/list": ("resources", [{"name": "index", "uri": "doc://index"}, {"name": "own", "uri": f"{name}://own"}]),
    "resources/templates/list": ("resourceTemplates", [{"name": "pages", "uriTemplate": "page://{number}"}]),
}
if "careless" in options:
    del lists["resources/templates/list"]
    lists["resources/list"][1][0] |= {
        "description": None,
        "size": "7",
        "annotations": {"lastModified": "2026-01-05T08:00"},
    }
    lists["resources/list"][1][1] |= {
        "x-own": 1,
        "annotations": {"lastModified": "2026-01-05T08:00:00+01:00", "x-team": "a"},
    }
state = {"followed": [], "roots": None}
streams, waiting, delayed = {}, {}, []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(id, **result):
    send(id=id, result=({"resultType": "complete", "ttlMs": 0, "cacheScope": "public"} if is_modern else {}) | result)


def reply(id, value):
    answer(id, content=[{"type": "text", "text": json.dumps(value)}])


def notify(method, wanted, **params):
    for id in [id for id, asked in streams.items() if wanted(asked)] if is_modern else [None]:
        send(
            method=f"notifications/{method}",
            params=params | ({"_meta": {"io.modelcontextprotocol/subscriptionId": id}} if id else {}),
        )


def call(id, tool, arguments, params):
    if delayed and delayed[0][1] == tool:
        call(delayed.pop()[0], "ask", {"for": "form"}, params)
    if tool == "ask" and "inputResponses" in params:
        reply(id, params["inputResponses"][params["requestState"]])
    elif tool == "ask" and is_modern:
        answer(id, resultType="input_required", inputRequests={"q": QUESTIONS[arguments["for"]]}, requestState="q")
    elif tool == "ask" and "after" in arguments:
        delayed.append((id, arguments["after"]))
    elif tool == "ask":
        waiting[f"q{id}"] = id
        send(id=f"q{id}", **QUESTIONS[arguments["for"]])
    elif tool == "link":
        answer(id, content=[{"type": "resource_link", "name": "a", "uri": arguments["uri"]}])
    elif tool == "crash":
        os._exit(3)
    elif tool != "hold":
        for level in ("debug", "error") if tool == "log" else ():
            send(method="notifications/message", params={"level": level, "logger": "db", "data": None})
        if tool == "touch" and (uri := arguments["uri"]) in state["followed"]:
            notify("resources/updated", lambda asked: uri in asked.get("resourceSubscriptions", ()), uri=uri)
        if tool == "grow":
            lists["prompts/list"][1].append({"name": "new"})
            notify("prompts/list_changed", lambda asked: asked.get("promptsListChanged"))
        declared = params["_meta"].get("io.modelcontextprotocol/clientCapabilities", state.get("capabilities"))
        reply(id, state | {"delayed": len(delayed), "arguments": arguments, "capabilities": declared})


def handle(id, method, params):
    offered = {
        "tools": {},
        "prompts": {"listChanged": True},
        "resources": {"subscribe": True},
        "completions": {},
        "logging": {},
    }
    about = {"capabilities": offered, "instructions": f"Ask {name} first."}
    if method == "initialize" and not is_modern:
        state["capabilities"] = params["capabilities"]
        answer(id, protocolVersion="2025-11-25", serverInfo={"name": name, "version": "1"}, **about)
    elif method == "server/discover" and is_modern:
        answer(id, supportedVersions=["2026-07-28"], **about)
    elif (
        method in ("notifications/initialized", "notifications/roots/list_changed") and "roots" in state["capabilities"]
    ):
        send(id="roots", method="roots/list")
    elif method == "notifications/cancelled":
        for uri in streams.pop(params["requestId"], {}).get("resourceSubscriptions", ()):
            state["followed"].remove(uri)
    elif id is None or ("mute" in options and method.startswith(("prompts/", "resources/"))):
        pass
    elif method.endswith("/list") and method not in lists:
        send(id=id, error={"code": -32603, "message": "Internal error"})
    elif method in lists:
        (key, entries), at = lists[method], len(params["cursor"]) + 1 if "cursor" in params else 0
        answer(id, **{key: entries[at : at + 1]}, **({"nextCursor": "x" * at} if at + 1 < len(entries) else {}))
    elif method == "tools/call":
        call(id, params["name"], params["arguments"], params)
    elif method == "prompts/get":
        text = " ".join([name, params["name"], *params.get("arguments", {}).values()])
        answer(id, messages=[{"role": "user", "content": {"type": "text", "text": text}}])
    elif method == "resources/read":
        answer(id, contents=[{"uri": params["uri"], "text": f"{name} {params['uri']}"}])
    elif method == "completion/complete":
        answer(id, completion={"values": [name, params["ref"].get("name") or params["ref"]["uri"]]})
    elif method == "subscriptions/listen":
        streams[id] = params["notifications"]
        state["followed"] += streams[id].get("resourceSubscriptions", ())
        send(
            method="notifications/subscriptions/acknowledged",
            params={**params, "_meta": {"io.modelcontextprotocol/subscriptionId": id}},
        )
    elif method in ("resources/subscribe", "resources/unsubscribe"):
        (state["followed"].remove if "/un" in method else state["followed"].append)(params["uri"])
        answer(id)
    elif method == "logging/setLevel":
        state["level"] = params["level"]
        answer(id)
    else:
        send(id=id, error={"code": -32601, "message": "Method not found"})


time.sleep(0.3 * ("slow" in options))
for message in map(json.loads, sys.stdin):
    if "method" in message:
        handle(message.get("id"), message["method"], message.get("params", {}))
    elif message["id"] == "roots":
        state["roots"] = message.get("result", {}).get("roots")
    else:
        reply(waiting.pop(message["id"]), message.get("result") or message["error"])
