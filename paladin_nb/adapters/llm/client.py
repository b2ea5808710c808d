"""Streams one request through its provider's SDK, whatever the wire format."""

import asyncio
import importlib
import json
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from types import ModuleType
from typing import Any, Protocol

from pydantic_core import PydanticSerializationError, from_json, to_json

from paladin_nb.adapters.llm.errors import (
    Reported,
    cut_off,
    diagnose,
    from_network,
    malformed,
    not_a_stream,
)
from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.core.errors import LlmError
from paladin_nb.core.llm import Delta, LlmEvent

# httpx2 goes over all of a client's connections at each request, so a client is given few.
_REQUESTS_PER_CLIENT = 8
_sdks: dict[str, ModuleType] = {}
# For each event loop and endpoint, its clients with the requests that each has under way.
_clients: defaultdict[tuple[object, Endpoint], dict[Any, int]] = defaultdict(dict)
# How long a server may take to end its response after the last event, to keep its connection.
_DRAIN_SECONDS = 1.0
# A connection that timed out while this process worked so long may have been starved by it.
_BUSY_SECONDS = 0.4
# What a reader raises on an event of the wrong shape.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Reader(Protocol):
    """Gathers the events of one wire format into a reply."""

    finished: bool  # The server has said why the reply ended.
    ended: bool  # No more events will come.

    @property
    def text(self) -> str: ...

    def read(self, event: Any) -> list[Delta]: ...

    def conclude(self) -> list[LlmEvent]:
        """Any deltas that were held back, and then the reply."""


async def exchange(
    sdk_name: str, endpoint: Endpoint, path: str, body: Mapping[str, Any], reader: Reader
) -> AsyncGenerator[LlmEvent, None]:
    """Posts `body` and yields what `reader` makes of the answer. Raises only our own errors."""
    sdk = await load_sdk(sdk_name)
    failure: LlmError | None = None
    cpu_before = time.process_time()
    try:
        with sdk_client(sdk, endpoint) as client:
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
    except sdk.STATUS_ERROR as error:
        answer = error.response
        failure = diagnose(endpoint, body, answer.status_code, answer.text, answer.headers)
    except Reported as error:
        failure = diagnose(endpoint, body, error.status, error.text, {})
    except sdk.NETWORK_ERRORS as error:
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
        error.partial_text = reader.text
        raise


def _read_lines(endpoint: Endpoint, lines: list[bytes], reader: Reader) -> list[Delta]:
    deltas: list[Delta] = []
    for line in filter(None, lines):
        if not line.startswith(b"data:") or not (data := line[5:].strip()):
            continue
        if data == b"[DONE]":
            reader.ended = True
            break
        try:
            deltas += reader.read(from_json(data, cache_strings="keys"))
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
