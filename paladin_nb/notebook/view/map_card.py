"""Lays out a map: its progress while it lasts, and a summary that a replay gives again."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from paladin_nb.notebook.view.details import cost, note, progress_bar, recorded_between, tokens
from paladin_nb.notebook.view.elements import Box, Markup, banner, count, line
from paladin_nb.notebook.view.html import escape, tagged
from paladin_nb.notebook.view.styles import AMBER, BLUE, GREY, RED, STYLES

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.progress import Cause, MapProgress, Outcome, Summary

_MOST_CAUSES = 5
_MOST_POSITIONS = 5
_MOST_COLUMNS = 4
_LONGEST_CELL = 90
# Fixed columns of one line each, so that the table keeps its shape as rows come and go.
_TABLE = f"{STYLES['table']};table-layout:fixed;width:100%"
_ONE_LINE = "white-space:nowrap;overflow:hidden;text-overflow:ellipsis;max-width:none"


def progress_card(progress: MapProgress) -> Box:
    notes = [note(each.text, is_lasting=each.warning) for each in progress.notices[:]]
    latest = _table(progress.names, [*reversed(progress.latest.copy())], live=True)
    top = [headline(progress), _bar(progress), _pace(progress), progress_bar(progress.wait)]
    return Box("card", [*top, latest, *notes, map_status(progress)])


def headline(progress: MapProgress) -> Markup:
    return line(
        "heading",
        ("agent", progress.agent),
        ("strong", f"{progress.done:,} of {count(progress.total, 'row')} done"),
        ("bad" if progress.failed else "faint", f"{progress.failed:,} failed"),
        _in_doubt(progress),
        ("faint", f"{progress.replayed:,} replayed"),
    )


def map_status(progress: MapProgress) -> Markup:
    """The rate, the time left and what this run has paid."""
    rate, spent = progress.rate, progress.spent
    speed = (
        f"{rate:,.{0 if rate >= 10 else 1}f} rows/s" if rate >= 1 else f"{rate * 60:.1f} rows/min"
    )
    left = f"about {_duration((progress.total - progress.done) / rate)} left" if rate else ""
    paid = [f"{tokens(spent)} so far", cost(spent)] if spent.tokens else []
    elapsed = f"running for {_duration(time.monotonic() - progress.began)}"
    return line("footer", speed if rate else "", left, *paid, elapsed)


def summary_card(progress: MapProgress) -> Box:
    summary = progress.summary()
    warnings = sorted(each.text for each in progress.notices if each.warning)
    notes = map(note, warnings)
    top = [_headline(progress, summary), _table(progress.names, summary.first_rows)]
    remarks = [*_doubts(progress, summary), *_failures(progress, summary), *notes]
    return Box("card", [*top, *remarks, _rest(progress, summary), _footer(summary)])


def summary_metadata(progress: MapProgress) -> dict[str, Any]:
    """What may differ between runs. `replayed` is true if every row came from records."""
    return {
        "records": sorted(progress.records.copy()),
        "elapsed_ms": round((time.monotonic() - progress.began) * 1000),
        "replayed": 0 < progress.replayed == progress.total,
        "replayed_rows": progress.replayed,
    }


def _bar(progress: MapProgress) -> Markup:
    replayed = min(progress.replayed, progress.done - progress.failed)
    parts = {GREY: replayed, BLUE: progress.done - progress.failed - replayed, RED: progress.failed}
    pieces = "".join(
        f'<div style="width:{rows / progress.total:.2%};background-color:{colour}"></div>'
        for colour, rows in parts.items()
        if rows
    )
    values = f'aria-valuenow="{progress.done}" aria-valuemax="{progress.total}"'
    return Markup(f'<div role="progressbar" {values} style="{STYLES["track"]}">{pieces}</div>')


def _pace(progress: MapProgress) -> Markup | None:
    limiter = progress.limiter
    if limiter.limit >= limiter.places:
        return None
    wait = limiter.resumes_at - time.monotonic()
    pause = f"waiting {_duration(wait)}, then " if wait > 0 else ""
    at_once = f"{int(limiter.limit)} of {limiter.places} requests at once"
    return line("heading", ("waiting", f"Rate limited: {pause}{at_once}"))


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60:,} h {minutes % 60} min"


def _headline(progress: MapProgress, summary: Summary) -> Markup:
    rows = count(progress.total + progress.left_out, "row")
    return line(
        "heading",
        ("agent", progress.agent),
        ("strong", f"first {progress.total:,} of {rows}" if progress.left_out else rows),
        ("good", f"{summary.answered:,} answered" if summary.answered else ""),
        _in_doubt(progress),
        ("bad", f"{summary.failed:,} failed" if summary.failed else ""),
        ("waiting", f"{summary.not_run:,} not run" if summary.not_run else ""),
    )


def _in_doubt(progress: MapProgress) -> tuple[str, str]:
    return "waiting", f"{progress.doubted:,} in doubt" if progress.doubted else ""


def _doubts(progress: MapProgress, summary: Summary) -> Iterator[Markup]:
    for cause in summary.doubts[:_MOST_CAUSES]:
        yield banner("doubt", f"⚠ {_title(cause, 'in doubt')}:", cause.message)
    if summary.doubts:
        yield line("note", f"Each row's doubts are in the column {progress.doubts_column}.")


def _title(cause: Cause, state: str) -> str:
    rows = cause.rows
    shown = ", ".join(map(str, rows[:_MOST_POSITIONS])) + ", …" * (len(rows) > _MOST_POSITIONS)
    return f"{len(rows):,} rows {state} ({shown})" if rows[1:] else f"Row {shown} {state}"


def _failures(progress: MapProgress, summary: Summary) -> Iterator[Markup]:
    if progress.is_hopeless:
        return
    for cause in summary.causes[:_MOST_CAUSES]:
        yield banner("failure", f"{_title(cause, 'failed')}:", cause.message)
    if others := sum(len(cause.rows) for cause in summary.causes[_MOST_CAUSES:]):
        yield line("note", f"{count(others, 'more row')} failed for other reasons.")


def _rest(progress: MapProgress, summary: Summary) -> Markup | None:
    """About the rows that an interrupt or a limit left."""
    if summary.not_run:
        advice = (
            "Run it again to go on; the answered rows are recorded." if progress.records else ""
        )
        return banner("warning", "Stopped early.", advice)
    if summary.rest is None:
        return None
    rest = f"The other {count(progress.left_out, 'row')} would take about {tokens(summary.rest)}"
    return banner("prose", "Estimate:", f"{rest} ({cost(summary.rest)}).")


def _footer(summary: Summary) -> Markup | None:
    if not summary.models and not summary.usage.tokens:
        return None
    usage, recorded = summary.usage, recorded_between(summary.recorded or ())
    return line("footer", ", ".join(summary.models), tokens(usage), cost(usage), recorded)


def _table(
    names: Sequence[str], rows: Sequence[tuple[int, str, Outcome]], *, live: bool = False
) -> Markup | None:
    """Each row is its position, an excerpt of its input, and its outcome.

    Only a `live` table gives the errors, since a summary lists them below.
    """
    if not rows:
        return None
    names = names[:_MOST_COLUMNS]
    widths = ["width:56px", f"width:{max(30, 60 - 8 * len(names))}%", *[""] * len(names)]
    head = "".join(map(_cell, ["th"] * len(widths), ["row", "input", *names], widths))
    body = "".join(tagged("tr", "tr", _cells(*row, len(names), live)) for row in rows)
    html = f'<table style="{_TABLE}">{tagged("tr", "tr", head)}{body}</table>'
    return Markup(html, "\n".join(_plain(*row, len(names)) for row in rows))


def _cells(position: int, excerpt: str, outcome: Outcome, columns: int, live: bool) -> str:
    mark, look = (" ⚠", f"color:{AMBER}") if outcome.doubts else ("", "opacity:0.72")
    start = _cell("td", f"{position}{mark}", look) + _cell("td", excerpt)
    if outcome.error:
        why = outcome.error if live else "failed"
        return start + _cell("td", f"✗ {why}", f"color:{RED}", span=columns)
    return start + "".join(_cell("td", value) for value in outcome.cells[:columns])


def _cell(look: str, value: Any, style: str = "", span: int = 1) -> str:
    style = f"{STYLES[look]};{_ONE_LINE};{style}"
    return f'<td colspan="{span}" style="{style}">{escape(_short(value))}</td>'


def _plain(position: int, excerpt: str, outcome: Outcome, columns: int) -> str:
    answer = "failed" if outcome.error else ", ".join(map(_short, outcome.cells[:columns]))
    return f"{position:>3}  {_short(excerpt, 50)} → {answer}{' ⚠' * bool(outcome.doubts)}"


def _short(value: Any, length: int = _LONGEST_CELL) -> str:
    text = " ".join(str(value)[: 2 * length].split())
    return text if len(text) <= length else f"{text[: length - 1]}…"
