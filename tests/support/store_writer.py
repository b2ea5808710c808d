"""One of several processes that write to a store at once."""

import asyncio

# Loaded before the start, so that the first writes really meet.
import psycopg  # noqa: F401
import redis  # noqa: F401
import sqlalchemy.dialects.postgresql  # noqa: F401

from paladin_nb.adapters.stores import open_garrison, open_registry
from paladin_nb.core.armaments import Armament
from paladin_nb.core.memory import GarrisonEntry
from paladin_nb.core.messages import user_message

ROUNDS = 8


def write(url, name, start):
    garrison, registry = open_garrison(url, "talk"), open_registry(url)

    async def work():
        for text in (f"{name}{number}" for number in range(ROUNDS)):
            entry = GarrisonEntry(message=user_message(text), turn_id="shared")
            await asyncio.gather(
                garrison.remember(entry),
                garrison.replace_turn(text, [entry, entry]),
                registry.register(Armament(name=text)),
            )

    start.wait(120)
    asyncio.run(work())
