"""The intervals and tests of an evaluation. All intervals are of 95%."""

import math
from statistics import NormalDist
from typing import Any

import numpy

_Z = NormalDist().inv_cdf(0.975)
# Known rows that are a random sample are said not to be in at most one evaluation of so many.
_FALSE_ALARMS = 200


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    centre = (right + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4) / (total + _Z**2)
    return (centre - reach if right else 0.0), (centre + reach if right < total else 1.0)


def mcnemar_p_value(only_first: int, only_second: int) -> float:
    """The exact, two-sided test. It takes the numbers of rows that only one map has right."""
    total, fewer = only_first + only_second, min(only_first, only_second)
    ways = math.lgamma(total + 1) - math.lgamma(fewer + 1) - math.lgamma(total - fewer + 1)
    # Each term of the binomial's tail, as a multiple of the largest.
    counts = numpy.arange(fewer, 0, -1)
    tail = 1 + float(numpy.cumprod(counts / (total - counts + 1)).sum())
    return min(1.0, 2 * tail * math.exp(ways - total * math.log(2)))


def corrected_shares(
    known: Any, answered: Any, missed: Any, mistaken: Any, rows: int
) -> tuple[Any, Any, Any]:
    """Each label's estimated share of all `rows`, and the ends of its interval.

    The arrays have a count for each label: of the known rows that have it, of the other rows that
    were answered with it, and of the known rows where it was `missed` and `mistaken` for another.

    This is prediction-powered inference for a finite population: the answers' share, plus their
    mean error on the known rows. The paper's normal interval has no width if no mistake was seen.
    So the error's interval is Bonett and Price's for paired shares, which adds a mistake each way.
    """
    scored = int(known.sum())
    others = rows - scored

    def share(error: Any) -> Any:
        return (known + numpy.clip(answered + others * error, 0, others)) / rows

    up, down = (missed + 1) / (scored + 2), (mistaken + 1) / (scored + 2)
    variance = (up + down - (up - down) ** 2) / (scored + 2)
    # The other rows' own error varies too, which counts when they are few.
    reach = _Z * numpy.sqrt(variance * rows / max(others, 1))
    return share((missed - mistaken) / scored), share(up - down - reach), share(up - down + reach)


def is_unlikely_sample(sample: Any, others: Any) -> bool:
    """Whether some label's count is too far off for a random sample of the two sets together.

    It goes by Chernoff's bound, which holds however small a count is.
    """
    size, both = sample.sum(), sample + others
    expected = both * size / both.sum()
    surprise = sum(
        seen * numpy.log(numpy.where(seen > 0, seen / numpy.maximum(usual, 1e-9), 1))
        for seen, usual in ((sample, expected), (size - sample, size - expected))
    )
    return bool(numpy.max(surprise) > math.log(2 * len(sample) * _FALSE_ALARMS))
