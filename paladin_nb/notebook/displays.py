"""A rich output of a model's code, with the text that the model gets in its place.

Its facts are what it shows that its text does not say. They are part of the record format.
"""

import base64
import json
import re
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any

from paladin_nb.adapters.images import encoded_content
from paladin_nb.adapters.noise import without_addresses
from paladin_nb.adapters.records.record import digest
from paladin_nb.core.tools import Display

_MOST_ITEMS = 30
# In a chart's JSON, these say how it looks and nothing of what it shows.
_STYLING = {"template", "config", "$schema", "hovertemplate", "domain", "anchor", "margin"}
# pandas' styles and Altair draw these at random, so no two saved outputs would be equal.
_RANDOM_ID = re.compile(r"(?<=\bT_)[0-9a-f]{5}(?![0-9a-z])|(?<=altair-viz-)[0-9a-f]{32}")
_BLOCKS = {"tr", "p", "div", "text", "li", "br", "caption", "h1", "h2", "h3", "h4", "h5", "h6"}
_COLAB_HINT = "application/vnd.google.colaboratory.intrinsic+json"
_WIDGET = "application/vnd.jupyter.widget-view+json"
_MOST_LISTED, _MOST_LAYERS = 12, 50
# Altair makes these names from a hash of every digit of the data.
_MADE_NAME = re.compile(r"\b(?:data-[0-9a-f]{32}|view_[0-9a-f]{16})")
_RANDOM = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_WORD = re.compile(r"[\w-]++")
_REFERENCE = re.compile(r"(?<=#)[\w.:-]++")
_PLOTLY_CALL = re.compile(r'Plotly\.newPlot\(\s*+"[^"]{0,200}+",\s*+')
_MARKUP = {"text/html", "image/svg+xml"}
_PICTURES = {"img", "image", "iframe", "video", "audio", "source", "object", "embed", "progress"}


def display_of(
    data: dict[str, Any], metadata: dict[str, Any], stand_in: str, figures_before: int
) -> Display:
    data = without_hints(data)
    if isinstance(html := data.get("text/html"), str):
        data["text/html"] = _RANDOM_ID.sub(digest(_RANDOM_ID.sub("", html)), html)
    text = without_addresses(_text_form(data)).strip("\n")
    if "text/plain" in data or stand_in:  # For a reader whose front end knows no other type.
        data["text/plain"] = without_addresses(str(data.get("text/plain", stand_in)))
    stand_in = without_addresses(stand_in)
    return Display(
        data=data, metadata=metadata, stand_in=stand_in, text=text, figures_before=figures_before
    )


def without_hints(data: dict[str, Any]) -> dict[str, Any]:
    """Colab adds a form to each string and frame that tells its page only what kind it is."""
    return {kind: form for kind, form in data.items() if kind != _COLAB_HINT}


def with_facts(display: Display, plotted: Any = None) -> Display:
    """The display with all that it shows. `plotted` is that of a matplotlib figure."""
    facts = plotted or display_facts(display.data, display.text)
    return display.model_copy(update={"facts": facts})


def _text_form(data: dict[str, Any]) -> str:
    """Nothing for a script that only prepares the page, which a library sends once in a kernel."""
    plain = str(data.get("text/plain", ""))
    if source := data.get("text/markdown"):
        return str(source)
    if _WIDGET in data:  # Its text is of the moment when it was shown, such as a bar at 0%.
        return "An interactive widget."
    for kind, value in data.items():
        if kind.endswith("json") and isinstance(value, dict | list):
            return _as_json(value)
    only_names_it = "\n" not in plain.strip() and (plain[:1] in "<" or plain.endswith("(...)"))
    if not only_names_it:
        return plain
    page = _Page(str(data.get("text/html") or data.get("image/svg+xml") or ""))
    return str(data.get("text/latex") or page.text or page.chart or plain)


def _as_json(value: Any) -> str:
    return json.dumps(_brief(value), ensure_ascii=False, default=str)


def _brief(value: Any) -> Any:
    """A chart's JSON without its styling, and with only the start of each long list."""
    if (array := unpacked(value)) is not value:
        value = array.tolist()
    if isinstance(value, dict):
        kept = {key: _brief(item) for key, item in value.items() if key not in _STYLING}
        return {key: item for key, item in kept.items() if item not in ("", {}, [])}
    if isinstance(value, list | tuple):
        more = [f"and {len(value) - _MOST_ITEMS:,} more"] if len(value) > _MOST_ITEMS else []
        return [*map(_brief, value[:_MOST_ITEMS]), *more]
    return value


def _vega_chart(script: str) -> Any:
    """The Vega chart that a script draws, if any. Raises `ValueError` if that is not JSON."""
    if "vega.github.io/schema" in script and (start := script.find('({"')) >= 0:
        return json.JSONDecoder().raw_decode(script, start + 1)[0]
    return None


class _Page(HTMLParser):
    """The `text` that some HTML shows, and the Vega `chart` that a script in it draws."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.chart, self._parts = "", [""]
        self.feed(html)
        self.close()
        lines = (" ".join(line.split()) for line in "".join(self._parts).split("\0"))
        self.text = "\n".join(filter(None, (line.removesuffix("|").strip() for line in lines)))

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        if tag in _BLOCKS:
            self._parts.append("\0")

    def handle_endtag(self, tag: str) -> None:
        self._parts.append(" | " if tag in ("td", "th") else "\0" if tag in _BLOCKS else "")

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem:
            self._parts.append(data)
            return
        with suppress(ValueError):
            if chart := _vega_chart(data):
                self.chart = _as_json(chart)


def display_facts(data: dict[str, Any], text: str) -> Any:
    """All that a chart or other JSON holds, without its theme. Else `text`, with any pictures.

    The text of a chart has only the start of its data, and has that to the last digit.
    """
    for kind, value in data.items():
        is_json = kind.endswith("json") and "widget" not in kind and isinstance(value, dict | list)
        if is_json and (facts := _Chart(value, is_themed=kind != "application/json").facts):
            return facts
    markup = {kind: _Markup(str(data[kind])) for kind in data.keys() & _MARKUP}
    if "text/html" in markup and (charts := markup["text/html"].charts):
        return [_Chart(chart, is_themed=True).facts for chart in charts]
    pictures = []
    for kind, value in sorted(data.items()):
        if kind in markup:
            # A script with no plain form only prepares the page, and is sent once in a kernel.
            pictures += markup[kind].pictures(with_scripts="text/plain" in data)
        elif kind.startswith("image/"):
            pictures.append(encoded_content(value))
    return {"text": text, "pictures": pictures} if pictures else text


def unpacked(value: Any) -> Any:
    """Plotly packs its numbers. Gives them as an array, and any other value as it is."""
    if isinstance(value, dict) and {"bdata", "dtype"} <= value.keys():
        import numpy

        with suppress(ValueError, TypeError):
            array = numpy.frombuffer(base64.b64decode(value["bdata"]), value["dtype"])
            return array.reshape(json.loads(f"[{value.get('shape', -1)}]"))
    return value


def _has_log_scale(part: Any) -> bool:
    if isinstance(part, dict):
        return any(map(_has_log_scale, part.values()))
    if isinstance(part, list):
        return any(map(_has_log_scale, part[:_MOST_LAYERS]))
    return isinstance(part, str) and part in ("log", "symlog")


class _Chart:
    def __init__(self, chart: Any, *, is_themed: bool) -> None:
        self._names: dict[str, str] = {}
        self._colours: list[Any] = []
        self._is_themed, self._is_log = is_themed, _has_log_scale(chart)
        self.facts = self._read(self._without_theme(chart) if is_themed else chart)

    def _without_theme(self, chart: Any) -> Any:
        """Only at the top, since further down the same words may name columns."""
        if not isinstance(chart, dict):
            return chart
        chart = {key: item for key, item in chart.items() if key not in ("config", "$schema")}
        if isinstance(layout := chart.get("layout"), dict):
            chart["layout"] = {key: item for key, item in layout.items() if key != "template"}
            with suppress(KeyError, TypeError):
                self._colours = [*layout["template"]["layout"]["colorway"]]
            chart["data"] = [{**trace, "uid": None} for trace in chart.get("data", [])]
        return chart

    def _read(self, value: Any) -> Any:
        from paladin_nb.adapters.number_facts import numbers

        value = unpacked(value)
        if isinstance(value, dict):
            return {self._text(str(key)): self._read(item) for key, item in value.items()}
        if isinstance(value, float):
            return numbers(value)
        if hasattr(value, "dtype"):
            if value.dtype.kind in "iuf":
                return f"{value.shape} {numbers(value, is_log=self._is_log)}"
            value = value.tolist()
        if isinstance(value, list | tuple):
            return self._list(value)
        return value if isinstance(value, int | None) else self._text(str(value))

    def _list(self, items: Any) -> Any:
        from paladin_nb.adapters.number_facts import numbers

        if any(isinstance(item, float) for item in items):
            with suppress(TypeError):
                values = [float("nan") if item is None else item + 0.0 for item in items]
                return numbers(values, is_log=self._is_log)
        is_short = len(items) <= _MOST_LISTED
        if not is_short and all(isinstance(i, dict) and i.keys() == items[0].keys() for i in items):
            return self._read({key: [row[key] for row in items] for key in items[0]})
        is_plain = not is_short and {*map(type, items)} <= {str, int, bool, type(None)}
        read = items if is_plain else [*map(self._read, items)]
        return read if is_short else f"{len(items)} values, digest {digest(read)}"

    def _text(self, text: str) -> str:
        if text in self._colours:
            return f"C{self._colours.index(text)}"
        return _MADE_NAME.sub(self._renamed, text) if self._is_themed else text

    def _renamed(self, name: re.Match[str]) -> str:
        return self._names.setdefault(name[0], f"name {len(self._names) + 1}")


class _Markup(HTMLParser):
    """The `charts` that the scripts of some HTML draw, and its pictures."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.charts: list[Any] = []
        self._images: list[str] = []
        self._drawn: list[str] = []
        self._scripts: list[str] = []
        self._ids: dict[str, str] = {}
        self._depth = 0
        self.feed(markup)
        self.close()

    def pictures(self, *, with_scripts: bool) -> list[str]:
        """An id counts by its place, since it may be drawn at random.

        A picture that is given by URL counts by that URL, so a change in the picture is not
        noticed.
        """
        drawn = [_REFERENCE.sub(self._place, each) for each in self._drawn]
        for script in self._scripts if with_scripts else ():
            drawn.append(_RANDOM.sub("", _WORD.sub(self._place, script)))
        return [*self._images, *([f"markup, digest {digest(drawn)}"] if drawn else [])]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._depth += tag == "svg"
        for name, value in sorted((name, value or "") for name, value in attrs):
            if name == "id":
                self._ids.setdefault(value, f"id {len(self._ids)}")
            elif value.startswith("data:image/") and "svg" not in value[:20]:
                self._images.append(encoded_content(value.partition(",")[2]))
            elif self._depth or tag in _PICTURES or name in ("style", "bgcolor"):
                self._drawn.append(f"{tag} {name} {value}")

    def handle_endtag(self, tag: str) -> None:
        self._depth -= tag == "svg" and self._depth > 0

    def handle_data(self, data: str) -> None:
        if self.cdata_elem == "script":
            self._read_script(data)
        elif self._depth and (self.cdata_elem or self.lasttag in ("text", "tspan")):
            self._drawn.append(data.strip())

    def _read_script(self, script: str) -> None:
        decode = json.JSONDecoder().raw_decode
        with suppress(ValueError):
            if chart := _vega_chart(script):
                self.charts.append(chart)
                return
            if call := _PLOTLY_CALL.search(script):
                traces, end = decode(script, call.end())
                layout, _ = decode(script, script.index("{", end))
                self.charts.append({"data": traces, "layout": layout})
                return
        self._scripts.append(script)

    def _place(self, word: re.Match[str]) -> str:
        return self._ids.get(word[0], word[0])
