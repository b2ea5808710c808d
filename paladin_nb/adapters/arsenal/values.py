"""A Python value as a tool's output."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from paladin_nb.adapters.arsenal import prompts

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")
_DRAWING_LIBRARIES = ("matplotlib", "seaborn", "mpl_toolkits")
# Fixed, so that the text does not depend on the notebook's own display options.
_PANDAS_OPTIONS = {
    "display.max_rows": 60,
    "display.min_rows": 20,
    "display.max_columns": 30,
    "display.max_colwidth": 200,
    "display.width": 160,
}


def without_addresses(text: str) -> str:
    """Memory addresses tell a model nothing, and would make equal runs look different."""
    return _ADDRESS.sub("", text)


def as_text(value: Any) -> str:
    """The value as a notebook would show it, with NumPy's scalars as plain numbers."""
    if isinstance(value, str):
        return str(value)
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
        with pandas.option_context(*(part for pair in _PANDAS_OPTIONS.items() for part in pair)):
            return repr(value)
    if numpy and int(numpy.__version__.partition(".")[0]) >= 2:
        with numpy.printoptions(legacy="1.25"):
            return without_addresses(repr(value))
    return without_addresses(repr(value))


def as_json(value: Any) -> Any:
    """The value as JSON, with text for what has no JSON form."""
    if isinstance(value, Iterator):  # Converting one would use it up, and it may be endless.
        return as_text(value)
    try:
        return to_jsonable_python(value, fallback=_plain)
    except ValueError:
        return as_text(value)


def _plain(value: Any) -> Any:
    is_scalar = type(value).__module__ == "numpy" and value.shape == ()
    return value.item() if is_scalar else as_text(value)


def abridgement(value: Any, text: Any) -> tuple[str, ...]:
    """A hint if a frame or an array has been shown only in part."""
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and isinstance(text, str) and ("..." in text or "…" in text):
        return (prompts.ABRIDGED.format(shape=shape),)
    return ()


def is_drawing(value: Any) -> bool:
    """Whether this is a plot call's return value, which says nothing that the figure does not."""
    if type(value).__name__ == "ndarray" and value.dtype == object and value.size:
        value = value.flat[0]
    elif type(value) in (list, tuple) and value:
        return is_drawing(value[-1])
    return type(value).__module__.startswith(_DRAWING_LIBRARIES)
