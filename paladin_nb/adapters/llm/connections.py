"""SDK clients, shared by every adapter on an event loop so that connections are reused."""

import asyncio
import importlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from paladin_nb.adapters.llm.endpoint import Endpoint

# httpx2 goes over all of a client's connections at each request, so a client is given few.
_REQUESTS_PER_CLIENT = 8

_sdks: dict[str, ModuleType] = {}
# For each event loop and endpoint, its clients with the requests that each has under way.
_clients: defaultdict[tuple[object, Endpoint], dict[Any, int]] = defaultdict(dict)


async def load_sdk(name: str) -> ModuleType:
    """One of our `sdk_*` modules. Its slow import runs in a thread, so interrupts stay quick."""
    if name not in _sdks:
        _sdks[name] = await asyncio.to_thread(importlib.import_module, f"{__package__}.sdk_{name}")
    return _sdks[name]


@contextmanager
def sdk_client(sdk: ModuleType, endpoint: Endpoint) -> Iterator[Any]:
    """A client with room for one more request."""
    busy = _clients[asyncio.get_running_loop(), endpoint]
    free = (client for client, requests in busy.items() if requests < _REQUESTS_PER_CLIENT)
    client = next(free, None) or sdk.connect(endpoint)
    busy[client] = busy.get(client, 0) + 1
    try:
        yield client
    finally:
        busy[client] -= 1
