"""Blocking work that may never end, awaited from an event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


def on_own_thread(work: Callable[[], T], name: str) -> asyncio.Future[T]:
    """Starts `work` in a copy of this context. Cancelling the future abandons it, still running."""
    # Not a pool's thread: work that hangs would hold it for good, and block the process's exit.
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def finish() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[finish], name=name, daemon=True).start()
    return asyncio.wrap_future(future)
