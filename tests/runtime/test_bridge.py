"""The waiting thread is woken for what it has to do, and does not depend on polling for it."""

import asyncio
import io
import threading

import pytest

from paladin_nb.core.events import Notice, RunStarted
from paladin_nb.core.messages import user_message
from paladin_nb.runtime import bridge as module
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.frontend import ScriptView

STARTED = RunStarted(1, "agent", user_message("Go."))


@pytest.fixture(autouse=True)
def no_polls(monkeypatch):
    monkeypatch.setattr(module, "POLL_SECONDS", 1000)
    monkeypatch.setattr(module, "_SLOW_POLL_SECONDS", 1000)


async def served(work):
    bridge = Bridge(work, ScriptView)
    async with asyncio.timeout(30):
        async for _ in bridge.aevents():
            pass
    return bridge.result()


async def test_a_script_prints_a_notice_while_the_run_goes_on(monkeypatch):
    printed = threading.Event()

    class Stream(io.StringIO):
        def write(self, text):
            printed.set()

    async def work(bridge):
        bridge.emit(STARTED)
        await asyncio.sleep(0.05)
        bridge.emit(Notice(1, "Downloading."))
        return await asyncio.to_thread(printed.wait, 20)

    monkeypatch.setattr("sys.stderr", Stream())
    assert await served(work)


async def test_a_job_that_was_queued_behind_an_event_runs_unprompted():
    async def work(bridge):
        wake, bridge._wake = bridge._wake, lambda: None
        first = asyncio.create_task(bridge.on_caller(lambda: 1))
        await asyncio.sleep(0)
        bridge.emit(STARTED)
        second = asyncio.create_task(bridge.on_caller(lambda: 2))
        await asyncio.sleep(0)
        bridge._wake = wake
        wake()
        return await first + await second

    assert await served(work) == 3
