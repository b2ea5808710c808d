import asyncio
import threading
import time

import pytest

from paladin_nb.core.clock import time_limit
from paladin_nb.runtime.jobs import Job


async def outcome_within(seconds, job):
    async with time_limit(seconds), time_limit(seconds):
        return await job.outcome()


async def test_waiting_for_its_turn_does_not_count_against_a_job():
    job = Job(lambda: "done")
    threading.Timer(1.0, job.run).start()
    assert await outcome_within(0.5, job) == "done"


@pytest.mark.parametrize("starts_first", [True, False])
async def test_nor_does_a_wait_in_which_the_loop_could_not_run(starts_first):
    started = threading.Event()
    job = Job(lambda: started.set() or time.sleep(0.05) or "done")

    def hold_the_loop():
        time.sleep(1.0)
        threading.Timer(0 if starts_first else 0.1, job.run).start()
        started.wait(60 * starts_first)

    asyncio.get_running_loop().call_soon(hold_the_loop)
    assert await outcome_within(0.5, job) == "done"


@pytest.mark.parametrize("delay", [0, 0.1])
async def test_running_counts_whether_or_not_it_had_to_wait(delay):
    def endless():
        while True:
            time.sleep(0.01)

    job = Job(endless)
    (thread := threading.Timer(delay, job.run)).start()
    assert await outcome_within(0.3, job) is None
    await asyncio.to_thread(thread.join, 30)
    assert not thread.is_alive()
