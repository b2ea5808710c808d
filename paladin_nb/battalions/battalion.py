"""The frame of a run, which the four fixed patterns share."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from paladin_nb.battalions.roster import Agents, Roster
from paladin_nb.core.chart import Chart
from paladin_nb.core.context import Run
from paladin_nb.core.crew import Crew, ErrorPolicy
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import Runner
from paladin_nb.core.results import PaladinResult, StopReason


class Battalion(Roster):
    """A team with a fixed pattern."""

    if TYPE_CHECKING:  # Or a type checker would make one from the fields.

        def __init__(self, members: Any = (), **options: Any) -> None: ...

    async def conduct(self, task: Message, scope: Run, runner: Runner) -> StopReason:
        agents = self.resolved(runner)
        await self.muster(task, scope, runner, agents, self.chart())
        return StopReason.COMPLETED

    async def muster(
        self, task: Message, scope: Run, runner: Runner, agents: Agents, chart: Chart
    ) -> None:
        """Does the work. However it ends, the draft has the results of the members that began."""
        crew = Crew(scope, runner.run, chart, self._policy())
        try:
            with crew:
                answer = await self._work(task, crew, agents)
        except BaseException:
            answer = self._so_far(crew)
            raise
        finally:
            scope.draft.output, scope.draft.value = answer.output, answer.value
            scope.draft.members = {n: each for n, each in crew.results.items() if n in agents}

    @abstractmethod
    async def _work(self, task: Message, crew: Crew, agents: Agents) -> PaladinResult:
        """Runs the members, and returns a result whose output and value are the team's."""

    def _so_far(self, crew: Crew) -> PaladinResult:
        """What stands for the answer if the run ends early: the last text that a member wrote."""
        wrote = [each for n, each in crew.results.items() if each.output and n in self.references()]
        return PaladinResult(output=wrote[-1].output if wrote else "")

    def _policy(self) -> ErrorPolicy:
        return self.on_error
