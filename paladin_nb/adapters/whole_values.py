"""A value as the text of a task: all of it, or else with words for what was left out."""

import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from paladin_nb.adapters.full_text import (
    SHORTEST_CELL,
    cell_count,
    full_text,
    is_abridged,
    is_rounded,
    with_digits,
)
from paladin_nb.adapters.noise import with_sets_sorted, without_addresses
from paladin_nb.adapters.variables import (
    PANDAS_OPTIONS,
    as_text,
    has_cells,
    is_frame,
    is_from,
    is_table,
)

MOST_CHARACTERS = 50_000
_MOST_CELLS = MOST_CHARACTERS // SHORTEST_CELL
_MOST_DEPTH = 8
_PLACEHOLDER = re.compile(r"<[\w.<>]{1,200}+ object>|<function ")
_CONTAINERS = (list, tuple, set, frozenset, deque)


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
