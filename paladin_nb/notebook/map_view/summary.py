"""The output that is saved for a map. It is the same for a live and a replayed one."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from paladin_nb.notebook.map_view.rows import rows_table
from paladin_nb.notebook.view.footer import cost, recorded_between, tokens
from paladin_nb.notebook.view.markup import count
from paladin_nb.notebook.view.parts import Box, Markup, banner, line

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.summary import Cause, Summary
    from paladin_nb.runtime.mapping.tally import Tally

_MOST_CAUSES = 5
_MOST_POSITIONS = 5


def summary_card(tally: Tally) -> Box:
    summary = tally.summary()
    causes = [*map(_cause, summary.causes[:_MOST_CAUSES]), _other_causes(summary)]
    warnings = sorted(each.text for each in tally.notices if each.warning)
    return Box(
        "card",
        [
            _headline(tally, summary),
            rows_table(tally.names, summary.first_rows),
            *causes,
            *(banner("warning", "Note:", text) for text in warnings),
            _stopped(tally, summary) or _estimate(tally, summary),
            _footer(summary),
        ],
    )


def summary_metadata(tally: Tally) -> dict[str, Any]:
    """What may differ between runs. `replayed` is true if every row came from records."""
    return {
        "records": sorted(tally.records.copy()),
        "elapsed_ms": round((time.monotonic() - tally.began) * 1000),
        "replayed": 0 < tally.replayed == tally.total,
        "replayed_rows": tally.replayed,
    }


def _headline(tally: Tally, summary: Summary) -> Markup:
    rows = count(tally.total + tally.left_out, "row")
    return line(
        "heading",
        ("agent", tally.agent),
        ("strong", f"first {tally.total:,} of {rows}" if tally.left_out else rows),
        ("good", f"{summary.answered:,} answered" if summary.answered else ""),
        ("bad", f"{summary.failed:,} failed" if summary.failed else ""),
        ("waiting", f"{summary.not_run:,} not run" if summary.not_run else ""),
    )


def _cause(cause: Cause) -> Markup:
    shown = ", ".join(map(str, cause.rows[:_MOST_POSITIONS]))
    more = ", …" * (len(cause.rows) > _MOST_POSITIONS)
    if len(cause.rows) == 1:
        return banner("failure", f"Row {shown} failed:", cause.message)
    return banner("failure", f"{len(cause.rows):,} rows failed ({shown}{more}):", cause.message)


def _other_causes(summary: Summary) -> Markup | None:
    rows = sum(len(cause.rows) for cause in summary.causes[_MOST_CAUSES:])
    return line("note", f"{count(rows, 'more row')} failed for other reasons.") if rows else None


def _stopped(tally: Tally, summary: Summary) -> Markup | None:
    if not summary.not_run:
        return None
    advice = "Run it again to go on; the answered rows are recorded." if tally.records else ""
    return banner("warning", "Stopped early.", advice)


def _estimate(tally: Tally, summary: Summary) -> Markup | None:
    if summary.rest is None:
        return None
    rest = f"The other {count(tally.left_out, 'row')} would take about {tokens(summary.rest)}"
    return line("prose", ("strong", "Estimate:"), f"{rest} ({cost(summary.rest)}).", between=" ")


def _footer(summary: Summary) -> Markup | None:
    if not summary.models and not summary.usage.tokens:
        return None
    usage = summary.usage
    return line(
        "footer",
        ", ".join(summary.models),
        tokens(usage),
        cost(usage),
        recorded_between(summary.recorded or ()),
    )
