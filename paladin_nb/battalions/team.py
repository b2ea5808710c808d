"""What every team shares: named members, limits on its size, its run, and merging answers."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from paladin_nb.core.agent import DEFAULT_TIMEOUT, Definition
from paladin_nb.core.context import Run
from paladin_nb.core.delegation import labelled
from paladin_nb.core.errors import ConfigurationError, ExecutionError, did_you_mean
from paladin_nb.core.events import Chart, Node
from paladin_nb.core.members import Function, Human, as_member
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import Agent, Runner
from paladin_nb.core.results import PaladinResult, StopReason
from paladin_nb.core.scheduler import ErrorPolicy, Scheduler

Agents = Mapping[str, Agent]
Results = dict[str, PaladinResult]
Merge = str | Callable[[Results], Any]
# Members are counted through nested teams.
MAX_MEMBERS = 2_000
MAX_EDGES = 20_000
# Of teams inside teams, and of parentheses in a flow.
MAX_DEPTH = 10


def name_of(member: Any) -> str:
    return member if isinstance(member, str) else as_member(member).name


def by_name(members: Any) -> dict[str, Any]:
    """A repeated name is numbered: "voter", "voter#2"."""
    if isinstance(members, Mapping):
        return {n: m if isinstance(m, str) else as_member(m) for n, m in members.items()}
    if isinstance(members, str | Definition | set) or not isinstance(members, Iterable):
        raise ValueError("give a list of agents, teams, functions or their names")
    seen: Counter[str] = Counter()
    named: dict[str, Any] = {}
    for member in members:
        label = name = name_of(member)
        while label in named:
            seen[name] += 1
            label = f"{name}#{seen[name] + 1}"
        named[label] = member if isinstance(member, str) else as_member(member)
        if len(named) > MAX_MEMBERS:
            raise ValueError(f"a team may have at most {MAX_MEMBERS:,}")
    return named


class BaseTeam(Definition):
    """A team. `members` lists agents, teams, functions and names, or is a mapping that names each.

    `on_error` says what a member's failure does: "fail" ends the run, "continue" goes on without
    it, and "retry" tries twice more and then goes on. `timeout` covers the whole run.
    """

    name: str
    members: Annotated[dict[str, Any], BeforeValidator(by_name)]
    description: str = ""
    on_error: ErrorPolicy = "fail"
    timeout: float = DEFAULT_TIMEOUT

    def __init__(self, members: Any = (), **options: Any) -> None:
        super().__init__(members=members, **options)
        self.check()
        _check_nesting(self, lambda name: None)

    def check(self) -> None:
        """Raises `ConfigurationError` if the team cannot run."""
        if not self.name.strip():
            raise ConfigurationError("name is blank.")
        if not self.members:
            raise ConfigurationError(f"{self.name} has no members. Give it at least one agent.")
        if not self.timeout > 0:
            raise ConfigurationError("timeout must be more than 0 seconds.")

    def references(self) -> dict[str, Any]:
        """Everyone who may run, by name."""
        return self.members

    def answerers(self) -> list[str]:
        """The members of whom one gives the team's answer. Empty if answers may be joined."""
        return []

    @abstractmethod
    def chart(self) -> Chart:
        """The team as a diagram."""

    @abstractmethod
    async def conduct(self, task: Message, run: Run, runner: Runner) -> StopReason:
        """Does the work, keeping `run.draft` up to date."""

    def resolved(self, runner: Runner) -> Agents:
        """Who the names stand for now. A mistake at any depth is found before anyone runs."""
        look_up = cache(lambda name: as_member(runner.look_up(name)))
        _check_nesting(self, look_up)
        return {
            name: look_up(member) if isinstance(member, str) else member
            for name, member in self.references().items()
        }

    def _node(self, name: str) -> Node:
        member = self.members[name]
        kind = {Function: "function", Human: "a person"}.get(type(member), "")
        return Node(name, name, type(member).__name__ if isinstance(member, BaseTeam) else kind)

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        return [(None, list(self.members)), ("name", self.name)]


class PatternTeam(BaseTeam):
    """A team that runs its members in one pattern, which is any team but a `Commander`."""

    if TYPE_CHECKING:  # Or a type checker would make one from the fields.

        def __init__(self, members: Any = (), **options: Any) -> None: ...

    async def conduct(self, task: Message, run: Run, runner: Runner) -> StopReason:
        return await self.run_pattern(task, run, runner, self.chart())

    async def run_pattern(
        self, task: Message, run: Run, runner: Runner, chart: Chart
    ) -> StopReason:
        """Does the work. If it ends early there is no answer, only the results of the members."""
        agents, draft = self.resolved(runner), run.draft
        scheduler = self._scheduler(run, runner, chart)
        try:
            with scheduler:
                answer = await self._work(task, scheduler, agents)
        finally:
            draft.members = {n: each for n, each in scheduler.results.items() if n in agents}
            draft.rounds = scheduler.rounds
        draft.output, draft.value, draft.error = answer.output, answer.value, answer.error
        return StopReason.COMPLETED if answer.stop_reason.is_successful() else answer.stop_reason

    @abstractmethod
    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        """Runs the members, and returns a result whose answer and stop reason are the team's."""

    def _scheduler(self, run: Run, runner: Runner, chart: Chart) -> Scheduler:
        return Scheduler(run, runner.run, chart, self.on_error)


def _check_nesting(team: BaseTeam, look_up: Callable[[str], Agent | None]) -> None:
    """Refuses a team that is too large or too deep, holds itself, or has an unsound member."""
    count = 0

    def walk(path: tuple[BaseTeam, ...]) -> None:
        nonlocal count
        if len(path) > MAX_DEPTH:
            raise ConfigurationError(f"Teams may nest at most {MAX_DEPTH} deep.")
        count += len(path[-1].references())
        if count > MAX_MEMBERS:
            raise ConfigurationError(
                f"A team may have at most {MAX_MEMBERS:,} members, counting those of nested teams."
            )
        for name, member in path[-1].references().items():
            agent = look_up(member) if isinstance(member, str) else member
            if any(agent is outer for outer in path):
                raise ConfigurationError(f"The team {name} is a member of itself.")
            if isinstance(agent, BaseTeam):
                walk((*path, agent))
            elif agent is not None:
                _check_member(name, agent)

    walk((team,))


def _check_member(name: str, agent: Agent) -> None:
    try:
        agent.check()
    except ConfigurationError as error:
        raise ConfigurationError(f"{name}: {error}") from None


def check_merge(merge: Merge, *known: str) -> None:
    if isinstance(merge, str) and merge not in known:
        raise ConfigurationError(
            f"merge must be {', '.join(known)} or a function, not {merge!r}."
            + did_you_mean(merge, known)
        )


def merged(merge: Merge, results: Results, doubt: Callable[[str], None]) -> PaladinResult:
    """Merges the results of the members that succeeded."""
    if callable(merge):
        return _by_function(merge, results)
    if merge == "majority":
        return _majority(results, doubt)
    values = {name: each.value for name, each in results.items() if each.value is not None}
    output = labelled({name: each.output for name, each in results.items()})
    return PaladinResult(output=output, value=values or None)


def _majority(results: Results, doubt: Callable[[str], None]) -> PaladinResult:
    votes = {name: _vote(each.output) for name, each in results.items()}
    (top, count), *rest = Counter(votes.values()).most_common()
    winner = next(name for name, vote in votes.items() if vote == top)
    if rest and rest[0][1] == count:
        doubt(f"The vote was a tie, so the first of the answers, {winner}'s, won.")
    return results[winner]


def _vote(output: str) -> str:
    """An answer without what does not change it: case, spacing, a full stop, the order of keys."""
    try:
        output = json.dumps(json.loads(output), sort_keys=True, ensure_ascii=False)
    except (ValueError, RecursionError):
        output = " ".join(output.split())
    return output.casefold().rstrip(".!")


def _by_function(merge: Callable[[Results], Any], results: Results) -> PaladinResult:
    try:
        answer = merge(dict(results))
    except Exception as error:
        raise ExecutionError(f"The merge function raised {error!r}.") from error
    if isinstance(answer, PaladinResult):
        return answer
    return PaladinResult(output=str(answer), value=None if isinstance(answer, str) else answer)
