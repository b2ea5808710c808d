"""A map's prompt: which of its braces are `{column}` fields, and how a cell fills one."""

import difflib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from paladin_nb.core.errors import ConfigurationError

_BRACES = re.compile(r"(\{\{[^{}\n]*\}\}|\{[^{}\n]*\})")
# Braces around anything else, such as JSON or code, are plain text unless a column has that name.
_LIKE_A_NAME = re.compile(r" *\w[\w .%/()#$-]*")
_LONGEST_FIELD = 300
# What `str.format` takes after a name: items, a conversion, and the form of a number or a date.
_NUMBER_FORM = r"(?:.?[<>=^])?[-+ ]?z?#?\d{0,4}[,_]?(?:\.\d{1,4})?[a-zA-Z%]?"
_DATE_FORM = r"(?:[^%\s\"',]{0,20})%-?[a-zA-Z].{0,80}"
_FORM = re.compile(rf"(?:\[\w{{1,40}}\]){{0,4}}(?:![rsa])?(?::(?:{_NUMBER_FORM}|{_DATE_FORM}))?")
# As in {stars: 5}, {n: x} and {row:1}, which are examples of an answer, or code.
_LIKE_AN_ENTRY = re.compile(r": (?:\w{0,5}|\d{1,4}\.\d{1,4}|\d{1,4}%)")
_LIKE_CODE = re.compile(r":\w{0,5}|\[.*")
_MOST_NAMED = 8


class Field(NamedTuple):
    """`column` is a position in the frame, and `form` what follows its `name`, such as ":.2f"."""

    name: str
    column: int
    form: str = ""

    def formatted(self, cell: Any, row: int) -> str:
        """A missing value is empty text."""
        if cell is None or not self.form:
            return "" if cell is None else str(cell)
        try:
            return f"{{0{self.form}}}".format(cell)
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise ConfigurationError(
                f"{{{self.name}{self.form}}} cannot be filled from row {row}, which holds a "
                f"{type(cell).__name__} ({type(error).__name__}: {error}). Convert the column, "
                f"or for plain braces, write {{{{{self.name}{self.form}}}}}."
            ) from None


class Template:
    """A prompt with `fields`."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        if not isinstance(text, str):
            raise ConfigurationError(f"The prompt must be text, not a {type(text).__name__}.")
        self._pieces = _BRACES.split(text)  # Every second one is in braces.
        self._places: list[int] = []
        self.fields: list[Field] = []
        for place in range(1, len(self._pieces), 2):
            inside = self._pieces[place][1:-1]
            if inside.startswith("{"):
                self._pieces[place] = inside
            elif field := _field(inside, names):
                self._places.append(place)
                self.fields.append(field)
        if not self.fields:
            raise ConfigurationError(
                "The prompt has no {column} field, so every row would be asked the same. "
                + _listing(names)
            )

    def fill(self, texts: Sequence[str]) -> str:
        """Takes a text for each of the `fields`. Braces in one stay as they are."""
        pieces = self._pieces.copy()
        for place, text in zip(self._places, texts, strict=True):
            pieces[place] = text
        return "".join(pieces)


def _field(inside: str, names: Sequence[str]) -> Field | None:
    """None if the braces are plain text. A column's name may itself hold a colon."""
    cuts = [each.start() for each in re.finditer(r"[:!\[]", inside[:_LONGEST_FIELD])]
    readings = [(inside, ""), *((inside[:cut], inside[cut:]) for cut in reversed(cuts))]
    readings = [
        (name, form)
        for name, form in readings
        if _FORM.fullmatch(form) and not _LIKE_AN_ENTRY.fullmatch(form)
    ]
    for name, form in readings:
        if names.count(name) > 1:
            raise ConfigurationError(f"The frame has several columns named {name!r}. Rename them.")
        if name in names:
            return Field(name, names.index(name), form)
    for name, form in readings:
        if _LIKE_A_NAME.fullmatch(name) and not _LIKE_CODE.fullmatch(form):
            advice = near_columns(name, names) or (
                f"{_listing(names)} For plain braces, write {{{{{inside}}}}}."
            )
            raise ConfigurationError(f"The frame has no column {name!r}. {advice}")
    return None


def near_columns(name: str, names: Sequence[str]) -> str:
    """A question about the columns that may have been meant, if there are any."""
    by_lowercase = {each.lower(): each for each in names}
    near = difflib.get_close_matches(name.lower(), by_lowercase)
    return f"Did you mean {' or '.join(repr(by_lowercase[each]) for each in near)}?" * bool(near)


def _listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    shown = ", ".join(f"{{{name:.60}}}" for name in names[:_MOST_NAMED])
    return f"The columns are {shown}{more}." if names else "The frame has no columns."
