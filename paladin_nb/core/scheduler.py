"""Runs the nested runs of a team or a plan, in the order that their graph allows."""

import heapq
from collections.abc import Awaitable, Callable, Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Literal, Self

from paladin_nb.core.context import Attempt, Run, task_group
from paladin_nb.core.errors import (
    ArsenalError,
    ConfigurationError,
    ContextOverflow,
    ExecutionError,
    ModelUnavailable,
    PaladinError,
    RunHalted,
)
from paladin_nb.core.events import Chart, Charted, NodeChanged, NodeState, attempt_label
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import Agent, Start
from paladin_nb.core.results import PaladinResult, StopReason

# Maps each node to its parents.
Graph = Mapping[str, Collection[str]]
ErrorPolicy = Literal["fail", "continue", "retry"]
RETRIES = 2
_BEYOND_RETRY = (ConfigurationError, ModelUnavailable, ContextOverflow)


class Scheduler:
    """Use it in a `with` block. On leaving, the nodes that never ran are marked as skipped.

    `results` has every node that began, and `errors` why each failed one did.
    """

    def __init__(self, run: Run, start: Start, chart: Chart, on_error: ErrorPolicy) -> None:
        self.states: dict[str, NodeState] = {node.label: "waiting" for node in chart.nodes}
        self.results: dict[str, PaladinResult] = {}
        self.errors: dict[str, Exception] = {}
        self._run, self._start, self._on_error = run, start, on_error
        self._tries = 1 + RETRIES * (on_error == "retry")
        self._places = {label: place for place, label in enumerate(self.states)}
        run.emit(Charted(run.id, chart))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for label, state in self.states.items():
            if state in ("waiting", "running"):
                self.mark(label, "skipped" if state == "waiting" else "stopped")
        self.results = {
            label: self.results[label] for label in self.states if label in self.results
        }
        self._run.draft.loop_count += sum(each.loop_count for each in self.results.values())

    def succeeded(self) -> dict[str, PaladinResult]:
        """The results of the nodes that are done, in the chart's order."""
        return {label: self.results[label] for label, s in self.states.items() if s == "done"}

    def mark(self, label: str, state: NodeState, reason: str = "") -> None:
        self.states[label] = state
        self._run.emit(NodeChanged(self._run.id, label, state, reason))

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

    async def run(self, label: str, agent: Agent, task: Message) -> PaladinResult | None:
        """The node's result if it succeeds. If not, raises or returns None, as the policy says."""
        self.mark(label, "running")
        for attempt in range(self._tries):
            try:
                result = await self._attempt(label, agent, task, attempt)
            except RunHalted:
                raise
            except (PaladinError, ArsenalError) as error:
                self.errors[label] = error
                if isinstance(error, _BEYOND_RETRY):
                    break
            else:
                self.errors.pop(label, None)
                self.mark(label, "done")
                return result
        self._fail(label)
        return None

    async def require(self, label: str, agent: Agent, task: Message) -> PaladinResult:
        """`run`, for a node that the run cannot go on without."""
        if result := await self.run(label, agent, task):
            return result
        raise self.error_of(label)

    async def _attempt(
        self, label: str, agent: Agent, task: Message, attempt: int
    ) -> PaladinResult:
        draft = self.results[label] = PaladinResult(stop_reason=StopReason.FAILED)
        at = Attempt(label, self._places[label], attempt, draft, attempt + 1 == self._tries)
        result = await self._start(agent, task, label=attempt_label(label, attempt), attempt=at)
        if result.stop_reason.is_limit():
            raise ExecutionError(limit_reached("It", agent, result.stop_reason))
        return result

    def _fail(self, label: str) -> None:
        reason = self.results[label].error = str(self.errors[label])
        self.mark(label, "failed", reason)
        if self._on_error == "fail":
            raise self.error_of(label)


def limit_reached(subject: str, agent: Agent, reason: StopReason) -> str:
    """Why a run that ended on a limit has no answer, as a sentence about `subject`."""
    if reason == StopReason.TIMEOUT:
        return f"{subject} ran out of time, at {agent.timeout:g} s."
    return f"{subject} used all its loops before it had an answer."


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
