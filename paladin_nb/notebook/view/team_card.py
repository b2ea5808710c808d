"""Lays out a team or a plan: a diagram with its members' runs, or a checklist.

A diagram's boxes and lines are borders of plain elements, which any notebook keeps.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Union

from paladin_nb.adapters.noise import without_addresses
from paladin_nb.battalions.routing import EDGES_LABEL, PATTERN_LABEL
from paladin_nb.battalions.team import BaseTeam
from paladin_nb.core.events import Chart, Node, NodeState, attempt_label
from paladin_nb.core.planning import PLANNER_LABEL
from paladin_nb.core.trace import RunTrace
from paladin_nb.notebook.view.details import RUNNING, state_of
from paladin_nb.notebook.view.elements import Box, Element, Fold, Markup, banner, box, count, line
from paladin_nb.notebook.view.html import div, escape, span

_DECISIONS = {PLANNER_LABEL: "planning", PATTERN_LABEL: "choosing", EDGES_LABEL: "ordering"}
_MOST_OPEN, _MOST_TOLD = 5, 10
_MOST_LIVE, _MOST_SAVED = 12, 100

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
# A look, a sign and a word.
Mark = tuple[str, str, str]
Marks = Mapping[str, Mark]

# A string is a node's label.
Shape = Union[str, "Series", "Parallel"]


def team_card(team: BaseTeam) -> Element:
    """A team that is not running."""
    chart = team.chart()
    heading = line("heading", ("agent", team.name), ("faint", chart.kind), ("faint", chart.remark))
    return Box("card", [heading, _diagram(chart, {})])


@dataclass(frozen=True)
class TeamLayout:
    """`member` lays a run out under a title, or with None under no heading.

    It is also given the state of the run's node, and why it did not finish, which is shown here.
    """

    run: RunTrace
    live: bool
    member: Callable[[RunTrace, str | None, NodeState, str], Element]

    def element(self) -> Element | None:
        chart = self.run.chart
        by_node, others = _by_node(self.run)
        # What no node stands for is a decision, such as the plan. Once made, the chart shows it.
        deciding = [self.member(run, _DECISIONS.get(run.label, ""), "done", "") for run in others]
        if chart is None:
            return box("group", box("group", *deciding))
        decided = others and all(run.result and run.result.value for run in others)
        body = self._checklist(chart, by_node) if chart.is_plan else self._team(chart, by_node)
        if decided:
            fold = None if self.live else Fold("How this was decided", deciding, aside=True)
            return Box("group", [None, body, fold])
        return Box("group", [box("group", *deciding), body])

    def _checklist(self, chart: Chart, by_node: dict[str, list[RunTrace]]) -> Element:
        done = sum(state == "done" for state in self.run.states.values())
        heading = line("heading", ("strong", "Plan"), ("faint", f"{done} of {len(by_node)} done"))
        return Box("checklist", [heading, *(self._item(n, by_node[n.label]) for n in chart.nodes)])

    def _item(self, node: Node, runs: list[RunTrace]) -> Element:
        look, sign, word = self._mark(node.label, runs)
        word = "" if word in ("done", "waiting") else word
        title = line("item", (look, sign), f"{node.label}. {node.title}", (look, word), between=" ")
        work = (self._laid_out(run, None) for run in runs)
        return Box("group", [title, box("subtask", self._why(node.label, ""), *work)])

    def _mark(self, label: str, runs: list[RunTrace]) -> Mark:
        state = self.run.states[label]
        if state == "running" and runs and (wait := state_of(runs[-1])) != RUNNING:
            return wait[0], "●", wait[1]
        if state == "done" and runs and runs[-1].result and runs[-1].result.doubts:
            return "waiting", "⚠", "done, in doubt"
        return *STATES[state], state

    def _laid_out(self, run: RunTrace, title: str | None) -> Element:
        state, why = self.run.states[run.node], self.run.reasons.get(run.node, "")
        return self.member(run, title, state, why)

    def _why(self, label: str, name: str) -> Element | None:
        """Why a node did not finish, unless the run's error or a team's doubt says it."""
        state, why, result = self.run.states[label], self.run.reasons.get(label), self.run.result
        told = [result.error or "", *(result.doubts if name else ())] if result else []
        if not why or any(why in each for each in told):
            return None
        title, why = f"{name} {state}:" if name else "", without_addresses(why)
        return banner("failure" if state == "failed" else "note", title, why)

    def _team(self, chart: Chart, by_node: dict[str, list[RunTrace]]) -> Element:
        began = [label for label, runs in by_node.items() if runs]
        shown = self._shown(began)
        titles = {node.label: _full_title(node) for node in chart.nodes}

        def column(label: str, round: int) -> Element | None:
            runs = [run for run in by_node[label] if run.round == round and label in shown]
            laid_out = (self._laid_out(r, attempt_label(titles[label], r.attempt)) for r in runs)
            return box("column", *laid_out)

        rows: list[Element | None] = []
        rounds, stages = sorted({run.round for run in self.run.children}), _stages(chart)
        for round in rounds:
            rows.append(line("round", f"Round {round}") if round else None)
            rows += (box("row", *(column(label, round) for label in stage)) for stage in stages)
        if hidden := len(began) - len(shown):
            rows.append(line("note", f"{hidden:,} more are in the result's members."))
        # Side-by-side answers are repeated in the team's answer, so they start folded.
        is_open = bool(chart.arrows) and len(began) <= _MOST_OPEN
        held = f", in {count(rounds[-1], 'round')}" if any(rounds) else ""
        fold = Fold(f"The work of {count(len(began), 'member')}{held}", rows, open=is_open)
        work = Box("group", rows) if self.live else fold if began else None
        remark = line("note", chart.remark) if chart.remark else None
        marks = {label: self._mark(label, runs) for label, runs in by_node.items()}
        # Outside the fold, so that a team does not hide what it left out.
        ranked = sorted(titles, key=lambda label: self.run.states[label] != "failed")
        whys = [*filter(None, (self._why(label, titles[label]) for label in ranked))]
        return Box(
            "group", [remark, _diagram(chart, marks), box("group", *whys[:_MOST_TOLD]), work]
        )

    def _shown(self, began: list[str]) -> set[str]:
        """All that began or, of very many, those that matter most."""
        first = "running" if self.live else "failed"
        ranked = sorted(began, key=lambda label: self.run.states[label] != first)
        return set(ranked[: _MOST_LIVE if self.live else _MOST_SAVED])


def _diagram(chart: Chart, marks: Marks) -> Element:
    """With no `marks`, the team as it was defined. A large one is only counted."""
    if len(chart.nodes) > MOST_DRAWN:
        tally = [(look, f"{n:,} {word}") for (look, _, word), n in Counter(marks.values()).items()]
        return line("heading", count(len(chart.nodes), "member"), *tally)
    drawing = _Drawing(chart, marks)
    return Markup(div("diagram", drawing.html()), drawing.plain())


@dataclass(frozen=True)
class Parallel:
    parts: tuple[Shape, ...]


@dataclass(frozen=True)
class Series:
    """If `exact`, each node that `first` ends in points to each that `then` begins with."""

    first: Shape
    then: Shape
    exact: bool


class DiagramLayout:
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
        layers = _depths(nodes, self._arrows)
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

    def _firsts(self, nodes: list[str]) -> list[str]:
        return [b for b in nodes if not any((a, b) in self._arrows for a in nodes)]

    def _lasts(self, nodes: list[str]) -> list[str]:
        return [a for a in nodes if not any((a, b) in self._arrows for b in nodes)]


_laid_out = lru_cache(maxsize=32)(DiagramLayout)


class _Drawing:
    def __init__(self, chart: Chart, marks: Marks) -> None:
        self._chart, self._marks, self._layout = chart, marks, _laid_out(chart)
        self._nodes = {node.label: node for node in chart.nodes}

    def html(self) -> str:
        if not self._chart.arrows:
            return div("nodes", *map(self._node, self._chart.nodes))
        return div("graph", self._draw(self._layout.shape, enters=False, leaves=False))

    def plain(self) -> str:
        return "\n".join(map(self._row, self._chart.nodes))

    def _row(self, node: Node) -> str:
        mark = self._marks.get(node.label)
        name = _full_title(node)
        sources = self._sources(node, skip=set())
        row = f"{name} <- {', '.join(sources)}" if sources else name
        return f"[{mark[2]}] {row}" if mark else row

    def _draw(self, shape: Shape, *, enters: bool, leaves: bool) -> str:
        """`enters` and `leaves` are whether a line comes from the left, and goes to the right."""
        if isinstance(shape, Series):
            first = self._draw(shape.first, enters=enters, leaves=shape.exact)
            then = self._draw(shape.then, enters=shape.exact, leaves=leaves)
            gap = "" if shape.exact else div("gap", "⋯")
            return div("series", first + gap + then)
        if isinstance(shape, Parallel):
            return self._fork(shape, enters=enters, leaves=leaves)
        arrow = div("wire") + div("arrowhead")
        after = div("long-wire") * leaves
        return div("series", arrow * enters + self._node(self._nodes[shape]) + after)

    def _fork(self, shape: Parallel, *, enters: bool, leaves: bool) -> str:
        rows = []
        for place, part in enumerate(shape.parts):
            halves = (place > 0, place < len(shape.parts) - 1)
            rail = div("rails", *(div("rail" if half else "no-rail") for half in halves))
            inner = self._draw(part, enters=enters, leaves=leaves)
            rows.append(div("branch", rail * enters + inner + rail * leaves))
        wire, fork = div("wire"), div("fork", *rows)
        return div("series", wire * enters + fork + wire * leaves)

    def _node(self, node: Node) -> str:
        look, sign, word = self._marks.get(node.label, ("", "", "defined"))
        sources = ", ".join(self._sources(node, skip=set()))
        # Where styles are dropped, so are the lines.
        lines = [
            div("group", span("strong", node.title), sources and span("unseen", f" ← {sources}"))
        ]
        lines += [div("caption", escape(each)) for each in self._captions(node) if each]
        lines += [div(look, f"{sign} {word}")] if sign else []
        return div("node-held" if look == "waiting" else f"node-{word}", *lines)

    def _captions(self, node: Node) -> list[str]:
        """The node's detail and its condition, and the arrows that the lines do not show."""
        arrows = [arrow for arrow in self._chart.arrows if arrow.target == node.label]
        captions = {arrow.caption for arrow in arrows}
        drawn = {a.source for a in arrows if (a.source, a.target) in self._layout.drawn}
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


def _stages(chart: Chart) -> list[list[str]]:
    """The labels, grouped by their depth."""
    arrows = {(arrow.source, arrow.target) for arrow in chart.arrows}
    grouped: dict[int, list[str]] = {}
    for label, depth in _depths([node.label for node in chart.nodes], arrows).items():
        grouped.setdefault(depth, []).append(label)
    return list(grouped.values())


def _depths(nodes: list[str], arrows: set[tuple[str, str]]) -> dict[str, int]:
    """The length of the longest path among `nodes` that leads to each. Sources come first."""
    sources = defaultdict(list)
    for source, target in arrows:
        sources[target].append(source)
    depths: dict[str, int] = {}
    for node in nodes:
        depths[node] = max((depths[s] + 1 for s in sources[node] if s in depths), default=0)
    return depths


def _full_title(node: Node) -> str:
    return f"{node.title} ({node.detail})" if node.detail else node.title


def _cut(layers: dict[str, int], depth: int) -> tuple[list[str], list[str]]:
    return [n for n in layers if layers[n] < depth], [n for n in layers if layers[n] >= depth]


def _by_node(run: RunTrace) -> tuple[dict[str, list[RunTrace]], list[RunTrace]]:
    """The runs of each node of the chart, one for each attempt; and the children of no node."""
    nodes: dict[str, list[RunTrace]] = {label: [] for label in run.states}
    others: list[RunTrace] = []
    for child in run.children:
        nodes.get(child.node, others).append(child)
    return nodes, others
