"""A rich output of a model's code, with the text that the model gets in its place."""

import json
import re
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any

from paladin_nb.adapters.noise import without_addresses
from paladin_nb.adapters.records.record import digest
from paladin_nb.core.tools import Display
from paladin_nb.notebook.display_facts import display_facts, unpacked

_MOST_ITEMS = 30
# In a chart's JSON, these say how it looks and nothing of what it shows.
_STYLING = {"template", "config", "$schema", "hovertemplate", "domain", "anchor", "margin"}
# pandas' styles and Altair draw these at random, so no two saved outputs would be equal.
_RANDOM_ID = re.compile(r"(?<=\bT_)[0-9a-f]{5}(?![0-9a-z])|(?<=altair-viz-)[0-9a-f]{32}")
_BLOCKS = {"tr", "p", "div", "text", "li", "br", "caption", "h1", "h2", "h3", "h4", "h5", "h6"}
_COLAB_HINT = "application/vnd.google.colaboratory.intrinsic+json"
_WIDGET = "application/vnd.jupyter.widget-view+json"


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
        elif "vega.github.io/schema" in data and (start := data.find('({"')) >= 0:
            with suppress(ValueError):
                self.chart = _as_json(json.JSONDecoder().raw_decode(data, start + 1)[0])
