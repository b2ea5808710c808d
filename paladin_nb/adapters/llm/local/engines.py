"""The engines of this process: one for each file of weights, started on first use."""

import atexit
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from paladin_nb.adapters.llm.connections import load_sdk
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.llm.local import machine
from paladin_nb.adapters.llm.local.cache import Weights
from paladin_nb.adapters.llm.local.choice import weights_for
from paladin_nb.adapters.llm.local.engine import Engine
from paladin_nb.core.context import clock_stopped, report_progress

# An idle engine stays beside a new one only while their weights are this small a share of memory.
_SHARE_OF_MEMORY = 0.1


class Engines:
    """Use it on one event loop at a time."""

    def __init__(self) -> None:
        self._weights: dict[str, Weights] = {}
        self.running: dict[str, Engine] = {}
        self._one_at_a_time = Limiter(1)

    @asynccontextmanager
    async def using(self, model: str) -> AsyncIterator[Engine]:
        engine = self._running(model)
        if not engine:
            async with self._one_at_a_time.hold():
                with clock_stopped():
                    engine = self._running(model) or await self._start(model)
        engine.users += 1
        try:
            yield engine
        finally:
            engine.users -= 1

    def stop(self) -> None:
        """Ends every engine, and forgets what each name stood for."""
        self._weights.clear()
        while self.running:
            self.running.popitem()[1].child.kill()

    def _running(self, model: str) -> Engine | None:
        weights = self._weights.get(_key(model))
        engine = self.running.get(weights.path) if weights else None
        return engine if engine and engine.child.is_alive else None

    async def _start(self, model: str) -> Engine:
        weights = self._weights[_key(model)] = await weights_for(model)
        if engine := self._running(model):
            return engine
        self._make_room(weights)
        engine = Engine(weights)
        try:
            report_progress(f"Starting {weights.name}")
            await load_sdk("openai")  # Its import takes a second, which the loading hides.
            await engine.started()
        except BaseException:
            engine.child.kill()
            raise
        finally:
            report_progress("")
        self.running[weights.path] = engine
        return engine

    def _make_room(self, weights: Weights) -> None:
        for path, engine in list(self.running.items()):
            total = weights.size + sum(each.weights.size for each in self.running.values())
            if not engine.users and total > _SHARE_OF_MEMORY * machine.memory_limit():
                self.running.pop(path).child.kill()


def _key(model: str) -> str:
    """A relative path names another file after a change of folder."""
    return model and str(Path(model).absolute())


engines = Engines()
atexit.register(engines.stop)
