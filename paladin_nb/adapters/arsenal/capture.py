"""Collects what a tool prints, so that it shows under its own call and nowhere else."""

import asyncio
import io
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TextIO
from uuid import UUID

from paladin_nb.adapters.arsenal.patches import shared
from paladin_nb.adapters.noise import log_lines, without_addresses
from paladin_nb.adapters.sources import library_of
from paladin_nb.adapters.variables import abridged_shape
from paladin_nb.core import prompts
from paladin_nb.core.context import current
from paladin_nb.core.errors import RunHalted, with_type
from paladin_nb.core.events import Printed
from paladin_nb.core.messages import Image
from paladin_nb.core.tools import ArmamentResult, Display, leave_result, not_run, shorten, stopped

STREAMS = ("stdout", "stderr")
_KEPT_START, _KEPT_END = 900_000, 100_000
_SECONDS_BETWEEN_REPORTS = 0.1
_NOT_OF_DATA = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)

_current: ContextVar["Capture | None"] = ContextVar("paladin_capture", default=None)


class Stream:
    """What was written to stdout or stderr: all of it, or its start and its true end."""

    def __init__(self) -> None:
        # Gives what has come by another way since it was last called.
        self.source: Callable[[], str] = str
        self.dropped = 0
        self._start, self._end = io.StringIO(), io.StringIO()
        self._lock = threading.RLock()

    def write(self, text: str = "") -> None:
        with self._lock:
            text = self.source() + text
            room = _KEPT_START - self._start.tell()
            self._start.write(text[:room])
            self._end.write(text[room:])
            if self._end.tell() > 2 * _KEPT_END:
                self._trim()

    def text(self) -> str:
        with self._lock:
            self.write()
            self._trim()
            gap = prompts.NOT_KEPT.format(count=self.dropped) if self.dropped else ""
            return self._start.getvalue() + gap + self._end.getvalue()

    def stop_reading(self) -> None:
        with self._lock:
            self.write()
            self.source = str

    def _trim(self) -> None:
        end, self._end = self._end.getvalue(), io.StringIO()
        self.dropped += len(end) - self._end.write(end[-_KEPT_END:])


@dataclass(eq=False)
class Capture:
    """The side output of one call. `ran` is what its code has done, for an export.

    `is_code` means a model's code, which runs as a cell would, and not a function.
    """

    call_id: UUID
    is_code: bool = False
    streams: dict[str, Stream] = field(default_factory=lambda: {s: Stream() for s in STREAMS})
    images: list[Image] = field(default_factory=list)
    # What the images show, for records.
    shown: list[Any] = field(default_factory=list)
    # How often seaborn has drawn random numbers.
    draws: int = 0
    # By the id under which the code may update one.
    displays: dict[object, Display] = field(default_factory=dict)
    unabridged: dict[str, str] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)
    # What the hints say of the data, for records.
    facts: dict[str, Any] = field(default_factory=dict)
    warned: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    ran: Any = None
    # The numbers of the user's open figures. None if the call's figures are not collected.
    earlier_figures: set[int] | None = None
    has_begun: bool = False
    is_running: bool = False
    # What must be undone even if the call never ends.
    abandon: ExitStack = field(default_factory=ExitStack)
    _result: ArmamentResult | None = None

    def show(self, image: Image, facts: Any) -> None:
        if image not in self.images:
            self.images.append(image)
        # Apart, since two figures may have the same pixels on one machine and not on another.
        if facts not in self.shown:
            self.shown.append(facts)

    def note_shape(self, value: Any, text: Any) -> None:
        """Tells the true shape of a value that `text` shows only a part of."""
        if shape := abridged_shape(value, text):
            self.hints.append(prompts.ABRIDGED.format(shape=shape))
            self.facts["shape"] = shape

    def finish(self, output: Any = None, error: str | None = None) -> ArmamentResult:
        """The result of a call that ran to its end."""
        bare = ArmamentResult(call_id=self.call_id, success=not error, output=output, error=error)
        self._result = self._added_to(bare)
        return self._result

    def so_far(self) -> ArmamentResult:
        """The result of a call that is no longer waited for."""
        if not self.has_begun:
            return not_run(self.call_id)
        return self._result or self._added_to(stopped(self.call_id))

    def _added_to(self, result: ArmamentResult) -> ArmamentResult:
        stderr = self.streams["stderr"].text()
        log = shorten(stderr.strip(), 1000)
        facts = {
            **self.facts,
            "figures": [*self.shown],
            "displayed": [*filter(None, (each.facts for each in self.displays.values()))],
            "warned": "\n".join(log_lines("\n".join(dict.fromkeys(self.warned)))),
            "stderr": "\n".join(log_lines(stderr)),
        }
        printed, dropped = self.streams["stdout"].text(), self.streams["stdout"].dropped
        more = prompts.MORE_PRINTED.format(count=dropped) if dropped else ""
        added = {
            "printed": without_addresses(printed),
            "images": tuple(self.images),
            "displays": tuple(self.displays.values()),
            "unabridged": tuple(pair for pair in self.unabridged.items() if pair[1]),
            "hints": tuple(dict.fromkeys(filter(None, [log, more, *self.hints]))),
            "facts": {name: fact for name, fact in facts.items() if fact},
            "changes": tuple(self.changes),
            "ran": self.ran,
        }
        return result.model_copy(update=added)


def current_capture() -> Capture | None:
    """That of the call that this thread or task is working for, while the call lasts."""
    capture = _current.get()
    return capture if capture and capture.is_running else None


def code_capture() -> Capture | None:
    """The current capture, if it is that of a model's code."""
    capture = current_capture()
    return capture if capture and capture.is_code else None


@contextmanager
def working_for(capture: Capture | None) -> Iterator[None]:
    """With None, lets a view draw, and ask, from inside a tool that started a run."""
    token = _current.set(capture)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def open_capture(call_id: UUID, *, is_code: bool = False) -> Iterator[Capture]:
    """For the task that waits for the call. If the wait is cut short, what there is stays known."""
    capture, here, loop = Capture(call_id, is_code), current(), asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def report(is_first: bool = False) -> None:
        nonlocal timer
        timer = loop.call_later(_SECONDS_BETWEEN_REPORTS, report)
        capture.streams["stderr"].write()
        # Whole lines, since half of a secret would not be masked.
        lines, end, _ = capture.streams["stdout"].text().rpartition("\n")
        if (end or is_first) and here.run:
            here.run.emit(Printed(here.run.id, here.call.id, without_addresses(lines + end)))

    timer = loop.call_later(_SECONDS_BETWEEN_REPORTS, report, True)
    try:
        yield capture
    except (asyncio.CancelledError, RunHalted) as error:
        leave_result(error, capture.so_far())
        raise
    finally:
        timer.cancel()
        capture.abandon.close()


@contextmanager
def capturing_prints(capture: Capture) -> Iterator[None]:
    """Captures the prints and the warnings of this thread or task alone."""
    with working_for(capture), shared(_Router, _removing_routers), capture.abandon:
        # A tool that cannot be stopped would put back the filters of now at some later time.
        capture.abandon.enter_context(shared(warnings, _routing_warnings))
        _route_prints()  # For each call, since the user may have redirected them meanwhile.
        # This also makes a warning that an earlier call gave show again.
        warnings.filterwarnings("ignore", ".*non-interactive, and thus cannot be shown")
        capture.has_begun = capture.is_running = True
        try:
            yield
        finally:
            capture.is_running = False


@contextmanager
def keeping_error(keep: Callable[[BaseException], None]) -> Iterator[None]:
    """What a tool raises is its result, unless it halts the run."""
    try:
        yield
    except RunHalted:
        raise
    except (Exception, SystemExit) as raised:
        keep(raised)


def describe_error(error: BaseException) -> str:
    return without_addresses(with_type(error))


def real_stream(name: str) -> TextIO:
    """What stdout or stderr is outside a tool."""
    stream: TextIO = getattr(sys, name)
    return stream.replaced if isinstance(stream, _Router) else stream


class _Router:
    """Stands in for stdout or stderr, and sends each write to the capture of its own context."""

    def __init__(self, name: str, stream: TextIO) -> None:
        self._name, self.replaced = name, stream

    def write(self, text: str) -> int:
        if (capture := current_capture()) is None:
            return self.replaced.write(text)
        capture.streams[self._name].write(text)
        return len(text)

    def flush(self) -> None:
        if current_capture() is None:
            self.replaced.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.replaced, name)


def _route_prints() -> None:
    for name in STREAMS:
        if not isinstance(stream := getattr(sys, name), _Router):
            setattr(sys, name, _Router(name, stream))


@contextmanager
def _removing_routers() -> Iterator[None]:
    yield
    for name in STREAMS:
        setattr(sys, name, real_stream(name))


@contextmanager
def _routing_warnings() -> Iterator[None]:
    def route(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if (capture := current_capture()) is None:
            show(message, category, *place, **more)
            return
        text = f"{category.__name__}: {str(message).strip()}"
        capture.hints.append(shorten(text, 400))
        if not _is_about_software(category, text):
            capture.warned.append(text)

    with warnings.catch_warnings():
        show, warnings.showwarning = warnings.showwarning, route
        yield


def _is_about_software(category: type[Warning], text: str) -> bool:
    """Whether the warning being shown depends on versions, or on what was imported before."""
    if issubclass(category, _NOT_OF_DATA):
        return True
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(None))
    callers = [name for name in modules if name not in (__name__, "warnings", "_py_warnings")]
    is_notice = "deprecat" in text.lower() and bool(library_of(callers[0]))
    return is_notice or any(name.startswith("importlib.") for name in callers)
