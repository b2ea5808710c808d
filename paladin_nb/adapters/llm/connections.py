"""SDK clients, shared by every adapter on an event loop so that connections are reused."""

import asyncio
import importlib
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from paladin_nb.adapters.llm.endpoint import Endpoint

IDLE_SECONDS = 30.0

_sdks: dict[str, ModuleType] = {}
_pools: dict[asyncio.AbstractEventLoop, "Pool"] = {}


async def load_sdk(name: str) -> ModuleType:
    """One of our `sdk_*` modules. Its slow import runs in a thread, so interrupts stay quick."""
    if name not in _sdks:
        _sdks[name] = await asyncio.to_thread(importlib.import_module, f"{__package__}.sdk_{name}")
    return _sdks[name]


@dataclass(slots=True)
class _Slot:
    client: Any
    requests: int = 0
    last_used: float = 0.0


class Pool:
    """The clients of one event loop. They close when left idle, and when the loop shuts down."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._slots: dict[tuple[str, str, str | None], list[_Slot]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._sweeping: asyncio.Task[None] | None = None
        self.lifetime = self._live()

    async def _live(self) -> AsyncGenerator[None, None]:
        # A loop closes its suspended generators as it shuts down, and offers no other hook.
        try:
            yield
        finally:
            _pools.pop(self._loop, None)
            await self.close_idle()

    @contextmanager
    def client(self, sdk: ModuleType, endpoint: Endpoint) -> Iterator[Any]:
        """A client with room for one more request."""
        key = (endpoint.provider, endpoint.base_url, endpoint.api_key)
        slots = self._slots.setdefault(key, [])
        slot = next((each for each in slots if each.client.has_room(each.requests)), None)
        if slot is None:
            slots.append(slot := _Slot(sdk.connect(endpoint)))
        slot.requests += 1
        try:
            yield slot.client
        finally:
            slot.requests -= 1
            slot.last_used = self._loop.time()
            self._plan_sweep()

    async def close_idle(self, seconds: float = 0.0) -> None:
        """Closes the clients that have had no request for `seconds`."""
        limit = self._loop.time() - seconds
        idle: list[_Slot] = []
        for slots in self._slots.values():
            kept = [slot for slot in slots if slot.requests or slot.last_used > limit]
            idle += [slot for slot in slots if slot not in kept]
            slots[:] = kept
        self._slots = {key: slots for key, slots in self._slots.items() if slots}
        for slot in idle:
            await slot.client.close()

    def _plan_sweep(self) -> None:
        if self._timer is None and not self._loop.is_closed():
            self._timer = self._loop.call_later(IDLE_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._timer = None
        if self._slots:
            self._sweeping = self._loop.create_task(self.close_idle(IDLE_SECONDS))
            self._plan_sweep()


async def current_pool() -> Pool:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        _pools[loop] = Pool()
        await anext(_pools[loop].lifetime)
    return _pools[loop]
