"""What a matplotlib figure shows, as facts that hold on any machine. Part of the record format.

A look counts unless the style chose it, since a colour or a width may stand for data.
Importing this loads matplotlib.
"""

import colorsys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import collections, colors, offsetbox, patches, ticker
from matplotlib.axes._base import _AxesBase
from matplotlib.category import StrCategoryFormatter
from matplotlib.figure import FigureBase
from matplotlib.image import _ImageBase
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.table import Table
from matplotlib.text import Text

from paladin_nb.adapters.number_facts import MOST_LISTED, numbers
from paladin_nb.adapters.records.record import bytes_digest

Facts = dict[str, Any]

_MOST_PARTS = 40
_KNOWN = ("matplotlib.", "mpl_toolkits.mplot3d.")
_HEADINGS = {"title": "_suptitle", "x label": "_supxlabel", "y label": "_supylabel"}
# Where artists keep their data, if what they draw from it depends on the size or the view.
_SOURCES = (
    *("_verts3d", "_offsets3d", "_segments3d", "_segment3d", "_faces", "_vec", "_3dverts_codes"),
    *("U", "V", "Umask", "XY", "u", "v", "_widths", "_heights", "_angles", "_coordinates"),
    *("xy1", "xy2", "_xy1", "_xy2", "_slope", "_posA_posB"),
)
_NAMING = (ticker.FuncFormatter, ticker.FixedFormatter, StrCategoryFormatter)
_UNITS = ("fmt", "unit", "xmax", "symbol", "freq", "tz", "_tz")
_VIEW = ("elev", "azim", "roll")
# seaborn fills with the style's colours at this saturation.
_MUTED = 0.75
# It draws its fits and intervals at the second of these multiples of the style's width.
_WIDER = (1, 1.5)


def plotted(figure: Any) -> tuple[Facts, bool]:
    """The facts of a figure that has been drawn, and whether they cover all that is in it."""
    reader = _Reader()
    with np.errstate(all="ignore"):
        return reader.read(figure)[1], reader.is_whole


class _Reader:
    def __init__(self) -> None:
        self.is_whole = True
        self._is_log = False
        # What the style gives when it is asked for no colour, and for a colour by its number.
        self._rc: Any = mpl.rcParams
        cycle = [*map(colors.to_rgb, self._rc["axes.prop_cycle"].by_key().get("color", []))]
        self._cycle = [(_packed([c, _muted(c)]), n) for n, c in enumerate(cycle)][::-1]
        self._widths = [self._rc["lines.linewidth"] * times for times in _WIDER]

    def read(self, artist: Any) -> tuple[str, Facts]:
        """The name of an artist's kind, and its facts."""
        # A class of another library's may draw anything.
        self.is_whole &= type(artist).draw.__module__.startswith(_KNOWN)
        for kind, name, read in (
            (FigureBase, "figure", self._figure),
            (_AxesBase, "axes", self._axes),
            (Line2D, "line", self._line),
            (collections.PathCollection, "points", self._collection),
            (collections.Collection, "shapes", self._collection),
            (patches.Patch, "shape", self._patch),
            (Text, "text", self._text),
            (_ImageBase, "image", self._image),
            (Legend, "legend", self._legend),
            (Table, "table", self._table),
            (offsetbox.OffsetBox | offsetbox.AnnotationBbox, "box", self._box),
        ):
            if isinstance(artist, kind):
                return name, _present(read(artist))
        if type(artist).__name__ == "InsetIndicator":
            return self.read(artist.rectangle)
        self.is_whole = False
        return type(artist).__name__, {}

    def _parts(self, artists: Iterable[Any]) -> Facts:
        """In the order in which they are drawn, since one may hide another."""
        counts: Counter[str] = Counter()
        parts, sizes = [], []
        for artist in sorted(artists, key=lambda each: each.get_zorder()):
            if artist.get_visible():
                name, facts = self.read(artist)
                counts[name] += 1
                parts.append((f"{name} {counts[name]}", facts))
                sizes += [artist.get_fontsize()] if name == "text" else []
        rest = parts[_MOST_PARTS:]
        return {
            **dict(parts[:_MOST_PARTS]),
            "others": rest and f"{len(rest)}, {_digest(rest)}",
            "order": len(counts) > 1 and _digest([name for name, _ in parts]),
            # One size or two are a matter of fonts. More stand for something, as in a word cloud.
            "text sizes": len(set(sizes)) > 2 and numbers(sizes),
        }

    def _figure(self, figure: Any) -> Facts:
        # The layout moves these.
        headings = {name: text for name, at in _HEADINGS.items() if (text := getattr(figure, at))}
        # A figure also lists the axes of its subfigures.
        inner = [axes for subfigure in figure.subfigs for axes in subfigure.axes]
        apart = [figure.patch, *headings.values(), *inner]
        return {
            **{name: self._words(text) for name, text in headings.items()},
            **self._parts(each for each in figure.get_children() if each not in apart),
        }

    def _axes(self, axes: Any) -> Facts:
        scales = {name: self._axis(axes, name, axis) for name, axis in axes._axis_map.items()}
        if colorbar := getattr(axes, "_colorbar", None):
            return {**scales, "title": axes.get_title(), **self._colour_scale(colorbar.mappable)}
        titles = [axes._left_title, axes.title, axes._right_title]
        frame = {axes.patch, *titles, *axes.spines.values(), *axes._axis_map.values()}
        children = [each for each in axes.get_children() if each not in frame]
        bars = [each for each in children if _is_bar(each)]
        place = axes.get_subplotspec()
        ink = "text.color" if self._rc["axes.titlecolor"] == "auto" else "axes.titlecolor"
        was_log = self._is_log
        self._is_log = any(axis.get_scale() != "linear" for axis in axes._axis_map.values())
        facts = {
            "title": [*filter(None, (self._words(each, ink) for each in titles))],
            "place": place and f"{place.get_topmost_subplotspec().get_geometry()}",
            "view": _view(axes),
            "background": self._colours(axes.get_facecolor(), "axes.facecolor"),
            **scales,
            "bars": bars and self._bars(axes, bars),
            **self._parts(each for each in children if not _is_bar(each)),
        }
        self._is_log = was_log
        return facts

    def _axis(self, axes: Any, name: str, axis: Any) -> Facts:
        is_automatic, scale = axis._get_autoscale_on(), axis.get_scale()
        limits = getattr(axes, f"get_{name}lim")()
        facts = {
            "label": axis.get_label_text(),
            "scale": scale != "linear" and scale,
            "limits": not is_automatic and numbers(limits, is_log=scale != "linear"),
            "inverted": bool(limits[0] > limits[1]),
            "ticks": self._ticks(axis, axis.major),
            "minor ticks": self._ticks(axis, axis.minor),
        }
        return _present(facts)

    def _ticks(self, axis: Any, ticks: Any) -> Facts:
        """Those that were chosen or named. The others follow from the size and the font."""
        formatter, is_fixed = ticks.formatter, isinstance(ticks.locator, ticker.FixedLocator)
        if not _is_naming(formatter):
            units = (vars(formatter).get(name) for name in _UNITS)
            at = is_fixed and numbers(ticks.locator())
            return _present({"at": at, "unit": " ".join(map(str, filter(None, units)))})
        at = ticks.locator()
        inks = [each.get_color() for each in axis.get_ticklabels(minor=ticks is axis.minor)]
        marked = len({*map(colors.to_hex, inks)}) > 1 and self._colours(inks)
        names = _brief(formatter.format_ticks(at))
        return _present({"at": numbers(at), "names": names, "colours": marked})

    def _bars(self, axes: Any, bars: list[Any]) -> Facts:
        """All at once, since a histogram may have thousands."""
        x, y, width, height = np.array([_bounds(bar) for bar in bars]).T
        columns = {"x": x, "y": y, "width": width, "height": height}
        facts: Facts = {name: self._numbers(column) for name, column in columns.items()}
        for axis, middles, size in (
            (axes.xaxis, x + width / 2, "height"),
            (axes.yaxis, y + height / 2, "width"),
        ):
            if len(bars) <= MOST_LISTED and (names := _names_at(axis, middles)):
                facts[size] = "\n".join(
                    map(" ".join, zip(names, facts[size].split(", "), strict=True))
                )
        return _present({**facts, **self._patch_looks(bars)})

    def _line(self, line: Any) -> Facts:
        steps = line.get_drawstyle() != "default" and line.get_drawstyle()
        every = line.get_markevery()
        return {
            **(self._sources(line) or self._points(line, line.get_transform(), line.get_xydata())),
            "steps": steps,
            "marked": every is not None and _digest(np.asarray(every).tolist()),
            **self._line_looks(line),
        }

    def _collection(self, shapes: Any) -> Facts:
        facts = self._sources(shapes)
        if not _is_3d(shapes) and shapes._offsets is not None:
            facts |= self._points(shapes, shapes.get_offset_transform(), shapes.get_offsets())
        if not facts.keys() - {"x", "y"} or "offsets3d" in facts:
            paths = shapes.get_paths()
            vertices = np.concatenate([np.empty((0, 2)), *(path.vertices for path in paths)])
            outline = self._points(shapes, shapes.get_transform(), vertices)
            facts["outline"] = {**outline, "corners": numbers([len(path) for path in paths])}
        if hasattr(shapes, "levels"):
            facts["levels"] = self._numbers(shapes.levels)
        return {**facts, **self._mapped(shapes), **self._collection_looks(shapes)}

    def _patch(self, patch: Any) -> Facts:
        if isinstance(patch, patches.Shadow):
            return {}
        if isinstance(patch, patches.Wedge):
            ring = numbers([*patch.center, patch.r, patch.width or 0])
            shape = {"degrees": numbers([patch.theta1, patch.theta2]), "ring": ring}
        elif not (shape := self._sources(patch)):
            corners = patch.get_patch_transform().transform(patch.get_path().vertices)
            shape = self._points(patch, patch.get_data_transform(), corners)
        return {**shape, **self._patch_looks([patch])}

    def _text(self, text: Any) -> Facts:
        at = text.get_position_3d() if _is_3d(text) else text.get_unitless_position()
        box = text.get_bbox_patch()
        return {
            "says": self._words(text),
            "at": self._pair(at),
            "points at": hasattr(text, "xy") and self._pair(_unitless(text, text.xy)),
            "bold": text.get_fontweight() not in ("normal", self._rc["font.weight"]),
            "box": box and self._colours(box.get_facecolor()),
        }

    def _image(self, image: Any) -> Facts:
        is_placed = isinstance(image, mpl.image.AxesImage)
        corners = np.reshape(image.get_extent(), (2, 2)).T if is_placed else np.empty((0, 2))
        grid = [numbers(at) for name in ("_Ax", "_Ay") if (at := vars(image).get(name)) is not None]
        return {
            **self._mapped(image),
            **self._points(image, image.get_transform(), corners),
            "origin": image.origin,
            "grid": grid,
            "opacity": image.get_alpha() is not None and numbers(image.get_alpha()),
        }

    def _legend(self, legend: Any) -> Facts:
        keys = [self._looks(handle) for handle in legend.legend_handles]
        return {
            "title": legend.get_title().get_text(),
            "names": _brief([text.get_text() for text in legend.get_texts()]),
            "keys": _digest(keys),
        }

    def _table(self, table: Any) -> Facts:
        cells = sorted(table.get_celld().items())
        words = [f"{at} {self._words(cell.get_text())}" for at, cell in cells]
        fills = [cell.get_facecolor() for _, cell in cells]
        return {"cells": _brief(words), "colours": self._colours(fills)}

    def _box(self, box: Any) -> Facts:
        if isinstance(box, offsetbox.AnnotationBbox):
            return {"at": self._pair(_unitless(box, box.xy)), **self._parts([box.offsetbox])}
        return self._parts(box.get_children())

    def _sources(self, artist: Any) -> Facts:
        found = {n.lstrip("_"): each for n in _SOURCES if (each := vars(artist).get(n)) is not None}
        self.is_whole &= bool(found) or not _is_3d(artist)
        return {name: self._nested(source) for name, source in found.items()}

    def _nested(self, source: Any) -> Any:
        """Each coordinate apart, since one may be far larger than another."""
        if isinstance(source, list | tuple):
            return _brief([self._nested(each) for each in source if each is not None])
        if np.ndim(source) > 1 and source.shape[-1] in (2, 3):
            return _brief([self._numbers(each) for each in np.moveaxis(source, -1, 0)])
        return self._numbers(source)

    def _points(self, artist: Any, transform: Any, points: Any) -> Facts:
        """In the units of the data or of the axes, not in pixels."""
        bases = (artist.axes.transData, artist.axes.transAxes) if artist.axes else ()
        base = next(filter(transform.contains_branch, bases), transform)
        if base is not transform:
            points = (transform - base).transform(points)
        return {"x": self._numbers(points[:, 0]), "y": self._numbers(points[:, 1])}

    def _pair(self, point: Any) -> str:
        # What is left of a right angle's cosine differs between machines.
        dust = 0 if self._is_log else 1e-12 * min(1, max(map(abs, point)))
        return ", ".join(numbers(0 if abs(each) < dust else each) for each in point)

    def _numbers(self, values: Any) -> str:
        return numbers(values, is_log=self._is_log)

    def _mapped(self, artist: Any) -> Facts:
        """The values that an artist shows as colours."""
        if (values := artist.get_array()) is None:
            return {}
        is_log = type(artist.norm) is not colors.Normalize
        facts = {"shape": f"{values.shape}", "values": numbers(values, is_log=is_log)}
        return facts if values.ndim == 3 else facts | self._colour_scale(artist)

    def _colour_scale(self, artist: Any) -> Facts:
        norm, palette = artist.norm, artist.get_cmap()
        stops = [vars(norm).get(name) for name in ("_vmin", "_vcenter", "_vmax", "gamma")]
        stops = [*(each for each in stops if each is not None), *getattr(norm, "boundaries", ())]
        is_log = isinstance(norm, colors.LogNorm)
        is_chosen = palette.name != self._rc["image.cmap"]
        return {
            "colour scale": f"{type(norm).__name__} {numbers(stops, is_log=is_log)}",
            "palette": is_chosen and self._colours(palette(np.arange(palette.N))),
        }

    def _looks(self, artist: Any) -> Facts:
        if isinstance(artist, Line2D):
            return _present(self._line_looks(artist))
        if isinstance(artist, collections.Collection):
            marks = [numbers(path.vertices) for path in artist.get_paths()[:1]]
            is_marked = isinstance(artist, collections.PathCollection)
            return _present({**self._collection_looks(artist), "mark": is_marked and marks})
        return _present(self._patch_looks([artist])) if isinstance(artist, patches.Patch) else {}

    def _line_looks(self, line: Any) -> Facts:
        colour, marker = self._colours(line.get_color()), line.get_marker()
        dashes, pattern = line.get_linestyle(), line._unscaled_dash_pattern[1]
        # Any pattern of one's own goes by this name.
        if dashes == "--" and [*pattern] != [*self._rc["lines.dashed_pattern"]]:
            dashes = numbers(pattern)
        facts = {
            "colour": colour,
            "width": self._sizes(line.get_linewidth(), *self._widths),
            "dashes": dashes != self._rc["lines.linestyle"] and dashes,
            "opacity": line.get_alpha() is not None and numbers(line.get_alpha()),
        }
        if isinstance(marker, str) and marker.strip().lower() in ("", "none"):
            return facts
        fill = self._colours(line.get_markerfacecolor())
        return facts | {
            "marker": str(marker) if isinstance(marker, str | int) else _digest(str(marker)),
            "marker size": self._sizes(line.get_markersize(), self._rc["lines.markersize"]),
            "marker colour": fill != colour and fill,
        }

    def _collection_looks(self, shapes: Any) -> Facts:
        # In three dimensions, the getters sort by depth and shade by it.
        state = vars(shapes)
        faces = state.get("_facecolor3d", shapes._facecolors)
        edges = state.get("_edgecolor3d", shapes._edgecolors)
        sizes = state.get("_sizes3d", state.get("_sizes", ()))
        widths = state.get("_linewidths3d", shapes.get_linewidth())
        is_filled = len(faces) > 0 or shapes._face_is_mapped
        has_edges = np.any(widths) and not (shapes._edge_is_mapped or isinstance(edges, str))
        dashes = [pattern is not None for _, pattern in shapes.get_linestyle()]
        return {
            "sizes": self._sizes(sizes, self._rc["lines.markersize"] ** 2),
            "colours": not shapes._face_is_mapped and self._colours(faces),
            "edges": has_edges and self._colours(edges, "patch.edgecolor" if is_filled else ""),
            "widths": np.size(widths) > 1 and self._sizes(widths, self._rc["lines.linewidth"]),
            "dashed": any(dashes) and numbers(dashes),
            "hatch": shapes.get_hatch(),
            "opacity": shapes.get_alpha() is not None and numbers(shapes.get_alpha()),
        }

    def _patch_looks(self, shapes: list[Any]) -> Facts:
        # The style decides whether a filled shape has an edge.
        edged = [each._original_edgecolor is not None or not each.get_fill() for each in shapes]
        pairs = [*zip(shapes, edged, strict=True)]
        edges = any(edged) and [each.get_edgecolor() if has else "none" for each, has in pairs]
        widths = [each.get_linewidth() for each in shapes]
        marks = [f"{each.get_hatch() or ''} {each.get_linestyle()}" for each in shapes]
        return {
            "colours": self._colours([*map(_fill, shapes)]),
            "edges": edges and self._colours(edges, "patch.edgecolor"),
            "edge widths": edges and self._sizes(widths, self._rc["patch.linewidth"]),
            "hatches": set(marks) != {" solid"} and _brief(marks),
        }

    def _words(self, text: Any, usual: str = "text.color") -> str:
        colour = self._colours(text.get_color(), usual)
        words: str = text.get_text() if text.get_visible() else ""
        return f"{words} ({colour})" if words and colour else words

    def _sizes(self, sizes: Any, *usual: float) -> str:
        return "" if any(np.all(np.asarray(sizes) == each) for each in usual) else numbers(sizes)

    def _colours(self, given: Any, usual: str = "") -> str:
        """Nothing if all are the style's `usual` one. One of its cycle counts by its number."""
        rgba = colors.to_rgba_array(given)
        if len(rgba) > 1 and (rgba == rgba[0]).all():
            rgba = rgba[:1]
        codes = _packed(rgba)
        if not rgba[:, 3].any():
            return ""
        if usual and (codes == _packed([colors.to_rgb(self._rc[usual])])).all():
            return ""
        for forms, number in self._cycle:
            codes[(codes == forms[0]) | (codes == forms[1])] = -1 - number
        names = _digest(codes.astype("<i4").tobytes())
        if len(codes) <= MOST_LISTED:
            names = ", ".join(f"C{-1 - c}" if c < 0 else f"#{c:06x}" for c in codes.tolist())
        return names if (rgba[:, 3] == 1).all() else f"{names}, opacity {numbers(rgba[:, 3])}"


def _packed(rgb: Any) -> Any:
    """Each colour as the number that its six hexadecimal digits spell."""
    red, green, blue = (np.asarray(rgb)[:, :3] * 255 + 0.37).astype(np.int32).T
    return red << 16 | green << 8 | blue


def _muted(rgb: tuple[float, float, float]) -> tuple[float, float, float]:
    hue, lightness, saturation = colorsys.rgb_to_hls(*rgb)
    return colorsys.hls_to_rgb(hue, lightness, saturation * _MUTED)


def _fill(patch: Any) -> Any:
    """Styles differ in which colour of their cycle they give to a shape that asks for none."""
    is_unasked = patch.get_fill() and patch._original_facecolor is None
    return colors.to_rgba("C0", patch.get_alpha()) if is_unasked else patch.get_facecolor()


def _is_bar(artist: Any) -> bool:
    is_upright = type(artist) is patches.Rectangle and not artist.angle and artist.get_visible()
    return bool(is_upright and artist.get_data_transform() is artist.axes.transData)


def _bounds(bar: Any) -> tuple[float, ...]:
    """Not from its corners, whose difference would lose the last digits of a size."""
    x, y = _unitless(bar, bar.get_xy())
    sizes = bar.convert_xunits(bar.get_width()), bar.convert_yunits(bar.get_height())
    return tuple(np.nan if each is np.ma.masked else float(each) for each in (x, y, *sizes))


def _unitless(artist: Any, point: Any) -> tuple[Any, Any]:
    return artist.convert_xunits(point[0]), artist.convert_yunits(point[1])


def _is_3d(artist: Any) -> bool:
    return type(artist).__module__.startswith("mpl_toolkits.mplot3d")


def _is_naming(formatter: Any) -> bool:
    is_known = type(formatter).__module__.startswith((*_KNOWN, "pandas."))
    return isinstance(formatter, _NAMING) or not is_known


def _names_at(axis: Any, places: Any) -> list[str]:
    """The name of the tick nearest to each place, if the ticks have names."""
    formatter, at = axis.major.formatter, np.asarray(axis.major.locator())
    if not (_is_naming(formatter) and at.size):
        return []
    names = formatter.format_ticks(at)
    return [str(names[np.abs(at - place - 1e-6).argmin()]) for place in places]


def _view(axes: Any) -> str:
    angles = [getattr(axes, name) for name in _VIEW if hasattr(axes, name)]
    with suppress(AttributeError):
        angles = [axes.get_theta_offset(), axes.get_theta_direction()]
    return "" if axes.name == "rectilinear" else f"{axes.name} {numbers(angles)}"


def _present(facts: Facts) -> Facts:
    return {name: fact for name, fact in facts.items() if fact}


def _brief(texts: list[Any]) -> list[str]:
    rest = texts[_MOST_PARTS:]
    return [*map(str, texts[:_MOST_PARTS]), *([_digest(rest)] if rest else [])]


def _digest(value: Any) -> str:
    data = value if isinstance(value, bytes) else ascii(value).encode()
    return f"digest {bytes_digest(data)}"
