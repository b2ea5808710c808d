"""What the programs printed, and whether two results are the same answer."""

import calendar
import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

Row = list[Any]
# As pandas numbers them.
_NUMBERED = [*enumerate(calendar.day_name), *enumerate(calendar.month_name[1:], 1)]
_TRUTH = {"yes": True, "true": True, "no": False, "false": False}


@dataclass(frozen=True, slots=True)
class Result:
    """The first `rows` of `length`, or else an `error`."""

    header: Sequence[Any] = ()
    rows: Sequence[Row] = ()
    length: int = 0
    error: str = ""

    @property
    def cells(self) -> list[Any]:
        return [cell for row in self.rows for cell in row]

    @property
    def is_empty(self) -> bool:
        return not self.error and all(cell is None for cell in self.cells)

    def top(self) -> "Result":
        return Result(self.header, self.rows[:1], min(self.length, 1))


def read_results(printed: str) -> dict[str, Result]:
    """By the name of the program. A line that a program printed itself is passed over."""
    results = {}
    for name, _, text in (line.partition(" ") for line in printed.split("\n")):
        with suppress(ValueError, RecursionError):
            match json.loads(text):
                case str(error):
                    results[name] = Result(error=error)
                case [int(length), list(header), *rows]:
                    results[name] = Result(header, [[*map(_cell, row)] for row in rows], length)
    return results


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    return value.removesuffix(" 00:00:00") if isinstance(value, str) else value


def agree(one: Result, other: Result) -> bool:
    """Whether they hold the same values, in any order. One may have columns that the other lacks.

    Two that are too long to print in full never agree, since the rest is unknown.
    """
    if any(each.error or each.is_empty or each.length > len(each.rows) for each in (one, other)):
        return False
    narrow, wide = sorted((one, other), key=lambda each: len(each.cells))
    if narrow.length == wide.length:
        left = [*wide.rows]
        for row in narrow.rows:
            if (match := next((each for each in left if _holds(each, row)), None)) is None:
                break
            left.remove(match)
        else:
            return True
    # Such as two means side by side, and the same two under each other with their labels.
    numbers = [[*filter(is_number, each.cells)] for each in (narrow, wide)]
    is_turned = 1 in (narrow.length, wide.length) and len(numbers[0]) == len(numbers[1]) > 1
    return is_turned and _holds(wide.cells, narrow.cells)


def _holds(cells: Iterable[Any], wanted: Iterable[Any]) -> bool:
    left = [*cells]
    for cell in wanted:
        place = next((n for n, each in enumerate(left) if is_same(cell, each)), None)
        if place is None:
            return False
        del left[place]
    return True


def is_same(one: Any, other: Any) -> bool:
    """A number may be rounded to two decimals or more, and a share may be a percentage."""
    if (one, other) in _NUMBERED or (other, one) in _NUMBERED:
        return True
    one, other = _comparable(one), _comparable(other)
    if not (is_number(one) and is_number(other)):
        return bool(one == other)
    small, large = sorted((one, other), key=abs)
    return _is_close(one, other) or (0 < abs(small) < 1 and _is_close(100 * small, large))


def _is_close(one: float, other: float) -> bool:
    rounded = (round(one, n) == other or round(other, n) == one for n in range(2, 7))
    return math.isclose(one, other, rel_tol=1e-9) or (bool(one and other) and any(rounded))


def _comparable(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", cell):
        return float(cell)
    return _TRUTH.get(cell.lower(), cell.lower())


def is_number(cell: Any) -> bool:
    return isinstance(cell, int | float) and not isinstance(cell, bool)
