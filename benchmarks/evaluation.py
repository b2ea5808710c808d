"""How long an evaluation takes, and how often its intervals hold the truth.

Run from the project's folder: python -m benchmarks.evaluation
"""

import itertools
import time

import numpy
import pandas
import polars

import paladin_nb as pal

LABELS = numpy.array(["positive", "negative", "neutral"])
ROUNDS, ROWS = 2000, 500


def labelled(chance: numpy.random.Generator, truth: tuple, errors: float, rows: int) -> tuple:
    """The true labels, and those of a model that says "negative" at random this often."""
    gold = chance.choice(LABELS, rows, p=truth)
    return gold, numpy.where(chance.random(rows) < errors, "negative", gold)


def speed() -> None:
    gold, output = labelled(numpy.random.default_rng(0), (0.6, 0.3, 0.1), 0.2, 10**6)
    columns = {"text": [f"review {n}" for n in range(len(gold))], "gold": gold, "output": output}
    for library in (pandas, polars):
        frame = library.DataFrame(
            {**columns, "error": [None] * len(gold), "tokens": [40] * len(gold)}
        )
        started = time.perf_counter()
        report = pal.evaluate(frame, "gold")
        _ = report.confusion, report.mistakes, report.shares, repr(report)
        print(f"A million rows of {library.__name__}: {time.perf_counter() - started:.2f} s")


def coverage(truth: tuple, errors: float, known: int) -> None:
    chance, shares, accuracy, bias = numpy.random.default_rng(0), numpy.zeros(3), 0, 0.0
    for _ in range(ROUNDS):
        gold, label = labelled(chance, truth, errors, ROWS)
        frame = pandas.DataFrame(
            {"gold": pandas.Series(gold[:known]), "label": pandas.Series(label)}
        )
        report = pal.evaluate(frame, "gold", "label")
        found = report.shares.reindex(LABELS).fillna(0)
        actual = (gold[:, None] == LABELS).mean(axis=0)
        shares += ((found.low <= actual) & (actual <= found.high)).to_numpy()
        accuracy += report.interval[0] <= (gold == label).mean() <= report.interval[1]
        bias += (found.share["negative"] - actual[1]) / ROUNDS
    print(
        f"shares {truth}, errors {errors:.0%}, {known} known: the accuracy is covered "
        f"{accuracy / ROUNDS:.1%}, the worst share {min(shares) / ROUNDS:.1%}, bias {bias:+.3f}"
    )


if __name__ == "__main__":
    speed()
    for case in itertools.product([(0.6, 0.3, 0.1), (0.9, 0.08, 0.02)], [0.05, 0.3], [20, 50, 200]):
        coverage(*case)
