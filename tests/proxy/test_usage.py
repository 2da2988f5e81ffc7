import asyncio
import json

import httpx2
import pytest
from starlette.responses import StreamingResponse

from benchmarks.service.harness import wait_for
from tests.conversation.providers import MISLEADING, REFUND, WANTS, entries
from tests.proxy.apps import ChatApp
from tests.proxy.test_agents import APPENDING, LISTING, both_ways
from toolbudget.budget.log import read_usage

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def records(log, count):
    wait_for(lambda: log.exists() and log.read_text().count("\n") >= count, 20)
    return list(read_usage(log))


@both_ways
@pytest.mark.parametrize(("kind", "model"), APPENDING + LISTING)
def test_records_say_what_was_called_and_what_took_a_search(proxy, upstream, tmp_path, kind, model, stream):
    proxy.restart(usage=(log := tmp_path / "usage.jsonl"))
    app = kind(proxy.url, model, stream)
    for text in (REFUND, MISLEADING, REFUND):
        app.say(text)
    noted = [record.calls for record in records(log, len(upstream.requests)) if record.calls]
    ready, missed = WANTS[REFUND][0], WANTS[MISLEADING][0]
    assert [(one.called, one.earlier, one.searched_for, one.searches) for one in noted] == [
        ([ready], [], [], 0),
        ([], [ready], [], 1),
        ([missed], [ready], [missed], 0),
        ([ready], [ready, missed], [], 0),
    ]
    assert next(iter(noted[0].ranked)) == ready and missed not in list(noted[2].ranked)[:5]
    assert not any(text in log.read_text() for text in (REFUND, MISLEADING))


def test_a_call_of_an_excluded_tool_is_not_counted_as_a_miss(proxy, upstream, tmp_path):
    proxy.restart(usage=(log := tmp_path / "usage.jsonl"), exclude=[WANTS[REFUND][0]])
    upstream.provider.guesses = True
    ChatApp(proxy.url, "gpt-4.1").say(REFUND)
    assert "no such tool here" in json.dumps(upstream.provider.bodies[-1])
    assert not any(record.calls for record in records(log, len(upstream.requests)))


@pytest.mark.parametrize("is_shut_down", [False, True])
def test_a_stream_that_is_cut_short_has_a_record(proxy, upstream, tmp_path, is_shut_down):
    async def endless():
        while True:
            yield b'data: {"choices": [{"index": 0, "delta": {"content": "la"}}]}\n\n'
            await asyncio.sleep(0.02)

    proxy.restart(usage=(log := tmp_path / "usage.jsonl"))
    upstream.instead[1] = StreamingResponse(endless(), media_type="text/event-stream")
    body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": REFUND}], "tools": entries("openai")}
    with httpx2.stream("POST", f"{proxy.url}/v1/chat/completions", json=body, trust_env=False) as answer:
        next(chunks := answer.iter_bytes())
        if is_shut_down:
            proxy.app._usage.close()
        chunks.close()
    assert [record.model for record in records(log, 1)] == ["gpt-4.1"]
