"""One of several processes that write to a store at once."""

import asyncio

# Loaded before the start, so that the first writes really meet.
import psycopg  # noqa: F401
import redis  # noqa: F401
import sqlalchemy.dialects.postgresql  # noqa: F401

import paladin_nb as pal
from paladin_nb.adapters.stores import open_garrison, open_registry

ROUNDS = 8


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
