"""MCP's own server-everything must answer the same through the gateway as directly."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp_types import CallToolResult, CreateTaskResult, PromptReference, Request, ResourceTemplateReference

from tests.gateway.support import ERAS, GATEWAY, User, call, eventually, find, needs, node_packages, updates

pytestmark = [pytest.mark.anyio, needs("node", "npm"), pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")]
DOCUMENT, TEMPLATE = "demo://resource/static/document/features.md", "demo://resource/dynamic/text/{resourceId}"
CALLS = [
    ("echo", {"message": "héllo"}),
    ("get-sum", {"a": 1, "b": 2.5}),
    ("get-tiny-image", {}),
    ("get-annotated-message", {"messageType": "error", "includeImage": True}),
    ("get-structured-content", {"location": "Chicago"}),
    ("get-resource-links", {"count": 3}),
    ("get-resource-reference", {"resourceType": "Text", "resourceId": 2}),
    ("gzip-file-as-resource", {"name": "a.gz", "data": "data:text/plain,a"}),  # nothing is fetched
    ("trigger-long-running-operation", {"duration": 0.1, "steps": 2}),
    ("get-roots-list", {}),
    ("trigger-sampling-request", {"prompt": "Hi"}),
    ("trigger-elicitation-request", {}),
    ("trigger-url-elicitation", {"url": "http://127.0.0.1/a", "elicitationId": "e1"}),
    ("trigger-url-elicitation", {"url": "http://127.0.0.1/b", "elicitationId": "e2", "errorPath": True}),
]
RESEARCH = "simulate-research-query", {"topic": "python", "ambiguous": True}
_directly, _heard_directly = {}, []


@pytest.fixture(scope="module")
def program(pytestconfig):
    """The server picks each log message at random, and is made to pick the same one always."""
    script = node_packages(pytestconfig) / "node_modules/.bin/mcp-server-everything"
    return ["node", "--import", "data:text/javascript,Math.random=()=>0.5", str(script)]


@pytest.fixture
def everything(servers, program):
    return servers.add_entry("e", {"command": program[0], "args": program[1:]})


def direct_client(program, user):
    async def let_tasks_through(message, call_next):
        """The SDK has no tasks, and takes the start of one for a result that lacks its content."""
        result = await call_next(message)
        return result | {"content": []} if message.method == "tools/call" and "task" in result else result

    server = StdioServerParameters(command=program[0], args=program[1:])
    return Client(server, mode="legacy", middleware=[let_tasks_through], **user.callbacks)


async def outcome(request):
    """Without the time of day, and what only the 2026 protocol adds."""
    try:
        result = await request
    except MCPError as error:
        return error.code, error.message.splitlines()[0]
    text = result.model_dump_json(exclude={"meta", "ttl_ms", "cache_scope", "result_type"}, exclude_none=True)
    return json.loads(re.sub(r"\d+:\d\d:\d\d", "", text))


async def tour(client, user, call_tool):
    seen, progress = [], []

    async def on_progress(*report):
        progress.append(report)

    for name, arguments in CALLS:
        seen.append(await outcome(call_tool(name, arguments, progress_callback=on_progress)))
    prompt = PromptReference(name="completable-prompt")
    for request in (
        client.list_prompts(),
        client.list_resources(),
        client.list_resource_templates(),
        client.get_prompt("simple-prompt"),
        client.get_prompt("args-prompt", {"city": "Oslo"}),
        client.get_prompt("args-prompt"),
        client.get_prompt("resource-prompt", {"resourceType": "Text", "resourceId": "1"}),
        *map(client.read_resource, (DOCUMENT, "demo://resource/dynamic/text/7", "demo://resource/session/a.gz")),
        client.read_resource("demo://none"),
        client.complete(prompt, {"name": "name", "value": ""}, {"department": "Sales"}),
        client.complete(ResourceTemplateReference(uri=TEMPLATE), {"name": "resourceId", "value": "3"}),
    ):
        seen.append(await outcome(request))
    return [*seen, progress[:1], [question for question in user.asked if question != "roots"]]


@pytest.mark.parametrize("era", ERAS)
async def test_the_python_client_sees_the_same(everything, program, era):
    if not _directly:
        async with direct_client(program, user := User()) as client:
            _directly.update(seen=await tour(client, user, client.call_tool), instructions=client.instructions)
    async with everything.client(era, user := User()) as client:
        seen = await tour(client, user, lambda name, *rest, **options: call(client, f"e/{name}", *rest, **options))
        assert (await find(client, "sum of numbers"))["server_instructions"] == {"e": _directly["instructions"]}
    for through, directly in zip(seen, _directly["seen"], strict=True):
        assert through == directly
    assert len(seen[-1]) == 3 and "file:///project" in str(seen)


async def notifications(client, user, call_tool):
    def logs():
        return [(log.level, log.data) for log in user.logs if "level" in str(log.data)]

    async with updates(client, DOCUMENT):
        await call_tool("toggle-subscriber-updates")
        await eventually(lambda: user.updated)
    await call_tool("toggle-simulated-logging")
    await eventually(logs)
    return user.updated[0], logs()[0]


async def run_as_task(client, name, arguments):
    start = Request[dict, str](method="tools/call", params={"name": name, "arguments": arguments, "task": {}})
    id = (await client.session.send_request(start, CreateTaskResult)).task.task_id
    return await client.session.send_request(
        Request[dict, str](method="tasks/result", params={"taskId": id}), CallToolResult
    )


@pytest.mark.parametrize("era", ERAS)
async def test_updates_logs_and_a_task_that_asks_are_the_same(everything, program, era):
    progress, form = [], {"interpretation": "snake"}

    async def on_progress(_, __, message):
        progress.append(message)

    if not _heard_directly:
        async with direct_client(program, user := User(form)) as client:
            heard = await notifications(client, user, client.call_tool)
            _heard_directly.extend((heard, await outcome(run_as_task(client, *RESEARCH)), user.asked[-1]))
    async with everything.client(era, user := User(form)) as client:
        heard = await notifications(client, user, lambda name: call(client, f"e/{name}"))
        report = await outcome(call(client, f"e/{RESEARCH[0]}", RESEARCH[1], progress_callback=on_progress))
    assert [heard, report, user.asked[-1]] == _heard_directly
    assert "Research Report: python (snake)" in str(report) and "Analyzing content..." in progress


async def test_a_server_offers_only_what_the_client_can_answer(everything):
    async with everything.client(list_all="lossless") as client:
        with anyio.fail_after(20):
            names = {tool.name for tool in (await client.list_tools()).tools}
    assert "echo" in names and not names & {"get-roots-list", "trigger-sampling-request", "trigger-elicitation-request"}


@pytest.mark.parametrize("major", ["1", "2"])
def test_the_typescript_clients_see_the_same(everything, program, major):
    script = shutil.copy(Path(__file__).with_name("everything.mjs"), Path(program[-1]).parents[2])

    def seen(*command):
        return json.loads(
            subprocess.run(["node", script, major, *command], stdout=subprocess.PIPE, check=True, timeout=120).stdout
        )

    directly = seen(*program)
    assert seen(*GATEWAY, "--config", everything.config, "--list-all") == directly
    assert len(directly["asked"]) == 3 and directly["logged"]["level"] == "error"
