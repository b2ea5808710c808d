"""Members in a graph."""

import asyncio
import re
from collections.abc import Iterable
from typing import Any

from pydantic import Field

from paladin_nb.battalions.battalion import Battalion
from paladin_nb.battalions.edges import Edge, Not
from paladin_nb.battalions.flow import parse_flow, spell_cycle
from paladin_nb.battalions.limits import MAX_EDGES, MAX_MEMBERS
from paladin_nb.battalions.merging import Merge, check_merge, merged
from paladin_nb.battalions.roster import DEFAULT_CONCURRENCY, Agents, by_name, name_of
from paladin_nb.core import prompts
from paladin_nb.core.delegation import passed_on, task_with_answers
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.events import Arrow, Chart
from paladin_nb.core.messages import Message
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.scheduler import Scheduler, find_cycle, in_order, visit_all


class Campaign(Battalion):
    """Runs a graph. A member runs once its parents are settled, if an edge from one has passed.

    `edges` is a flow, or a list of `(source, target)` and `(source, target, condition)`. A
    condition is text that the source's output holds, a compiled pattern, or a function of that
    output. With no `members`, the edges name them, so `Campaign("a -> b, c")` is enough.
    `merge` joins the answers when the graph ends in several members.
    """

    name: str = "campaign"
    edges: tuple[Any, ...] = ()
    merge: Merge = "all"
    concurrency: int = Field(default=DEFAULT_CONCURRENCY, ge=1)

    def __init__(self, members: Any = (), edges: Any = (), **options: Any) -> None:
        if isinstance(members, str) and not edges:
            members, edges = (), members
        if isinstance(edges, str):
            members, edges = _from_flow(members, edges)
        if not isinstance(edges, Iterable):
            raise ConfigurationError("edges must be a flow, or a list of (source, target).")
        edges = [_as_tuple(edge) for edge in edges]
        members = members or _named_in(edges)
        if isinstance(members, list | tuple) and len(members) <= MAX_MEMBERS:
            members = by_name(members)
        named = [Edge(_key(members, a), _key(members, b), *when) for a, b, *when in edges]
        super().__init__(members, edges=named, **options)

    def check(self) -> None:
        super().check()
        check_merge(self.merge, "all", "majority")
        if len(self.edges) > MAX_EDGES:
            raise ConfigurationError(f"A team may have at most {MAX_EDGES:,} edges.")
        for edge in self.edges:
            _require_member(edge.source, self.members)
            _require_member(edge.target, self.members)
        if cycle := find_cycle(self._graph()):
            raise ConfigurationError(
                f"The edges make a cycle, {spell_cycle(cycle)}. Each member runs once."
            )

    def chart(self) -> Chart:
        arrows = tuple(Arrow(edge.source, edge.target, edge.caption) for edge in self.edges)
        remark = "the most common answer wins" if self.merge == "majority" else ""
        return Chart("Campaign", tuple(map(self._node, in_order(self._graph()))), arrows, remark)

    def answerers(self) -> list[str]:
        last = self.members.keys() - {edge.source for edge in self.edges}
        # Of several branches, it passes on the answer of the one that it took.
        branches = {edge.target for edge in self.edges if edge.when is not None}
        takes_one = not callable(self.merge) and (len(last) == 1 or last <= branches)
        return sorted(last) if takes_one or self.merge == "majority" else []

    def _incoming(self) -> dict[str, list[Edge]]:
        incoming: dict[str, list[Edge]] = {name: [] for name in self.members}
        for edge in self.edges:
            incoming[edge.target].append(edge)
        return incoming

    def _graph(self) -> dict[str, list[str]]:
        return {name: [e.source for e in edges] for name, edges in self._incoming().items()}

    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        incoming, slots = self._incoming(), asyncio.Semaphore(self.concurrency)
        used: set[str] = set()

        async def visit(name: str) -> None:
            edges = incoming[name]
            passed = [edge for edge in edges if _passes(edge, scheduler)]
            if edges and not passed:
                scheduler.mark(name, "skipped", _why_skipped(edges, scheduler))
                return
            async with slots:
                if await scheduler.run(
                    name, agents[name], _task_after(task, edges, passed, scheduler)
                ):
                    used.update(edge.source for edge in passed)

        await visit_all(self._graph(), visit)
        last = {name: each for name, each in scheduler.succeeded().items() if name not in used}
        if not last:
            raise scheduler.first_error()
        if len(last) == 1 and not callable(self.merge):
            return next(iter(last.values()))
        return merged(self.merge, last)


def _passes(edge: Edge, scheduler: Scheduler) -> bool:
    return scheduler.states[edge.source] == "done" and edge.passes(
        scheduler.results[edge.source].output
    )


def _why_skipped(edges: list[Edge], scheduler: Scheduler) -> str:
    if any(scheduler.states[edge.source] == "done" for edge in edges):
        return "Its condition was not met."
    return f"{edges[0].source} has no result."


def _task_after(
    task: Message, edges: list[Edge], passed: list[Edge], scheduler: Scheduler
) -> Message:
    if not edges:
        return task
    answers: dict[str, str | None] = {e.source: scheduler.results[e.source].output for e in passed}
    answers |= {e.source: None for e in edges if scheduler.states[e.source] == "failed"}
    # An answer that only chose the branch, such as "refund", is nothing to work on by itself.
    if any(edge.when is not None for edge in passed):
        return task_with_answers(prompts.TASK_AND_ANSWERS, task, answers)
    return passed_on(task, answers)


def _from_flow(members: Any, text: str) -> tuple[Any, list[Edge]]:
    flow = parse_flow(text)
    if isinstance(members, list | tuple | dict) and members:
        known = by_name(members)
        flow.check_names(lambda name: _require_member(name, known))
    return members or flow.names, list(flow.edges)


def _as_tuple(edge: Any) -> tuple[Any, ...]:
    if not isinstance(edge, tuple | list) or len(edge) not in (2, 3):
        raise ConfigurationError("An edge is (source, target) or (source, target, condition).")
    when = edge[2] if len(edge) == 3 else None
    if not (when is None or isinstance(when, str | re.Pattern | Not) or callable(when)):
        raise ConfigurationError("An edge's condition is text, a compiled pattern or a function.")
    return tuple(edge)


def _named_in(edges: list[tuple[Any, ...]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for end in (end for edge in edges for end in edge[:2]):
        known = members.setdefault(name_of(end), end)
        if isinstance(known, str):
            members[known] = end
        elif known is not end and not isinstance(end, str):
            raise ConfigurationError(f"Two members are named {end.name!r}. Give each its own name.")
    return members


def _key(members: Any, end: Any) -> str:
    """The name of an edge's end, which is a member's name or the member itself."""
    if isinstance(end, str) or not isinstance(members, dict):
        return name_of(end)
    if members.get(name := name_of(end)) is end:
        return name
    return next((key for key, member in members.items() if member is end), name)


def _require_member(name: str, members: Iterable[str]) -> None:
    if name not in members:
        raise ConfigurationError(f"{name!r} is not a member.{did_you_mean(name, members)}")
