"""A map's options, and its prompt with `{column}` fields."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.llm import check_model

DEFAULT_CONCURRENCY = 16
_BRACES = re.compile(r"(\{\{[^{}\n]*\}\}|\{[^{}\n]*\})")
# Braces around anything else, such as JSON or code, are plain text unless a column has that name.
_LIKE_A_NAME = re.compile(r" *\w[\w .%/()#$-]*")
_MOST_NAMED = 8


@dataclass(frozen=True)
class MapOptions:
    """As `map_rows` describes them. A wrong one raises `ConfigurationError`."""

    concurrency: int = DEFAULT_CONCURRENCY
    client: Any = None
    output: Any = None
    model: Any = None
    limit: int | None = None
    prefix: str = ""
    fresh: bool = False
    variables: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        _require_count("concurrency", self.concurrency)
        if self.limit is not None:
            _require_count("limit", self.limit)
        if not isinstance(self.prefix, str):
            raise ConfigurationError(f"prefix must be text, not {self.prefix!r:.40}.")
        check_model(self.model)


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ConfigurationError(f"{name} must be a whole number of 1 or more, not {value!r:.40}.")


class Template:
    """A prompt with fields. `columns` are the positions of their columns in the frame, in order."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        if not isinstance(text, str):
            raise ConfigurationError(f"The prompt must be text, not a {type(text).__name__}.")
        self._pieces = _BRACES.split(text)  # Every second one is in braces.
        self._fields: list[int] = []
        self.columns: list[int] = []
        for place in range(1, len(self._pieces), 2):
            inside = self._pieces[place][1:-1]
            if inside.startswith("{"):
                self._pieces[place] = inside
            elif (column := _column(inside, names)) is not None:
                self._fields.append(place)
                self.columns.append(column)
        if not self.columns:
            raise ConfigurationError(
                "The prompt has no {column} field, so every row would be asked the same. "
                + _listing(names)
            )

    def fill(self, cells: Sequence[str]) -> str:
        """Takes a cell for each of the `columns`. Braces in a cell stay as they are."""
        pieces = self._pieces.copy()
        for place, cell in zip(self._fields, cells, strict=True):
            pieces[place] = cell
        return "".join(pieces)


def _column(field: str, names: Sequence[str]) -> int | None:
    """The position of the field's column, or None if the braces are plain text."""
    if names.count(field) > 1:
        raise ConfigurationError(f"The frame has several columns named {field!r}. Rename them.")
    if field in names:
        return names.index(field)
    if _LIKE_A_NAME.fullmatch(field):
        raise ConfigurationError(f"The frame has no column {field!r}. {_advice(field, names)}")
    return None


def _advice(field: str, names: Sequence[str]) -> str:
    by_lowercase = {name.lower(): name for name in names}
    if near := difflib.get_close_matches(field.lower(), by_lowercase):
        return f"Did you mean {' or '.join(repr(by_lowercase[name]) for name in near)}?"
    return f"{_listing(names)} For plain braces, write {{{{{field}}}}}."


def _listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    shown = ", ".join(f"{{{name:.60}}}" for name in names[:_MOST_NAMED])
    return f"The columns are {shown}{more}." if names else "The frame has no columns."
