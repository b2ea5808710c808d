"""The elements that cards are made of. Each has an HTML form and a plain one.

`widgets` shows the same elements live, and matches them by position from one draw to the next. So
write None for one that is absent for now, and those after it are not sent again.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from paladin_nb.notebook.view.html import (
    code_html,
    div,
    escape,
    fold_html,
    if_trusted,
    markdown_html,
    page,
    readable,
    span,
    tagged,
)

Bundle = dict[str, Any]

MARKDOWN, OUTPUT = "markdown", "output"
_INDENTED = ("nested", "call-code")
# These stand apart even where styles are dropped.
_SET_OFF = ("nested", "subtask", "answer")


@dataclass(frozen=True, slots=True)
class Markup:
    """Ready HTML, in which all outside text is escaped already. It is sent whole on a change."""

    source: str
    text: str = ""

    def html(self) -> str:
        return self.source

    def plain(self) -> str:
        return readable(self.text)


@dataclass(frozen=True, slots=True)
class Text:
    """Text of any length, which may still grow. `form` is MARKDOWN, OUTPUT or a language."""

    text: str
    form: str = ""

    def html(self) -> str:
        if self.form == MARKDOWN:
            return markdown_html(self.text)
        if self.form == OUTPUT:
            return tagged("pre", "output", escape(self.text))
        return code_html(readable(self.text), self.form)

    def plain(self) -> str:
        return readable(self.text).strip("\n")


@dataclass(frozen=True, slots=True)
class Box:
    """Parts inside one of the `STYLES`."""

    look: str
    parts: Sequence[Element | None]

    def html(self) -> str:
        return tagged(
            "blockquote" if self.look in _SET_OFF else "div", self.look, _html(self.parts)
        )

    def plain(self) -> str:
        text = _plain(self.parts)
        if self.look == "answer":
            return f"\n{text}\n"
        return textwrap.indent(text, "    ") if self.look in _INDENTED else text


@dataclass(frozen=True, slots=True)
class Fold:
    """Parts behind a summary. An `aside` is left out of the plain form. Sent whole on a change."""

    summary: str
    parts: Sequence[Element | None]
    open: bool = False
    aside: bool = False

    def html(self) -> str:
        fold = fold_html(self.summary, _html(self.parts), is_open=self.open)
        return if_trusted(fold) if self.aside else fold

    def plain(self) -> str:
        return "" if self.aside else _plain(self.parts)


@dataclass(frozen=True, slots=True)
class Settled:
    """A part that stays the same for as long as `key` does, so a live view builds it once."""

    key: object
    build: Callable[[], Element] = field(compare=False)

    def html(self) -> str:
        return self.build().html()

    def plain(self) -> str:
        return self.build().plain()


Element = Markup | Text | Box | Fold | Settled


def box(look: str, *parts: Element | None) -> Box | None:
    """A box, or None if there is nothing to put in it."""
    return Box(look, parts) if any(parts) else None


def aside(summary: str, *parts: Element) -> Fold:
    """What few will want to read: folded, and left out of the plain form."""
    return Fold(summary, [Box("aside", parts)], aside=True)


def text(content: str, form: str = "") -> Text | None:
    return Text(content, form) if content.strip() else None


def line(look: str, *phrases: str | tuple[str, str], between: str = " · ") -> Markup:
    """A line of short texts. A phrase may be a pair: its own look, and its text."""
    pairs = [("group", each) if isinstance(each, str) else each for each in phrases]
    pairs = [pair for pair in pairs if pair[1]]
    spans = (escape(t) if own == "group" else span(own, t) for own, t in pairs)
    return Markup(div(look, between.join(spans)), between.join(t for _, t in pairs))


def banner(look: str, title: str, message: str) -> Markup:
    """A title and a message. The title says what kind it is, so colour is not the only sign."""
    return line(look, ("strong", title), message, between=" ")


def bundle(part: Element) -> Bundle:
    """Any part as the data of an output."""
    return {"text/html": page(part.html()), "text/plain": part.plain().strip("\n")}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _html(parts: Iterable[Element | None]) -> str:
    return "".join(part.html() for part in parts if part)


def _plain(parts: Iterable[Element | None]) -> str:
    return "\n".join(filter(None, (part.plain() for part in parts if part)))
