"""Finds the full text of each frame that a model's code turns into abridged text.

The display options are left alone, so the code prints just what a cell would.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from paladin_nb.adapters.arsenal.capture import Capture, code_capture, working_for
from paladin_nb.adapters.arsenal.patches import wrapping
from paladin_nb.adapters.full_text import full_text, is_abridged
from paladin_nb.core.tools import MAX_RESULT_CHARACTERS

# The method of a frame or a series through which all of its text forms go.
_METHODS = {"pandas": "__repr__", "polars": "__str__"}
_MOST_TABLES = 20
_FEWER_ROWS = (60, 10)


@contextmanager
def noting_elisions() -> Iterator[None]:
    """For the libraries that are loaded by now."""
    with ExitStack() as stack:
        for library, method in _METHODS.items():
            for name in ("DataFrame", "Series"):
                if kind := getattr(sys.modules.get(library), name, None):
                    stack.enter_context(wrapping(kind, method, _noting))
        yield


def note_elision(capture: Capture, value: Any, text: str) -> bool:
    """Keeps more of `value` than `text` has, if that fits. True if it is then known in full."""
    if not is_abridged(text) or len(capture.unabridged) >= _MOST_TABLES:
        return False
    with working_for(None), suppress(Exception):  # What a cell can show must not fail here.
        if whole := full_text(value, MAX_RESULT_CHARACTERS):
            capture.unabridged[text] = whole
            return True
        # With every column, and no fewer rows than it has already.
        counts = [rows for rows in _FEWER_ROWS if rows >= min(text.count("\n"), *_FEWER_ROWS)]
        fuller = (full_text(value, MAX_RESULT_CHARACTERS // 2, rows) for rows in counts)
        capture.unabridged[text] = next(filter(None, fuller), "")
    return False


def _noting(as_text: Callable[[Any], str]) -> Callable[[Any], str]:
    def noted(value: Any) -> str:
        text, capture = as_text(value), code_capture()
        if capture and text not in capture.unabridged:
            note_elision(capture, value, text)
        return text

    return noted
