"""Calls a store's blocking driver from any event loop, within a time limit."""

import asyncio
import os
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Generic, TypeVar

from paladin_nb.adapters.storage.address import Address
from paladin_nb.adapters.threads import on_own_thread
from paladin_nb.core.errors import ConfigurationError

Driver = TypeVar("Driver")
T = TypeVar("T")

_THREAD = "paladin-store"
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
                self._drivers[os.getpid()] = await on_own_thread(self._load, _THREAD)
            deadline = time.monotonic() + self._address.timeout
            async with asyncio.timeout(self._address.timeout):
                return await on_own_thread(lambda: self._do(work, deadline), _THREAD)
        except ConfigurationError:
            raise
        except Exception as error:
            message = self._explain(error)
        # Raised out here so that it holds no link to the driver's error, which may hold a password.
        raise self._failure(message)

    def _do(self, work: Callable[[Driver], T], deadline: float) -> T:
        _deadline.set(deadline)
        return work(self._drivers[os.getpid()])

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
