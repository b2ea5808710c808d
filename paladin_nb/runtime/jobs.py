"""A function that the I/O loop has the caller's thread run, and can interrupt there."""

import asyncio
import contextvars
import ctypes
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, TypeVar

from paladin_nb.core.clock import clock_stopped

T = TypeVar("T")

# A signal also breaks a sleep or a socket read. This one is ignored by default, so one that
# arrives late does no harm. Windows has none, and interrupts between bytecodes only.
_SIGNAL = getattr(signal, "SIGURG", None)
_REPEAT_SECONDS = 0.1
# Most jobs are over by then, which spares stopping the clock and a message between the threads.
_GRACE_SECONDS = 0.005


class Stopped(BaseException):
    """Raised inside a job that is no longer wanted. `except Exception` does not catch it."""


class Job(Generic[T]):
    """Made and awaited on the I/O loop. `run` is called on the caller's thread."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._function, self._context = function, contextvars.copy_context()
        self._loop = asyncio.get_running_loop()
        self._waiting = ExitStack()
        self._outcome: asyncio.Future[T] = self._loop.create_future()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._unwanted = self._is_overdue = False
        self._made, self._started = time.monotonic(), math.inf

    async def outcome(self) -> T:
        """The run's clock stands still while the job waits for its turn."""
        with self._waiting:
            timer = self._loop.call_later(_GRACE_SECONDS, self._stop_clock)
            try:
                return await self._outcome
            except asyncio.CancelledError:
                self._interrupt()
                raise
            finally:
                timer.cancel()

    def _stop_clock(self) -> None:
        """Gives back the wait so far, which is long if native code kept this loop from running."""
        with self._lock:
            waited = min(self._started, time.monotonic()) - self._made
            self._waiting.enter_context(clock_stopped(waited))
            self._is_overdue = self._started == math.inf
            if not self._is_overdue:
                self._waiting.close()

    def run(self) -> None:
        """Runs the function. A `KeyboardInterrupt` goes to the caller, who then cancels the run."""
        try:
            with self._interruptible():
                if self._is_overdue:
                    self._loop.call_soon_threadsafe(self._waiting.close)
                value = self._context.run(self._function)
        except Stopped:
            if not self._unwanted:  # It is meant for the job that this one's run is inside.
                raise
        except Exception as error:
            self._loop.call_soon_threadsafe(self._settle, self._outcome.set_exception, error)
        else:
            self._loop.call_soon_threadsafe(self._settle, self._outcome.set_result, value)

    def _settle(self, setter: Callable[[Any], None], value: Any) -> None:
        if not self._outcome.done():
            setter(value)

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        thread = threading.current_thread()
        with handling(_SIGNAL, self._on_signal):
            try:
                with self._lock:
                    if self._unwanted:
                        raise Stopped
                    self._thread, self._started = thread, time.monotonic()
                yield
            finally:
                with self._lock:
                    self._thread = None

    def _on_signal(self) -> None:
        if self._unwanted and self._thread:
            raise Stopped

    def _interrupt(self) -> None:
        with self._lock:
            self._unwanted = True
            if self._thread is None or self._thread.ident is None:
                return
            if _SIGNAL and self._thread is threading.main_thread():
                signal.pthread_kill(self._thread.ident, _SIGNAL)
            else:
                thread_id = ctypes.c_ulong(self._thread.ident)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(Stopped))
        # Again until it ends, since a bare `except` may swallow one.
        self._loop.call_later(_REPEAT_SECONDS, self._interrupt)


@contextmanager
def handling(number: int | None, react: Callable[[], None]) -> Iterator[None]:
    """Calls `react` after a signal's present handler. Does nothing off the main thread."""
    if number is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.getsignal(number)

    def handle(*details: Any) -> None:
        if callable(previous):
            previous(*details)
        react()

    signal.signal(number, handle)
    try:
        yield
    finally:
        signal.signal(number, previous or signal.SIG_DFL)
