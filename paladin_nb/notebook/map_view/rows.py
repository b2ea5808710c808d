"""A few rows of a map as a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from paladin_nb.notebook.view.markup import element, escape
from paladin_nb.notebook.view.parts import Markup
from paladin_nb.notebook.view.styles import LOOKS, RED

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.outcome import Outcome

_MOST_COLUMNS = 4
_LONGEST_CELL = 90
# Fixed columns of one line each, so that the table keeps its shape as rows come and go.
_TABLE = f"{LOOKS['table']};table-layout:fixed;width:100%"
_ONE_LINE = "white-space:nowrap;overflow:hidden;text-overflow:ellipsis;max-width:none"


def rows_table(names: Sequence[str], rows: Sequence[tuple[int, str, Outcome]]) -> Markup | None:
    """Each row is its position, an excerpt of its input, and its outcome."""
    if not rows:
        return None
    names = names[:_MOST_COLUMNS]
    widths = ["width:56px", f"width:{max(30, 60 - 8 * len(names))}%", *[""] * len(names)]
    head = "".join(map(_cell, ["th"] * len(widths), ["row", "input", *names], widths))
    body = "".join(element("tr", "tr", _cells(*row, len(names))) for row in rows)
    html = f'<table style="{_TABLE}">{element("tr", "tr", head)}{body}</table>'
    return Markup(html, "\n".join(_plain(*row, len(names)) for row in rows))


def _cells(position: int, excerpt: str, outcome: Outcome, columns: int) -> str:
    start = _cell("td", str(position), "opacity:0.72") + _cell("td", excerpt)
    if outcome.error:
        return start + _cell("td", f"✗ {outcome.error}", f"color:{RED}", span=columns)
    return start + "".join(_cell("td", value) for value in outcome.cells[:columns])


def _cell(tag: str, value: Any, style: str = "", span: int = 1) -> str:
    look = f"{LOOKS[tag]};{_ONE_LINE};{style}"
    return f'<{tag} colspan="{span}" style="{look}">{escape(_short(value))}</{tag}>'


def _plain(position: int, excerpt: str, outcome: Outcome, columns: int) -> str:
    answer = "failed" if outcome.error else ", ".join(map(_short, outcome.cells[:columns]))
    return f"{position:>3}  {_short(excerpt, 50)} → {answer}"


def _short(value: Any, length: int = _LONGEST_CELL) -> str:
    text = " ".join(str(value)[: 2 * length].split())
    return text if len(text) <= length else f"{text[: length - 1]}…"
