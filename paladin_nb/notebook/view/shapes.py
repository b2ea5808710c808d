"""Splits a chart into sequences and parallel groups, which can be drawn with no crossing lines."""

from dataclasses import dataclass
from typing import Union

from paladin_nb.core.events import Chart

# A string is a node's label.
Shape = Union[str, "Series", "Parallel"]


@dataclass(frozen=True)
class Parallel:
    parts: tuple[Shape, ...]


@dataclass(frozen=True)
class Series:
    """If `exact`, each node that `first` ends in points to each that `then` begins with."""

    first: Shape
    then: Shape
    exact: bool


class Shaper:
    """`drawn` is the arrows that `shape` stands for. Any others must be told in words."""

    def __init__(self, chart: Chart) -> None:
        self._arrows = {(arrow.source, arrow.target) for arrow in chart.arrows}
        self.drawn: set[tuple[str, str]] = set()
        self.shape = self._split([node.label for node in chart.nodes])

    def _split(self, nodes: list[str]) -> Shape:
        if len(nodes) == 1:
            return nodes[0]
        groups = self._connected(nodes)
        if len(groups) > 1:
            return Parallel(tuple(map(self._split, groups)))
        layers = self._layers(nodes)
        for depth in range(1, max(layers.values()) + 1):
            first, then = _cut(layers, depth)
            joins = {(a, b) for a in self._lasts(first) for b in self._firsts(then)}
            if joins <= self._arrows:
                self.drawn |= joins
                return Series(self._split(first), self._split(then), exact=True)
        first, then = _cut(layers, 1)
        return Series(self._split(first), self._split(then), exact=False)

    def _connected(self, nodes: list[str]) -> list[list[str]]:
        group = {node: place for place, node in enumerate(nodes)}
        for a, b in self._arrows:
            if a in group and b in group and group[a] != group[b]:
                kept, dropped = sorted((group[a], group[b]))
                group = {node: kept if each == dropped else each for node, each in group.items()}
        return [[n for n in nodes if group[n] == each] for each in sorted(set(group.values()))]

    def _layers(self, nodes: list[str]) -> dict[str, int]:
        layers: dict[str, int] = {}
        for node in nodes:
            after = [layer + 1 for other, layer in layers.items() if (other, node) in self._arrows]
            layers[node] = max(after, default=0)
        return layers

    def _firsts(self, nodes: list[str]) -> list[str]:
        return [b for b in nodes if not any((a, b) in self._arrows for a in nodes)]

    def _lasts(self, nodes: list[str]) -> list[str]:
        return [a for a in nodes if not any((a, b) in self._arrows for b in nodes)]


def _cut(layers: dict[str, int], depth: int) -> tuple[list[str], list[str]]:
    return [n for n in layers if layers[n] < depth], [n for n in layers if layers[n] >= depth]


def stages(chart: Chart) -> list[list[str]]:
    """The labels, grouped by the length of the longest path that leads to each."""
    parents: dict[str, list[str]] = {node.label: [] for node in chart.nodes}
    for arrow in chart.arrows:
        parents[arrow.target].append(arrow.source)
    depths: dict[str, int] = {}
    grouped: dict[int, list[str]] = {}
    for label, sources in parents.items():
        depths[label] = max((depths[source] + 1 for source in sources), default=0)
        grouped.setdefault(depths[label], []).append(label)
    return list(grouped.values())
