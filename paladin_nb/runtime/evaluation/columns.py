"""Finds, in a map's frame, the columns that an evaluation reads."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from paladin_nb.adapters.frames import column_name
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.runtime.mapping.template import near_columns

# The names of the columns that one map added, in order: its answers, its errors and its tokens.
Added = tuple[str, ...]


class Columns(NamedTuple):
    """Positions. The columns of maps begin at `first`. A frame may lack `error` and `tokens`."""

    expect: int
    answer: int
    first: int
    error: int | None = None
    tokens: int | None = None


def find_columns(
    names: Sequence[str], expect: Any, column: Any, maps: Collection[Added]
) -> Columns:
    """`maps` are those made in this process. Of any other, only the names' pattern is known."""
    known = position_of(expect, names, "expect")
    answer = _only_answer(names, names[known], maps) if column is None else column
    at = position_of(answer, names, "column")
    if at == known:
        raise ConfigurationError(f"expect and column are both {names[at]!r}, which always agree.")
    present = _maps_in(names, maps)
    own = max((each for each in present if names[at] in each[:-2]), key=len, default=None)
    ends = own[-2:] if own else _ends_after(names, at)
    error, tokens = (names.index(each) if each and each in names else None for each in ends)
    first = min(at, *(names.index(name) for each in present for name in each), len(names))
    return Columns(known, at, first, error, tokens)


def position_of(name: Any, names: Sequence[str], option: str) -> int:
    if not isinstance(name, str | int | tuple):
        raise ConfigurationError(f"{option} takes a column's name, not a {type(name).__name__}.")
    if names.count(name := column_name(name)) > 1:
        raise ConfigurationError(f"The frame has several columns named {name!r}. Rename them.")
    if name not in names:
        advice = near_columns(name, names) or f"Its first are {', '.join(map(repr, names[:10]))}."
        raise ConfigurationError(f"The frame has no column {name!r} for {option}. {advice}")
    return names.index(name)


def _only_answer(names: Sequence[str], expect: str, maps: Collection[Added]) -> str:
    found = {name for each in _maps_in(names, maps) for name in each[:-2]}
    found |= {"output"}
    answers = [name for name in names if name in found and name != expect]
    if len(answers) == 1:
        return answers[0]
    choices = f", one of {', '.join(map(repr, answers))}" if answers else ""
    raise ConfigurationError(
        f"Say which column has the answers, with column= or --column{choices}."
    )


def _maps_in(names: Sequence[str], maps: Collection[Added]) -> list[Added]:
    """Those that were made here, and those with the one answer column that any map may have."""
    prefixes = [name.removesuffix("output") for name in names if name.endswith("output")]
    plain = [(f"{each}output", f"{each}error", f"{each}tokens") for each in prefixes]
    return [each for each in sorted({*maps, *plain}) if {*each} <= {*names}]


def _ends_after(names: Sequence[str], at: int) -> tuple[str | None, ...]:
    """A map's next column that ends in "error" has its errors, and all of them have one prefix."""
    for name in names[at + 1 :]:
        prefix = name.removesuffix("error")
        is_whole = not prefix or f"{prefix}tokens" in names
        if prefix != name and is_whole and names[at].startswith(prefix):
            return name, f"{prefix}tokens"
    return None, "tokens" if "tokens" in names[at:] else None
