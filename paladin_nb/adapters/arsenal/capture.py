"""Collects what a tool prints and draws, so that it shows under its own call and nowhere else."""

import io
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TextIO
from uuid import UUID

from paladin_nb.adapters.arsenal import prompts
from paladin_nb.adapters.arsenal.values import without_addresses
from paladin_nb.adapters.pictures import figure_image
from paladin_nb.core.armaments import ArmamentResult
from paladin_nb.core.messages import Image
from paladin_nb.core.tool_results import shorten

MAX_PRINTED = 1_000_000

current_capture: ContextVar["Capture | None"] = ContextVar("paladin_capture", default=None)


@dataclass
class Capture:
    """The side output of one call."""

    stdout: io.StringIO = field(default_factory=io.StringIO)
    stderr: io.StringIO = field(default_factory=io.StringIO)
    images: list[Image] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    dropped: int = 0

    def write(self, stream: str, text: str) -> None:
        buffer = self.stdout if stream == "stdout" else self.stderr
        kept = text[: max(MAX_PRINTED - buffer.tell(), 0)]
        self.dropped += len(text) - buffer.write(kept)

    def show(self, image: Image) -> None:
        if image not in self.images:
            self.images.append(image)

    def result(self, call_id: UUID, output: Any = None, error: str | None = None) -> ArmamentResult:
        # Progress bars and logs go to stderr. They differ on every run, so they are only hints.
        log = shorten(self.stderr.getvalue().strip(), 1000)
        more = prompts.MORE_PRINTED.format(count=self.dropped) if self.dropped else ""
        return ArmamentResult(
            call_id=call_id,
            success=error is None,
            output=output,
            error=error,
            printed=without_addresses(self.stdout.getvalue()),
            images=tuple(self.images),
            hints=tuple(dict.fromkeys(filter(None, [log, more, *self.hints]))),
        )


def describe_error(error: BaseException) -> str:
    return without_addresses(f"{type(error).__name__}: {error}".removesuffix(": "))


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


_lock = threading.Lock()
_active: list[object] = []


@contextmanager
def capturing_prints() -> Iterator[Capture]:
    """Captures the prints of this thread or task alone."""
    capture = Capture()
    token = current_capture.set(capture)
    with _lock:
        _active.append(token)
        for name in ("stdout", "stderr"):
            if not isinstance(stream := getattr(sys, name), _Router):
                setattr(sys, name, _Router(name, stream))
    try:
        yield capture
    finally:
        current_capture.reset(token)
        with _lock:
            _active.remove(token)
            for name in ("stdout", "stderr"):
                if not _active and isinstance(router := getattr(sys, name), _Router):
                    setattr(sys, name, router.replaced)


@contextmanager
def not_capturing() -> Iterator[None]:
    """Lets a view draw, and ask, from inside a tool that started a run."""
    token = current_capture.set(None)
    try:
        yield
    finally:
        current_capture.reset(token)


@contextmanager
def capturing_all() -> Iterator[Capture]:
    """Captures prints, warnings and new matplotlib figures. For the caller's thread only."""
    earlier = set(_figure_numbers())
    with capturing_prints() as capture, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*non-interactive, and thus cannot be shown")
        warnings.showwarning = _noting(capture)
        try:
            yield capture
        finally:
            for number in _figure_numbers():
                if number not in earlier:
                    _take_figure(number, capture)


def _noting(capture: Capture) -> Callable[..., None]:
    def note(message: object, category: type, *place: object, **more: object) -> None:
        capture.hints.append(shorten(f"{category.__name__}: {str(message).strip()}", 400))

    return note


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
