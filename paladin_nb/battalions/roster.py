"""What every team has: members by name, within limits."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator

from paladin_nb.battalions.limits import MAX_DEPTH, MAX_MEMBERS
from paladin_nb.core.agent import DEFAULT_TIMEOUT, Definition
from paladin_nb.core.context import Run
from paladin_nb.core.delegation import require_agent
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.events import Chart, Node
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import Agent, Runner
from paladin_nb.core.results import StopReason
from paladin_nb.core.scheduler import ErrorPolicy

Agents = Mapping[str, Agent]
DEFAULT_CONCURRENCY = 100


def name_of(member: Any) -> str:
    return member if isinstance(member, str) else require_agent(member).name


def by_name(members: Any) -> dict[str, Any]:
    """A repeated name is numbered: "voter", "voter#2"."""
    if isinstance(members, Mapping):
        return {n: m if isinstance(m, str) else require_agent(m) for n, m in members.items()}
    if isinstance(members, str | Definition | set) or not isinstance(members, Iterable):
        raise ValueError("give a list of agents, teams or their names")
    seen: Counter[str] = Counter()
    named: dict[str, Any] = {}
    for member in members:
        label = name = name_of(member)
        while label in named:
            seen[name] += 1
            label = f"{name}#{seen[name] + 1}"
        named[label] = member
        if len(named) > MAX_MEMBERS:
            raise ValueError(f"a team may have at most {MAX_MEMBERS:,}")
    return named


class Roster(Definition):
    """A team. `members` is a list of agents, teams or names, or a mapping that names each.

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
        _measure(self, lambda name: None)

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
        """The members of whom one gives the team's answer. None if answers may be joined."""
        return []

    @abstractmethod
    def chart(self) -> Chart:
        """The team as a diagram."""

    @abstractmethod
    async def conduct(self, task: Message, run: Run, runner: Runner) -> StopReason:
        """Does the work, keeping `run.draft` up to date."""

    def resolved(self, runner: Runner) -> Agents:
        """Who the names stand for now. A mistake at any depth is found before anyone runs."""
        look_up = cache(runner.resolve)
        _measure(self, look_up)
        return {
            name: look_up(member) if isinstance(member, str) else member
            for name, member in self.references().items()
        }

    def _node(self, name: str) -> Node:
        member = self.members[name]
        return Node(name, name, type(member).__name__ if isinstance(member, Roster) else "")

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        return [(None, list(self.members)), ("name", self.name)]


def _measure(team: Roster, look_up: Callable[[str], Agent | None]) -> None:
    """Refuses a team that is too large or too deep, or that has itself as a member."""
    count = 0

    def walk(path: tuple[Roster, ...]) -> None:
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
            if isinstance(agent, Roster):
                walk((*path, agent))
            elif agent is not None:
                _check_member(name, agent)

    walk((team,))


def _check_member(name: str, agent: Agent) -> None:
    try:
        agent.check()
    except ConfigurationError as error:
        raise ConfigurationError(f"{name}: {error}") from None
