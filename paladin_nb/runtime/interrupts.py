"""Ends a tool's code when it is no longer wanted, even code that catches every exception.

An exception is raised in the code's thread. Its `finally` and `with` blocks get time to clean up.
If it swallows the exception, a trace function raises it again at the next line that it runs.

Native code cannot be interrupted. Off the main thread, neither can a sleep or a socket read, and
there the run goes on without waiting for the code. Tasks that a tool awaits are only cancelled.
`os.system` keeps an interrupt from Python altogether, while `subprocess.run` does not.
"""

import asyncio
import ctypes
import dis
import inspect
import math
import signal
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import CodeType, FrameType
from typing import Any, TypeVar

T = TypeVar("T")

# After this long, cleaning up is interrupted too, again and again.
CLEANUP_SECONDS = 2.0
REPEAT_SECONDS = 0.1
# A signal also breaks a sleep or a socket read. This one is ignored by default, so one that
# arrives late does no harm. Windows has none, and interrupts between bytecodes only.
_SIGNAL = getattr(signal, "SIGURG", None)
# An exception at one of these would leave the interpreter handling the earlier one for good.
_HANDLER_STEPS = ("PUSH_EXC_INFO", "POP_EXCEPT", "RERAISE")


class _Running(threading.local):
    def __init__(self) -> None:
        self.interrupters: list[Interrupter] = []


_running = _Running()


class Stopped(BaseException):
    """Raised inside code that is no longer wanted. `except Exception` does not catch it."""

    def __init__(self) -> None:
        # Only a thread itself can start to trace it, and this is the first that it runs of ours.
        for interrupter in _running.interrupters:
            interrupter.watch()


class Interrupted(BaseException):
    """An interrupt under an event loop, whose own handler only cancels a task."""


class Interrupter:
    """Runs one piece of code, in one `call` or in many. `loop` keeps the time for it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._lock = loop, threading.Lock()
        self._thread: int | None = None
        self._entry: FrameType | None = None
        self._error: type[BaseException] = Stopped
        self._deadline = math.inf
        # How often the trace function has raised, and how often it had when a line first ran.
        self._raised = 0
        self._raised_by: dict[tuple[CodeType, int], int] = {}

    @property
    def is_stopping(self) -> bool:
        return self._deadline < math.inf

    def call(self, function: Callable[[], T]) -> T:
        """Raises `Stopped` after `stop`. An interrupt is raised, whatever the code made of it."""
        tracer, self._entry = sys.gettrace(), sys._getframe()
        with _handling(_SIGNAL, self._on_signal), interruptible(self._on_interrupt):
            try:
                _running.interrupters.append(self)
                self._thread = threading.get_ident()
                self.watch()
                return function()
            finally:
                self._thread = self._entry = None
                try:
                    with self._lock:  # What is being thrown at this thread lands here, not later.
                        pass
                finally:
                    _running.interrupters.remove(self)
                    if self.is_stopping:
                        sys.settrace(tracer)
                if self._error is not Stopped:
                    raise self._error

    def stop(self, *, after: float = 0.0) -> None:
        """Interrupts the call that is under way `after` this many seconds. Call it on `loop`."""
        if not self.is_stopping:
            self._deadline = time.monotonic() + CLEANUP_SECONDS
            self._loop.call_later(after, self._interrupt)
            self._loop.call_later(CLEANUP_SECONDS, self._insist)

    def _insist(self) -> None:
        if self._thread is not None:
            self._interrupt()
            self._loop.call_later(REPEAT_SECONDS, self._insist)

    def _interrupt(self) -> None:
        with self._lock:
            if (thread := self._thread) is None:
                return
            if _SIGNAL and thread == threading.main_thread().ident:
                signal.pthread_kill(thread, _SIGNAL)
            else:
                _throw_at(thread)

    # On the code's thread.

    def _on_signal(self, previous: Callable[[], None]) -> None:
        previous()
        if self.is_stopping and self._thread is not None:
            raise self._error

    def _on_interrupt(self, error: BaseException) -> None:
        self._error = type(error)
        if not self.is_stopping:
            self._deadline = time.monotonic() + CLEANUP_SECONDS
            self._loop.call_soon_threadsafe(self._loop.call_later, CLEANUP_SECONDS, self._insist)
        self.watch()

    def watch(self) -> None:
        """Traces the code's frames, if it should have stopped."""
        if self.is_stopping and self._thread == threading.get_ident():
            frame: FrameType | None = sys._getframe()
            while frame and frame is not self._entry:
                if frame.f_globals is not globals():
                    frame.f_trace = self._trace
                frame = frame.f_back
            sys.settrace(self._trace_coroutines)

    def _trace_coroutines(self, frame: FrameType, event: str, argument: Any) -> Any:
        return self._trace if frame.f_code.co_flags & inspect.CO_COROUTINE else None

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line" and self._thread is not None and self._has_gone_on(frame):
            error = self._error()  # First, since making a `Stopped` sets `f_trace` too.
            # Python stops tracing when a trace function raises, and drops this as it does.
            frame.f_trace = _OnceDropped(self.watch)
            self._raised += 1
            raise error

    def _has_gone_on(self, frame: FrameType) -> bool:
        code, at = frame.f_code, frame.f_lasti
        if (step := dis.opname[code.co_code[at]]) in _HANDLER_STEPS:
            return False
        is_ours = str(frame.f_globals.get("__name__")).startswith("paladin_nb.")
        if time.monotonic() >= self._deadline and not is_ours:
            return True
        # A library may keep the exception while it tidies up, and raise it afterwards.
        is_library = code.co_filename.startswith(_library_folders()) and not is_ours
        # A `try:` line is a NOP, and an exception there would skip the blocks around it.
        if is_library or step == "NOP" or _is_unwinding():
            return False
        has_come_round = self._raised_by.setdefault((code, at), self._raised) < self._raised
        return has_come_round or not _is_compiled_twice(code, at)


class _OnceDropped:
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def __call__(self, *details: Any) -> None:
        pass

    def __del__(self) -> None:
        self._action()


def _is_unwinding() -> bool:
    error = sys.exception()
    while isinstance(error, Exception):
        error = error.__context__
    return error is not None


def _is_compiled_twice(code: CodeType, offset: int) -> bool:
    """So are `finally` blocks and the ends of `with` blocks, and also the test of a `while`."""
    steps = {each.offset: (each.opname, each.positions) for each in dis.get_instructions(code)}
    return [*steps.values()].count(steps[offset]) > 1


@cache
def _library_folders() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _throw_at(thread: int) -> None:
    """Has another thread raise `Stopped` between two bytecodes."""
    throw = ctypes.pythonapi.PyThreadState_SetAsyncExc
    throw(ctypes.c_ulong(thread), ctypes.py_object(Stopped))
    # Python 3.11 flags this for all threads until one of them raises, and meanwhile a thread under
    # a debugger or a profiler spins. The other may be in a long sleep, so this one clears the flag.
    with suppress(Stopped):
        throw(ctypes.c_ulong(threading.get_ident()), ctypes.py_object(Stopped))


@contextmanager
def interruptible(notice: Callable[[BaseException], None] = lambda error: None) -> Iterator[None]:
    """Has an interrupt raise in blocking code, as `Interrupted` if an event loop has taken it."""

    def handle(previous: Callable[[], None]) -> None:
        try:
            previous()
            if asyncio._get_running_loop():
                raise Interrupted
        except BaseException as error:
            notice(error)
            raise

    with _handling(signal.SIGINT, handle):
        yield


@contextmanager
def _handling(number: int | None, handle: Callable[[Callable[[], None]], None]) -> Iterator[None]:
    """`handle` is given the signal's present handler to call. Does nothing off the main thread."""
    if number is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.getsignal(number)
    if number == signal.SIGINT and previous in (signal.SIG_DFL, None):
        yield  # It ends the process, or belongs to a program that embeds Python.
        return

    def on_signal(*details: Any) -> None:
        handle(lambda: previous(*details) if callable(previous) else None)

    signal.signal(number, on_signal)
    try:
        yield
    finally:
        signal.signal(number, previous or signal.SIG_DFL)
