"""How one map's answers compare with the known ones."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy
import pandas

from paladin_nb.adapters.frames import open_table, plain_cell
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ConfigurationError, counted
from paladin_nb.runtime.evaluation import statistics
from paladin_nb.runtime.evaluation.columns import Added, find_columns
from paladin_nb.runtime.evaluation.labels import MISSING, labels_of

Scorer = Callable[[Any, Any], object]

FAILED, NO_ANSWER = "(failed)", "(none)"
ASSUMPTION = "if the known rows are a random sample"
_MOST_CONFUSION_CELLS = 4_000_000
# With fewer known rows for each label, an answer may well be none of them and still be a label.
_ROWS_PER_LABEL = 5


class NothingKnown(ConfigurationError):
    """No row has a known answer."""


class Report:
    """`scored` is the number of rows that have a known answer. Of those, so many are `right`, and
    so many `failed`, which counts as wrong. `rows` counts all, and `interval` is of 95%.
    """

    def __init__(
        self, frame: Any, expect: Any, column: Any, scorer: Scorer | None, maps: Collection[Added]
    ) -> None:
        if scorer is not None and not callable(scorer):
            raise ConfigurationError(
                "scorer must be a function of the answer and the known answer."
            )
        self.table = table = open_table(frame, user="An evaluation")
        self.columns = columns = find_columns(table.names, expect, column, maps)
        self.expect, self.column = table.names[columns.expect], table.names[columns.answer]
        known, answers = table.cells(columns.expect), table.cells(columns.answer)
        self.labels = labels = labels_of(known, answers)
        self.is_known, self.is_failed = labels.known != MISSING, labels.answers == MISSING
        if columns.error is not None:
            self.is_failed = numpy.fromiter(map(bool, table.cells(columns.error)), bool)
            labels.answers[self.is_failed] = MISSING
        self.rows, self.scored = table.length, int(self.is_known.sum())
        if not self.scored:
            raise NothingKnown(f"No row has a known answer in {self.expect!r}, so none is scored.")
        self.has_scorer = scorer is not None
        self.is_right = self.is_known & (labels.known == labels.answers)
        if scorer is not None:
            for row in numpy.flatnonzero(self.is_known & (labels.answers != MISSING)).tolist():
                self.is_right[row] = _verdict(scorer, answers[row], known[row], row)
        self.right, self.failed = int(self.is_right.sum()), int(self.is_failed[self.is_known].sum())
        self.accuracy = self.right / self.scored
        self.interval = statistics.wilson_interval(self.right, self.scored)

    @cached_property
    def tokens_per_row(self) -> float | None:
        """The mean of all rows, scored or not. None if the frame has no column of tokens."""
        cells = [] if self.columns.tokens is None else self.table.cells(self.columns.tokens)
        counts = [each for each in cells if isinstance(each, int | float)]
        return sum(counts) / len(counts) if counts else None

    @cached_property
    def mistakes(self) -> Any:
        """The scored rows that are wrong or failed, as a frame of the same library."""
        return self.table.rows(numpy.flatnonzero(self.is_known & ~self.is_right), slice(None))

    @cached_property
    def confusion(self) -> Any:
        """A pandas frame that counts the scored rows: known labels down, and answers across."""
        known, answers = self.labels.known[self.is_known], self._answers_or_why()[self.is_known]
        down = self._sorted(numpy.unique(known))
        across = [*down, *self._sorted(numpy.setdiff1d(answers, known))]
        if len(down) * len(across) > _MOST_CONFUSION_CELLS:
            raise ConfigurationError(
                f"A confusion matrix of {len(down):,} known labels is too large. Use mistakes."
            )
        places = numpy.zeros(len(self._names), int)
        places[across] = range(len(across))
        counts = numpy.zeros((len(down), len(across)), int)
        numpy.add.at(counts, (places[known], places[answers]), 1)
        return pandas.DataFrame(
            counts, self._index(down, self.expect), self._index(across, self.column)
        )

    @cached_property
    def shares(self) -> Any:
        """A pandas frame with a row for each label, the most common first.

        `share` estimates its true share of all rows, between `low` and `high`. `answered` is its
        share of the answers, with no correction.
        """
        known, answers, _ = self.labels
        is_wrong = self.is_known & (known != answers)
        share, low, high = statistics.corrected_shares(
            known=self._counts(known),
            answered=self._counts(answers[~self.is_known]),
            missed=self._counts(known[is_wrong]),
            mistaken=self._counts(answers[is_wrong]),
            rows=self.rows,
        )
        answered = self._counts(answers) / self.rows
        columns = {"share": share, "low": low, "high": high, "answered": answered}
        frame = pandas.DataFrame(columns, self._index(range(len(share)), self.expect))
        frame = frame[(self._counts(known) > 0) | (answered > 0)].rename_axis(columns=ASSUMPTION)
        return frame.sort_values(["share", "answered"], ascending=False, kind="stable")

    @cached_property
    def has_labels(self) -> bool:
        """Whether the known answers are a few classes, and not each row's own text or number."""
        return bool(len(numpy.unique(self.labels.known[self.is_known])) <= max(self.scored / 2, 3))

    @cached_property
    def doubts(self) -> list[str]:
        """Why these figures may mislead."""
        doubts = []
        answers, in_known = self.labels.answers, self._counts(self.labels.known) > 0
        scored = self._counts(answers[self.is_known])
        strays = numpy.flatnonzero((scored > 0) & ~in_known)
        if len(strays) and not self.has_scorer and self.scored >= _ROWS_PER_LABEL * in_known.sum():
            example = str(self._names[max(strays, key=scored.__getitem__)])
            in_all = counted(int(scored[strays].sum()), "scored row", grouped=True)
            doubts.append(
                f"In {in_all} the answer is none of the known labels, and so is wrong. "
                f"One is {mask(example)[:60]!r}. If it only needs another spelling, give the "
                "agent an output type, or pass a scorer."
            )
        every = self._answers_or_why()
        mixes = (
            numpy.bincount(every[rows], minlength=len(self._names))
            for rows in (self.is_known, ~self.is_known)
        )
        if statistics.is_unlikely_sample(*mixes):
            doubts.append(
                "The known rows do not look like a random sample, since their mix of answers and "
                "failures is unlike the others'. Accuracy and shares may not hold for all rows."
            )
        return doubts

    def __repr__(self) -> str:
        failed = [f"{self.failed:,} failed"] * bool(self.failed)
        parts = [self.in_words(), *failed, *filter(None, [self.cost_in_words()])]
        doubts = "".join(f"\nDoubt: {each}" for each in self.doubts)
        return mask(f"{self.column} against {self.expect}: {', '.join(parts)}{doubts}")

    def in_words(self) -> str:
        low, high = map(percent, self.interval)
        right = f"{self.right:,} of {counted(self.scored, 'known row', grouped=True)}"
        return f"{percent(self.accuracy)} right ({right}; 95% interval {low} to {high})"

    def cost_in_words(self) -> str:
        return "" if self.tokens_per_row is None else f"{self.tokens_per_row:,.0f} tokens a row"

    @cached_property
    def _names(self) -> list[Any]:
        return [*self.labels.names, NO_ANSWER, FAILED]

    def _answers_or_why(self) -> Any:
        """Positions in `_names`."""
        answers = self.labels.answers
        return numpy.where(answers == MISSING, len(self.labels.names) + self.is_failed, answers)

    def _counts(self, codes: Any) -> Any:
        return numpy.bincount(codes[codes != MISSING], minlength=len(self.labels.names))

    def _sorted(self, codes: Any) -> list[int]:
        """Numbers by size, then texts, then the two that are no answer."""

        def order(code: int) -> tuple[bool, float, str]:
            name = self._names[code]
            size = name if isinstance(name, int | float) else numpy.inf
            return code >= len(self.labels.names), size, str(name).casefold()

        return sorted(codes.tolist(), key=order)

    def _index(self, codes: Collection[int], name: str) -> Any:
        return pandas.Index([self._names[code] for code in codes], name=name)


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    digits = next((n for n in range(1, 6) if 0 < round(100 * share, n) < 100), 0)
    return f"{share:.{digits}%}"


def _verdict(scorer: Scorer, answer: Any, known: Any, row: int) -> bool:
    try:
        verdict = scorer(plain_cell(answer), plain_cell(known))
    except Exception as error:
        error.add_note(f"The scorer raised this on row {row}.")
        raise
    # A score of 0.1 would count as right, and a forgotten `return` as wrong.
    if not (isinstance(verdict, int | float | numpy.generic) and verdict in (0, 1)):
        raise ConfigurationError(
            mask(f"scorer must return True or False, and on row {row} gave {verdict!r:.60}.")
        )
    return bool(verdict)
