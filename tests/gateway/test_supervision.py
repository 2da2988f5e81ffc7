import os
import signal

import anyio
import pytest

from tests.gateway.support import call, error, eventually, find, is_running, names, value
from toolbudget.gateway.backend import Timing

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("server", ["older", "modern"])
async def test_a_server_that_dies_is_restarted_and_its_call_is_not_retried(servers, server):
    async with servers.add("a", server).add("b").client() as client:
        lost = error(await call(client, "a/crash"))
        assert "exited with code 3" in lost and "out of cheese" in lost and "not retried" in lost
        assert value(await call(client, "b/echo")) == value(await call(client, "a/echo")) == {}
    assert [one["params"]["name"] for one in servers.received("a", "tools/call")] == ["crash", "echo"]
    assert (len(servers.pids("a")), len(servers.pids("b"))) == (2, 1)


async def test_a_death_is_seen_and_cleared_up_though_a_grandchild_holds_the_pipes(servers):
    async with servers.add("s", "stubborn").client() as client:
        assert "exited with code 3" in error(await call(client, "s/crash"))
        await eventually(lambda: not is_running(servers.pids("s")[1]))


@pytest.mark.parametrize("server", ["older", "modern"])
async def test_an_idle_server_that_hangs_is_restarted(servers, server):
    async with servers.add("a", server).client(timing=Timing(check_every=0.1, check_within=0.7)) as client:
        hung = value(await call(client, "a/environment"))["pid"]
        os.kill(hung, signal.SIGSTOP)
        await eventually(lambda: len(servers.pids("a")) > 1)
        assert value(await call(client, "a/environment"))["pid"] != hung
        assert not is_running(hung)


async def test_a_server_that_hangs_in_a_call_takes_only_its_own_tools_down(servers):
    timing = Timing(check_every=0.1, check_within=0.7)
    async with servers.add("a").add("b").client(timing=timing) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(call, client, "a/block", {"seconds": 60})
            with anyio.fail_after(30):
                while "missing_servers" not in (found := await find(client, "repeat the arguments back")):
                    await anyio.sleep(0.1)
            assert found["missing_servers"] == {"a": "it is not answering"}
            assert "b/echo" in names(found) and "a/echo" not in names(found)
            assert value(await call(client, "b/echo")) == {}
            assert len(servers.pids("a")) == 1
            group.cancel_scope.cancel()
        await eventually(lambda: len(servers.pids("a")) > 1)
        assert value(await call(client, "a/echo")) == {}
    assert [one["params"]["name"] for one in servers.received("a", "tools/call")] == ["block", "echo"]


async def test_a_server_that_is_deaf_during_a_long_call_is_left_to_finish(servers):
    async with servers.add("s").client(timing=Timing(check_every=0.1, check_within=0.5)) as client:
        assert value(await call(client, "s/block", {"seconds": 1.5})) == {"seconds": 1.5}
        assert value(await call(client, "s/echo")) == {}
    assert len(servers.pids("s")) == 1


async def test_a_server_that_never_starts_is_replaced_and_no_longer_holds_up_searches(servers):
    async with servers.add("s", "delay=60").client(timing=Timing(start=0.5, wait=600)) as client:
        await eventually(lambda: len(servers.pids("s")) > 1)
        with anyio.fail_after(40):
            assert (await find(client, "anything"))["missing_servers"] == {"s": "it did not start within 0.5 s"}
    assert not any(map(is_running, servers.pids("s")))
