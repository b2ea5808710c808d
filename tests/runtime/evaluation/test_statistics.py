"""The statistics against statsmodels, and the intervals' coverage by simulation."""

import numpy
import pandas
import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

import paladin_nb as pal


def scored(rights):
    return pandas.DataFrame({"gold": 1, "label": numpy.array(rights, int)})


@pytest.mark.parametrize(
    ("right", "total"), [(0, 1), (1, 1), (0, 50), (46, 50), (50, 50), (7, 9999)]
)
def test_the_interval_is_wilson_s(right, total):
    report = pal.evaluate(scored(numpy.arange(total) < right), "gold", "label")
    assert report.interval == pytest.approx(proportion_confint(right, total, method="wilson"))


@pytest.mark.parametrize(
    ("wins", "losses"), [(0, 0), (0, 6), (3, 3), (9, 2), (1, 300), (20_300, 20_000)]
)
def test_the_p_value_is_mcnemar_s_exact_one(wins, losses):
    first, second = [1] * wins + [0] * losses + [0, 1], [0] * wins + [1] * losses + [0, 1]
    both = pal.compare({"a": scored(first), "b": scored(second)}, "gold", "label")
    expected = mcnemar([[1, wins], [losses, 1]], exact=True).pvalue
    assert both.p_value == pytest.approx(expected, rel=1e-8, abs=0)


def test_a_share_is_the_answers_share_plus_their_mean_error_on_the_known_rows():
    known = {"gold": [*"aaaaabbbbb"], "label": [*"aaabbbbbbb"]}
    others = {"gold": None, "label": [*"a" * 27, *"b" * 63]}
    frame = pandas.concat(map(pandas.DataFrame, (known, others)))
    shares = pal.evaluate(frame, "gold", "label").shares
    assert shares.loc["a", ["answered", "share"]].tolist() == pytest.approx([0.3, 0.5])
    exact = pal.evaluate(frame[:10], "gold", "label").shares
    assert exact.loc["a", ["low", "share", "high"]].tolist() == [0.5] * 3


@pytest.mark.parametrize(
    ("truth", "errors", "known"),
    [
        ([0.6, 0.3, 0.1], 0.2, 50),
        ([0.6, 0.3, 0.1], 0.03, 50),
        ([0.95, 0.04, 0.01], 0.1, 50),
        ([0.4, 0.3, 0.3], 0.5, 15),
        ([0.4, 0.3, 0.3], 0.3, 450),
    ],
)
def test_the_intervals_hold_the_truth_of_a_biased_model_95_times_in_100(truth, errors, known):
    chance, rounds, rows = numpy.random.default_rng(0), 300, 500
    covered, accurate, alarms, misses = numpy.zeros(3), 0, 0, []
    for _ in range(rounds):
        gold = chance.choice(3, rows, p=truth)
        label = numpy.where(chance.random(rows) < errors, 1, gold)
        frame = pandas.DataFrame({"gold": numpy.where(numpy.arange(rows) < known, gold, numpy.nan)})
        report = pal.evaluate(frame.assign(label=label), "gold", "label")
        shares, actual = report.shares.reindex(range(3)), numpy.bincount(gold, minlength=3) / rows
        covered += ~((actual < shares.low) | (actual > shares.high)).to_numpy()
        accurate += report.interval[0] <= (gold == label).mean() <= report.interval[1]
        alarms += any("random sample" in doubt for doubt in report.doubts)
        misses.append(shares.share[1] - actual[1])
    assert min(*covered, accurate) / rounds >= 0.92  # Two standard errors under 95%.
    assert abs(numpy.mean(misses)) < numpy.std(misses) / 3
    assert alarms <= 2
