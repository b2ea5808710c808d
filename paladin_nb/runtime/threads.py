"""The one event loop that does all I/O, and the jobs that it has other threads run for it.

No tool's code runs on that loop, so a tool that blocks cannot hold up another run's I/O.
"""

import asyncio
import contextvars
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from paladin_nb.core.context import clock_stopped, in_steps
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.runtime.interrupts import CLEANUP_SECONDS, REPEAT_SECONDS, Interrupter, Stopped

T = TypeVar("T")

# Waits are cut into slices, because on Windows an interrupt cannot break into one.
POLL_SECONDS = 0.05
# Most jobs are over by then, which spares stopping the clock and a message between the threads.
_GRACE_SECONDS = 0.005
# How long a job that is stopped is waited for, so that its last prints and figures are kept.
_LAST_WORDS_SECONDS = 0.1
_IO_LOOP = "paladin-io"
_TOOL_LOOP = "paladin-async-tools"

_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def io_loop() -> asyncio.AbstractEventLoop:
    """The loop, started on first use. A forked process gets its own."""
    with _lock:
        if os.getpid() not in _loops:
            _loops[os.getpid()] = start_loop(_IO_LOOP)
        return _loops[os.getpid()]


def start_loop(name: str) -> asyncio.AbstractEventLoop:
    """A new loop, which runs on a thread of this name until the process ends."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    return loop


def on_io_thread() -> bool:
    return threading.current_thread().name == _IO_LOOP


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


class _Job(Generic[T]):
    """Made and awaited on the I/O loop."""

    def __init__(self) -> None:
        self._context = contextvars.copy_context()
        self._loop = asyncio.get_running_loop()
        self._interrupter = Interrupter(self._loop)
        self._waiting = ExitStack()
        self._outcome: asyncio.Future[T] = self._loop.create_future()
        self._ended = asyncio.Event()
        self._lock = threading.Lock()
        self._unwanted = self._is_overdue = False
        self._made, self._started = time.monotonic(), math.inf

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    async def outcome(self) -> T:
        """Cancelling this stops the job. The run's clock stands still until the job begins."""
        with self._waiting:
            timer = self._loop.call_later(_GRACE_SECONDS, self._stop_clock)
            try:
                return await self._outcome
            except asyncio.CancelledError:
                with self._lock:
                    self._unwanted = True
                if self._started < math.inf and not self.has_ended:
                    self._stop()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._ended.wait(), _LAST_WORDS_SECONDS)
                raise
            finally:
                timer.cancel()

    def _stop(self) -> None:
        self._interrupter.stop()

    def _stop_clock(self) -> None:
        """Gives back the wait so far, which is long if native code kept this loop from running."""
        with self._lock:
            waited = min(self._started, time.monotonic()) - self._made
            self._waiting.enter_context(clock_stopped(waited))
            self._is_overdue = self._started == math.inf
            if not self._is_overdue:
                self._waiting.close()

    # On the thread that runs it.

    def _begin(self) -> bool:
        """False if the job is no longer wanted, or has begun elsewhere."""
        with self._lock:
            if self._unwanted or self._started < math.inf:
                return False
            self._started = time.monotonic()
        if self._is_overdue:
            self._loop.call_soon_threadsafe(self._waiting.close)
        return True

    def _end(self, setter: Callable[[Any], object] | None = None, value: Any = None) -> None:
        def settle() -> None:
            self._ended.set()
            if setter and not self._outcome.done():
                setter(value)

        self._loop.call_soon_threadsafe(settle)


class Job(_Job[T]):
    """A plain function."""

    def __init__(self, function: Callable[[], T]) -> None:
        super().__init__()
        self._function = function

    def run(self) -> None:
        """Runs the function. An interrupt goes to the caller, who then cancels the run."""
        if not self._begin():
            return
        try:
            value = self._interrupter.call(partial(self._context.run, self._function))
        except Exception as error:
            self._end(self._outcome.set_exception, error)
        except BaseException as error:
            self._end()
            # If this job is still wanted, `Stopped` is for the job that its run is inside.
            if not (self._unwanted and isinstance(error, Stopped)):
                raise
        else:
            self._end(self._outcome.set_result, value)


class AsyncJob(_Job[T]):
    """An async function. An interrupt that lands in it goes to `on_interrupt`."""

    def __init__(
        self, function: Callable[[], Awaitable[T]], on_interrupt: Callable[[BaseException], None]
    ) -> None:
        super().__init__()
        self._function, self._on_interrupt = function, on_interrupt
        self.host: asyncio.AbstractEventLoop | None = None
        self._task: asyncio.Task[None] | None = None

    def offer(self, host: asyncio.AbstractEventLoop) -> None:
        """Of the loops that it is offered to, the first to get to it runs it."""
        if self._started == math.inf:
            self.host = host
            host.call_soon_threadsafe(self._start, host, context=self._context.copy())

    def _start(self, host: asyncio.AbstractEventLoop) -> None:
        host.create_task(self._run())

    async def _run(self) -> None:
        # Not before its first step: the task ahead of it may block the loop.
        if not self._begin():
            return
        self.host, self._task = asyncio.get_running_loop(), asyncio.current_task()
        assert self._task is not None
        self._task.add_done_callback(lambda task: self._end(self._outcome.cancel))
        try:
            # In steps, so that what it runs between two awaits can be interrupted.
            value = await in_steps(self._function(), self._interrupter.call)
            self._end(self._outcome.set_result, value)
        except Exception as error:
            self._end(self._outcome.set_exception, error)
        except (Stopped, asyncio.CancelledError):
            pass
        except BaseException as error:  # Out of a task, it would end the caller's loop.
            self._on_interrupt(error)
            await asyncio.Future()  # The run is cancelled now, and must not go on meanwhile.

    def _stop(self) -> None:
        # Cancelling is the gentler way, and is enough unless the function is blocking its loop.
        # It comes second, so that a function which swallows it is already being watched.
        self._interrupter.stop(after=_LAST_WORDS_SECONDS / 2)
        self._cancel(again_in=CLEANUP_SECONDS)

    def _cancel(self, again_in: float = REPEAT_SECONDS) -> None:
        if self.host and not (self.has_ended or self.host.is_closed()):
            self.host.call_soon_threadsafe(lambda: self._task and self._task.cancel())
            self._loop.call_later(again_in, self._cancel)


class _ToolLoops:
    """Event loops for the async tools of a caller that has none to lend. Use it on the I/O loop.

    There is one, so that what a tool opens in one call works in the next. Another serves only
    while that one is blocked by a tool that has been stopped.
    """

    def __init__(self) -> None:
        self._loops: list[asyncio.AbstractEventLoop] = []
        self._blocked: set[asyncio.AbstractEventLoop] = set()
        self._jobs: set[AsyncJob[Any]] = set()

    async def run(self, job: AsyncJob[T]) -> T:
        self._jobs.add(job)
        job.offer(self._free_loop())
        try:
            return await job.outcome()
        finally:
            self._jobs.remove(job)
            if job.host and not job.has_ended:
                self._blocked.add(job.host)
                job.host.call_soon_threadsafe(self._blocked.discard, job.host)
                for other in self._jobs:
                    other.offer(self._free_loop())

    def _free_loop(self) -> asyncio.AbstractEventLoop:
        for loop in self._loops:
            if loop not in self._blocked:
                return loop
        self._loops.append(start_loop(_TOOL_LOOP))
        return self._loops[-1]


# By process, because a forked one has none of its parent's threads.
_tool_loops: dict[int, _ToolLoops] = {}


async def on_tool_loop(job: AsyncJob[T]) -> T:
    return await _tool_loops.setdefault(os.getpid(), _ToolLoops()).run(job)


def on_tool_thread() -> bool:
    return threading.current_thread().name == _TOOL_LOOP
