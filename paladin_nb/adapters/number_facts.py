"""Numbers as a short text that their last bits do not change. Part of the record format.

Of a million numbers that are each rounded, some lie on an edge that noise carries them over. So a
long array counts by a few weighted sums, in which noise cancels out and one real change does not.
"""

import math
from typing import Any

import numpy as np

from paladin_nb.adapters.records.record import bytes_digest

MOST_LISTED = 12
# What is told apart: this share of the range, unless that is lost in the last bits of the largest.
_OF_RANGE, _OF_LARGEST = 1e-9, 4e-13
# Numbers that span more than this are each told apart by their own size.
_WIDE = 1e4
_SUMS = 4
# Keeps the edges of rounding away from round numbers, which computed ones lie on either side of.
_OFF_ROUND = 0.37


def numbers(values: Any, *, is_log: bool = False) -> str:
    """The numbers, or their count, range and digest. `is_log` has even the smallest count."""
    array = np.ma.asarray(values)
    if array.dtype == np.uint8 and array.size > MOST_LISTED and not np.ma.is_masked(array):
        return f"{array.size} values, digest {bytes_digest(array.data.tobytes())}"
    flat = np.ma.filled(array.astype(float, copy=False), np.nan).ravel()
    is_finite = np.isfinite(flat)
    finite = flat if is_finite.all() else flat[is_finite]
    floor = _floor_if_wide(finite, is_log)
    if flat.size <= MOST_LISTED:
        return ", ".join(_listed(flat, finite, floor))
    ends = np.array([finite.min(), finite.max()] if finite.size else [np.nan] * 2)
    low, high = _listed(ends, ends[: finite.size], floor)
    sums = _sums(np.arcsinh(finite / floor) if floor else finite) if finite.size else []
    gaps = np.flatnonzero(~is_finite)
    kinds = np.nan_to_num(flat[gaps], nan=0, posinf=1, neginf=2)
    whole = repr([floor, sums]).encode() + (gaps * 3 + kinds).astype("<i8").tobytes()
    return f"{flat.size} values from {low} to {high}, digest {bytes_digest(whole)}"


def _floor_if_wide(finite: Any, is_log: bool) -> float:
    """The size above which each number counts by its own. Zero if one unit serves them all.

    Without it, one outlier beyond the axis's limits would hide every change within them.
    """
    sizes = np.abs(finite)
    if not (largest := float(sizes.max(initial=0))):
        return 0
    sample = np.sort(sizes[:: sizes.size // 1000 | 1])
    usual = sizes[sizes > 0].min() if is_log else sample[sample.size // 2]
    return _power(2, max(usual, largest * 1e-300)) if 0 < usual < largest / _WIDE else 0


def _listed(values: Any, finite: Any, floor: float) -> list[str]:
    unit = _unit(finite, 1) if finite.size else 1
    texts = []
    for value in values.tolist():
        if math.isfinite(value):
            step = min(unit, max(abs(value), floor) * _OF_RANGE) if floor else unit
            step = _power(10, step)
            value = math.floor(value / step + 0.5 + _OFF_ROUND / 10) * step
        texts.append(f"{value:.14g}")
    return texts


def _sums(values: Any) -> list[float]:
    unit = _power(2, _unit(values, values.size))
    weights, units = _weights(values.size + _SUMS), values / unit
    return [unit, *(round((units * weights[n : n + units.size]).sum()) for n in range(_SUMS))]


def _unit(values: Any, count: int) -> float:
    """The least change that is to show in a sum of `count` of these."""
    low, high = float(values.min()), float(values.max())
    return max(high * _OF_RANGE - low * _OF_RANGE, max(-low, high) * _OF_LARGEST * count**0.5)


def _power(base: float, near: float) -> float:
    return float(base ** math.floor(math.log(max(near, 1e-307), base) + _OFF_ROUND))


def _weights(count: int) -> Any:
    """Between 1 and 2 in size, of either sign. numpy promises never to change this generator."""
    weights = np.random.RandomState(0).uniform(-1, 1, count)
    return weights + np.copysign(1, weights)
