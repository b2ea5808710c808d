"""Runs the nested runs of a team or a plan, in the order that their graph allows."""

import heapq
from collections.abc import Awaitable, Callable, Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Literal, Self

from paladin_nb.core.context import Attempt, Run, current, task_group
from paladin_nb.core.errors import (
    ArsenalError,
    ConfigurationError,
    ContextOverflow,
    ExecutionError,
    ModelUnavailable,
    PaladinError,
    RunHalted,
    in_words,
)
from paladin_nb.core.events import (
    Chart,
    Charted,
    NodeChanged,
    NodeState,
    Outrun,
    attempt_label,
    round_label,
)
from paladin_nb.core.messages import Message
from paladin_nb.core.outcomes import (
    brief,
    doubt_of_calls,
    why_gave_up,
    why_nothing_found,
    why_unfinished,
)
from paladin_nb.core.ports import Agent, Start
from paladin_nb.core.results import PaladinResult, StopReason
from paladin_nb.core.scopes import Branches

# Maps each node to its parents.
Graph = Mapping[str, Collection[str]]
ErrorPolicy = Literal["fail", "continue", "retry"]
RETRIES = 2
_BEYOND_RETRY = (ConfigurationError, ModelUnavailable, ContextOverflow)


class Scheduler:
    """Use it in a `with` block. On leaving, the nodes that never ran are marked as skipped.

    `results` has every node that began, and `errors` why each failed one did. In a team that goes
    round they are the latest, and `rounds` has them all. A failure that the run goes on after is a
    doubt, unless the nodes are `racing`.
    """

    def __init__(
        self, run: Run, start: Start, chart: Chart, on_error: ErrorPolicy, *, racing: bool = False
    ) -> None:
        self.states: dict[str, NodeState] = {node.label: "waiting" for node in chart.nodes}
        self.results: dict[str, PaladinResult] = {}
        self.rounds: list[dict[str, PaladinResult]] = []
        self.errors: dict[str, Exception] = {}
        self._run, self._start, self._on_error = run, start, on_error
        self._is_plan, self._racing = chart.is_plan, racing
        self._tries = 1 + RETRIES * (on_error == "retry")
        self._places = {label: place for place, label in enumerate(self.states)}
        self._titles = {
            node.label: f"subtask {node.label} ({brief(node.title)})"
            if chart.is_plan
            else node.title
            for node in chart.nodes
        }
        graph: dict[str, list[str]] = {label: [] for label in self.states}
        for arrow in chart.arrows:
            graph[arrow.target].append(arrow.source)
        self._branches = Branches(run, graph, self._titles)
        self._ended_by = ""
        run.emit(Charted(run.id, chart))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        clock = current().clock
        reason = self._ended_by or ("The time ran out." if clock and clock.expired else "")
        for label, state in self.states.items():
            if state in ("waiting", "running"):
                self.mark(label, "skipped" if state == "waiting" else "stopped", reason)
            if state == "running" and reason:
                self.results[label].error = f"Stopped. {reason}"
        self._branches.merge({label for label, state in self.states.items() if state != "done"})
        self.results = {
            label: self.results[label] for label in self.states if label in self.results
        }
        held = self.rounds or [self.results]
        self._run.draft.loop_count += sum(r.loop_count for each in held for r in each.values())

    def begin_round(self) -> None:
        self.rounds.append({})
        for label in self.states:
            self.mark(label, "waiting")

    def succeeded(self) -> dict[str, PaladinResult]:
        """The results of the nodes that are done, in the chart's order."""
        return {label: self.results[label] for label, s in self.states.items() if s == "done"}

    def mark(self, label: str, state: NodeState, reason: str = "") -> None:
        self.states[label] = state
        self._run.emit(NodeChanged(self._run.id, label, state, reason))

    def declare_winner(self, winner: str) -> None:
        self._ended_by = f"{winner} answered first."
        for label in (label for label, state in self.states.items() if state == "running"):
            self._run.emit(Outrun(self._run.id, label))

    def doubt(self, text: str, label: str = "") -> None:
        """It comes before the doubts of the node with this label, or else after all of them."""
        self._run.add((*self._run.position, self._place(label)), doubts=[text])

    def no_answer(self, label: str = "") -> PaladinResult:
        """For a run whose answer was to come from a node that failed, by default the first."""
        if not any(each.stop_reason.is_successful() for each in self.results.values()):
            raise self.first_error()
        label = label if label in self.errors else self.first_failed()
        error = f"{label} failed: {self.errors[label]}"
        return PaladinResult(stop_reason=StopReason.FAILED, error=error)

    def first_failed(self) -> str:
        """Of the nodes that failed, the first in the chart."""
        return min(self.errors, key=self._places.__getitem__)

    def first_error(self) -> Exception:
        return self.error_of(self.first_failed())

    def error_of(self, label: str) -> Exception:
        """The node's error, with its name put in the message."""
        error = self.errors[label]
        error.args = (f"{label} failed: {error}",)
        return error

    async def run(
        self, label: str, agent: Agent, task: Message, *, has_last_word: bool = False
    ) -> PaladinResult | None:
        """The node's result if it succeeds. If not, raises or returns None, as the policy says."""
        self.mark(label, "running")
        for attempt in range(self._tries):
            try:
                with self._branches.branch(label):
                    result = await self._attempt(label, agent, task, attempt, has_last_word)
            except (RunHalted, AssertionError):  # A test's failure must reach the test.
                raise
            except (PaladinError, ArsenalError) as error:
                self.errors[label] = error
                if isinstance(error, _BEYOND_RETRY):
                    break
            except Exception as error:  # From the user's own code, such as a port.
                self.errors[label] = ExecutionError(self.results[label].error or in_words(error))
                self.errors[label].__cause__ = error
            else:
                self.errors.pop(label, None)
                self.mark(label, "done")
                return result
        self._fail(label)
        return None

    async def require(
        self, label: str, agent: Agent, task: Message, *, has_last_word: bool = False
    ) -> PaladinResult:
        """`run`, for a node that the run cannot go on without."""
        if result := await self.run(label, agent, task, has_last_word=has_last_word):
            return result
        raise self.error_of(label)

    async def _attempt(
        self, label: str, agent: Agent, task: Message, number: int, has_last_word: bool
    ) -> PaladinResult:
        draft = self.results[label] = PaladinResult(stop_reason=StopReason.FAILED)
        if round := len(self.rounds):
            self.rounds[-1][label] = draft
        title = f"{self._run.name}'s " * self._is_plan + self._titles[label]
        is_last = number + 1 == self._tries
        at = Attempt(label, self._place(label), number, draft, is_last, title, round, has_last_word)
        lane = attempt_label(round_label(label, round), number)
        result = await self._start(agent, task, label=lane, attempt=at)
        if why := why_unfinished("It", agent, result):
            raise ExecutionError(f"{why} {self._advice(result)}".rstrip())
        # A member's work may be to report an error, or that something is not there.
        if why := why_nothing_found(agent, result) * self._is_plan or why_gave_up(agent, result):
            result.stop_reason = StopReason.FAILED
            raise ExecutionError(why)
        if doubt := doubt_of_calls(self._titles[label], agent, result):
            self.doubt(doubt, label)
        return result

    def _advice(self, result: PaladinResult) -> str:
        if result.stop_reason == StopReason.TIMEOUT:
            return "To allow longer, raise its timeout."
        if result.stop_reason != StopReason.MAX_LOOPS:
            return ""
        if self._is_plan:
            return "A subtask's loops are fixed, so ask for smaller steps."
        return f"To allow more, raise its {'rounds' if result.rounds else 'max_loops'}."

    def _place(self, label: str) -> int:
        before = max(len(self.rounds) - 1, 0) * len(self._places)
        return before + self._places.get(label, len(self._places))

    def _fail(self, label: str) -> None:
        reason = self.results[label].error = str(self.errors[label])
        self.mark(label, "failed", reason)
        if self._on_error == "fail":
            self._ended_by = self._ended_by or f"{label} failed."
            raise self.error_of(label)
        if not self._racing:
            who = round_label(self._titles[label], len(self.rounds))
            self.doubt(
                f"{self._run.name} went on without {who}, which failed: {brief(reason)}", label
            )


def find_cycle(graph: Graph) -> list[str]:
    """The nodes of a cycle in the arrows' direction, with the first repeated last; or none."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def in_order(graph: Graph) -> list[str]:
    """The nodes as declared, except that each comes after its parents."""
    nodes, sorter = list(graph), TopologicalSorter(graph)
    places = {node: place for place, node in enumerate(nodes)}
    ready: list[int] = []
    ordered: list[str] = []
    sorter.prepare()
    while sorter.is_active():
        for node in sorter.get_ready():
            heapq.heappush(ready, places[node])
        ordered.append(nodes[heapq.heappop(ready)])
        sorter.done(ordered[-1])
    return ordered


async def visit_all(graph: Graph, visit: Callable[[str], Awaitable[object]]) -> None:
    """Visits each node once, as soon as the visits to its parents have ended.

    An error cancels the other visits, and is raised as it is once they have ended.
    """
    sorter = TopologicalSorter(graph)
    sorter.prepare()

    def start_ready() -> None:
        for node in sorter.get_ready():
            work = advance(node)
            try:
                group.create_task(work)
            except RuntimeError:  # Another visit has failed, and the group takes no more.
                work.close()

    async def advance(node: str) -> None:
        await visit(node)
        sorter.done(node)
        start_ready()

    async with task_group() as group:
        start_ready()
