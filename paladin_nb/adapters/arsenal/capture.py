"""Collects what a tool prints and draws, so that it shows under its own call and nowhere else."""

import ast
import asyncio
import io
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TextIO
from uuid import UUID

from paladin_nb.adapters.images import figure_image
from paladin_nb.adapters.variables import without_addresses
from paladin_nb.core import prompts
from paladin_nb.core.errors import RunHalted
from paladin_nb.core.messages import Image
from paladin_nb.core.tools import ArmamentResult, leave_result, not_run, shorten, stopped

_MAX_PRINTED = 1_000_000

current_capture: ContextVar["Capture | None"] = ContextVar("paladin_capture", default=None)


@dataclass(eq=False)
class Capture:
    """The side output of one call. `completed` is the statements of its code that have run."""

    call_id: UUID
    stdout: io.StringIO = field(default_factory=io.StringIO)
    stderr: io.StringIO = field(default_factory=io.StringIO)
    images: list[Image] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    completed: list[ast.stmt] = field(default_factory=list)
    dropped: int = 0
    has_begun: bool = False
    _result: ArmamentResult | None = None

    def write(self, stream: str, text: str) -> None:
        buffer = self.stdout if stream == "stdout" else self.stderr
        kept = text[: max(_MAX_PRINTED - buffer.tell(), 0)]
        self.dropped += len(text) - buffer.write(kept)

    def show(self, image: Image) -> None:
        if image not in self.images:
            self.images.append(image)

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
        # Progress bars and logs go to stderr. They differ on every run, so they are only hints.
        log = shorten(self.stderr.getvalue().strip(), 1000)
        more = prompts.MORE_PRINTED.format(count=self.dropped) if self.dropped else ""
        completed = [] if result.success else self.completed
        added = {
            "printed": without_addresses(self.stdout.getvalue()),
            "images": tuple(self.images),
            "hints": tuple(dict.fromkeys(filter(None, [log, more, *self.hints]))),
            "completed_code": "\n".join(map(ast.unparse, completed)),
        }
        return result.model_copy(update=added)


@contextmanager
def open_capture(call_id: UUID) -> Iterator[Capture]:
    """For whoever waits for the call. If the wait is cut short, what there is stays known."""
    capture = Capture(call_id)
    try:
        yield capture
    except (asyncio.CancelledError, RunHalted) as error:
        leave_result(error, capture.so_far())
        raise
    finally:
        # A tool that cannot be stopped would put back the filters of now at some later time.
        _WARNINGS.leave(capture)


@contextmanager
def capturing_prints(capture: Capture) -> Iterator[None]:
    """Captures the prints and the warnings of this thread or task alone."""
    token, capture.has_begun = current_capture.set(capture), True
    try:
        _PRINTS.enter(capture)
        _WARNINGS.enter(capture)
        _route_prints()  # For each call, since the user may have redirected them meanwhile.
        # This also makes a warning that an earlier call gave show again.
        warnings.filterwarnings("ignore", ".*non-interactive, and thus cannot be shown")
        yield
    finally:
        _WARNINGS.leave(capture)
        _PRINTS.leave(capture)
        current_capture.reset(token)


@contextmanager
def capturing_all(capture: Capture) -> Iterator[None]:
    """Captures new matplotlib figures too. For the caller's thread only."""
    earlier = set(_figure_numbers())
    with capturing_prints(capture):
        try:
            yield
        finally:
            for number in _figure_numbers():
                if number not in earlier:
                    _take_figure(number, capture)


@contextmanager
def not_capturing() -> Iterator[None]:
    """Lets a view draw, and ask, from inside a tool that started a run."""
    token = current_capture.set(None)
    try:
        yield
    finally:
        current_capture.reset(token)


def describe_error(error: BaseException) -> str:
    return without_addresses(f"{type(error).__name__}: {error}".removesuffix(": "))


def _figure_numbers() -> list[int]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return list(pyplot.get_fignums()) if pyplot else []


def _take_figure(number: int, capture: Capture) -> None:
    pyplot = sys.modules["matplotlib.pyplot"]
    figure = pyplot.figure(number)
    try:
        if figure.axes:
            capture.show(figure_image(figure))
    except Exception as error:
        capture.hints.append(f"A figure could not be drawn. {describe_error(error)}")
    finally:
        pyplot.close(figure)


class _Shared:
    """A change to the whole process. It is made for the first call, and undone after the last.

    Calls overlap, so one that undid its own change would put back another's for good.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[None]]) -> None:
        self._change, self._undo = change, ExitStack()
        self._calls: set[Capture] = set()
        self._lock = threading.Lock()

    def enter(self, call: Capture) -> None:
        with self._lock:
            if not self._calls:
                self._undo.enter_context(self._change())
            self._calls.add(call)

    def leave(self, call: Capture) -> None:
        with self._lock:
            self._calls.discard(call)
            if not self._calls:
                self._undo.close()


class _Router:
    """Stands in for stdout or stderr, and sends each write to the capture of its own context."""

    def __init__(self, name: str, stream: TextIO) -> None:
        self._name, self.replaced = name, stream

    def write(self, text: str) -> int:
        if (capture := current_capture.get()) is None:
            return self.replaced.write(text)
        capture.write(self._name, text)
        return len(text)

    def flush(self) -> None:
        if current_capture.get() is None:
            self.replaced.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.replaced, name)


def _route_prints() -> None:
    for name in ("stdout", "stderr"):
        if not isinstance(stream := getattr(sys, name), _Router):
            setattr(sys, name, _Router(name, stream))


@contextmanager
def _removing_routers() -> Iterator[None]:
    yield
    for name in ("stdout", "stderr"):
        if isinstance(router := getattr(sys, name), _Router):
            setattr(sys, name, router.replaced)


@contextmanager
def _routing_warnings() -> Iterator[None]:
    def route(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if (capture := current_capture.get()) is None:
            show(message, category, *place, **more)
        else:
            capture.hints.append(shorten(f"{category.__name__}: {str(message).strip()}", 400))

    with warnings.catch_warnings():
        show, warnings.showwarning = warnings.showwarning, route
        yield


_PRINTS, _WARNINGS = _Shared(_removing_routers), _Shared(_routing_warnings)
