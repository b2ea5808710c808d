"""Lays out an evaluation, and a comparison of maps. Both are static, and need no kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from paladin_nb.adapters.frames import plain_cell
from paladin_nb.adapters.images import is_picture
from paladin_nb.adapters.noise import without_addresses
from paladin_nb.notebook.view.elements import Box, Element, Markup, banner, count, line
from paladin_nb.notebook.view.html import div, escape, one_line, tagged
from paladin_nb.notebook.view.styles import BLUE, STYLES
from paladin_nb.runtime.evaluation.comparison import Comparison
from paladin_nb.runtime.evaluation.report import ASSUMPTION, FAILED, Report, percent

# A cell's text, and a style of its own.
Cell = tuple[str, str]

_MOST_LABELS = 12
_MOST_ROWS = 8
_LONGEST_LABEL, _LONGEST_INPUT = 40, 110
_NUMBER = "text-align:right"
_GREEN, _RED = "42,144,88", "220,76,82"


def report_card(report: Report) -> Box:
    heading = line(
        "heading",
        ("agent", f"{report.column} against {report.expect}"),
        ("strong", f"{percent(report.accuracy)} right"),
        f"95% interval {_between(*report.interval)}",
        ("bad", f"{report.failed:,} failed, counted as wrong" if report.failed else ""),
        ("faint", report.cost_in_words()),
    )
    scored = f"{report.right:,} of the {count(report.scored, 'row')} with a known answer."
    others = f" The other {report.rows - report.scored:,} are not scored." * (
        report.scored < report.rows
    )
    parts: list[Element | None] = [heading, line("note", scored + others), *_doubts(report)]
    if report.has_labels:
        parts += [*_confusion(report), *_shares(report)]
    wrong = numpy.flatnonzero(report.is_known & ~report.is_right)
    return Box("card", [*parts, *_rows("Mistakes", "mistakes", wrong, {report.column: report})])


def comparison_card(comparison: Comparison) -> Box:
    reports = comparison.reports
    first = next(iter(reports.values()))
    known = f"{first.scored:,} of {count(first.rows, 'row')} have a known answer in {first.expect}"
    head = [
        ("map", ""),
        *((name, _NUMBER) for name in ("right", "95% interval", "failed", "tokens a row")),
    ]
    rows = [
        [
            (str(name), ""),
            (percent(report.accuracy), f"{_NUMBER};font-weight:600"),
            (_between(*report.interval), _NUMBER),
            (f"{report.failed:,}", _NUMBER),
            ("" if report.tokens_per_row is None else f"{report.tokens_per_row:,.0f}", _NUMBER),
        ]
        for name, report in reports.items()
    ]
    pairs = len(comparison.p_values)
    test = "McNemar's exact test" + f", with each p multiplied by the {pairs} pairs" * (pairs > 1)
    return Box(
        "card",
        [
            line("heading", ("agent", f"{len(reports)} maps compared"), known),
            _table(head, rows),
            Box("answer", [line("prose", verdict) for verdict in comparison.verdicts()]),
            line("note", f"By {test}."),
            *(
                doubt
                for name, report in reports.items()
                for doubt in _doubts(report, f" on {name}")
            ),
            *_rows("Disagreements", "disagreements", comparison.contested, reports),
        ],
    )


def _doubts(report: Report, whose: str = "") -> list[Markup]:
    return [banner("doubt", f"⚠ Doubt{whose}:", doubt) for doubt in report.doubts]


def _confusion(report: Report) -> Iterator[Markup]:
    """Each cell is as strongly coloured as its share of its row."""
    if (labels := len(numpy.unique(report.labels.known[report.is_known]))) > _MOST_LABELS:
        yield _title("Confusion", f"{labels:,} labels are too many to show. See .confusion")
        return
    frame = report.confusion
    across, counts = [*frame.columns], frame.to_numpy()
    if len(across) > _MOST_LABELS:
        counts = numpy.column_stack([counts[:, :labels], counts[:, labels:].sum(axis=1)])
        across = [*across[:labels], "(other)"]

    def cell(down: int, place: int) -> Cell:
        number, colour = counts[down, place], _GREEN if down == place else _RED
        strength = 0.12 + 0.38 * number / counts[down].sum()
        is_plain = not number or report.has_scorer  # A scorer may accept another label.
        look = "" if is_plain else f"background-color:rgba({colour},{strength:.2f})"
        return f"{number:,}", f"{_NUMBER};{look if number else 'opacity:0.5'}"

    rows = [
        [(_label(name), "font-weight:600"), *(cell(down, place) for place in range(len(across)))]
        for down, name in enumerate(frame.index)
    ]
    yield _title("Confusion", "known labels down, answers across")
    yield _table([(report.expect, ""), *((_label(name), _NUMBER) for name in across)], rows)


def _shares(report: Report) -> Iterator[Markup]:
    if report.scored == report.rows:
        return
    frame = report.shares
    head = [
        (report.expect, ""),
        *((name, _NUMBER) for name in ("answered", "corrected", "95% interval")),
    ]
    rows = [
        [
            (_label(name), "font-weight:600"),
            (percent(answered), _NUMBER),
            (percent(share), f"{_NUMBER};font-weight:600;color:{BLUE}"),
            (_between(low, high), _NUMBER),
        ]
        for name, share, low, high, answered in frame.head(_MOST_LABELS).itertuples()
    ]
    more = f"The first {_MOST_LABELS} of {len(frame):,} labels. " * (len(frame) > _MOST_LABELS)
    yield _title(f"Shares of all {report.rows:,} rows", "corrected for the model's mistakes")
    yield _table(head, rows)
    yield line("note", f"{more}These hold only {ASSUMPTION} of all rows.")


def _rows(
    title: str, attribute: str, positions: Any, reports: dict[Any, Report]
) -> Iterator[Markup]:
    """The first of these rows, each with its input, its known answer and each report's answer."""
    if not len(positions):
        return
    first = next(iter(reports.values()))
    shown = positions[:_MOST_ROWS].tolist()
    inputs = [place for place in range(first.columns.first) if place != first.columns.expect]
    # The longest text is most likely what the model was asked about.
    longest = max(
        inputs, key=lambda at: sum(len(_text(first, at, row)) for row in shown), default=None
    )
    columns = [*[longest] * (longest is not None), first.columns.expect]
    rows = [
        [
            (str(row), "opacity:0.72"),
            *((_text(first, at, row), "") for at in columns if at is not None),
            *(_answer(report, row) for report in reports.values()),
        ]
        for row in shown
    ]
    head = ["row", *(first.table.names[at] for at in columns if at is not None), *map(str, reports)]
    rest = f"the first {len(shown)} of {len(positions):,}. See .{attribute}"
    yield _title(title, rest if len(shown) < len(positions) else "")
    yield _table([(name, "") for name in head], rows)


def _answer(report: Report, row: int) -> Cell:
    text = FAILED if report.is_failed[row] else _text(report, report.columns.answer, row)
    return (f"✓ {text}", STYLES["good"]) if report.is_right[row] else (f"✗ {text}", STYLES["bad"])


def _text(report: Report, column: int, row: int) -> str:
    [cell] = report.table.cells(column, row, row + 1)
    if is_picture(cell):
        return str(getattr(cell, "name", "image"))
    is_whole = isinstance(cell, float) and cell.is_integer()
    text = "" if cell is None else str(int(cell) if is_whole else plain_cell(cell))
    return one_line(without_addresses(text), _LONGEST_INPUT)


def _label(name: Any) -> str:
    return one_line(str(name), _LONGEST_LABEL)


def _between(low: float, high: float) -> str:
    return f"{percent(low)} to {percent(high)}"


def _title(title: str, remark: str) -> Markup:
    return line("section", ("strong", title), ("faint", remark))


def _table(head: Sequence[Cell], rows: Sequence[Sequence[Cell]]) -> Markup:
    def html(look: str, cells: Sequence[Cell]) -> str:
        return tagged(
            "tr",
            "tr",
            *(f'<td style="{STYLES[look]};{own}">{escape(text)}</td>' for text, own in cells),
        )

    widths = [max(len(text) for text, _ in column) for column in zip(head, *rows, strict=True)]
    plain = [
        "  ".join(
            text.rjust(width) if _NUMBER in own else text.ljust(width)
            for (text, own), width in zip(cells, widths, strict=True)
        ).rstrip()
        for cells in (head, *rows)
    ]
    table = tagged("table", "figures", html("th", head), *(html("td", each) for each in rows))
    return Markup(div("scroll", table), "\n".join(plain))
