"""Facts about a frame's index and categories. Only a date index is ever read to its end."""

from typing import Any

from paladin_nb.adapters.variables import MAX_COLUMNS, exact, is_from

_SCANNED_ROWS = 50_000
_MAX_VALUES = 30
_SLICE = 200_000


def label_facts(table: Any, *, samples: bool) -> dict[str, Any]:
    """The "levels" of its index and its "categories", if it has any.

    Each has some "values" and their "count", and "rows" if those are only from that many rows.
    """
    is_pandas = is_from(table, "pandas", "DataFrame", "Series")
    facts = {
        "levels": is_pandas and _levels(table.index, samples),
        "categories": samples and (_pandas_categories if is_pandas else _polars_categories)(table),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _levels(index: Any, samples: bool) -> list[dict[str, Any]]:
    if index.nlevels == 1 and index.name is None and index.dtype.kind in "iu":
        return []  # These only number the rows.
    return [_level(index, number, samples) for number in range(index.nlevels)]


def _level(index: Any, number: int, samples: bool) -> dict[str, Any]:
    top = index[:_SCANNED_ROWS].get_level_values(number)
    kind = str(top.dtype)
    # The unit of a date and the name for text differ between versions of pandas.
    if is_from(top, "pandas", "DatetimeIndex"):
        kind = f"datetime, {top.tz}" if top.tz else "datetime"
    kind = "text" if top.inferred_type == "string" else kind
    facts: dict[str, Any] = {"name": exact(top.name, 200), "type": kind}
    if not samples:
        return facts
    is_whole = len(top) == len(index)
    distinct = top.dropna().unique()
    is_date = distinct.inferred_type in ("datetime64", "period", "date")
    facts |= _values(distinct, 3 if is_date and len(distinct) > 12 else _MAX_VALUES)
    if is_date and len(distinct):
        is_packed = is_from(index, "pandas", "DatetimeIndex", "PeriodIndex")
        is_whole = is_whole or is_packed
        facts["range"] = _range(index if is_packed else distinct)
        if len(top) < len(index) and is_whole:
            del facts["count"]
        if is_packed and index.freqstr:
            facts["frequency"] = index.freqstr
    if not is_whole:
        facts |= {"rows": len(top), "last": exact(index[-1:].get_level_values(number).array[0])}
    return facts


def _range(index: Any) -> list[str]:
    """In slices, because pandas copies all the dates to skip a missing one."""
    parts = (index.array[start : start + _SLICE] for start in range(0, len(index), _SLICE))
    ends = type(index)([end for part in parts for end in (part.min(), part.max())])
    return [str(ends.min()), str(ends.max())]


def _pandas_categories(table: Any) -> list[dict[str, Any]]:
    kinds = [table.dtype] if table.ndim == 1 else table.dtypes.iloc[:MAX_COLUMNS]
    return [
        {"column": number, **_values(kind.categories), "is_ordered": bool(kind.ordered)}
        for number, kind in enumerate(kinds)
        if is_from(kind, "pandas", "CategoricalDtype")
    ]


def _polars_categories(table: Any) -> list[dict[str, Any]]:
    frame = table.to_frame() if is_from(table, "polars", "Series") else table
    found = []
    for number, kind in enumerate(frame.collect_schema().dtypes()[:MAX_COLUMNS]):
        if is_from(kind, "polars", "Enum"):
            found.append({"column": number, **_values(kind.categories), "is_ordered": True})
        elif is_from(kind, "polars", "Categorical") and is_from(frame, "polars", "DataFrame"):
            # Its own list of categories is shared with other columns, so the values are read.
            top = frame.to_series(number).head(_SCANNED_ROWS)
            part = {"rows": len(top)} if len(top) < len(frame) else {}
            values = _values(top.drop_nulls().unique(maintain_order=True))
            found.append({"column": number, **values, **part})
    return found


def _values(distinct: Any, limit: int = _MAX_VALUES) -> dict[str, Any]:
    first = distinct[:limit]
    items = first.array if is_from(first, "pandas", "Index") else first
    shown = [str(each) if is_from(each, "pandas", "Period", "Interval") else each for each in items]
    return {"values": [*map(exact, shown)], "count": len(distinct)}
