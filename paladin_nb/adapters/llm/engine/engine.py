"""Starts llama.cpp's servers, one for each file of weights, and shares them in this process."""

import atexit
import json
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from paladin_nb.adapters.llm.chat import ChatCompletionsLlm
from paladin_nb.adapters.llm.client import load_sdk
from paladin_nb.adapters.llm.engine.process import Child, memory_limit, thread_count
from paladin_nb.adapters.llm.engine.weights import Weights, weights_for
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.secrets import guard
from paladin_nb.core.context import clock_stopped, notify, report_progress
from paladin_nb.core.errors import LlmError, ModelUnavailable

# An idle engine stays beside a new one only while their weights are this small a share of memory.
_SHARE_OF_MEMORY = 0.1
# The slots share one context, so they cost no memory of their own.
_SLOTS = 4
_CONTEXTS = (8192, 4096, 3072)
# Each byte of context is cleared at start-up, and a CPU takes minutes to read thousands of tokens.
_MOST_CONTEXT_BYTES = 1.3e9
# By default idle threads spin for milliseconds, which starves the others when cores are shared.
_SHORT_SPIN = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0"}


class Engine:
    """Starts a server at once. `users` counts the requests that are using it or waiting to."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.users = weights, 0
        self.context = context_for(weights, memory_limit())
        self._slots, self._tokens = Limiter(_SLOTS), Limiter(self.context)
        self.examples_slot = Limiter(1)
        self.address, self.template, self.is_primed = "", "", False
        self._key = guard(secrets.token_urlsafe(32))
        self._settings = {
            "weights": weights.path,
            "key": self._key,
            "context": self.context,
            "slots": _SLOTS,
            "threads": thread_count(),
            "prefixes": weights.folder,
        }
        self.child = self._server(cpu_only=False)

    def _server(self, *, cpu_only: bool) -> Child:
        script = str(Path(__file__).with_name("server.py"))
        return Child([script], self._settings | {"cpu_only": cpu_only}, _SHORT_SPIN)

    async def _heard(self) -> dict[str, Any]:
        """All that the server says until it has an address or ends."""
        heard: dict[str, Any] = {}
        while "address" not in heard and (message := await self.child.receive()):
            heard |= message
        return heard

    async def started(self) -> None:
        """Waits until the server answers. Raises `ModelUnavailable` if it ends instead."""
        heard = await self._heard()
        if "address" not in heard and not heard.get("on_cpu"):
            cause, self.child = self.child.last_words(), self._server(cpu_only=True)
            if "address" in (heard := await self._heard()):
                failure = f"{self.weights.name} could not start on the GPU ({cause})"
                notify(f"{failure}, so it runs on the CPU, which is slower.", warning=True)
        if "address" not in heard:
            raise ModelUnavailable(
                f"The engine could not load {self.weights.name} ({self.child.last_words()}). "
                "Check that memory is free, or name another model."
            )
        self.address = heard["address"]
        self.template = (await self.call("/props")).get("chat_template", "")

    @asynccontextmanager
    async def hold(self, tokens: int) -> AsyncIterator[None]:
        """A slot, and so much of the context that the slots share."""
        async with self._slots.hold(), self._tokens.hold(tokens):
            yield

    def chat(self) -> ChatCompletionsLlm:
        return ChatCompletionsLlm(self._endpoint("/v1"))

    async def call(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """One of the server's own endpoints. A refusal comes back under the key "error"."""
        sdk, endpoint = await load_sdk("openai"), self._endpoint("")
        content = None if body is None else json.dumps(body).encode()
        try:
            async with sdk.connect(endpoint) as client:
                response = await sdk.send(client, endpoint, path, content)
                return dict(json.loads(await response.aread()))
        except sdk.status_error as error:
            return {"error": error.message}
        except sdk.network_errors:
            raise self.died() from None

    def _endpoint(self, path: str) -> Endpoint:
        return Endpoint("local", self.weights.name, self.address + path, self._key)

    def died(self) -> LlmError:
        return LlmError.because(
            f"The engine of {self.weights.name} ended ({self.child.last_words()}), perhaps for "
            "lack of memory",
            "It starts again on the next try.",
            is_retryable=True,
        )


def context_for(weights: Weights, memory: int) -> int:
    """The tokens of context that leave at least half of `memory` to the user's own work."""
    room = min(memory / 2 - weights.size, _MOST_CONTEXT_BYTES)
    fitting = (tokens for tokens in _CONTEXTS if tokens * weights.bytes_per_token <= room)
    return min(next(fitting, _CONTEXTS[-1]), weights.context)


class Engines:
    """The engines that are running, by the path of their weights. Use it on one loop at a time."""

    def __init__(self) -> None:
        self._weights: dict[str, Weights] = {}
        self.running: dict[str, Engine] = {}
        self._one_at_a_time = Limiter(1)

    @asynccontextmanager
    async def using(self, model: str) -> AsyncIterator[Engine]:
        """The model's engine, which is started if need be."""
        if not (engine := self._running(model)):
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
            if not engine.users and total > _SHARE_OF_MEMORY * memory_limit():
                self.running.pop(path).child.kill()


def _key(model: str) -> str:
    """A relative path names another file after a change of folder."""
    return model and str(Path(model).absolute())


engines = Engines()
atexit.register(engines.stop)
