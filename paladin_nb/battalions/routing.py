"""The teams that a model directs, and the questions that it is asked about them."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, JsonValue, create_model

from paladin_nb.battalions.patterns import Campaign, Formation, Phalanx
from paladin_nb.battalions.team import Agents, BaseTeam, PatternTeam, name_of
from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import Run
from paladin_nb.core.delegation import (
    Answers,
    decider,
    labelled,
    purpose,
    summing_up,
    task_with_answers,
)
from paladin_nb.core.errors import ConfigurationError, ExecutionError
from paladin_nb.core.events import Arrow, Chart, Charted, Node
from paladin_nb.core.llm import check_model
from paladin_nb.core.members import Performer, as_member
from paladin_nb.core.messages import Message, user_message
from paladin_nb.core.ports import Agent, Runner
from paladin_nb.core.results import PaladinResult, StopReason
from paladin_nb.core.scheduler import Scheduler, find_cycle, visit_all

_PICK_LABEL = "(pick)"
PATTERN_LABEL, EDGES_LABEL = "(pattern)", "(edges)"


class ChainOfCommand(PatternTeam):
    """The task goes to specialists, and `lead` sums up their answers.

    With `delegate="pick"` the lead chooses who is asked. "broadcast" asks all of them at once.
    "turns" asks one after another, and each sees the answers before its own.
    """

    name: str = "chain_of_command"
    lead: Any
    delegate: Literal["pick", "broadcast", "turns"] = "pick"

    def __init__(self, lead: Any = None, members: Any = (), **options: Any) -> None:
        if lead is None or isinstance(lead, list | tuple):
            raise ConfigurationError("Give the lead first: ChainOfCommand(lead, [specialists]).")
        super().__init__(
            members, lead=lead if isinstance(lead, str) else as_member(lead), **options
        )

    @property
    def _lead_name(self) -> str:
        name = name_of(self.lead)
        return f"{name} (lead)" if name in self.members else name

    def references(self) -> dict[str, Any]:
        return {**self.members, self._lead_name: self.lead}

    def answerers(self) -> list[str]:
        return [self._lead_name]

    def chart(self) -> Chart:
        names, lead, title = list(self.members), self._lead_name, name_of(self.lead)
        nodes = [*map(self._node, names), Node(lead, title, "sums up")]
        pairs = [(name, lead) for name in names]
        if self.delegate == "turns":
            pairs = list(pairwise([*names, lead]))
        elif self.delegate == "pick":
            nodes.insert(0, Node(_PICK_LABEL, title, "picks"))
            pairs += [(_PICK_LABEL, name) for name in names]
        return Chart("ChainOfCommand", tuple(nodes), tuple(Arrow(*pair) for pair in pairs))

    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        lead = agents[self._lead_name]
        asked: Agents = {name: agents[name] for name in self.members}
        if self.delegate == "pick":
            asked = await _pick(task, scheduler, lead, asked)
        if self.delegate == "turns":
            for name, agent in asked.items():
                before = _answers(scheduler, asked)
                with_answers = task_with_answers(prompts.TASK_AND_ANSWERS, task, before)
                await scheduler.run(name, agent, with_answers if before else task)
        else:
            await visit_all(dict.fromkeys(asked, ()), lambda n: scheduler.run(n, asked[n], task))
        if not asked.keys() & scheduler.succeeded():
            raise scheduler.first_error()
        answers = _answers(scheduler, asked)
        summary = summing_up(prompts.SUM_UP, task, answers)
        summary = user_message(labelled(answers)) if isinstance(lead, Performer) else summary
        return await scheduler.require(self._lead_name, lead, summary, has_last_word=True)


async def _pick(task: Message, scheduler: Scheduler, lead: Agent, specialists: Agents) -> Agents:
    if not isinstance(lead, Paladin):
        raise ConfigurationError("A lead that picks must be one agent, not a team or a function.")
    picker = _asking(lead, "picker", prompts.PICK, _pick_type(tuple(specialists)), specialists)
    picked = (await scheduler.require(_PICK_LABEL, picker, task)).value.specialists
    for name in specialists:
        if name not in picked:
            scheduler.mark(name, "skipped", "Not picked.")
    return {name: agent for name, agent in specialists.items() if name in picked}


def _answers(scheduler: Scheduler, asked: Agents) -> Answers:
    done = scheduler.succeeded()
    return {n: done[n].output if n in done else None for n in asked if n in scheduler.results}


class Commander(BaseTeam):
    """Has a model choose one of the four patterns for the task, and runs the members in it.

    The result has the choice in `pattern` and `reason`. A Formation keeps the members' order, and
    in a ChainOfCommand the first one leads. `model` chooses; by default, the first member's does.
    """

    name: str = "commander"
    model: Any = None

    if TYPE_CHECKING:  # Or a type checker would make one from the fields.

        def __init__(self, members: Any = (), **options: Any) -> None: ...

    def check(self) -> None:
        super().check()
        if len(self.members) < 2:
            raise ConfigurationError(f"{self.name} needs at least two members to choose a pattern.")
        check_model(self.model)

    def chart(self) -> Chart:
        nodes = tuple(map(self._node, self.members))
        return Chart("Commander", nodes, remark="a model chooses the pattern for each task")

    async def conduct(self, task: Message, run: Run, runner: Runner) -> StopReason:
        agents = self.resolved(runner)
        run.emit(Charted(run.id, self.chart()))

        async def decide(label: str, role: str, prompt: str, output: Any) -> Any:
            agent = _asking(self._chooser(agents), role, prompt, output, agents)
            result = await runner.run(agent, task, label=label)
            run.draft.loop_count += result.loop_count
            if result.value is None:
                raise ExecutionError(
                    f"{self.name}'s model made no usable choice. Name a pattern yourself."
                )
            return result.value

        choice = await decide(PATTERN_LABEL, "pattern chooser", prompts.PATTERN, Pattern)
        for field, value in choice:
            setattr(run.draft, field, value)
        edges = []
        if choice.pattern == "campaign":
            output = _edges_type(tuple(agents))
            chosen = await decide(EDGES_LABEL, "edge chooser", prompts.ARROWS, output)
            edges = list(dict.fromkeys((edge.needs, edge.agent) for edge in chosen.edges))
        team = self._team(choice.pattern, agents, edges)
        chart = replace(team.chart(), remark=f"chosen by the model: {choice.reason}")
        return await team.run_pattern(task, run, runner, chart)

    def _chooser(self, agents: Agents) -> Paladin:
        chooser = Paladin(
            name=self.name, system_prompt=prompts.COMMANDER, model=self.model, timeout=self.timeout
        )
        first = next((each for each in agents.values() if isinstance(each, Paladin)), None)
        if self.model is None and first:
            return chooser.replace(
                model=first.model, base_url=first.base_url, headers=first.headers
            )
        return chooser

    def _team(self, pattern: str, agents: Agents, edges: list[tuple[str, str]]) -> PatternTeam:
        options: dict[str, Any] = {"name": self.name, "on_error": self.on_error}
        if pattern == "campaign":
            return Campaign(dict(agents), edges, **options)
        if pattern == "chain_of_command":
            (name, lead), *rest = agents.items()
            delegate = "pick" if isinstance(lead, Paladin) else "broadcast"
            named = lead if lead.name == name else self.members[name]
            return ChainOfCommand(named, dict(rest), delegate=delegate, **options)
        return (Formation if pattern == "formation" else Phalanx)(agents, **options)


def _asking(agent: Paladin, role: str, prompt: str, output: Any, members: Agents) -> Paladin:
    """`agent`, made to answer a question about the members with an `output`."""
    purposes = {name: purpose(member) for name, member in members.items()}
    listed = "\n".join(prompts.MEMBER.format(name=n, purpose=p) for n, p in purposes.items())
    facts: JsonValue = [[name, text] for name, text in purposes.items()]
    return decider(agent, role, prompt.format(members=listed), output, members=facts)


# Its name is sent as part of the schema, and so would a docstring be.
class Pattern(BaseModel, defer_build=True):
    pattern: Literal["formation", "phalanx", "campaign", "chain_of_command"]
    reason: str = Field(max_length=600)


@lru_cache(maxsize=64)
def _pick_type(names: tuple[str, ...]) -> type[BaseModel]:
    return create_model("Pick", specialists=(_list_of(_one_of(names), len(names)), ...))


@lru_cache(maxsize=64)
def _edges_type(names: tuple[str, ...]) -> type[BaseModel]:
    edge = create_model("Edge", agent=(_one_of(names), ...), needs=(_one_of(names), ...))
    edges = _list_of(edge, len(names) * (len(names) - 1) // 2)
    return create_model("Edges", edges=(Annotated[edges, AfterValidator(_acyclic)], ...))


def _one_of(names: tuple[str, ...]) -> Any:
    literal: Any = Literal
    return literal[names]


def _list_of(item: Any, most: int) -> Any:
    return Annotated[list[item], Field(min_length=1, max_length=most)]


def _acyclic(edges: list[Any]) -> list[Any]:
    graph: dict[str, list[str]] = {}
    for edge in edges:
        graph.setdefault(edge.agent, []).append(edge.needs)
    if cycle := find_cycle(graph):
        raise ValueError(prompts.CYCLE.format(path=" -> ".join(cycle)))
    return edges
