import asyncio

import pytest

import paladin_nb as pal
from tests.support.llm import agent, limiter, said


@pytest.mark.parametrize(("tokens", "at_once"), [(10, 3), (50, 2), (500, 1)])
async def test_limiters_admit_as_many_as_their_places_allow(tokens, at_once):
    slots, context, inside, counts = limiter(3), limiter(100), set(), []

    async def use(number):
        async with slots.hold(), context.hold(tokens):
            inside.add(number)
            await asyncio.sleep(0.01)
            counts.append(len(inside))
            inside.remove(number)

    await asyncio.gather(*map(use, range(7)))
    assert max(counts) == at_once


async def test_waiting_for_a_slot_stops_the_clock_and_a_cancelled_wait_takes_none():
    slots = limiter(1)

    class Queued:
        model_id = "queued"

        async def stream(self, request):
            async with slots.hold():
                yield pal.Reply(said("done"))

    def start():
        service = pal.PaladinExecutionService(Queued())
        return asyncio.create_task(service.execute(agent(None, timeout=0.5), "Go."))

    async with slots.hold():
        cancelled, patient = start(), start()
        await asyncio.sleep(0.7)
        cancelled.cancel()
    assert (await patient).output == "done"
