"""One running llama.cpp server, seen from the kernel."""

import json
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from paladin_nb.adapters.llm.chat import ChatCompletionsLlm
from paladin_nb.adapters.llm.connections import load_sdk
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.llm.local import machine
from paladin_nb.adapters.llm.local.cache import Weights
from paladin_nb.adapters.llm.local.child import Child
from paladin_nb.adapters.secrets import guard
from paladin_nb.core.errors import LlmError, ModelUnavailable

# The slots share one context, so they cost no memory of their own.
SLOTS = 4
_CONTEXTS = (8192, 4096, 2048)
# Each byte of context is cleared at start-up, and a CPU takes minutes to read thousands of tokens.
_MOST_CONTEXT_BYTES = 1.3e9
# By default idle threads spin for milliseconds, which starves the others when cores are shared.
_SHORT_SPIN = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0"}


def context_for(weights: Weights, memory: int) -> int:
    """The tokens of context that leave at least half of `memory` to the user's own work."""
    room = min(memory / 2 - weights.size, _MOST_CONTEXT_BYTES)
    fitting = (tokens for tokens in _CONTEXTS if tokens * weights.bytes_per_token <= room)
    return min(next(fitting, _CONTEXTS[-1]), weights.context)


class Engine:
    """Starts a server at once. `users` counts the requests that are using it or waiting to."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.users = weights, 0
        self.context = context_for(weights, machine.memory_limit())
        self._slots, self._tokens = Limiter(SLOTS), Limiter(self.context)
        self.examples_slot = Limiter(1)
        self.address, self.calls_tools, self.is_primed = "", False, False
        self._key = guard(secrets.token_urlsafe(32))
        settings = {
            "weights": weights.path,
            "key": self._key,
            "context": self.context,
            "slots": SLOTS,
            "threads": machine.thread_count(),
            "prefixes": weights.folder,
        }
        self.child = Child([str(Path(__file__).with_name("server.py"))], settings, _SHORT_SPIN)

    async def started(self) -> None:
        """Waits until the server answers. Raises `ModelUnavailable` if it ends instead."""
        if not (message := await self.child.receive()):
            raise ModelUnavailable(
                f"The engine could not load {self.weights.name} ({self.child.last_words()}). "
                "Check that memory is free, or name another model."
            )
        self.address = message["address"]
        template = (await self.call("/props")).get("chat_template_caps", {})
        self.calls_tools = bool(template.get("supports_tools"))

    @asynccontextmanager
    async def hold(self, tokens: int) -> AsyncIterator[None]:
        """A slot, and so much of the context that the slots share."""
        async with self._slots.hold(), self._tokens.hold(tokens):
            yield

    def chat(self, options: Mapping[str, Any]) -> ChatCompletionsLlm:
        """A client that lays `options` over each request."""
        return ChatCompletionsLlm(
            self.weights.name,
            base_url=f"{self.address}/v1",
            api_key=self._key,
            provider="local",
            extra_body=options,
        )

    async def call(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """One of the server's own endpoints. A refusal comes back under the key "error"."""
        sdk = await load_sdk("openai")
        endpoint = Endpoint("local", self.weights.name, self.address, self._key)
        content = None if body is None else json.dumps(body).encode()
        try:
            async with sdk.connect(endpoint) as client:
                response = await sdk.send(client, endpoint, path, content)
                return dict(json.loads(await response.aread()))
        except sdk.STATUS_ERROR as error:
            return {"error": error.message}
        except sdk.NETWORK_ERRORS:
            raise self.died() from None

    def died(self) -> LlmError:
        return LlmError.because(
            f"The engine of {self.weights.name} ended ({self.child.last_words()}), perhaps for "
            "lack of memory",
            "It starts again on the next try.",
            is_retryable=True,
        )
