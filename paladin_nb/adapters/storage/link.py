"""Calls a store's blocking driver from any event loop, within a time limit."""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from typing import Generic, TypeVar

from paladin_nb.adapters.storage.address import Address
from paladin_nb.core.errors import ConfigurationError

Driver = TypeVar("Driver")
T = TypeVar("T")

_deadline: ContextVar[float] = ContextVar("paladin_store_deadline")


def check_deadline() -> None:
    """Raises in a call whose caller has been told that it failed, so that it writes nothing."""
    if time.monotonic() > _deadline.get():
        raise TimeoutError


class Link(Generic[Driver]):
    """The way to one store. `load` makes its driver, and `failure` the error for a message."""

    def __init__(
        self,
        address: Address,
        purpose: str,
        load: Callable[[], Driver],
        failure: Callable[[str], Exception],
    ) -> None:
        self._address, self._purpose, self._load, self._failure = address, purpose, load, failure
        # By process, because a forked one must not speak on its parent's connections.
        self._drivers: dict[int, Driver] = {}

    def __str__(self) -> str:
        return f"{self._purpose} at {self._address}"

    async def call(self, work: Callable[[Driver], T]) -> T:
        """Does `work` on a thread. Cancelling the caller lets a write run to its end."""
        try:
            # Importing a driver can be slow, and that is no fault of the store's.
            if os.getpid() not in self._drivers:
                self._drivers[os.getpid()] = await _on_thread(self._load, self._address.timeout)
            driver = self._drivers[os.getpid()]
            async with asyncio.timeout(self._address.timeout):
                return await _on_thread(lambda: work(driver), self._address.timeout)
        except ConfigurationError:
            raise
        except Exception as error:
            message = self._explain(error)
        # Raised out here so that it holds no link to the driver's error, which may hold a password.
        raise self._failure(message)

    def _explain(self, error: Exception) -> str:
        cause = getattr(error, "orig", None) or error
        reason = self._address.conceal(str(cause)).strip().partition("\n")[0].rstrip(".")
        if isinstance(error, TimeoutError):
            reason = f"no answer in {self._address.timeout:g} s (?timeout=SECONDS waits longer)"
        advice = (
            "Check that its folder exists, and that it is a SQLite file that you may write"
            if self._address.kind == "sqlite"
            else "Check the URL, and that the server is running"
        )
        return f"The {self} failed: {reason or type(cause).__name__}. {advice}."


def _on_thread(work: Callable[[], T], seconds: float) -> asyncio.Future[T]:
    # Not an executor's thread: one that a dead server holds would keep the process from exiting.
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    deadline = time.monotonic() + seconds

    def run() -> None:
        _deadline.set(deadline)
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(
        target=copy_context().run, args=[run], name="paladin-store", daemon=True
    ).start()
    return asyncio.wrap_future(future)
