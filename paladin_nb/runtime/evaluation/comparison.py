"""Maps of the same rows side by side, and whether their difference could be chance."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy

from paladin_nb.adapters.frames import Column, open_table, plain_cell
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ConfigurationError, counted
from paladin_nb.runtime.evaluation.columns import Added
from paladin_nb.runtime.evaluation.report import Report, Scorer
from paladin_nb.runtime.evaluation.statistics import mcnemar_p_value

_LEVEL = 0.05


class Comparison:
    """`p_values` has McNemar's exact test for each pair of names, times the number of pairs.

    `p_value` is the least of those, and so for two maps their only one.
    """

    def __init__(
        self, frames: Any, expect: Any, column: Any, scorer: Scorer | None, maps: Collection[Added]
    ) -> None:
        if not isinstance(frames, Mapping) or len(frames) < 2:
            raise ConfigurationError(
                'compare takes a dict of two or more frames, such as {"a": first, "b": second}.'
            )
        self.reports: dict[Any, Report] = {}
        for name, frame in frames.items():
            try:
                self.reports[name] = Report(frame, expect, column, scorer, maps)
            except ConfigurationError as error:
                raise ConfigurationError(f"{name}: {error}") from None
        first, *others = self.reports
        for other in others:
            if why := next(_differences(self.reports[first], self.reports[other]), ""):
                raise ConfigurationError(
                    f"{first} and {other} are not maps of the same rows: {why}"
                )
        pairs = [*combinations(self.reports, 2)]
        self.p_values = {
            (a, b): min(1.0, len(pairs) * mcnemar_p_value(self._wins(a, b), self._wins(b, a)))
            for a, b in pairs
        }
        self.p_value = min(self.p_values.values())

    @cached_property
    def contested(self) -> Any:
        """The positions of the known rows that some maps have right, and others wrong."""
        rights = sum(each.is_right.astype(int) for each in self.reports.values())
        return numpy.flatnonzero((rights > 0) & (rights < len(self.reports)))

    @cached_property
    def disagreements(self) -> Any:
        """Those rows, with the columns from before the map, and each map's answer by its name."""
        first, rows = next(iter(self.reports.values())), self.contested
        table = open_table(first.table.rows(rows, [*_inputs(first).values()]))
        answers = {}
        for name, report in self.reports.items():
            cells, name = report.table.cells(report.columns.answer), str(name)
            while name in table.taken or name in answers:
                name += "_"
            values = [None if report.is_failed[row] else cells[row] for row in rows.tolist()]
            answers[name] = Column(None, values)
        return table.extended(answers)

    def verdicts(self) -> list[str]:
        """What to conclude, for the best map against each of the others."""
        best, *others = sorted(self.reports, key=lambda name: -self.reports[name].right)
        return [mask(self._verdict(best, other)) for other in others]

    def _verdict(self, best: Any, other: Any) -> str:
        wins, losses = self._wins(best, other), self._wins(other, best)
        p_value = self.p_values.get((best, other)) or self.p_values.get((other, best), 0.0)
        p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        won = counted(wins, "row", grouped=True)
        counts = f"Only {best} is right on {won}, and only {other} on {losses:,}."
        if p_value < _LEVEL:
            return (
                f"{best} is better than {other}, and that is unlikely to be chance ({p}). {counts}"
            )
        if not wins:
            return f"{best} and {other} are right on the very same rows."
        return f"The difference between {best} and {other} could be chance ({p}). {counts}"

    def _wins(self, one: Any, other: Any) -> int:
        return int((self.reports[one].is_right & ~self.reports[other].is_right).sum())

    def __repr__(self) -> str:
        lines = [mask(f"{name}: {report!r}") for name, report in self.reports.items()]
        return "\n".join([*lines, *self.verdicts()])


def _differences(one: Report, other: Report) -> Iterator[str]:
    """In their size, their index, their known answers, or a column that both had before the map."""
    if one.rows != other.rows:
        yield f"one has {one.rows:,} and the other {other.rows:,}."
    shared = [*filter(_inputs(other).__contains__, _inputs(one))]
    for name in shared:
        cells = (each.table.cells(_inputs(each)[name]) for each in (one, other))
        if (row := _first_difference(*cells)) is not None:
            yield f"row {row} differs in {name!r}. Sort them alike, or drop it if it is an answer."
    labels = [each.table.labels() for each in (one, other)]
    # Where the rows' own cells agree, an index that was reset is no difference.
    if len(shared) == 1 and labels[0] and labels[1] and _first_difference(*labels) is not None:
        yield "their indexes differ."


def _inputs(report: Report) -> dict[str, int]:
    positions = [*range(report.columns.first), report.columns.expect]
    return {report.table.names[position]: position for position in positions}


def _first_difference(one: Any, other: Any) -> int | None:
    for row, (a, b) in enumerate(zip(one, other, strict=True)):
        if a is not b and plain_cell(a) != plain_cell(b) and str(a) != str(b):
            return row
    return None
