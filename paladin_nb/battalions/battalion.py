"""The frame of a run, which the four fixed patterns share."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from paladin_nb.battalions.roster import Agents, Roster
from paladin_nb.core.context import Run
from paladin_nb.core.events import Chart
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import Runner
from paladin_nb.core.results import PaladinResult, StopReason
from paladin_nb.core.scheduler import ErrorPolicy, Scheduler


class Battalion(Roster):
    """A team with a fixed pattern."""

    if TYPE_CHECKING:  # Or a type checker would make one from the fields.

        def __init__(self, members: Any = (), **options: Any) -> None: ...

    async def conduct(self, task: Message, run: Run, runner: Runner) -> StopReason:
        agents = self.resolved(runner)
        await self.muster(task, run, runner, agents, self.chart())
        return StopReason.COMPLETED

    async def muster(
        self, task: Message, run: Run, runner: Runner, agents: Agents, chart: Chart
    ) -> None:
        """Does the work. However it ends, the draft has the results of the members that began."""
        scheduler = Scheduler(run, runner.run, chart, self._policy())
        try:
            with scheduler:
                answer = await self._work(task, scheduler, agents)
        except BaseException:
            answer = self._so_far(scheduler)
            raise
        finally:
            run.draft.output, run.draft.value = answer.output, answer.value
            run.draft.members = {n: each for n, each in scheduler.results.items() if n in agents}

    @abstractmethod
    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        """Runs the members, and returns a result whose output and value are the team's."""

    def _so_far(self, scheduler: Scheduler) -> PaladinResult:
        """What stands for the answer if the run ends early: the last text that a member wrote."""
        wrote = [
            each for n, each in scheduler.results.items() if each.output and n in self.references()
        ]
        return PaladinResult(output=wrote[-1].output if wrote else "")

    def _policy(self) -> ErrorPolicy:
        return self.on_error
