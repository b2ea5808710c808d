"""pandas and polars frames, as a map or an evaluation reads and extends them.

They are used directly, because a common interface over them refuses duplicate column names.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Protocol

from paladin_nb.adapters.variables import is_from, is_panic
from paladin_nb.core.errors import ConfigurationError

# Cells are read this many rows at a time, so a long column is never copied whole.
_SLICE = 1000
_PANDAS_TYPES = {bool: "boolean", int: "Int64", float: "Float64", str: "string"}
_NARROW_FLOATS = ("float16", "float32")


@dataclass(frozen=True)
class Column:
    """`kind` is bool, int, float, str, date, datetime, a tuple of categories, or None for any.

    Times with a zone are converted to UTC as the column is added to a frame.
    """

    kind: Any
    values: Sequence[Any]


class Table(Protocol):
    """A snapshot of the top of a frame. The frame itself is never changed.

    `taken` are the names that a new column must not have: `names`, and those of groups of columns.
    """

    names: list[str]
    taken: list[str]
    length: int

    def cells(self, column: int, start: int = 0, stop: int | None = None) -> list[Any]:
        """Python values, with None for a missing one."""

    def labels(self) -> list[Any] | None:
        """The index, if the library has such a thing."""

    def rows(self, positions: Any, columns: list[int] | slice) -> Any:
        """A frame of the same library, with the rows at the positions in this array."""

    def extended(self, columns: Mapping[str, Column]) -> Any:
        """A frame of the same library, with these columns at its end."""


def open_table(frame: Any, limit: int | None = None, user: str = "A map") -> Table:
    """The first `limit` rows, or all of them."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        return _Pandas(pandas, frame.iloc[:limit].copy())
    if polars and isinstance(frame, polars.DataFrame):
        return _Polars(polars, frame.slice(0, limit))
    kind = type(frame).__name__
    fix = {"LazyFrame": " Call .collect() first.", "Series": " Call .to_frame() first."}
    raise ConfigurationError(
        f"{user} takes a pandas or polars DataFrame, not a {kind}.{fix.get(kind, '')}"
    )


def rows_of(table: Table, columns: Sequence[int]) -> Iterator[tuple[Any, ...]]:
    """Each row's cells in these columns."""
    for start in range(0, table.length, _SLICE):
        cells = (table.cells(column, start, start + _SLICE) for column in columns)
        yield from zip(*cells, strict=True)


def plain_cell(cell: Any) -> Any:
    """NumPy prints a long array with its middle left out, so an array becomes a list."""
    return _listed(cell) if is_from(cell, "numpy", "ndarray") else cell


def _listed(array: Any) -> Any:
    """Made a Python float directly, a float32's 19.99 would be 19.989999771118164."""
    is_narrow = array.dtype.name in _NARROW_FLOATS
    return (array.astype(str).astype(float) if is_narrow else array).tolist()


class _Pandas:
    def __init__(self, pandas: Any, frame: Any) -> None:
        self._pandas, self._frame = pandas, frame
        self.names, self.length = [*map(column_name, frame.columns)], len(frame)
        self.taken = [*self.names, *map(str, frame.columns.get_level_values(0))]

    def cells(self, column: int, start: int = 0, stop: int | None = None) -> list[Any]:
        part = self._frame.iloc[start:stop, column]
        is_missing = part.isna().to_numpy()
        present = part[~is_missing]
        is_narrow = present.iloc[:1].to_numpy().dtype.name in _NARROW_FLOATS
        values: list[Any] = _listed(present.to_numpy()) if is_narrow else present.tolist()
        if len(values) == len(part):
            return values
        rest = iter(values)
        return [None if each else next(rest) for each in is_missing.tolist()]

    def labels(self) -> list[Any]:
        return [*self._frame.index.tolist()]

    def rows(self, positions: Any, columns: list[int] | slice) -> Any:
        return self._frame.iloc[positions, columns]

    def extended(self, columns: Mapping[str, Column]) -> Any:
        frame = self._frame.copy(deep=False)
        below = [""] * (frame.columns.nlevels - 1)
        for name, column in columns.items():
            # An array has no index, so it is placed by position and never aligned.
            frame[(name, *below) if below else name] = self._array(column)
        return frame

    def _array(self, column: Column) -> Any:
        pandas, kind, values = self._pandas, column.kind, column.values
        try:
            if isinstance(kind, tuple) and {*values} <= {*kind, None}:
                return pandas.Categorical(values, categories=kind)
            if kind in (date, datetime):
                return pandas.to_datetime(values, utc=_has_zone(values)).array
            if kind in _PANDAS_TYPES:
                return pandas.array(values, dtype=_PANDAS_TYPES[kind])
        except (TypeError, ValueError, OverflowError):
            pass  # Such as a whole number past 64 bits. One answer must not cost all the others.
        return pandas.Series(values, dtype=object).to_numpy()


def column_name(label: Any) -> str:
    """Among columns in groups, one that is in none is ("text", ""), and goes by "text"."""
    is_alone = isinstance(label, tuple) and len(label) > 1 and {*label[1:]} == {""}
    return str(label[0] if is_alone else label)


class _Polars:
    def __init__(self, polars: Any, frame: Any) -> None:
        self._polars, self._frame = polars, frame
        self.names = self.taken = frame.columns
        self.length = frame.height

    def cells(self, column: int, start: int = 0, stop: int | None = None) -> list[Any]:
        polars, part = self._polars, self._frame.to_series(column)[start:stop]
        if (as_text := self._widened(part.dtype, polars.String)) != part.dtype:
            part = part.cast(as_text).cast(self._widened(part.dtype, polars.Float64))
        return [*(part.fill_nan(None) if part.dtype.is_float() else part).to_list()]

    def _widened(self, kind: Any, wide: Any) -> Any:
        """The type with `wide` for each narrow float in it. See `_listed`."""
        polars = self._polars
        if isinstance(kind, polars.List):
            return polars.List(self._widened(kind.inner, wide))
        if isinstance(kind, polars.Array):
            return polars.Array(self._widened(kind.inner, wide), kind.size)
        if isinstance(kind, polars.Struct):
            return polars.Struct({f.name: self._widened(f.dtype, wide) for f in kind.fields})
        return wide if kind.is_float() and kind != polars.Float64 else kind

    def labels(self) -> None:
        return None

    def rows(self, positions: Any, columns: list[int] | slice) -> Any:
        return self._frame[positions][:, columns]

    def extended(self, columns: Mapping[str, Column]) -> Any:
        return self._frame.hstack([self._series(*named) for named in columns.items()])

    def _series(self, name: str, column: Column) -> Any:
        """Given a value that does not fit, polars may raise anything, or put a null for it."""
        polars, values = self._polars, column.values
        try:
            if column.kind is not None:
                return polars.Series(name, values, dtype=self._type(column))
            # A series alone would take the fields of a nested value from the first row.
            rows = [{name: value} for value in values]
            series = polars.from_dicts(rows, [name], infer_schema_length=None).to_series()
            if _is_kept([*values], series.to_list()):
                return series
        except BaseException as error:
            if not (isinstance(error, Exception) or is_panic(error)):
                raise
        return polars.Series(name, values, dtype=polars.Object)

    def _type(self, column: Column) -> Any:
        if isinstance(column.kind, tuple):
            return self._polars.Enum(column.kind)
        if column.kind is datetime:
            return self._polars.Datetime("us", "UTC" if _has_zone(column.values) else None)
        return column.kind


def _has_zone(times: Sequence[Any]) -> bool:
    return any(getattr(time, "tzinfo", None) for time in times)


def _is_kept(value: Any, stored: Any) -> bool:
    """A struct may have gained fields, and a value among texts may have become one."""
    if isinstance(value, dict) and isinstance(stored, dict):
        return all(_is_kept(item, stored.get(key)) for key, item in value.items())
    if isinstance(value, list) and isinstance(stored, list):
        return len(value) == len(stored) and all(map(_is_kept, value, stored))
    return bool(value == stored) or str(value) == str(stored)
