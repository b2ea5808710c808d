"""What a frame of 10 million rows adds to a cell: describing it, and checking it for changes.

Run from the project's folder: python -m benchmarks.frames
"""

import statistics
import tempfile
import time

from tests.support.kernel import Kernel

SET_UP = """
%load_ext paladin_nb
%paladin approve auto
import numpy as np, pandas as pd, polars as pl
import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call

def step(request):
    return "Done." if request.turn[-1].role == "tool" else call("python", code="len(sales)")

counter = pal.ANALYST.replace(model=ScriptedLlm(otherwise=step), memory=False)

def columns(rows):
    random = np.random.default_rng(0)
    shops = np.array([f"shop {n}" for n in range(500)], dtype=object)[random.integers(0, 500, rows)]
    days = np.datetime64("2020-01-01T00:00:00", "ms") + np.arange(rows) * 1000
    numbers = {f"n{n}": random.random(rows) for n in range(7)}
    return {"shop": shops, "day": days, "count": random.integers(0, 9, rows), **numbers}
"""
FRAMES = {
    "pandas": "pd.DataFrame(columns({rows}))",
    "pandas, with a date index and categories": (
        "pd.DataFrame(columns({rows})).astype({{'shop': 'category'}}).set_index('day')"
    ),
    "pandas, with a MultiIndex": "pd.DataFrame(columns({rows})).set_index(['shop', 'day'])",
    "polars": "pl.DataFrame(columns({rows}))",
}


def cell_seconds(kernel: Kernel, frame: str) -> list[float]:
    """The time of each of five cells that describe a new frame, and whose code reads it."""
    assert kernel.run(f"sales = None; sales = {frame}").error is None
    times = []
    for _ in range(5):
        start = time.perf_counter()
        cell = kernel.run("%%paladin counter\nHow many rows has `sales`?")
        times.append(time.perf_counter() - start)
        assert cell.error is None, cell.error
    return times


def main() -> None:
    print("| Frame | Added to the first cell, s | To later ones |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Kernel(folder) as kernel:
        kernel.run(SET_UP)
        for name, frame in FRAMES.items():
            small = statistics.median(cell_seconds(kernel, frame.format(rows=10)))
            first, *later = cell_seconds(kernel, frame.format(rows=10_000_000))
            print(f"| {name} | {first - small:.3f} | {statistics.median(later) - small:.3f} |")


if __name__ == "__main__":
    main()
