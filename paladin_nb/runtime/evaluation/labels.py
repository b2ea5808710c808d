"""When an answer is the same as a known one, whatever type each column happens to have."""

import math
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

import numpy

from paladin_nb.adapters.frames import plain_cell

MISSING = -1
_NUMBERS = (int, float, Decimal, numpy.number, numpy.bool_)
# Each is tried on texts if either column has a value of its kind.
_READERS: list[tuple[Callable[[str], Any], Any]] = [
    (int, _NUMBERS),
    (float, _NUMBERS),
    ({"true": True, "false": False}.__getitem__, _NUMBERS),
    (lambda text: datetime.fromisoformat(text.upper()), date),
]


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
    kinds = {*map(type, values)}
    readers = [read for read, kind in _READERS if any(issubclass(each, kind) for each in kinds)]
    places: dict[Hashable, int] = {None: MISSING}
    names: list[Any] = []
    codes = []
    for cells, distinct in columns:
        for value in distinct:
            key = _key(value, readers)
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


def _key(value: Any, readers: Sequence[Callable[[str], Any]]) -> Hashable:
    """None for a value that is missing or blank. `readers` may make a text a number or a date."""
    match value:
        case Enum():
            return _key(value.value, readers)
        case str():
            text = unicodedata.normalize("NFC", value.strip().casefold())
            for read in readers:
                with suppress(ValueError, KeyError):
                    return _key(read(text), ())
            return text or None
        case tuple():
            return tuple(_key(each, readers) for each in value)
        case frozenset():
            return frozenset(_key(each, readers) for each in value)
        case Decimal() | numpy.floating():
            return _key(str(value), (int, float))
        case float() if math.isnan(value):
            return "nan"
        case datetime() if value.time() == time() and not value.tzinfo:
            return value.date()
    key: Hashable = value
    return key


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
