import asyncio

from paladin_nb.core.clock import clock_stopped, time_limit


async def wait_stopped(seconds):
    async with time_limit(60):
        with clock_stopped():
            await asyncio.sleep(seconds)


async def test_a_wait_inside_a_limit_does_not_count():
    async with time_limit(0.3) as clock:
        await wait_stopped(0.5)
    assert not clock.expired


async def test_the_clock_goes_on_after_a_wait():
    async with time_limit(0.05) as clock:
        await wait_stopped(0.1)
        await asyncio.Event().wait()
    assert clock.expired


async def test_one_member_s_wait_does_not_stop_the_clock_of_a_team_at_work():
    async def work():
        async with time_limit(60):
            await asyncio.Event().wait()

    async with time_limit(0.05) as clock:
        await asyncio.gather(wait_stopped(60), work())
    assert clock.expired
