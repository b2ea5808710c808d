"""A tool's time counts from when it begins, however long it waited for its thread."""

import asyncio
import threading
import time

import pytest

import paladin_nb as pal
from paladin_nb.core.context import time_limit
from paladin_nb.runtime.threads import Job
from paladin_nb.testing import call
from tests.support.agents import results_seen, scripted

LIMIT, LONGER = 0.8, 1.0


def waiter():
    """An agent that says something and then calls a quick tool. Both have the same limit."""

    @pal.tool(timeout=LIMIT)
    def quick():
        time.sleep(0.05)
        return "done"

    return scripted(["Calling.", call("quick")], "ok", name="waiter", tools=[quick], timeout=LIMIT)


def test_waiting_for_its_turn_does_not_count_against_a_tool():
    agent = waiter()
    stream = pal.stream(agent, "Go")
    assert next(stream).text == "Calling."
    time.sleep(LONGER)
    assert [*stream][-1].result.stop_reason == "Completed"
    assert results_seen(agent)[0].content == "done"


@pytest.mark.parametrize("starts_first", [True, False])
async def test_nor_does_a_wait_in_which_the_loop_could_not_run(starts_first):
    """It takes a job by itself: in a run, the block cannot be timed to follow the job's making."""
    started = threading.Event()
    job = Job(lambda: started.set() or time.sleep(0.05) or "done")

    def hold_the_loop():
        time.sleep(LONGER)
        threading.Timer(0 if starts_first else 0.1, job.run).start()
        started.wait(60 * starts_first)

    asyncio.get_running_loop().call_soon(hold_the_loop)
    async with time_limit(LIMIT) as outer, time_limit(LIMIT) as inner:
        assert await job.outcome() == "done"
    assert (outer.expired, inner.expired) == (False, False)


@pytest.mark.parametrize("delay", [0, 0.1])
def test_running_counts_whether_or_not_it_had_to_wait(delay):
    def nap():
        time.sleep(delay)

    @pal.tool(timeout=0.3)
    def endless():
        while True:
            time.sleep(0.01)

    agent = scripted([call("nap")] * bool(delay) + [call("endless")], "ok", tools=[nap, endless])
    assert pal.run(agent, "Go").output == "ok"
    assert results_seen(agent)[-1].content == "Error: endless was stopped after 0.3 seconds."
