"""The one private event loop, on a background thread, that does all I/O."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import wait
from typing import Any, TypeVar

from paladin_nb.core.errors import ConfigurationError

T = TypeVar("T")

# Waits are cut into slices, because on Windows an interrupt cannot break into one.
POLL_SECONDS = 0.05
_NAME = "paladin-io"

_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def io_loop() -> asyncio.AbstractEventLoop:
    """The loop, started on first use. A forked process gets its own."""
    with _lock:
        if os.getpid() not in _loops:
            _loops[os.getpid()] = start_loop(_NAME)
        return _loops[os.getpid()]


def start_loop(name: str) -> asyncio.AbstractEventLoop:
    """A new loop, which runs on a thread of this name until the process ends."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    return loop


def on_io_thread() -> bool:
    return threading.current_thread().name == _NAME


def would_deadlock() -> ConfigurationError:
    """For a blocking call that would wait for the very loop that it is blocking."""
    return ConfigurationError(
        "An async tool cannot make a blocking call. Use `await pal.arun(...)` or pal.astream."
    )


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on the loop and blocks until it ends. An interrupt cancels it."""
    if on_io_thread():
        work.close()
        raise would_deadlock()
    future = asyncio.run_coroutine_threadsafe(work, io_loop())
    try:
        while not wait([future], POLL_SECONDS).done:
            pass
        return future.result()
    finally:
        future.cancel()
