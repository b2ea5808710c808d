"""A value as text, with the rows, columns, items and digits that its library would leave out.

A tool's result gets that if it fits. A task gets all of it, or else words for what was left out.
"""

import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from paladin_nb.adapters.noise import with_sets_sorted, without_addresses
from paladin_nb.adapters.variables import (
    PANDAS_OPTIONS,
    as_text,
    has_cells,
    is_frame,
    is_from,
    is_table,
)

# A cell takes a character, and a space to part it from the next.
SHORTEST_CELL = 2
_SCIENTIFIC = re.compile(r"\d\.\d*+e[-+]?\d")
# Further digits of a computed fraction differ between machines, and records match on the text.
_DIGITS = 12
MOST_CHARACTERS = 50_000
_MOST_CELLS = MOST_CHARACTERS // SHORTEST_CELL
_MOST_DEPTH = 8
_PLACEHOLDER = re.compile(r"<[\w.<>]{1,200}+ object>|<function ")
_CONTAINERS = (list, tuple, set, frozenset, deque)


def is_abridged(text: str) -> bool:
    """Whether a library may have left something out. In a narrow column, pandas writes two dots."""
    return ".." in text or "…" in text or is_rounded(text)


def is_rounded(text: str) -> bool:
    """Whether it has a number such as 4.001235e+07, which stands for several whole ones."""
    return bool(_SCIENTIFIC.search(text))


def with_digits(number: float) -> str:
    return repr(float(number if number % 1 == 0 else f"{number:.{_DIGITS}g}"))


def full_text(value: Any, limit: int, rows: int | None = None) -> str | None:
    """All of a frame, series or array, or None if it is none of these or needs over `limit`.

    With `rows`, a longer frame or series gives only that many, from its start and its end.
    """
    if not has_cells(value):
        return None
    cells = cell_count(value)
    if rows is not None and is_table(value) and len(value) > rows:
        cells = cells // len(value) * rows
    if cells * SHORTEST_CELL > limit:
        return None
    if is_rounded(text := _render(value, rows, limit, exact=False)):
        text = _render(value, rows, limit, exact=True)
    return text if len(text) <= limit else None


def cell_count(value: Any) -> int:
    return int(value.size if hasattr(value, "size") else len(value) * (*value.shape, 1)[1])


def _render(value: Any, rows: int | None, limit: int, *, exact: bool) -> str:
    if is_from(value, "numpy", "ndarray"):
        style = {"separator": ", ", "formatter": {"float_kind": with_digits} if exact else None}
        return str(sys.modules["numpy"].array2string(value, threshold=sys.maxsize, **style))
    if is_from(value, "pandas", "DataFrame", "Series"):
        # A cell is cut at a width that makes the text too long to be used.
        options = ("display.max_colwidth", limit + 1, "display.max_seq_items", limit)
        more = {"show_dimensions": "truncate"} if value.ndim == 2 else {"name": True, "dtype": True}
        with sys.modules["pandas"].option_context(*options):
            digits = with_digits if exact else None
            return str(value.to_string(max_rows=rows, float_format=digits, **more))
    polars = sys.modules["polars"]
    if exact:
        floats = polars.col(polars.Float64)
        steady = polars.when(floats % 1 == 0).then(floats).otherwise(floats.round_sig_figs(_DIGITS))
        frame = polars.DataFrame(value).with_columns(steady)
        value = frame if len(value.shape) == 2 else frame.to_series()
    with polars.Config(
        fmt_float="full" if exact else "mixed",
        tbl_rows=rows or -1,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=limit,
        fmt_table_cell_list_len=-1,
        tbl_formatting="NOTHING",
    ):
        return repr(value)


def whole_text(value: Any) -> tuple[str, str]:
    """The text, and if it is not all of the value, the part that it is.

    Text that `as_text` gives whole, or that cannot be made whole, is left as `as_text` gives it,
    since records match on it.
    """
    text = as_text(value)
    text = with_sets_sorted(text) if isinstance(value, set | frozenset) else text
    is_marked = is_abridged(text) or "·" in text
    if isinstance(value, str) or not (is_marked or "<" in text):
        return text, ""
    held = [*_data_in(value, set(), _MOST_DEPTH)]
    for each in held:
        if not _can_be_whole(each) and _is_summary(repr(each)):
            return text, f"the summary that a {type(each).__name__} gives of itself"
    if _PLACEHOLDER.search(text):
        return text, "the name of an object, and not what it holds"
    held = [*filter(_can_be_whole, held)]
    if not (held and is_marked):
        return text, ""
    if sum(map(cell_count, held)) <= _MOST_CELLS:
        with _unabridged(value, exact=is_rounded(text)):
            whole = without_addresses(repr(value)) if is_table(value) else as_text(value)
        if whole == text:
            return text, ""
        whole = without_addresses(full_text(value, MOST_CHARACTERS) or whole)
        if len(whole) <= MOST_CHARACTERS:
            return whole, ""
    return text, _part_shown(value)


def _data_in(value: Any, seen: set[int], depth: int) -> Iterator[Any]:
    """The frames, arrays and other libraries' collections that a value is or holds."""
    if isinstance(value, str | bytes | int | float | type) or id(value) in seen or not depth:
        return
    seen.add(id(value))
    if isinstance(value, (Mapping, *_CONTAINERS)):
        inside = value.values() if isinstance(value, Mapping) else value
    elif is_frame(value) or any(hasattr(type(value), name) for name in ("shape", "__len__")):
        yield value
        return
    else:
        inside = getattr(value, "__dict__", {}).values()
    for each in [*inside]:
        yield from _data_in(each, seen, depth - 1)


def _can_be_whole(value: Any) -> bool:
    is_pandas = is_from(value, "pandas", "Index") or is_from(
        value, "pandas.api.extensions", "ExtensionArray"
    )
    return is_pandas or has_cells(value)


def _is_summary(text: str) -> bool:
    return text.startswith("<") or any(mark in text for mark in ("...", "…", "·"))


@contextmanager
def _unabridged(value: Any, *, exact: bool) -> Iterator[None]:
    """Lifts each library's limits, and leaves the layout that `as_text` gives this value."""
    most = MOST_CHARACTERS + 1
    with ExitStack() as stack:
        if pandas := sys.modules.get("pandas"):
            for limit in ("rows", "columns", "colwidth", "seq_items"):
                stack.enter_context(pandas.option_context(f"display.max_{limit}", most))
            if exact:
                stack.enter_context(pandas.option_context("display.float_format", with_digits))
            if is_table(value):
                width = PANDAS_OPTIONS["display.width"]
                stack.enter_context(pandas.option_context("display.width", width))
        if numpy := sys.modules.get("numpy"):
            digits = {"float_kind": with_digits} if exact else None
            stack.enter_context(numpy.printoptions(threshold=most, formatter=digits))
        if polars := sys.modules.get("polars"):
            limits = {"tbl_rows": -1, "tbl_cols": -1, "fmt_table_cell_list_len": -1}
            floats = "full" if exact else "mixed"
            stack.enter_context(polars.Config(**limits, fmt_str_lengths=most, fmt_float=floats))
        yield


def _part_shown(value: Any) -> str:
    if not _can_be_whole(value):
        return "the start and the end of the frames and arrays in it"
    if not is_table(value):
        return f"the first and the last few of its {cell_count(value):,} values"
    rows, columns = (*value.shape, 1)[:2]
    if is_from(value, "pandas", "DataFrame", "Series"):
        is_long = rows > PANDAS_OPTIONS["display.max_rows"]
        most_rows = PANDAS_OPTIONS["display.min_rows"] if is_long else rows
        most_columns = PANDAS_OPTIONS["display.max_columns"]
    else:  # polars keeps its settings in the environment.
        most_rows = int(os.environ.get("POLARS_FMT_MAX_ROWS", "10"))
        most_columns = int(os.environ.get("POLARS_FMT_MAX_COLS", "8"))
    sizes = (most_rows, rows, "rows"), (most_columns, columns, "columns")
    parts = [f"{most} of its {size:,} {noun}" for most, size, noun in sizes if 0 <= most < size]
    return " and ".join(parts) or "the start of its long values"
