"""Collects, as text, what one of the user's cells prints and displays while it runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import get_ident
from typing import Any

from paladin_nb.adapters.arsenal.capture import STREAMS, Stream, current_capture
from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.tracebacks import portable
from paladin_nb.notebook.displays import display_of
from paladin_nb.runtime.ran_cells import MOST_CHARACTERS, Failure, RanCell

# Records match on it, so it is no wording of ours.
_GAP = "\n[…]\n"
_KEPT_END = MOST_CHARACTERS // 4
_MOST_UPDATED = 100


class CellOutput:
    """It listens from when it is made until `close`, and the outputs go on to the user."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._undo = ExitStack()
        self._is_open = True
        self._ignored: list[int] = []
        self._clear()
        for name in STREAMS:
            self._listen(getattr(sys, name), "write", partial(self._write, name))
        self._listen(shell.display_pub, "publish", self._display)
        self._listen(shell.display_pub, "clear_output", self._clear)
        self._listen(shell.displayhook, "write_format_data", self._display)
        # A terminal's "Out[3]:" and its tracebacks hold counts, so what these print is left out.
        self._listen(shell.displayhook, "write_output_prompt", lambda: None)
        self._listen(shell, "_showtraceback", lambda *_: None)

    @contextmanager
    def ignoring(self) -> Iterator[None]:
        """Leaves out what this thread shows."""
        self._ignored.append(get_ident())
        try:
            yield
        finally:
            self._ignored.remove(get_ident())

    def add(self, text: str) -> None:
        self._streams["stdout"].write(f"{text}\n")

    def close(self, source: str, failure: Failure | None) -> RanCell:
        self._is_open = False
        self._undo.close()
        printed = "\n".join([self._streams["stdout"].text().rstrip(), *self._updated.values()])
        output, is_cut = _kept(printed)
        stderr, _ = _kept(self._streams["stderr"].text())
        return RanCell(source, output, stderr, failure, self._has_images, is_cut)

    def _listen(self, owner: Any, name: str, hear: Callable[..., None]) -> None:
        """The method is put back even if it was wrapped again, as IPython does with its own."""

        def heard(*args: Any, **options: Any) -> Any:
            if self._is_open and get_ident() not in self._ignored and not current_capture():
                with suppress(Exception):  # Nothing here may fail a cell of the user's.
                    hear(*args, **options)
            if name == "write":
                return method(*args, **options)
            with self.ignoring():  # A terminal prints what it displays.
                return method(*args, **options)

        with suppress(AttributeError):  # There may be no stream, or one that cannot be changed.
            method = getattr(owner, name)
            setattr(owner, name, heard)
            self._undo.callback(setattr, owner, name, method)

    def _write(self, name: str, text: str) -> None:
        self._streams[name].write(text)

    def _display(self, data: dict[str, Any], metadata: Any = None, *_: Any, **options: Any) -> None:
        self._has_images |= any(kind.startswith("image/") for kind in data)
        text = str(data.get("text/plain", ""))
        if "\n" not in text.strip():  # Several lines are a real text form, and cost nothing more.
            text = display_of(data, {}, "", 0).text
        if (id := (options.get("transient") or {}).get("display_id")) is None:
            if text:
                self.add(text)
        elif id in self._updated or not options.get("update"):
            self._updated[id] = text[: 2 * MOST_CHARACTERS]
            if len(self._updated) > _MOST_UPDATED:
                self.add(self._updated.pop(next(iter(self._updated))))

    def _clear(self, wait: bool = False) -> None:
        self._streams = {name: Stream() for name in STREAMS}
        # The displays that may yet be replaced, by their ids.
        self._updated: dict[str, str] = {}
        self._has_images = False


def _kept(text: str) -> tuple[str, bool]:
    """What a reader sees of the text, or its start and its end; and whether it was cut."""
    # It is masked before the cut that stays, since a part of a secret is not known for one.
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    if is_long := len(text) > 4 * MOST_CHARACTERS:
        text = text[: 2 * MOST_CHARACTERS] + _GAP + text[-2 * MOST_CHARACTERS :]
    text = mask(portable(text)).strip("\n").rstrip()
    if len(text) <= MOST_CHARACTERS:
        return text, is_long
    return text[: MOST_CHARACTERS - _KEPT_END - len(_GAP)] + _GAP + text[-_KEPT_END:], True
