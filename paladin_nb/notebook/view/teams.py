"""Lays out the runs inside a team or a plan: a diagram with its members, or a checklist."""

from collections.abc import Callable
from dataclasses import dataclass

from paladin_nb.adapters.variables import without_addresses
from paladin_nb.battalions.routing import EDGES_LABEL, PATTERN_LABEL
from paladin_nb.battalions.team import BaseTeam
from paladin_nb.core.events import Chart, Node, attempt_label
from paladin_nb.core.planning import PLANNER_LABEL
from paladin_nb.core.trace import RunTrace
from paladin_nb.notebook.view import order
from paladin_nb.notebook.view.diagram import STATES, diagram
from paladin_nb.notebook.view.markup import count
from paladin_nb.notebook.view.parts import Box, Fold, Part, banner, box, line
from paladin_nb.notebook.view.shapes import stages

_DECISIONS = {PLANNER_LABEL: "planning", PATTERN_LABEL: "choosing", EDGES_LABEL: "ordering"}
_MOST_OPEN = 5
_MOST_LIVE, _MOST_SAVED = 12, 100


def team_card(team: BaseTeam) -> Part:
    """A team that is not running."""
    chart = team.chart()
    heading = line("heading", ("agent", team.name), ("faint", chart.kind), ("faint", chart.remark))
    return Box("card", [heading, diagram(chart, {})])


@dataclass(frozen=True)
class Inside:
    """`member` lays a run out under a title, and `subtask` with none."""

    run: RunTrace
    live: bool
    member: Callable[[RunTrace, str], Part]
    subtask: Callable[[RunTrace], Part]

    def part(self) -> Part | None:
        chart = self.run.chart
        by_node, others = order.by_node(self.run)
        # What no node stands for is a decision, such as the plan. Once made, the chart shows it.
        deciding = [self.member(run, _DECISIONS.get(run.label, "")) for run in others]
        if chart is None:
            return box("group", box("group", *deciding))
        decided = others and all(run.result and run.result.value for run in others)
        body = self._checklist(chart, by_node) if chart.is_plan else self._team(chart, by_node)
        if decided:
            fold = None if self.live else Fold("How this was decided", deciding, aside=True)
            return Box("group", [None, body, fold])
        return Box("group", [box("group", *deciding), body])

    def _checklist(self, chart: Chart, by_node: dict[str, list[RunTrace]]) -> Part:
        done = sum(state == "done" for state in self.run.states.values())
        heading = line("heading", ("strong", "Plan"), ("faint", f"{done} of {len(by_node)} done"))
        return Box("checklist", [heading, *(self._item(n, by_node[n.label]) for n in chart.nodes)])

    def _item(self, node: Node, runs: list[RunTrace]) -> Part:
        state = self.run.states[node.label]
        look, sign = STATES[state]
        word = "" if state in ("done", "waiting") else state
        title = line("item", (look, sign), f"{node.label}. {node.title}", (look, word), between=" ")
        reason = self.run.reasons.get(node.label) if state == "skipped" else None
        why = line("note", reason) if reason else None
        return Box("group", [title, box("subtask", why, *map(self.subtask, runs))])

    def _team(self, chart: Chart, by_node: dict[str, list[RunTrace]]) -> Part:
        began = [label for label, runs in by_node.items() if runs]
        shown = self._shown(began)
        titles = {n.label: f"{n.title} ({n.detail})" if n.detail else n.title for n in chart.nodes}

        def column(label: str) -> Part | None:
            runs = by_node[label] if label in shown else []
            return box(
                "column",
                *(self.member(run, attempt_label(titles[label], run.attempt)) for run in runs),
            )

        rows: list[Part | None] = [box("row", *map(column, stage)) for stage in stages(chart)]
        if hidden := len(began) - len(shown):
            rows.append(line("note", f"{hidden:,} more are in the result's members."))
        # Side-by-side answers are repeated in the team's answer, so they start folded.
        is_open = bool(chart.arrows) and len(began) <= _MOST_OPEN
        fold = Fold(f"The work of {count(len(began), 'member')}", rows, open=is_open)
        work = Box("group", rows) if self.live else fold if began else None
        remark = line("note", chart.remark) if chart.remark else None
        return Box("group", [remark, diagram(chart, self.run.states), self._failures(), work])

    def _shown(self, began: list[str]) -> set[str]:
        """All that began or, of very many, those that matter most."""
        first = "running" if self.live else "failed"
        ranked = sorted(began, key=lambda label: self.run.states[label] != first)
        return set(ranked[: _MOST_LIVE if self.live else _MOST_SAVED])

    def _failures(self) -> Part | None:
        """Outside the fold, so that a team that went on does not hide what it left out."""
        run = self.run
        failed = [label for label, state in run.states.items() if state == "failed"][:_MOST_OPEN]
        notes = [
            banner("warning", f"{n} failed:", without_addresses(run.reasons[n])) for n in failed
        ]
        return box("group", *notes) if run.result and not run.result.error else None
