"""The teams with a fixed order: in a line, side by side, or in a graph."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from pydantic import Field

from paladin_nb.battalions.flow import Edge, Flow, Not, explain_cycle, graph_of, parse_flow
from paladin_nb.battalions.race import LiveGate
from paladin_nb.battalions.team import (
    MAX_EDGES,
    MAX_MEMBERS,
    Agents,
    Merge,
    PatternTeam,
    by_name,
    check_merge,
    merged,
    name_of,
)
from paladin_nb.core import prompts
from paladin_nb.core.context import Run
from paladin_nb.core.delegation import Answers, passed_on, task_with_answers
from paladin_nb.core.errors import ConfigurationError, ReplayMiss, did_you_mean
from paladin_nb.core.events import Arrow, Chart
from paladin_nb.core.members import Function, Performer
from paladin_nb.core.messages import Message, user_message
from paladin_nb.core.ports import Agent, Runner
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.scheduler import Scheduler, find_cycle, in_order, visit_all

_DEFAULT_CONCURRENCY = 100
_MOST_REASONS = 3
_NOT = r"\b(?:un|in|non-?|(?:not|no|never|cannot|\w{2,6}n't)[ *_]{1,4}(?:an? |be )?)"
_REMARKS = {"first": "the first answer wins", "majority": "the most common answer wins"}


class Formation(PatternTeam):
    """Runs its members in order. Each one's output is the next one's task.

    If the error policy lets the run go on, the next member gets what the failed one was given,
    unless it is a function or a person. Only the last member's output is an answer.
    """

    name: str = "formation"

    if TYPE_CHECKING:  # Or a type checker would make one from the fields.

        def __init__(self, members: Any = (), **options: Any) -> None: ...

    def chart(self) -> Chart:
        arrows = tuple(Arrow(*pair) for pair in pairwise(self.members))
        return Chart("Formation", tuple(map(self._node, self.members)), arrows)

    def answerers(self) -> list[str]:
        return [*self.members][-1:]

    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        answers: Answers = {}
        [last], before = self.answerers(), ""
        for name, agent in agents.items():
            result = None
            if not is_left_idle(scheduler, name, agent, before):
                given = _task_for(name, agent, task, scheduler, answers)
                result = await scheduler.run(name, agent, given, has_last_word=name == last)
            answers, before = {name: result.output} if result else answers, name
        return result or scheduler.no_answer(last)


def is_left_idle(scheduler: Scheduler, name: str, agent: Agent, before: str) -> bool:
    """Skips a function or a person who would take other text for that of the member `before`."""
    is_idle = isinstance(agent, Performer) and bool(before) and scheduler.states[before] != "done"
    if is_idle:
        scheduler.mark(name, "skipped", f"{before} has no result.")
    return is_idle


def _task_for(
    name: str,
    agent: Agent,
    task: Message,
    scheduler: Scheduler,
    answers: Answers,
    judged: Answers | None = None,
) -> Message:
    if not answers:
        return task
    # An answer that only chose the branch, such as "refund", is nothing to work on by itself.
    if judged is not None:
        return task_with_answers(prompts.TASK_AND_ANSWERS, task, answers, judged)
    if not isinstance(agent, Performer) or any(text and text.strip() for text in answers.values()):
        return passed_on(task, answers)
    # A model is told that an answer was empty. A function would take those words for its input.
    scheduler.doubt(f"{name} got no input, as {' and '.join(answers)} gave nothing.", name)
    return user_message("")


class Phalanx(PatternTeam):
    """Gives the same task to all its members, at most `concurrency` at once.

    `merge` is "all" (each answer under its name), "first" (the first success, which cancels the
    rest), "majority", or a function of the successful results by name.
    """

    name: str = "phalanx"
    merge: Merge = "all"
    concurrency: int = Field(default=_DEFAULT_CONCURRENCY, ge=1)

    if TYPE_CHECKING:  # Or a type checker would make one from the fields.

        def __init__(self, members: Any = (), **options: Any) -> None: ...

    def check(self) -> None:
        super().check()
        check_merge(self.merge, "all", "first", "majority")

    def chart(self) -> Chart:
        remark = _REMARKS.get(self.merge, "") if isinstance(self.merge, str) else ""
        return Chart("Phalanx", tuple(map(self._node, self.members)), remark=remark)

    def answerers(self) -> list[str]:
        return [*self.members] if self.merge in ("first", "majority") else []

    def _scheduler(self, run: Run, runner: Runner, chart: Chart) -> Scheduler:
        # A race is for the first success, so one failure does not end it.
        racing = self.merge == "first"
        policy = "continue" if racing and self.on_error == "fail" else self.on_error
        return Scheduler(run, runner.run, chart, policy, racing=racing)

    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        if self.merge == "first":
            return await self._race(task, scheduler, agents)
        await self._for_each(lambda name: scheduler.run(name, agents[name], task))
        if not (results := scheduler.succeeded()):
            raise scheduler.first_error()
        return merged(self.merge, results, scheduler.doubt)

    async def _race(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        misses: dict[str, ReplayMiss] = {}
        gate, winners = LiveGate(len(agents), self.concurrency), []

        async def run(name: str) -> None:
            with gate.member(name):
                try:
                    if not gate.is_over and await scheduler.run(name, agents[name], task):
                        winners.append(name)
                        await gate.catch_up(name)
                        raise _Won
                except ReplayMiss as miss:
                    misses[name] = miss  # A loser has no record. It matters only if no one has.

        with suppress(_Won):
            await self._for_each(run)
        if not winners:
            raise next((misses[n] for n in agents if n in misses), None) or scheduler.first_error()
        scheduler.declare_winner(winners[0])
        return scheduler.results[winners[0]]

    async def _for_each(self, run: Callable[[str], Awaitable[object]]) -> None:
        slots = asyncio.Semaphore(self.concurrency)

        async def visit(name: str) -> None:
            async with slots:
                await run(name)

        await visit_all(dict.fromkeys(self.members, ()), visit)


class _Won(Exception):
    """Ends a race, which cancels the members that are still running."""


class Campaign(PatternTeam):
    """Runs a graph. A member runs once its parents are settled, if an edge from one has passed.

    `edges` is a flow, or a list of `(source, target)` and `(source, target, condition)`. A
    condition is text that the source's output holds, a compiled pattern, or a function of that
    output. With no `members`, the edges name them, so `Campaign("a -> b, c")` is enough.
    `merge` joins the answers when the graph ends in several members.
    """

    name: str = "campaign"
    edges: tuple[Any, ...] = ()
    merge: Merge = "all"
    concurrency: int = Field(default=_DEFAULT_CONCURRENCY, ge=1)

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
        if cycle := find_cycle(graph_of(self.members, self.edges)):
            raise ConfigurationError(f"The edges make {explain_cycle(cycle)}")

    def chart(self) -> Chart:
        arrows = tuple(Arrow(edge.source, edge.target, edge.caption) for edge in self.edges)
        remark = _REMARKS["majority"] if self.merge == "majority" else ""
        nodes = tuple(map(self._node, in_order(graph_of(self.members, self.edges))))
        return Chart("Campaign", nodes, arrows, remark)

    def _ends(self) -> set[str]:
        return self.members.keys() - {edge.source for edge in self.edges}

    def answerers(self) -> list[str]:
        last = self._ends()
        # Of several branches, it passes on the answer of the one that it took.
        branches = {edge.target for edge in self.edges if edge.when is not None}
        takes_one = not callable(self.merge) and (len(last) == 1 or last <= branches)
        return sorted(last) if takes_one or self.merge == "majority" else []

    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        incoming: dict[str, list[Edge]] = {name: [] for name in self.members}
        for edge in self.edges:
            incoming[edge.target].append(edge)
        slots, used = asyncio.Semaphore(self.concurrency), set[str]()
        ends = self._ends()
        given: dict[str, Answers] = {}

        def is_last(name: str) -> bool:
            states = scheduler.states.items()
            rivals = (n for n, s in states if s not in ("skipped", "failed") and n not in used)
            return all(each == name for each in rivals) and not callable(self.merge)

        async def visit(name: str) -> None:
            edges = incoming[name]
            passed = [edge for edge in edges if _passes(edge, scheduler)]
            if edges and not passed:
                scheduler.mark(name, "skipped", _why_skipped(edges, scheduler))
                return
            used.update(edge.source for edge in passed)
            answers, judged = _answers_for(edges, passed, scheduler, given)
            given[name] = {**(judged or {}), **answers}
            its = _task_for(name, agents[name], task, scheduler, answers, judged)
            if name in ends:
                await asyncio.sleep(0)  # Until the branches that are not taken are marked.
            async with slots:
                speaks = name in ends and is_last(name)
                await scheduler.run(name, agents[name], its, has_last_word=speaks)

        await visit_all(graph_of(self.members, self.edges), visit)
        last = {name: each for name, each in scheduler.succeeded().items() if name not in used}
        for name in (each for each in last if each not in ends):
            untaken = ", ".join(f"{e.target} {e.caption}" for e in self.edges if e.source == name)
            scheduler.doubt(f"No branch was taken ({untaken}), so this is only what {name} said.")
        if not last:
            return scheduler.no_answer()
        if len(last) == 1 and not callable(self.merge):
            return next(iter(last.values()))
        return merged(self.merge, last, scheduler.doubt)


def _passes(edge: Edge, scheduler: Scheduler) -> bool:
    is_done = scheduler.states[edge.source] == "done"
    if not (is_done and edge.passes(output := scheduler.results[edge.source].output)):
        return False
    if isinstance(edge.when, str) and (denial := _denial(edge.when, output)):
        said = f"{edge.target} runs {edge.caption}, but what {edge.source} said is “{denial}”."
        scheduler.doubt(said, edge.target)
    return True


def _denial(text: str, output: str) -> str:
    """Such as "not acceptable" for "accept", if the output has the text in no other way."""
    found = re.findall(f"({_NOT})?({re.escape(text)}\\w{{0,20}})", output, re.IGNORECASE)
    return "".join(found[0]) if found and all(negation for negation, _ in found) else ""


def _why_skipped(edges: list[Edge], scheduler: Scheduler) -> str:
    return " ".join(
        f"It runs {edge.caption}, which {edge.source}'s answer does not meet."
        if scheduler.states[edge.source] == "done"
        else f"{edge.source} has no result."
        for edge in edges[:_MOST_REASONS]
    )


def _answers_for(
    edges: list[Edge], passed: list[Edge], scheduler: Scheduler, given: dict[str, Answers]
) -> tuple[Answers, Answers | None]:
    """A member's parents' answers and, behind a condition, what those had been `given`."""
    answers: dict[str, str | None] = {e.source: scheduler.results[e.source].output for e in passed}
    answers |= {e.source: None for e in edges if scheduler.states[e.source] == "failed"}
    if not (judges := [edge.source for edge in passed if edge.when is not None]):
        return answers, None
    return answers, {n: text for e in judges for n, text in given[e].items() if n not in answers}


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
            raise ConfigurationError(
                f"Two members are named {name_of(end)!r}. Give each its own name."
            )
    return members


def _key(members: Any, end: Any) -> str:
    """The name of an edge's end, which is a member's name or the member itself."""
    if isinstance(end, str) or not isinstance(members, dict):
        return name_of(end)
    if _is(members.get(name := name_of(end)), end):
        return name
    return next((key for key, member in members.items() if _is(member, end)), name)


def _is(member: Any, end: Any) -> bool:
    return member is end or (isinstance(member, Function) and member.function == end)


def _require_member(name: str, members: Iterable[str]) -> None:
    if name not in members:
        raise ConfigurationError(f"{name!r} is not a member.{did_you_mean(name, members)}")


def team_from_flow(flow: Flow, **options: Any) -> PatternTeam:
    """A Phalanx if there is no arrow, a Formation for a plain sequence, and else a Campaign."""
    if not flow.edges and len(flow.mentions) > 1:
        return Phalanx([token.text for token in flow.mentions], **options)
    if merge := options.get("merge"):
        if len(set(flow.names) - {edge.source for edge in flow.edges}) == 1:
            raise ConfigurationError("--merge needs a flow that ends in several members, as a, b.")
        if merge == "first":
            raise ConfigurationError(
                "--merge first needs a flow with no arrows. Make the race a team of its own."
            )
    if _is_line(flow):
        return Formation(flow.names, **options)
    return Campaign(flow.names, list(flow.edges), **options)


def listed_names(flow: Flow, option: str) -> list[str]:
    """The names of a flow that must be a plain list."""
    for place in flow.edges.values():
        raise place.error(f"with {option}, list the members with commas and no arrows.")
    return flow.names


def names_in_line(flow: Flow, option: str) -> list[str]:
    """The names of a flow that must be a plain sequence."""
    if not _is_line(flow):
        raise ConfigurationError(f"With {option}, write the members in one line: writer -> critic")
    return flow.names


def _is_line(flow: Flow) -> bool:
    return flow.edges.keys() == {Edge(*pair) for pair in pairwise(flow.names)}
