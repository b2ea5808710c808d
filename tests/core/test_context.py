"""A run's clock stands still while it waits for something that is not its own work."""

import threading
import time

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import typing_in
from tests.support.teams import member, never


def asking(then=None):
    """A member that waits for an approval, and after it for `then()`."""
    approved = []

    @pal.tool(approve=True)
    def act():
        approved.append(True)

    async def gate():
        if approved and then:
            await then()

    return member("asker", call("act"), "Done.", tools=[act], gate=gate)


def thinking(seconds):
    return typing_in(lambda: time.sleep(seconds) or "y")


def test_a_member_s_wait_does_not_count_against_its_team():
    with thinking(1.2):
        result = pal.run(pal.Formation([asking()], timeout=1), "Go")
    assert (result.stop_reason, result.output) == ("Completed", "Done.")


def test_the_clock_goes_on_after_a_wait():
    agent = asking(then=never)
    with thinking(0.1) as prompts:
        result = pal.run(pal.Formation([agent], timeout=0.5), "Go")
    assert (result.stop_reason, len(prompts), agent.model.cancelled) == ("Timeout", 1, True)


def test_one_member_s_wait_does_not_stop_the_clock_of_a_team_at_work():
    stopped, waited_out = threading.Event(), []

    async def work():
        try:
            await never()
        finally:
            stopped.set()

    def answer():
        if not stopped.wait(30):
            waited_out.append(True)
        return "y"

    with typing_in(answer) as prompts:
        result = pal.run(pal.Phalanx([asking(), member("worker", gate=work)], timeout=0.5), "Go")
    assert (result.stop_reason, len(prompts), waited_out) == ("Timeout", 1, [])
