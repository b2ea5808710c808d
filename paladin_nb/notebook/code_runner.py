"""Runs a model's code as a cell would: with magics, shell escapes and rich displays.

Not through `run_cell`, which would count it as a cell of the user's and print its errors.
"""

import base64
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from IPython.core import page

from paladin_nb.adapters.arsenal.capture import (
    Capture,
    code_capture,
    current_capture,
    describe_error,
)
from paladin_nb.adapters.arsenal.patches import wrapping
from paladin_nb.adapters.arsenal.python_tool import CodeRunner
from paladin_nb.adapters.images import encoded_content, figure_facts
from paladin_nb.adapters.variables import is_from, is_table
from paladin_nb.core import prompts
from paladin_nb.core.messages import Image
from paladin_nb.notebook.displays import display_of, with_facts, without_hints
from paladin_nb.notebook.view.html import readable

# Where IPython leaves that of the last `!command`, and says nothing.
_STATUS = "_exit_code"
_IMAGES = ("image/png", "image/jpeg")
# What the model is told of the last value, while that is being displayed.
_returned: ContextVar[str | None] = ContextVar("paladin_returned", default=None)
# The forms that IPython last made of a figure, and what that figure shows.
_figure: ContextVar[tuple[Any, Any]] = ContextVar("paladin_figure", default=(None, None))


class ShellRunner(CodeRunner):
    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def translate(self, code: str) -> str:
        return str(self._shell.transform_cell(code))

    @contextmanager
    def capturing_displays(self) -> Iterator[None]:
        publisher = self._shell.display_pub
        with (
            wrapping(publisher, "publish", _diverting),
            wrapping(self._shell.display_formatter, "format", _noting_figures),
            wrapping(publisher, "clear_output", _clearing),
            wrapping(self._shell, "showtraceback", _raising),
            wrapping(self._shell, "enable_matplotlib", partial(_for_code, _same_backend)),
            wrapping(page, "page", partial(_for_code, _print_page)),
        ):
            self._shell.user_ns.pop(_STATUS, None)
            yield
            if (status := self._shell.user_ns.get(_STATUS)) and (capture := current_capture()):
                capture.hints.append(prompts.EXIT_STATUS.format(status=status))
                capture.facts["status"] = status

    def display(self, value: Any, text: str) -> None:
        """A frame's text is shown already, and says all that its HTML would."""
        if is_table(value) or (capture := current_capture()) is None:
            return
        token = _returned.set(text)
        try:
            # Some objects publish themselves here, and give no data.
            data, metadata = self._shell.display_formatter.format(value, exclude=["text/plain"])
            _keep(capture, data and {**data, "text/plain": text}, metadata, None)
        except Exception as error:
            capture.hints.append(f"The value could not be displayed. {describe_error(error)}")
        finally:
            _returned.reset(token)


def _noting_figures(format: Callable[..., Any]) -> Callable[..., Any]:
    """What is published is only the figure's pixels."""

    def formatted(obj: Any, *args: Any, **options: Any) -> Any:
        data, metadata = format(obj, *args, **options)
        is_drawn = data.keys() - {"text/plain"}
        if is_drawn and current_capture() and is_from(obj, "matplotlib.figure", "Figure"):
            _figure.set((data, figure_facts(obj)))
        return data, metadata

    return formatted


def _plotted(data: dict[str, Any]) -> Any:
    """What the figure shows, if these are the forms of one."""
    forms, facts = _figure.get()
    _figure.set((None, None))
    return facts if forms is data else None


def _diverting(publish: Callable[..., None]) -> Callable[..., None]:
    def published(data: dict[str, Any], metadata: Any = None, *args: Any, **options: Any) -> None:
        if (capture := current_capture()) is None:
            publish(data, metadata, *args, **options)
            return
        id = (options.get("transient") or {}).get("display_id")
        if not options.get("update"):
            _keep(capture, data, metadata or {}, id)
        elif old := capture.displays.get(id):
            new = display_of(data, metadata or {}, old.stand_in, old.figures_before)
            capture.displays[id] = with_facts(new, _plotted(data))

    return published


def _keep(capture: Capture, data: dict[str, Any], metadata: dict[str, Any], id: Any) -> None:
    """A function's HTML is not kept, since it may hold a model's text, and no one approved it."""
    plain, returned = str(data.get("text/plain", "")), _returned.get()
    plotted = _plotted(data)
    is_rich = capture.is_code and (id or without_hints(data).keys() - {"text/plain", *_IMAGES})
    if not is_rich and (kind := next(filter(data.get, _IMAGES), None)):
        image = data[kind]
        encoded = base64.b64encode(image).decode() if isinstance(image, bytes) else image
        capture.show(
            Image(media_type=kind, data=encoded.strip()), plotted or encoded_content(image)
        )
        return
    if is_rich:
        stand_in = plain if returned is None else returned
        display = display_of(data, metadata, stand_in, len(capture.images))
        capture.displays[id or object()] = with_facts(display, plotted)
    if plain and returned is None:
        capture.streams["stdout"].write(f"{plain}\n")


def _clearing(clear: Callable[..., None]) -> Callable[..., None]:
    def cleared(wait: bool = False) -> None:
        if capture := current_capture():
            capture.images.clear()
            capture.shown.clear()
            for id, each in capture.displays.items():  # Its stand-in has still to be taken out.
                capture.displays[id] = each.model_copy(
                    update={"data": {}, "text": "", "facts": None}
                )
        else:
            clear(wait)

    return cleared


def _for_code(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    def chosen(*args: Any, **kwargs: Any) -> Any:
        return (ours if code_capture() else theirs)(*args, **kwargs)

    return chosen


def _same_backend(gui: str | None = None) -> tuple[None, str]:
    """For `%matplotlib`. The code's figures show under any backend, and the user's might not."""
    return None, "inline"


def _print_page(data: str | dict[str, str], *_: Any, **__: Any) -> None:
    """For `name?`, whose answer would go to the user's pager."""
    sys.stdout.write(readable(data["text/plain"] if isinstance(data, dict) else data) + "\n")


def _raising(show: Callable[..., None]) -> Callable[..., None]:
    """Some magics show an error and go on, which the model would take for success."""

    def shown(*args: Any, **kwargs: Any) -> None:
        if code_capture() and (error := sys.exception()):
            raise error
        show(*args, **kwargs)

    return shown
