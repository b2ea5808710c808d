"""A prompt with `{column}` fields."""

import difflib
import re
from collections.abc import Sequence

from paladin_nb.core.errors import ConfigurationError

_BRACES = re.compile(r"\{\{(?P<escaped>[^{}\n]*)\}\}|\{(?P<field>[^{}\n]*)\}")
# Braces around anything else, such as JSON or code, are plain text unless a column has that name.
_LIKE_A_NAME = re.compile(r" *\w[\w .%/()#$-]*")
_MOST_NAMED = 8


class Template:
    """`columns` are the positions of the fields' columns, in the order that `fill` takes cells."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        if not isinstance(text, str):
            raise ConfigurationError(f"The prompt must be text, not a {type(text).__name__}.")
        self.columns: list[int] = []
        between: list[list[str]] = [[]]
        end = 0
        for match in _BRACES.finditer(text):
            between[-1].append(text[end : match.start()])
            if match["field"] is None:
                between[-1].append(match[0][1:-1])
            elif (column := _column(match["field"], names)) is None:
                between[-1].append(match[0])
            else:
                self.columns.append(column)
                between.append([])
            end = match.end()
        between[-1].append(text[end:])
        self._between = ["".join(parts) for parts in between]
        if not self.columns:
            raise ConfigurationError(
                "The prompt has no {column} field, so every row would be asked the same. "
                + _listing(names)
            )

    def fill(self, cells: Sequence[str]) -> str:
        """Braces in a cell stay as they are."""
        pairs = zip(cells, self._between[1:], strict=True)
        return self._between[0] + "".join([cell + after for cell, after in pairs])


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
