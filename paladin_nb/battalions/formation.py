"""Members in order."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

from paladin_nb.battalions.battalion import Battalion
from paladin_nb.battalions.roster import Agents
from paladin_nb.core.delegation import passed_on
from paladin_nb.core.events import Arrow, Chart
from paladin_nb.core.messages import Message
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.scheduler import Scheduler


class Formation(Battalion):
    """Runs its members in order. Each one's output is the next one's task.

    If the error policy lets the run go on, the next member gets what the failed one was given.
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
        last, given = None, task
        for name, agent in agents.items():
            if result := await scheduler.run(name, agent, given):
                last, given = result, passed_on(task, {name: result.output})
        if last is None:
            raise scheduler.first_error()
        return last
