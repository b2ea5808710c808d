"""The waiting thread does what a run needs of it without waiting for the run to end."""

import asyncio
import io
import threading
import time

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.teams import late, member


async def until_set(event):
    assert await asyncio.to_thread(event.wait, 20)


async def test_a_script_prints_a_notice_while_the_run_goes_on(monkeypatch):
    printed = threading.Event()

    class Stream(io.StringIO):
        def write(self, text):
            printed.set()

    monkeypatch.setattr("sys.stderr", Stream())
    pal.configure(approve="auto")
    coders = [member(n, call("python", code=f"clash = {n!r}"), tools="python") for n in "ab"]
    last = member("last", "Seen.", gate=lambda: until_set(printed))
    assert (await pal.arun(pal.Formation([pal.Phalanx(coders), last]), "Go")).output == "Seen."


class LoopWithNoTimers(asyncio.SelectorEventLoop):
    """Its time stands still, so a caller that relied on polling would wait for ever."""

    def time(self):
        return 0.0


def test_a_tool_that_was_queued_behind_an_event_runs_unprompted():
    ran, second_ran = [], threading.Event()

    def first():
        ran.append("first")

    def second():
        ran.append("second")
        second_ran.set()

    async def after_first():
        if ran:
            await until_set(second_ran)

    async def run_after_both_are_queued():
        a = member("a", call("first"), tools=[first], gate=after_first)
        b = member("b", call("second"), tools=[second], gate=late())
        asyncio.get_running_loop().call_soon(time.sleep, 0.5)
        await pal.arun(pal.Phalanx([a, b]), "Go")

    with asyncio.Runner(loop_factory=LoopWithNoTimers) as runner:
        runner.run(run_after_both_are_queued())
    assert ran == ["first", "second"]
