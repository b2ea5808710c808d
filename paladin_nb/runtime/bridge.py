"""The bridge between a run on the I/O loop and the thread that waits for it.

Events and jobs cross in one queue, so the waiting thread draws and runs tools in the run's order.
The run never uses the caller's event loop for I/O, so `run` needs no `nest_asyncio`.
"""

from __future__ import annotations

import asyncio
import signal
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from contextlib import aclosing, nullcontext
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from paladin_nb.adapters.arsenal.capture import working_for
from paladin_nb.adapters.console import masking_streams
from paladin_nb.adapters.secrets import mask, mask_error
from paladin_nb.core.context import RunOptions, current, entering, on_own_thread
from paladin_nb.core.errors import ArsenalError, PaladinError
from paladin_nb.core.events import Event, Printed, RunEnded
from paladin_nb.core.trace import Trace
from paladin_nb.runtime.frontend import View
from paladin_nb.runtime.interrupts import Interrupted, interruptible
from paladin_nb.runtime.threads import (
    POLL_SECONDS,
    AsyncJob,
    Job,
    io_loop,
    on_io_thread,
    on_tool_loop,
    on_tool_thread,
    would_deadlock,
)

T = TypeVar("T")
R = TypeVar("R")

# How long a cancelled run may take to store its turn and close its connections.
_UNWIND_SECONDS = 2.0


class _Asking(Job[T]):
    """A question on the screen stays until it is answered, even if no one waits for that any more.

    JupyterLab runs no other cell while it thinks that a prompt is open.
    """

    def _stop(self) -> None:
        pass


class Bridge(Generic[T]):
    """Carries one piece of `work`. `wait` for it, or iterate its `events` and then read `result`.

    A run that starts inside a tool shares the view of the outermost run.
    """

    def __init__(
        self,
        work: Callable[[], Coroutine[Any, Any, T]],
        open_view: Callable[[], View],
        *,
        options: RunOptions | None = None,
        streaming: bool = False,
    ) -> None:
        self.trace = Trace()
        # Held from a question to its answer, so that the tool it allows is queued before the next.
        self.asking = asyncio.Lock()
        self._work, self._streaming = work, streaming
        self._options = options or current().options
        self.trace.scope = id(self._options.variables)
        self._outer: Bridge[Any] | None = current().bridge
        self._root: Bridge[Any] = self._outer._root if self._outer else self
        self._view: View = self._outer._view if self._outer else open_view()
        self._thread = threading.current_thread()
        self._drawing: threading.RLock = self._root.trace.lock
        self._is_held_by_job = False
        self._queue: deque[Event | Job[Any]] = deque()
        self._unread: list[Event] = []
        self._wake: Callable[[], object] = lambda: None
        self._task: asyncio.Task[T] | None = None
        self._ended = threading.Event()
        self._on_our_loop = on_io_thread() or on_tool_thread()
        self._callers_loop: asyncio.AbstractEventLoop | None = None
        self._interrupt: BaseException | None = None

    @property
    def is_nested(self) -> bool:
        return self._outer is not None

    @property
    def can_ask(self) -> bool:
        return self._view.can_ask

    def result(self) -> T:
        assert self._task is not None
        try:
            return self._task.result()
        except (PaladinError, ArsenalError) as error:
            mask_error(error)
            raise

    def cancel(self) -> None:
        """Ends the work, from any thread."""
        if not self._ended.is_set():
            io_loop().call_soon_threadsafe(lambda: self._task and self._task.cancel())

    # On the I/O loop.

    def emit(self, event: Event) -> None:
        if isinstance(event, RunEnded) and event.result.error:  # A team may quote it in a doubt.
            event.result.error = mask(event.result.error)
        if isinstance(event, Printed) and self._is_held_by_job:
            self._draw_meanwhile(event)
            return
        self._queue.append(event)
        if self._streaming and len(self._queue) == 1:  # Behind another, it is read with that one.
            self._wake()

    def _draw_meanwhile(self, event: Printed) -> None:
        """Shows what a tool prints while it holds the thread that would draw it."""
        if not self.is_nested and self._drawing.acquire(blocking=False):
            try:
                self.trace.add(event)
                self._refresh()
            finally:
                self._drawing.release()

    async def on_caller(self, function: Callable[[], R]) -> R:
        """Runs a function on the waiting thread."""
        return await self._queued(Job(function))

    async def _queued(self, job: Job[R]) -> R:
        if self._outer and self._on_our_loop:
            return await self._outer._queued(job)
        self._queue.append(job)
        self._wake()
        return await job.outcome()

    async def on_thread(self, function: Callable[[], R]) -> R:
        job = Job(function)

        def run() -> None:
            try:
                job.run()
            except BaseException as error:
                self._pass_on(error)

        on_own_thread(run, "paladin-tool")
        return await job.outcome()

    async def on_loop(self, function: Callable[[], Awaitable[R]]) -> R:
        job = AsyncJob(function, self._pass_on)
        if self._callers_loop is None:
            return await on_tool_loop(job)
        job.offer(self._callers_loop)
        return await job.outcome()

    def _pass_on(self, interrupt: BaseException) -> None:
        """Has the outermost caller raise an interrupt that landed in a tool."""
        self._root._interrupt = interrupt
        self._root._wake()

    async def on_view(self, function: Callable[[View, Trace], R]) -> R:
        """Runs a function on the thread that draws. While it waits for an answer, this one does."""
        if self._outer and self._thread is not self._root._thread:
            return await self._outer.on_view(function)

        is_asking = threading.Event()

        def uncaptured() -> R:
            is_asking.set()
            try:
                with working_for(None):
                    return function(self._view, self._root.trace)
            finally:
                with self._drawing:
                    is_asking.clear()

        drawing = asyncio.create_task(self._root._draw_while(is_asking))
        try:
            return await self._queued(_Asking(uncaptured))
        finally:
            drawing.cancel()

    async def _draw_while(self, is_asking: threading.Event) -> None:
        """Events pass the jobs in the queue, which must wait for the answer."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if not self._drawing.acquire(blocking=False):
                continue
            try:
                if is_asking.is_set():
                    jobs = []
                    self._fold()
                    while self._queue:
                        jobs.append(self._queue.popleft())
                        self._fold()
                    self._queue.extend(jobs)
                    self._refresh()
            finally:
                self._drawing.release()

    def _launch(self) -> None:
        self._task = asyncio.create_task(self._masked_work())
        self._task.add_done_callback(self._on_end)

    async def _masked_work(self) -> T:
        masking = nullcontext() if self.is_nested else masking_streams(self)
        with masking, entering(bridge=self, options=self._options):
            return await self._work()

    def _on_end(self, task: asyncio.Task[T]) -> None:
        if not task.cancelled():
            task.exception()  # Marks it as seen: an abandoned stream never asks for it.
        self._ended.set()
        self._wake()

    # On the waiting thread.

    def wait(self) -> T:
        for _ in self.events():
            pass
        return self.result()

    async def await_result(self) -> T:
        """`wait`, for a caller on an event loop of its own."""
        async with aclosing(self.aevents()) as events:
            async for _ in events:
                pass
        return self.result()

    def events(self) -> Generator[Event, None, None]:
        """Serves the run until it ends, and yields its events if `streaming`."""
        if self._on_our_loop:
            raise would_deadlock()
        # A `threading.Event` would take several times the CPU, for each chunk of a stream.
        calls: SimpleQueue[None] = SimpleQueue()
        self._wake = partial(calls.put, None)
        # A cell that has an `await` in it takes an interrupt only at the next one.
        is_deferred = signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        try:
            io_loop().call_soon_threadsafe(self._launch)
            while not self._ended.is_set() or self._queue or self._unread:
                with interruptible() if is_deferred else nullcontext():
                    if self._is_idle():
                        _wait_for_call(calls)
                    self._serve()
                yield from self._take_unread()
        except Interrupted:
            raise asyncio.CancelledError from None
        finally:
            self.cancel()
            self._ended.wait(_UNWIND_SECONDS)
            self._close()

    async def aevents(self) -> AsyncGenerator[Event, None]:
        """`events` for a caller on an event loop of its own."""
        woken, loop = asyncio.Event(), asyncio.get_running_loop()
        self._wake = lambda: loop.is_closed() or loop.call_soon_threadsafe(woken.set)
        self._callers_loop = None if self._on_our_loop else loop
        try:
            io_loop().call_soon_threadsafe(self._launch)
            while not self._ended.is_set() or self._queue or self._unread:
                await _wait(woken, POLL_SECONDS if self._is_idle() else 0)
                self._serve()
                for event in self._take_unread():
                    yield event
        except Interrupted:
            raise asyncio.CancelledError from None
        finally:
            self.cancel()
            give_up = time.monotonic() + _UNWIND_SECONDS
            try:
                await self._unwound(woken, give_up)
            except asyncio.CancelledError:
                # One interrupt arrives twice: in a tool's code, and then as the loop's own.
                await self._unwound(woken, give_up)
                raise
            finally:
                self._close()

    async def _unwound(self, woken: asyncio.Event, give_up: float) -> None:
        while not self._ended.is_set() and time.monotonic() < give_up:
            await _wait(woken, POLL_SECONDS)

    def _is_idle(self) -> bool:
        return not (self._ended.is_set() or self._unread or self._has_job())

    def _has_job(self) -> bool:
        return bool(self._queue) and isinstance(self._queue[0], Job)

    def _serve(self) -> None:
        if self._interrupt:
            raise self._interrupt
        with self._drawing:
            self._fold()
            if self._thread is self._root._thread:
                self._root._fold()
                self._refresh()
        # Text that came before a tool call is handed over before the tool runs.
        if self._has_job() and not self._unread:
            job = self._queue.popleft()
            assert isinstance(job, Job)
            self._is_held_by_job = True
            try:
                job.run()
            finally:
                self._is_held_by_job = False
            with self._drawing:
                self._fold()  # So that a job behind these is seen without waiting for a poll.

    def _fold(self) -> None:
        while self._queue and isinstance(event := self._queue[0], Event):
            self._queue.popleft()
            self.trace.add(event)
            if self._streaming:
                self._unread.append(event)

    def _refresh(self) -> None:
        with working_for(None):
            self._view.refresh(self._root.trace)

    def _take_unread(self) -> list[Event]:
        unread, self._unread = self._unread, []
        return unread

    def _close(self) -> None:
        with self._drawing:
            while self._queue:
                if isinstance(event := self._queue.popleft(), Event):
                    self.trace.add(event)
        if self.trace.root and self.trace.root.result:
            self.trace.root.result._trace = self.trace
        if not self.is_nested:
            self._view.close(self.trace)


def current_bridge() -> Bridge[Any]:
    """The bridge of the work that is calling this."""
    bridge: Bridge[Any] = current().bridge
    return bridge


def _wait_for_call(calls: SimpleQueue[None]) -> None:
    try:
        calls.get(timeout=POLL_SECONDS)
    except Empty:
        return
    while not calls.empty():
        calls.get()


async def _wait(event: asyncio.Event, seconds: float) -> None:
    # A timer that sets the event costs a fraction of one that cancels the wait.
    timer = asyncio.get_running_loop().call_later(seconds, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
    event.clear()
