"""The time that it takes to work out what a figure of a million points shows, for its record.

Run from the project's folder: python -m benchmarks.figures
"""

import io
import statistics
import timeit
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from paladin_nb.adapters.images import encoded_content
from paladin_nb.adapters.plotted import plotted

POINTS = 1_000_000


def report(name: str, match: Callable[[], object]) -> None:
    seconds = timeit.repeat(match, number=1, repeat=7)
    print(f"{name}: {statistics.median(seconds) * 1000:.0f} ms")


def main() -> None:
    x, y, z = np.random.default_rng(0).normal(size=(3, POINTS))
    for name, draw in {
        "line": lambda axes: axes.plot(y.cumsum()),
        "line on a log scale": lambda axes: axes.semilogy(np.exp(y.cumsum() / 100)),
        "scatter": lambda axes: axes.scatter(x, y),
        "scatter with colours and sizes": lambda axes: axes.scatter(x, y, c=z, s=abs(z)),
        "imshow": lambda axes: axes.imshow(z.reshape(1000, -1)),
    }.items():
        draw((figure := Figure()).subplots())
        figure.savefig(io.BytesIO())
        assert plotted(figure)[1], "Some of it was not read."
        report(name, lambda figure=figure: plotted(figure))
    pixels = np.random.default_rng(0).integers(256, size=(1000, 1000, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(png := io.BytesIO(), "png")
    report("a PNG of a million pixels", lambda: encoded_content(png.getvalue()))


if __name__ == "__main__":
    main()
