"""A short mark that tells apart values whose descriptions are alike.

It only picks among records that all match. So it is quick, and may overlook a change.
"""

import zlib
from contextlib import suppress
from datetime import date
from typing import Any

from paladin_nb.adapters.variables import MAX_COLUMNS, is_from, is_table

_MOST_CELLS = 300


def fingerprint(value: Any) -> str:
    """From rows spread over a frame, an array or a list. Too short to give a value away."""
    with suppress(Exception):
        if cells := _cells(value):
            return f"{zlib.crc32(repr([*map(_steady, cells)]).encode()) >> 12:05x}"
    return ""


def _cells(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [*value[_spread(len(value), _MOST_CELLS)]]
    if is_from(value, "numpy", "ndarray"):
        return [*value.flat[_spread(value.size, _MOST_CELLS)].tolist()]
    if not is_table(value):
        return []
    frame = value if len(value.shape) == 2 else value.to_frame()
    rows = _spread(len(frame), _MOST_CELLS // min(frame.shape[1], MAX_COLUMNS))
    if is_from(frame, "polars", "DataFrame"):
        return [cell for row in frame[rows, :MAX_COLUMNS].rows() for cell in row]
    return [*frame.iloc[rows, :MAX_COLUMNS].to_numpy().ravel().tolist()]


def _spread(length: int, count: int) -> slice:
    """It ends on the last place, since a description shows the first."""
    step = length // count + 1
    return slice((length - 1) % step, None, step)


def _steady(cell: Any) -> Any:
    """The last digits of a computed number differ between machines."""
    if isinstance(cell, float):
        return f"{cell:.6g}"
    return str(cell) if isinstance(cell, str | int | date) else None
