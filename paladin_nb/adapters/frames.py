"""pandas and polars frames, as a map reads and extends them.

They are used directly, because a common interface over them refuses duplicate column names.
"""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Protocol

from paladin_nb.core.errors import ConfigurationError

# Cells are turned into text this many rows at a time, so a long column is never copied whole.
_SLICE = 1000
_PANDAS_TYPES = {bool: "boolean", int: "Int64", float: "Float64", str: "string"}
# What either library raises for values that do not fit a type.
_UNFIT = (TypeError, ValueError, OverflowError)


@dataclass(frozen=True)
class Column:
    """`kind` is bool, int, float, str, date, datetime, a tuple of categories, or None for any."""

    kind: Any
    values: Sequence[Any]


class Table(Protocol):
    """A snapshot of the top of a frame. The frame itself is never changed."""

    names: list[str]
    length: int

    def cells(self, column: int, start: int, stop: int) -> list[Any]:
        """Python values, with None for a missing one."""

    def extended(self, columns: Mapping[str, Column]) -> Any:
        """A frame of the same library, with these columns at its end."""


def open_table(frame: Any, limit: int | None) -> Table:
    """The first `limit` rows, or all of them."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        return _Pandas(pandas, frame.iloc[:limit].copy())
    if polars and isinstance(frame, polars.DataFrame):
        return _Polars(polars, frame.slice(0, limit))
    kind = type(frame).__name__
    fix = {"LazyFrame": " Call .collect() first.", "Series": " Call .to_frame() first."}
    raise ConfigurationError(
        f"A map takes a pandas or polars DataFrame, not a {kind}.{fix.get(kind, '')}"
    )


def rows_as_text(table: Table, columns: Sequence[int]) -> Iterator[tuple[str, ...]]:
    """Each row's cells in these columns. A missing value is empty text."""
    for start in range(0, table.length, _SLICE):
        cells = (table.cells(column, start, start + _SLICE) for column in columns)
        yield from zip(*([*map(_text, each)] for each in cells), strict=True)


def _text(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    # NumPy prints a long array with its middle left out.
    return str(cell.tolist() if type(cell).__name__ == "ndarray" else cell)


class _Pandas:
    def __init__(self, pandas: Any, frame: Any) -> None:
        self._pandas, self._frame = pandas, frame
        self.names, self.length = [*map(str, frame.columns)], len(frame)

    def cells(self, column: int, start: int, stop: int) -> list[Any]:
        part = self._frame.iloc[start:stop, column]
        pairs = zip(part.tolist(), part.isna().tolist(), strict=True)
        return [None if is_missing else cell for cell, is_missing in pairs]

    def extended(self, columns: Mapping[str, Column]) -> Any:
        frame = self._frame.copy(deep=False)
        for name, column in columns.items():
            # An array has no index, so it is placed by position and never aligned.
            frame[name] = self._array(column)
        return frame

    def _array(self, column: Column) -> Any:
        pandas, kind, values = self._pandas, column.kind, column.values
        try:
            if isinstance(kind, tuple):
                return pandas.Categorical(values, categories=kind)
            if kind in (date, datetime):
                return pandas.to_datetime(values, utc=_has_zone(values)).array
            if kind in _PANDAS_TYPES:
                return pandas.array(values, dtype=_PANDAS_TYPES[kind])
        except _UNFIT:
            pass  # Such as a whole number past 64 bits. One answer must not cost all the others.
        return pandas.Series(values, dtype=object).to_numpy()


class _Polars:
    def __init__(self, polars: Any, frame: Any) -> None:
        self._polars, self._frame = polars, frame
        self.names, self.length = frame.columns, frame.height

    def cells(self, column: int, start: int, stop: int) -> list[Any]:
        return [*self._frame.to_series(column)[start:stop].to_list()]

    def extended(self, columns: Mapping[str, Column]) -> Any:
        return self._frame.hstack([self._series(*named) for named in columns.items()])

    def _series(self, name: str, column: Column) -> Any:
        polars, values = self._polars, column.values
        try:
            if column.kind is None:
                # A series alone would take the fields of a nested value from the first row.
                rows = [{name: value} for value in values]
                return polars.from_dicts(rows, [name], infer_schema_length=None).to_series()
            return polars.Series(name, values, dtype=self._type(column))
        except (*_UNFIT, polars.exceptions.PolarsError):
            return polars.Series(name, values, dtype=polars.Object)

    def _type(self, column: Column) -> Any:
        if isinstance(column.kind, tuple):
            return self._polars.Enum(column.kind)
        if column.kind is datetime:
            return self._polars.Datetime("us", "UTC" if _has_zone(column.values) else None)
        return column.kind


def _has_zone(times: Sequence[Any]) -> bool:
    return any(getattr(time, "tzinfo", None) for time in times)
