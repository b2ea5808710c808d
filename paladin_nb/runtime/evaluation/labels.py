"""When an answer is the same as a known one, whatever type each column happens to have."""

import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

import numpy

from paladin_nb.adapters.frames import plain_cell

MISSING = -1
_TRUTHS = {"true": True, "false": False}


class Labels(NamedTuple):
    """Two columns as arrays of positions in `names`, in which the known labels come first.

    A label's name is the first spelling that was met.
    """

    known: Any
    answers: Any
    names: list[Any]


def labels_of(known: Sequence[Any], answers: Sequence[Any]) -> Labels:
    columns = [_hashable_column(each) for each in (known, answers)]
    values = [*columns[0][1], *columns[1][1]]
    # "007" and "7" are two labels, unless one of the columns has already made numbers of such.
    has_numbers = any(
        isinstance(each, int | float | Decimal | numpy.number | numpy.bool_) for each in values
    )
    places: dict[Hashable, int] = {None: MISSING}
    names: list[Any] = []
    codes = []
    for cells, distinct in columns:
        for value in distinct:
            key = _key(value, has_numbers)
            if key not in places:
                places[key] = len(names)
                names.append(_name(value))
            distinct[value] = places[key]
        codes.append(numpy.fromiter(map(distinct.__getitem__, cells), numpy.int64, len(cells)))
    return Labels(codes[0], codes[1], names)


def _hashable_column(cells: Sequence[Any]) -> tuple[Sequence[Any], dict[Any, Any]]:
    """The cells, and each distinct one."""
    try:
        return cells, dict.fromkeys(cells)
    except TypeError:
        cells = [*map(_hashable, cells)]
        return cells, dict.fromkeys(cells)


def _hashable(value: Any) -> Hashable:
    """A set is a list in order, as it is in a map's column. A dict is a set of its items."""
    match value := plain_cell(value):
        case Mapping():
            return frozenset(
                (key, _hashable(item)) for key, item in value.items() if item is not None
            )
        case set() | frozenset():
            return tuple(sorted(map(_hashable, value), key=str))
        case list() | tuple():
            return tuple(map(_hashable, value))
    return value if isinstance(value, Hashable) else repr(value)


def _key(value: Any, has_numbers: bool) -> Hashable:
    """None for a value that is missing or blank."""
    match value:
        case Enum():
            return _key(value.value, has_numbers)
        case str():
            text = unicodedata.normalize("NFC", value.strip().casefold())
            return _as_number(text) if has_numbers and text else text or None
        case tuple():
            return tuple(_key(each, has_numbers) for each in value)
        case frozenset():
            return frozenset(_key(each, has_numbers) for each in value)
        case Decimal() | numpy.floating():
            return _as_number(str(value))
        case date():
            is_day = not isinstance(value, datetime) or (
                value.time() == time() and not value.tzinfo
            )
            return value.isoformat()[:10] if is_day else value
    key: Hashable = value
    return key


def _as_number(text: str) -> Hashable:
    for kind in (int, float):
        with suppress(ValueError):
            return number if (number := kind(text)) == number else text  # NaN equals nothing.
    return _TRUTHS.get(text, text)


def _name(value: Any) -> Any:
    """A column of whole numbers that has gaps holds them as floats."""
    match value:
        case Enum():
            return _name(value.value)
        case str():
            return value.strip()
        case float() if value.is_integer():
            return int(value)
        case frozenset():
            return str(sorted(value, key=str))
        case tuple():
            return str([*value])
    return value
