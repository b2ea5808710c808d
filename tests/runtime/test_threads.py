"""A tool's time counts from when it begins, however long it waited for its thread."""

import ctypes
import os
import time

import pytest

import paladin_nb as pal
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


@pytest.mark.skipif(os.name != "posix", reason="calls the C library")
@pytest.mark.parametrize("pause", [0, 0.1], ids=["it starts first", "the loop wakes first"])
def test_nor_does_a_wait_in_which_native_code_let_no_other_thread_run(pause):
    sleep_with_the_gil = ctypes.PyDLL(None).sleep

    def hold():
        sleep_with_the_gil(round(LONGER))
        if pause:
            time.sleep(pause)

    holder, agent = scripted(["Calling.", call("hold")], "ok", tools=[hold]), waiter()
    assert pal.run(pal.Phalanx([holder, agent]), "Go").members["waiter"].output == "ok"
    assert results_seen(agent)[0].content == "done"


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
