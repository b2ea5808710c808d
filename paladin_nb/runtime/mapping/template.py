"""A map's prompt: which of its braces are `{column}` fields, and how a cell fills one."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from string import Formatter
from typing import Any, NamedTuple

from paladin_nb.core.errors import ConfigurationError, first_few

_BRACES = re.compile(r"(\{\{\{[^{}\n]*\}\}\}|\{\{[^{}\n]*\}\}|\{[^{}\n]*\})")
# Braces around anything else, such as JSON or code, are plain text unless a column has that name.
_LIKE_A_NAME = re.compile(r" *\w[\w .%/()#$-]*")
_LONGEST_FIELD = 300
# What `str.format` takes after a name: items, a conversion, and the form of a number or a date.
_NUMBER_FORM = r"(?:.?[<>=^])?[-+ ]?z?#?\d{0,4}[,_]?(?:\.\d{1,7})?[a-zA-Z%]?"
_DATE_FORM = r"[^%\d\"',]{0,30}%-?[a-zA-Z].{0,80}"
_FORM = re.compile(
    rf"((?:\[[^\[\]]{{1,40}}\]){{0,4}})((?:![rsa])?(?::(?:{_NUMBER_FORM}|{_DATE_FORM}))?)"
)
# As in {stars: 5} and {n: x}, which are examples of an answer; and in {row:1} and {x[0]}.
_LIKE_AN_ENTRY = re.compile(r": (?:\w{0,5}|\d{1,4}\.\d{1,4}|\d{1,4}%)")
_LIKE_CODE = re.compile(r":(?:\d{0,5}|[a-zA-Z])|\[.*")
_MOST_NAMED = 8


class Field(NamedTuple):
    """`column` is a position in the frame. After its `name` come `items` and then `form`."""

    name: str
    column: int
    items: str = ""
    form: str = ""

    def value(self, cell: Any, row: int) -> Any:
        """The cell, or its item such as [0]."""
        if cell is None or not self.items:
            return cell
        with self._filling(cell, row):
            return Formatter().get_field(f"0{self.items}", [cell], {})[0]

    def text(self, value: Any, row: int) -> str:
        """In its form, such as :.2f. A missing value is empty text."""
        if value is None or not self.form:
            return "" if value is None else str(value)
        with self._filling(value, row):
            return f"{{0{self.form}}}".format(value)

    @contextmanager
    def _filling(self, value: Any, row: int) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            typed = f"{{{self.name}{self.items}{self.form}}}"
            raise ConfigurationError(
                f"{typed} cannot be filled from row {row}, which holds a {type(value).__name__} "
                f"({type(error).__name__}: {error}). Convert the column, or for plain braces, "
                f"write {{{typed}}}."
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
            if inside.startswith("{{") and (field := _field(inside[2:-2], names)):
                self._pieces[place - 1] += "{"
                self._pieces[place + 1] = "}" + self._pieces[place + 1]
            elif inside.startswith("{"):
                self._pieces[place], field = inside, None
            else:
                field = _field(inside, names)
            if field:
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
    readings = [
        (inside[:cut], form)
        for cut in (len(inside), *reversed(cuts))
        if (form := _FORM.fullmatch(inside, cut)) and not _LIKE_AN_ENTRY.fullmatch(form[0])
    ]
    for name, form in readings:
        if names.count(name) > 1:
            raise ConfigurationError(f"The frame has several columns named {name!r}. Rename them.")
        if name in names:
            return Field(name, names.index(name), form[1], form[2])
    for name, form in readings:
        near = near_columns(name, names) if _LIKE_A_NAME.fullmatch(name) else None
        if near is not None and ((near and form[1]) or not _LIKE_CODE.fullmatch(form[0])):
            advice = near or f"{_listing(names)} For plain braces, write {{{{{inside}}}}}."
            raise ConfigurationError(f"The frame has no column {name!r}. {advice}")
    return None


def near_columns(name: str, names: Sequence[str]) -> str:
    """A question about the columns that may have been meant, if there are any."""
    by_lowercase = {each.lower(): each for each in names}
    near = difflib.get_close_matches(name.lower(), by_lowercase)
    return f"Did you mean {' or '.join(repr(by_lowercase[each]) for each in near)}?" * bool(near)


def _listing(names: Sequence[str]) -> str:
    shown = first_few([f"{{{name:.60}}}" for name in names], _MOST_NAMED)
    return f"The columns are {shown}." if names else "The frame has no columns."
