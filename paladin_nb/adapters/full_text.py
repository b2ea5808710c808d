"""A value as text, with the rows, columns, items and digits that its library would leave out."""

import re
import sys
from typing import Any

from paladin_nb.adapters.variables import has_cells, is_from, is_table

# A cell takes a character, and a space to part it from the next.
SHORTEST_CELL = 2
_SCIENTIFIC = re.compile(r"\d\.\d*+e[-+]?\d")
# Further digits of a computed fraction differ between machines, and records match on the text.
_DIGITS = 12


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
