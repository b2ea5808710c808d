"""Streams one request through its provider's SDK, whatever the wire format."""

from __future__ import annotations

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from paladin_nb.adapters.llm.errors import (
    KeyRefused,
    Reported,
    cut_off,
    diagnose,
    from_network,
    malformed,
    not_a_stream,
)
from paladin_nb.adapters.llm.providers import Endpoint, forget_typed_key
from paladin_nb.adapters.llm.retry import Extra, negotiate
from paladin_nb.adapters.llm.wire import Body, Reader
from paladin_nb.core.errors import LlmError
from paladin_nb.core.llm import Delta, LlmEvent, LlmRequest

if TYPE_CHECKING:
    from paladin_nb.adapters.llm.sdks import Sdk

IDLE_SECONDS = 30.0
# httpx2 goes over all of a client's connections at each request, so a client is given few.
_REQUESTS_PER_CLIENT = 8
# How long a server may take to end its response after the last event, to keep its connection.
_DRAIN_SECONDS = 1.0
# A connection that timed out while this process worked so long may have been starved by it.
_BUSY_SECONDS = 0.4
# What a reader raises on an event of the wrong shape.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)

_sdks: dict[str, Sdk] = {}
_clients: list[_Client] = []


class ServedLlm(ABC):
    """The `LlmPort` of one wire format. It makes one attempt, and raises only our own errors.

    It is cheap to make, since connections belong to the event loop.
    """

    _sdk: str
    _path: str
    # The parts of a `_body` that are withdrawn if the model rejects them.
    _extras: Sequence[Extra]

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.model_id = endpoint, endpoint.name

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        def send(body: Body) -> AsyncGenerator[LlmEvent, None]:
            return _exchange(self._sdk, self.endpoint, self._path, body, self._reader(request))

        chosen = self._chosen(request)
        return negotiate(self.endpoint, request, self._extras, self._body, chosen, send)

    @abstractmethod
    def _body(self, request: LlmRequest) -> Body: ...

    @abstractmethod
    def _chosen(self, request: LlmRequest) -> Body:
        """The agent's options under this API's names, to be laid over the `_body`."""

    @abstractmethod
    def _reader(self, request: LlmRequest) -> Reader: ...


async def _exchange(
    sdk_name: str, endpoint: Endpoint, path: str, body: Body, reader: Reader
) -> AsyncGenerator[LlmEvent, None]:
    """Posts `body` and yields what `reader` makes of the answer."""
    sdk = await load_sdk(sdk_name)
    failure: LlmError | None = None
    cpu_before = time.process_time()
    try:
        async with _client(sdk, endpoint) as client:
            response = await sdk.send(client, endpoint, path, _encoded(body))
            async with aclosing(response), aclosing(response.aiter_bytes()) as chunks:
                await _require_stream(endpoint, response, chunks)
                rest = b""
                async for chunk in chunks:
                    # Not `aiter_lines`, which also ends a line at a U+2028 in a model's text.
                    *lines, rest = (rest + chunk).split(b"\n")
                    for delta in _read_lines(endpoint, lines, reader):
                        yield delta
                    if reader.ended:
                        await _drain(response, chunks)
                        break
                else:
                    if rest.rstrip().endswith(b"[DONE]"):
                        _read_lines(endpoint, [rest], reader)
    except sdk.status_error as error:
        answer = error.response
        failure = diagnose(endpoint, body, answer.status_code, answer.text, answer.headers)
    except Reported as error:
        failure = diagnose(endpoint, body, error.status, error.text, {})
    except sdk.network_errors as error:
        busy = time.process_time() - cpu_before > _BUSY_SECONDS
        failure = None if reader.finished else from_network(endpoint, error, busy)
    except LlmError as error:
        failure = error
    # Raised out here so that no SDK error, which may quote a key, is chained to ours.
    for event in _outcome(endpoint, reader, failure):
        yield event


def _outcome(endpoint: Endpoint, reader: Reader, failure: LlmError | None) -> list[LlmEvent]:
    try:
        if failure or not reader.finished:
            raise failure or cut_off(endpoint.name)
        return reader.conclude()
    except LlmError as error:
        if isinstance(error, KeyRefused):
            forget_typed_key(endpoint)
        error.partial_text = reader.text
        raise


def _read_lines(endpoint: Endpoint, lines: list[bytes], reader: Reader) -> list[Delta]:
    deltas: list[Delta] = []
    for line in filter(None, lines):
        field, _, data = line.partition(b":")
        data = data.strip()
        reader.is_failing |= field == b"error" or (field, data) == (b"event", b"error")
        if field not in (b"data", b"error") or not data:
            continue
        if data == b"[DONE]" and not reader.is_failing:
            reader.done()
            break
        try:
            event = from_json(data, cache_strings="keys")
            if reader.is_failing:
                raise Reported(event.get("error") or event)
            deltas += reader.read(event)
        except _MALFORMED:
            raise malformed(endpoint, data) from None
    return deltas


async def _require_stream(endpoint: Endpoint, response: Any, chunks: AsyncIterator[bytes]) -> None:
    kind = response.headers.get("content-type", "")
    if "html" in kind or kind.startswith("application/json"):
        start = (await anext(chunks, b"")).decode(errors="replace")
        with suppress(*_MALFORMED):
            raise Reported(json.loads(start)["error"])
        raise not_a_stream(endpoint, start)


async def _drain(response: Any, chunks: AsyncIterator[bytes]) -> None:
    """Reads to the end, which leaves the connection open for the next request."""
    if response.headers.get("server") == "llama.cpp":
        return  # It offers to keep the connection, and then drops it.
    with suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in chunks:
                pass


def _encoded(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:  # A lone surrogate, as in an undecodable file name.
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


async def load_sdk(name: str) -> Sdk:
    """Its slow import runs in a thread, so that interrupts stay quick."""

    def load() -> Sdk:
        from paladin_nb.adapters.llm.sdks import Sdk

        return Sdk(name)

    if name not in _sdks:
        _sdks[name] = await asyncio.to_thread(load)
    return _sdks[name]


class _Client:
    """An SDK's client for one endpoint and event loop. It closes when idle, or with its loop."""

    def __init__(self, sdk: Sdk, endpoint: Endpoint) -> None:
        self._loop = asyncio.get_running_loop()
        self.key: object = self._loop, endpoint
        self.client = sdk.connect(endpoint)
        self.requests, self.was_used, self.has_worked = 0, False, False
        self.lifetime = self._live()
        self._loop.call_later(IDLE_SECONDS, self._close_if_idle)
        _clients.append(self)

    async def _live(self) -> AsyncGenerator[None, None]:
        # A loop closes its suspended generators as it shuts down, and offers no other hook.
        try:
            yield
        finally:
            with suppress(ValueError):
                _clients.remove(self)
            await self.client.close()

    def _close_if_idle(self) -> None:
        if self.requests or self.was_used:
            self.was_used = False
            self._loop.call_later(IDLE_SECONDS, self._close_if_idle)
        else:
            _clients.remove(self)
            self._closing = asyncio.ensure_future(self.lifetime.aclose())


@asynccontextmanager
async def _client(sdk: Sdk, endpoint: Endpoint) -> AsyncIterator[Any]:
    """A client with room for one more request."""
    key = asyncio.get_running_loop(), endpoint
    free = (each for each in _clients if each.requests < _REQUESTS_PER_CLIENT and each.key == key)
    if (chosen := next(free, None)) is None:
        await anext((chosen := _Client(sdk, endpoint)).lifetime)
    chosen.requests += 1
    try:
        yield chosen.client
        chosen.has_worked = True
    except sdk.network_errors:
        if not chosen.has_worked:  # The user may now mend a proxy or certificate variable.
            chosen.key = None
        raise
    finally:
        chosen.requests, chosen.was_used = chosen.requests - 1, True
