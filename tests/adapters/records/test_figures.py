"""An old answer replays only over a figure or an image that shows the same."""

import base64
import io
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from PIL import Image, PngImagePlugin

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import Kernel
from tests.support.mcp_servers import Run, closing_servers, plain  # noqa: F401
from tests.support.records import model, restart

OTHER_MACHINE = {
    "figure.dpi": 40,
    "figure.figsize": (9, 3),
    "font.family": "serif",
    "font.size": 14,
    "lines.linewidth": 3,
    "image.cmap": "gray",
    "axes.xmargin": 0.2,
}
SPACE = "ax = plt.figure().add_subplot(projection='3d')\n"
GRID = "z = np.add.outer([0.13, 1.27, 3.31], [1, v, 9])\n"
ROWS = "pd.DataFrame({'k': [*'aabb'] * 3, 'x': range(12), 'y': [*range(1, 12), v]})"
# `v` is 2 and then 3, and `n` is whether it has changed.
FIGURES = {
    "line": "plt.plot([1, v, 9])",
    "a large number": "plt.plot([0, 40012343 + v, 5e7])",
    "a second": "plt.plot(pd.to_datetime(['2020', '2024']) + pd.Timedelta(seconds=2 + n), [1, 2])",
    "gaps": "plt.plot(np.ma.masked_equal([*range(20), np.nan, np.inf], 2 + n))",
    "decimals": "from decimal import Decimal\nplt.bar(['a'], [Decimal(2 + n)])",
    "log": "plt.semilogy([1, 0.5, v * 1e-30, 1e-40] * 5)",
    "outlier": "plt.plot([1, v, 1e30] * 9); plt.ylim(0, 5)",
    "scatter": "plt.scatter([1, v, 9], [1, 2, 3])",
    "a point at zero": "plt.scatter([0] * n, [0] * n)",
    "sizes": "plt.scatter([1, 2], [1, 2], s=[v, 9])",
    "mapped colours": "plt.scatter([1, 2, 3], [1, 2, 3], c=[1, v, 9])",
    "colours": "plt.scatter([1, 2], [1, 2], c=np.roll(['gold', 'teal'], n))",
    "highlight": "plt.bar(['a', 'b'], [1, 2], color=np.roll(['C0', 'C1'], n))",
    "status": "plt.plot([1, 2], color=['gold', 'teal'][n])",
    "dashes": "plt.plot([1, 2], dashes=(v, 1))",
    "names": "plt.bar(np.roll(['a', 'b'], n), [1, 1])",
    "tick labels": "plt.plot([1, 2]); plt.xticks([0, 1], np.roll(['a', 'b'], n))",
    "barh": "plt.barh(['a', 'b'], [1, v])",
    "dated bars": "plt.bar(pd.date_range('2024', periods=2), [1, v])",
    "histogram": "plt.hist([1, v, 9], bins=50)",
    "pie": "plt.pie([1, v, 1], labels=[*'abc'], shadow=True)",
    "box": "plt.boxplot([1, v, 9])",
    "violin": "plt.violinplot([1, v, 9])",
    "error bars": "plt.errorbar([1, 2], [1, 2], yerr=[1, v])",
    "band": "plt.fill_between([1, 2], [1, v])",
    "stack": "plt.stackplot([1, 2], [1, 2], [1, v])",
    "many lines": "for y in [*range(50), v]: plt.axhline(y, color='teal')",
    "axline": "plt.axline((0, 0), slope=v)",
    "span": "plt.axvspan(1, v)",
    "imshow": GRID + "plt.imshow(z); plt.colorbar()",
    "photo": "plt.imshow(np.full((4, 4, 3), 2 + n, 'uint8'))",
    "mesh": GRID + "plt.pcolormesh(z)",
    "contour": GRID + "plt.contour(z)",
    "contourf": GRID + "plt.contourf(z); plt.colorbar()",
    "colorbar": "plt.imshow([[1, 2]]); plt.colorbar(label=f'{n}')",
    "hexbin": "plt.hexbin([1, v, 9], [1, 2, 3], gridsize=9)",
    "quiver": "plt.quiver([1, v], [1, 1])",
    "3D line": SPACE + "ax.plot([1, 2, 3], [1, 2, 3], [1, v, 9])",
    "3D points": SPACE + "ax.scatter([1, 2, 3], [1, 2, 3], [1, v, 9])",
    "surface": GRID + SPACE + "ax.plot_surface(*np.indices((3, 3)), z, cmap='magma')",
    "wires": GRID + SPACE + "ax.plot_wireframe(*np.indices((3, 3)), z)",
    "3D contour": GRID + SPACE + "ax.contour(*np.indices((3, 3)), z)",
    "polar": "plt.polar([1, 2], [1, v])",
    "table": "plt.table([['a', n]])",
    "arrow": "plt.annotate('a', (v / 9, 0.5), (0.1, 0.1), arrowprops={})",
    "text": "plt.text(0, 0, f'{n}')",
    "title": "plt.title(f'{n}')",
    "heading": "plt.subplots(layout='constrained')[0].suptitle(f'{n}')",
    "label": "plt.ylabel(f'{n}')",
    "legend": "plt.plot([[1, 2], [3, 5]]); plt.legend(np.roll(['a', 'b'], n))",
    "limits": "plt.plot([1, 2]); plt.ylim(0, v)",
    "scale": "plt.plot([1, 2]); plt.yscale(['linear', 'log'][n])",
    "twin": "plt.gca().twinx().plot([1, v])",
    "inset": "ax = plt.gca(); ax.inset_axes([0, 0, 0.5, 0.5]).plot([1, v])",
    "subfigure": "plt.figure().subfigures(2)[1].subplots().plot([1, v])",
    "pandas bars": f"{ROWS}.groupby('k').y.sum().plot.bar()",
    "pandas dates": "pd.Series([1, v, 9], pd.date_range('2024', periods=3)).plot()",
    "heatmap": GRID + "sns.heatmap(z)",
    "hue": "sns.scatterplot(x=[1, 2, 3], y=[1, 2, 3], hue=['a', 'ab'[n], 'b'])",
    "barplot": f"sns.barplot({ROWS}, x='k', y='y')",
    "lineplot": f"sns.lineplot({ROWS}, x='k', y='y')",
    "regplot": f"sns.regplot({ROWS}, x='x', y='y', x_jitter=0.1)",
    "stripplot": f"sns.stripplot({ROWS}, x='k', y='y')",
    "shown": "plt.plot([1, v]); plt.show(); plt.plot([1])",
    "shown and changed": "plt.plot([1, v]); plt.gcf().show(); plt.cla()",
    "last value": "f = plt.Figure(); f.subplots().plot([1, v]); f",
}


@pytest.fixture(autouse=True)
def recording(namespace):
    namespace.update(np=np, pd=pd, plt=plt, sns=sns, v=2.0, n=0)
    restart()
    with mpl.rc_context({"figure.dpi": 30}):
        yield
    plt.close("all")


def record(code):
    pal.run(pal.ANALYST.replace(model=model(call("python", code=code), "Seen.")), "Draw.")


def replay():
    restart("strict")
    return pal.run(pal.ANALYST.replace(model=model()), "Draw.").output


def png(colour, **options):
    Image.new("RGB", (8, 8), colour).save(saved := io.BytesIO(), "png", **options)
    return saved.getvalue()


@pytest.mark.parametrize("kind", FIGURES)
def test_a_figure_replays_on_another_machine_and_misses_when_its_data_changes(namespace, kind):
    record(FIGURES[kind] if kind == "last value" else f"{FIGURES[kind]}\npass")
    namespace["v"] = np.nextafter(2, 3)
    with plt.style.context(["ggplot", OTHER_MACHINE]):
        assert replay() == "Seen."
    namespace.update(v=3.0, n=1)
    with pytest.raises(pal.ReplayMiss, match="figures"):
        replay()


def test_a_miss_names_the_bars_that_changed(namespace):
    record("plt.bar(['North', 'South'], [30, 10] if n else [10, 30])")
    namespace["n"] = 1
    with pytest.raises(pal.ReplayMiss, match=r"-.*North 10\n-.*South 30\n\+.*North 30\n"):
        replay()


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (lambda: np.sin(np.arange(1e6)), 1e-7),
        (lambda: 4e7 + np.arange(1e6), 1),
        (lambda: 20_000 + np.arange(1e6) / 86_400, 1 / 86_400),
    ],
)
def test_of_a_million_points_the_last_bits_do_not_count_and_one_change_does(
    namespace, values, step
):
    y = namespace["y"] = values()
    record("plt.plot(y); plt.xlim(0, 9);")
    namespace["y"] = np.nextafter(y, np.random.default_rng(0).choice([-np.inf, np.inf], y.size))
    assert replay() == "Seen."
    namespace["y"][123_456] += step
    with pytest.raises(pal.ReplayMiss):
        replay()


@pytest.mark.parametrize("base", [mpl.artist.Artist, mpl.lines.Line2D])
def test_an_artist_that_draws_in_its_own_way_counts_by_its_pixels(namespace, base):
    class Own(base):
        def draw(self, renderer):
            mpl.lines.Line2D([20, 90], [20, 30 * namespace["v"]]).draw(renderer)

    namespace["own"] = lambda: Own([], []) if base is mpl.lines.Line2D else Own()
    record("plt.gca().add_artist(own());")
    assert replay() == "Seen."
    namespace["v"] = 3
    with pytest.raises(pal.ReplayMiss, match="pixels"):
        replay()


def test_a_figure_that_cannot_be_read_counts_by_its_pixels(namespace):
    record("plt.plot([1, v, 9])[0].get_markevery = None")
    assert replay() == "Seen."
    namespace["v"] = 3
    with pytest.raises(pal.ReplayMiss, match="pixels"):
        replay()


def test_seaborn_is_seeded_only_in_a_tool_and_the_user_s_generator_is_left_alone():
    np.random.seed(1)
    record(FIGURES["stripplot"])
    assert np.random.random() == np.random.RandomState(1).random()
    first, second = (sns.stripplot(y=[1, 2]).collections[-1].get_offsets() for _ in range(2))
    assert (first != second).any()


def test_what_a_function_draws_counts():
    heights = [*range(9)]

    def draw():
        sns.barplot(x=["a"] * 9, y=heights)

    def run(last, *steps):
        heights[-1] = last
        return pal.run(pal.Paladin(system_prompt=".", tools=[draw], model=model(*steps)), "Go")

    run(1, call("draw"), "Seen.")
    restart("strict")
    assert run(1).output == "Seen."
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match="figures"):
        run(2)


def test_an_image_from_a_server_counts_by_its_content(plain):  # noqa: F811
    def facts(data):
        image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}
        return Run([plain.server()], call("answer", content=[image])).result.facts

    assert facts(png("red")) == facts(png("red", compress_level=0)) != facts(png("blue"))


def saved(data):
    (path := Path("picture.png")).write_bytes(data)
    return path


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.linear_gradient("L").save(data := io.BytesIO(), "png", exif=exif)
    return saved(data.getvalue())


def noted():
    (info := PngImagePlugin.PngInfo()).add_text("Author", "Ann")
    return saved(png("red", compress_level=0, pnginfo=info))


def large(shade):
    (image := Image.new("L", (6000, 6))).putpixel((5, 5), shade)
    return image


def drawn(height, **options):
    (axes := plt.Figure(**options).subplots()).bar(["a"], [height])
    return axes


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (lambda: saved(png("red")), noted, lambda: saved(png("blue"))),
        (lambda: turned(1), lambda: Image.linear_gradient("L"), lambda: turned(3)),
        (lambda: saved(b"one"), lambda: saved(b"one"), lambda: saved(b"two")),
        (lambda: large(0), lambda: large(0).convert("RGB"), lambda: large(1)),
        (*[lambda: Image.new("I;16", (2, 2), 300)] * 2, lambda: Image.new("I;16", (2, 2), 400)),
        (lambda: drawn(1), lambda: drawn(1, dpi=50).figure, lambda: drawn(2)),
    ],
)
def test_the_image_in_a_task_counts_by_what_it_shows(namespace, first, same, other):
    def ask(picture, *steps):
        namespace["picture"] = picture()
        return pal.run(pal.Paladin(system_prompt=".", model=model(*steps)), "What is `picture`?")

    ask(first, "Seen.")
    restart("strict")
    assert ask(same).output == "Seen."
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match="shows"):
        ask(other)


SET_UP = """
%load_ext paladin_nb
import paladin_nb as pal
import base64, io, uuid, altair as alt, matplotlib.pyplot as plt, pandas as pd, plotly.express as px
from IPython.display import HTML, SVG, Image, clear_output
from matplotlib_inline.backend_inline import set_matplotlib_formats
from PIL import Image as Pillow

def rows():
    return pd.DataFrame({"x": range(100), "margin": [0.5] * 60 + [v] + [0.5] * 39})

def png():
    Pillow.new("L", (4, 4), int(v)).save(saved := io.BytesIO(), "png", compress_level=level)
    return saved.getvalue()

def show(form):
    set_matplotlib_formats(form)
    plt.plot([1, v, 9])
    display(plt.gcf())
    plt.close()

def svg():
    id = uuid.uuid4()
    shape = f'<circle id="a{id}" r="{v:.0f}"/><use href="#a{id}"/>'
    return f'<svg xmlns="http://www.w3.org/2000/svg">{shape}</svg>'

plt.close(plt.figure())
"""
DISPLAYS = [
    "show('png')",
    "show('retina')",
    "show('svg')",
    "display(Image(png()))",
    "display(Pillow.open(io.BytesIO(png())))",
    "px.line(rows(), x='x', y='margin').show()",
    "px.line(rows(), x='x', y='margin').show('notebook_connected')",
    "alt.Chart(rows()).mark_line().encode(x='x', y='margin').interactive()",
    "SVG(svg())",
    "HTML(svg())",
    """HTML(f'<img id="{uuid.uuid4()}" src="data:image/png;base64,"""
    """{base64.b64encode(png()).decode()}">')""",
]
CLEARED = "show('png'); clear_output()"


def test_what_is_displayed_replays_in_another_kernel_and_misses_when_it_changes(tmp_path):
    codes = [*DISPLAYS, CLEARED]
    steps = [step for code in codes for step in (Say(calls=[("python", {"code": code})]), "Seen.")]

    def errors(kernel, values):
        assert kernel.run(values).error is None
        cells = {code: f"pal.run(pal.ANALYST, 'Task {n}.');" for n, code in enumerate(codes)}
        ended = {code: kernel.run(cell, cell_id=cell).error for code, cell in cells.items()}
        return {code: error for code, error in ended.items() if error}

    with ChatServer(*steps) as server:
        env = {
            "PALADIN_APPROVE": "auto",
            "PALADIN_MODEL": "compatible:m",
            "PALADIN_BASE_URL": server.url,
        }
        with Kernel(tmp_path, {**env, "PYTHONHASHSEED": 1}) as kernel:
            kernel.run(SET_UP)
            assert errors(kernel, "v, level = 2.0, 9") == {}
        with Kernel(tmp_path, {**env, "PYTHONHASHSEED": 2, "PALADIN_REPLAY": "strict"}) as kernel:
            kernel.run(f"{SET_UP}\nplt.style.use('ggplot')")
            assert errors(kernel, "v, level = 2.0000000000000004, 0") == {}
            missed = errors(kernel, "v = 3.0")
    assert [*missed] == DISPLAYS
    assert all("result of python" in error for error in missed.values())
