"""Processes that write to a store at once."""

import asyncio
import multiprocessing

# Loaded before the start, so that the first writes really meet.
import consul  # noqa: F401
import psycopg  # noqa: F401
import redis  # noqa: F401
import sqlalchemy.dialects.postgresql  # noqa: F401

import paladin_nb as pal
from paladin_nb.adapters.stores import open_garrison, open_registry

ROUNDS = 8


def in_eight_processes(work, url):
    forks = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if forks else "spawn")
    context.set_forkserver_preload(["tests.support.store_writer"])
    start = context.Barrier(8)
    writers = [context.Process(target=work, args=(url, name, start)) for name in "abcdefgh"]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join(240)
    assert [writer.exitcode for writer in writers] == [0] * 8


def write(url, name, start):
    garrison, registry = open_garrison(url, "talk"), open_registry(url)

    async def work():
        for text in (f"{name}{number}" for number in range(ROUNDS)):
            entry = pal.GarrisonEntry(
                message=pal.Message(role="user", content=text), turn_id="shared"
            )
            await asyncio.gather(
                garrison.remember(entry),
                garrison.replace_turn(text, [entry, entry]),
                registry.register(pal.Armament(name=text)),
            )

    start.wait(120)
    asyncio.run(work())


def register_and_take(url, name, start):
    """In each round, all add a tool and try to take one prize. Whoever gets it says so."""
    registry = open_registry(url)
    for number in range(ROUNDS):
        prize = f"prize{number}"
        start.wait(120)
        tools = [f"{name}{number}", *([prize] if name == "a" else [])]
        asyncio.run(registry.register_all(pal.Armament(name=each) for each in tools))
        start.wait(120)
        if asyncio.run(registry.unregister(prize)):
            asyncio.run(registry.register(pal.Armament(name=f"{prize} for {name}")))
