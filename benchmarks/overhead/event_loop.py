"""One event loop for all of a process's runs, so that an async client keeps its connections."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

_runner = asyncio.Runner()
wait = _runner.run


def joined(pieces: AsyncIterator[str]) -> str:
    async def join() -> str:
        return "".join([piece async for piece in pieces])

    return wait(join())


def at_once(runs: list[Callable[[], Awaitable[str]]]) -> Callable[[], list[str]]:
    async def gather() -> list[str]:
        return await asyncio.gather(*(run() for run in runs))

    return lambda: wait(gather())
