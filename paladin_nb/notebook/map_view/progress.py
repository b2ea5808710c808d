"""The card of a map that is under way."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from paladin_nb.notebook.map_view.rows import rows_table
from paladin_nb.notebook.view.calls import progress_bar
from paladin_nb.notebook.view.footer import cost, tokens
from paladin_nb.notebook.view.markup import count
from paladin_nb.notebook.view.parts import Box, Markup, banner, line
from paladin_nb.notebook.view.styles import BLUE, GREY, RED

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.tally import Tally

_TRACK = (
    "display:flex;height:8px;margin:8px 0;border-radius:4px;overflow:hidden;"
    "background-color:rgba(128,128,128,0.18)"
)


def progress_card(tally: Tally) -> Box:
    notes = [
        banner("warning", "Note:", each.text) if each.warning else line("note", each.text)
        for each in tally.notices[:]
    ]
    latest = rows_table(tally.names, [*reversed(tally.latest.copy())])
    top = [headline(tally), _bar(tally), _pace(tally), progress_bar(tally.wait)]
    return Box("card", [*top, latest, *notes, status(tally)])


def headline(tally: Tally) -> Markup:
    return line(
        "heading",
        ("agent", tally.agent),
        ("strong", f"{tally.done:,} of {count(tally.total, 'row')} done"),
        ("bad" if tally.failed else "faint", f"{tally.failed:,} failed"),
        ("faint", f"{tally.replayed:,} replayed"),
    )


def status(tally: Tally) -> Markup:
    """The rate, the time left and what this run has paid."""
    rate, spent = tally.rate, tally.spent
    speed = (
        f"{rate:,.{0 if rate >= 10 else 1}f} rows/s" if rate >= 1 else f"{rate * 60:.1f} rows/min"
    )
    left = f"about {_duration((tally.total - tally.done) / rate)} left" if rate else ""
    paid = [f"{tokens(spent)} so far", cost(spent)] if spent.tokens else []
    elapsed = f"running for {_duration(time.monotonic() - tally.began)}"
    return line("footer", speed if rate else "", left, *paid, elapsed)


def _bar(tally: Tally) -> Markup:
    replayed = min(tally.replayed, tally.done - tally.failed)
    parts = {GREY: replayed, BLUE: tally.done - tally.failed - replayed, RED: tally.failed}
    pieces = "".join(
        f'<div style="width:{rows / tally.total:.2%};background-color:{colour}"></div>'
        for colour, rows in parts.items()
        if rows
    )
    values = f'aria-valuenow="{tally.done}" aria-valuemax="{tally.total}"'
    return Markup(f'<div role="progressbar" {values} style="{_TRACK}">{pieces}</div>')


def _pace(tally: Tally) -> Markup | None:
    throttle = tally.throttle
    if throttle.limit >= throttle.concurrency:
        return None
    wait = throttle.resumes_at - time.monotonic()
    pause = f"waiting {_duration(wait)}, then " if wait > 0 else ""
    at_once = f"{int(throttle.limit)} of {throttle.concurrency} requests at once"
    return line("heading", ("waiting", f"Rate limited: {pause}{at_once}"))


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60:,} h {minutes % 60} min"
