"""A team as boxes and lines. They are borders of plain elements, which any notebook keeps."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from paladin_nb.core.events import Chart, Node, NodeState
from paladin_nb.notebook.view.markup import count, element, escape
from paladin_nb.notebook.view.parts import Markup, Part, line
from paladin_nb.notebook.view.shapes import Parallel, Series, Shape, Shaper

MOST_DRAWN = 40
# The sign and the word say the state too, so that colour is not the only sign.
STATES: Mapping[NodeState, tuple[str, str]] = {
    "waiting": ("faint", "○"),
    "running": ("busy", "●"),
    "done": ("good", "✓"),
    "failed": ("bad", "✗"),
    "skipped": ("faint", "⊘"),
    "stopped": ("waiting", "■"),
}
States = Mapping[str, NodeState]

_shaped = lru_cache(maxsize=32)(Shaper)


def diagram(chart: Chart, states: States) -> Part:
    """With no `states`, the team as it was defined. A large one is only counted."""
    if len(chart.nodes) > MOST_DRAWN:
        counts = Counter(states.values())
        tally = [(STATES[s][0], f"{counts[s]:,} {s}") for s in STATES if counts[s]]
        return line("heading", count(len(chart.nodes), "member"), *tally)
    drawing = _Drawing(chart, states)
    return Markup(element("div", "diagram", drawing.html()), drawing.plain())


class _Drawing:
    def __init__(self, chart: Chart, states: States) -> None:
        self._chart, self._states, self._shaper = chart, states, _shaped(chart)
        self._nodes = {node.label: node for node in chart.nodes}

    def html(self) -> str:
        if not self._chart.arrows:
            return element("div", "nodes", "".join(map(self._node, self._chart.nodes)))
        return element("div", "graph", self._draw(self._shaper.shape, enters=False, leaves=False))

    def plain(self) -> str:
        return "\n".join(map(self._row, self._chart.nodes))

    def _row(self, node: Node) -> str:
        state = self._states.get(node.label)
        name = f"{node.title} ({node.detail})" if node.detail else node.title
        sources = self._sources(node, skip=set())
        row = f"{name} <- {', '.join(sources)}" if sources else name
        return f"[{state}] {row}" if state else row

    def _draw(self, shape: Shape, *, enters: bool, leaves: bool) -> str:
        """`enters` and `leaves` are whether a line comes from the left, and goes to the right."""
        if isinstance(shape, Series):
            first = self._draw(shape.first, enters=enters, leaves=shape.exact)
            then = self._draw(shape.then, enters=shape.exact, leaves=leaves)
            gap = "" if shape.exact else element("div", "gap", "⋯")
            return element("div", "series", first + gap + then)
        if isinstance(shape, Parallel):
            return self._fork(shape, enters=enters, leaves=leaves)
        arrow = element("div", "wire", "") + element("div", "arrowhead", "")
        after = element("div", "long-wire", "") * leaves
        return element("div", "series", arrow * enters + self._node(self._nodes[shape]) + after)

    def _fork(self, shape: Parallel, *, enters: bool, leaves: bool) -> str:
        rows = []
        for place, part in enumerate(shape.parts):
            halves = (place > 0, place < len(shape.parts) - 1)
            rail = "".join(element("div", "rail" if half else "no-rail", "") for half in halves)
            rail = element("div", "rails", rail)
            inner = self._draw(part, enters=enters, leaves=leaves)
            rows.append(element("div", "branch", rail * enters + inner + rail * leaves))
        wire, fork = element("div", "wire", ""), element("div", "fork", "".join(rows))
        return element("div", "series", wire * enters + fork + wire * leaves)

    def _node(self, node: Node) -> str:
        state = self._states.get(node.label)
        lines = [element("div", "strong", escape(node.title))]
        lines += [element("div", "caption", escape(each)) for each in self._captions(node) if each]
        if state:
            look, sign = STATES[state]
            lines.append(element("div", look, f"{sign} {state}"))
        return element("div", f"node-{state or 'defined'}", "".join(lines))

    def _captions(self, node: Node) -> list[str]:
        """The node's detail and its condition, and the arrows that the lines do not show."""
        arrows = [arrow for arrow in self._chart.arrows if arrow.target == node.label]
        captions = {arrow.caption for arrow in arrows}
        drawn = {a.source for a in arrows if (a.source, a.target) in self._shaper.drawn}
        if len(captions) == 1 and len(drawn) == len(arrows):
            return [node.detail, *captions]
        skip = drawn if captions == {""} else set()
        return [node.detail, *(f"after {each}" for each in self._sources(node, skip))]

    def _sources(self, node: Node, skip: set[str]) -> list[str]:
        return [
            f"{self._nodes[arrow.source].title} {arrow.caption}".strip()
            for arrow in self._chart.arrows
            if arrow.target == node.label and arrow.source not in skip
        ]
