"""A value as text, with the rows, columns and items that its library would leave out."""

import sys
from typing import Any

from paladin_nb.adapters.variables import is_from

# A cell takes a character, and a space to part it from the next.
_SHORTEST_CELL = 2


def full_text(value: Any, limit: int, rows: int | None = None) -> str | None:
    """All of a frame, series or array, or None if it is none of these or needs over `limit`.

    With `rows`, a longer frame or series gives only that many, from its start and its end.
    """
    if not (is_table(value) or is_from(value, "numpy", "ndarray")):
        return None
    cells = value.size if hasattr(value, "size") else len(value) * (*value.shape, 1)[1]
    if rows is not None and is_table(value) and len(value) > rows:
        cells = cells // len(value) * rows
    if cells * _SHORTEST_CELL > limit:
        return None
    text = _render(value, rows, limit)
    return text if len(text) <= limit else None


def is_table(value: Any) -> bool:
    """Whether it is a frame or a series that holds its values, which a lazy frame does not."""
    return any(is_from(value, library, "DataFrame", "Series") for library in ("pandas", "polars"))


def _render(value: Any, rows: int | None, limit: int) -> str:
    if is_from(value, "numpy", "ndarray"):
        return str(sys.modules["numpy"].array2string(value, threshold=sys.maxsize, separator=", "))
    if is_from(value, "pandas", "DataFrame", "Series"):
        # A cell is cut at a width that makes the text too long to be used.
        options = ("display.max_colwidth", limit + 1, "display.max_seq_items", limit)
        more = {"show_dimensions": "truncate"} if value.ndim == 2 else {"name": True, "dtype": True}
        with sys.modules["pandas"].option_context(*options):
            return str(value.to_string(max_rows=rows, **more))
    with sys.modules["polars"].Config(
        tbl_rows=rows or -1,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=limit,
        fmt_table_cell_list_len=-1,
        tbl_formatting="NOTHING",
    ):
        return repr(value)
