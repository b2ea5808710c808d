"""A team whose pattern a model chooses for each task."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from paladin_nb.battalions.battalion import Battalion
from paladin_nb.battalions.campaign import Campaign
from paladin_nb.battalions.chain_of_command import ChainOfCommand
from paladin_nb.battalions.formation import Formation
from paladin_nb.battalions.phalanx import Phalanx
from paladin_nb.battalions.roster import Agents, Roster
from paladin_nb.battalions.routing import edge_chooser, pattern_chooser
from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import Run
from paladin_nb.core.errors import ConfigurationError, ExecutionError
from paladin_nb.core.events import Chart, Charted
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import Runner
from paladin_nb.core.results import StopReason

PATTERN_LABEL, EDGES_LABEL = "(pattern)", "(edges)"


class Commander(Roster):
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
        Paladin(system_prompt=prompts.COMMANDER, model=self.model).check()

    def chart(self) -> Chart:
        nodes = tuple(map(self._node, self.members))
        return Chart("Commander", nodes, remark="a model chooses the pattern for each task")

    async def conduct(self, task: Message, run: Run, runner: Runner) -> StopReason:
        agents = self.resolved(runner)
        run.emit(Charted(run.id, self.chart()))

        async def decide(agent: Paladin, label: str) -> Any:
            result = await runner.run(agent, task, label=label)
            run.draft.loop_count += result.loop_count
            if result.value is None:
                raise ExecutionError(
                    f"{self.name}'s model made no usable choice. Name a pattern yourself."
                )
            return result.value

        chooser = self._chooser(agents)
        choice = await decide(pattern_chooser(chooser, agents), PATTERN_LABEL)
        for field, value in choice:
            setattr(run.draft, field, value)
        edges = []
        if choice.pattern == "campaign":
            chosen = await decide(edge_chooser(chooser, agents), EDGES_LABEL)
            edges = list(dict.fromkeys((edge.needs, edge.agent) for edge in chosen.edges))
        team = self._team(choice.pattern, agents, edges)
        chart = replace(team.chart(), remark=f"chosen by the model: {choice.reason}")
        await team.muster(task, run, runner, team.resolved(runner), chart)
        return StopReason.COMPLETED

    def _chooser(self, agents: Agents) -> Paladin:
        chooser = Paladin(
            name=self.name, system_prompt=prompts.COMMANDER, model=self.model, timeout=self.timeout
        )
        first = next((each for each in agents.values() if isinstance(each, Paladin)), None)
        if self.model is None and first:
            return chooser.replace(model=first.model, base_url=first.base_url)
        return chooser

    def _team(self, pattern: str, agents: Agents, edges: list[tuple[str, str]]) -> Battalion:
        options: dict[str, Any] = {"name": self.name, "on_error": self.on_error}
        if pattern == "campaign":
            return Campaign(dict(agents), edges, **options)
        if pattern == "chain_of_command":
            (name, lead), *rest = agents.items()
            delegate = "pick" if isinstance(lead, Paladin) else "broadcast"
            named = lead if lead.name == name else self.members[name]
            return ChainOfCommand(named, dict(rest), delegate=delegate, **options)
        return (Formation if pattern == "formation" else Phalanx)(agents, **options)
