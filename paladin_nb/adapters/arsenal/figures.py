"""Collects the matplotlib figures that a tool draws, whatever the backend."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, wraps
from typing import Any

from paladin_nb.adapters.arsenal.capture import (
    Capture,
    capturing_prints,
    current_capture,
    describe_error,
)
from paladin_nb.adapters.arsenal.determinism import seeding_seaborn
from paladin_nb.adapters.arsenal.patches import wrapping
from paladin_nb.adapters.images import figure_picture


@contextmanager
def capturing_all(capture: Capture) -> Iterator[None]:
    """Captures new figures as well as prints, and closes them. The user's own are left open."""
    capture.earlier_figures = _figure_numbers()
    with capturing_prints(capture), showing_figures():
        try:
            yield
        finally:
            _take_new(capture)


@contextmanager
def showing_figures() -> Iterator[None]:
    """Has `show()` give figures to the capture, if matplotlib is loaded by now.

    Under Agg it would show nothing, and under a window's backend wait for that to be closed.
    """
    with ExitStack() as stack:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            stack.enter_context(wrapping(pyplot, "show", partial(_instead, _show_all)))
            stack.enter_context(wrapping(pyplot.Figure, "show", partial(_instead, take_figure)))
            stack.enter_context(seeding_seaborn())
        yield


@contextmanager
def keeping_backend() -> Iterator[None]:
    """Models like to choose Agg, after which the user's own plots would show nothing."""
    backend = _backend() or os.environ.get("MPLBACKEND")
    try:
        yield
    finally:
        if backend and _backend() not in (backend, None):
            matplotlib = sys.modules["matplotlib"]
            with suppress(ImportError):
                if pyplot := sys.modules.get("matplotlib.pyplot"):
                    # The inline backend sets itself up only if it finds itself chosen as it loads.
                    matplotlib.rcParams["backend"] = backend
                    pyplot.switch_backend(backend)
                else:
                    matplotlib.use(backend)


def take_figure(capture: Capture, figure: Any, *_: Any, **__: Any) -> None:
    try:
        if figure.axes:
            capture.show(*figure_picture(figure))
    except Exception as error:
        capture.hints.append(f"A figure could not be drawn. {describe_error(error)}")
        capture.facts["undrawn"] = type(error).__name__


def _instead(ours: Callable[..., None], show: Callable[..., None]) -> Callable[..., None]:
    @wraps(show)
    def shown(*args: Any, **kwargs: Any) -> None:
        capture = current_capture()
        if capture and capture.earlier_figures is not None:
            ours(capture, *args, **kwargs)
        else:
            show(*args, **kwargs)

    return shown


def _show_all(capture: Capture, *_: Any, **__: Any) -> None:
    # Code that opens no figure of its own draws on the user's.
    if _figure_numbers() and _figure_numbers() <= (capture.earlier_figures or set()):
        figure = sys.modules["matplotlib.pyplot"].gcf()
        take_figure(capture, figure)
    _take_new(capture)


def _take_new(capture: Capture) -> None:
    for number in sorted(_figure_numbers() - (capture.earlier_figures or set())):
        pyplot = sys.modules["matplotlib.pyplot"]
        take_figure(capture, figure := pyplot.figure(number))
        pyplot.close(figure)


def _figure_numbers() -> set[int]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return set(pyplot.get_fignums()) if pyplot else set()


def _backend() -> str | None:
    """The one that has been chosen. `get_backend` would choose one."""
    matplotlib = sys.modules.get("matplotlib")
    backend = matplotlib.rcParams._get("backend") if matplotlib else None
    return backend if isinstance(backend, str) else None
