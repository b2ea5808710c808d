"""A lead and its specialists."""

from itertools import pairwise
from typing import Any, Literal

from paladin_nb.battalions.battalion import Battalion
from paladin_nb.battalions.roster import Agents, name_of
from paladin_nb.battalions.routing import picker
from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.delegation import Answers, task_with_answers
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.events import Arrow, Chart, Node
from paladin_nb.core.messages import Message
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.scheduler import Scheduler, visit_all

PICK_LABEL = "(pick)"


class ChainOfCommand(Battalion):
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
        super().__init__(members, lead=lead, **options)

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
            nodes.insert(0, Node(PICK_LABEL, title, "picks"))
            pairs += [(PICK_LABEL, name) for name in names]
        return Chart("ChainOfCommand", tuple(nodes), tuple(Arrow(*pair) for pair in pairs))

    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        lead = agents[self._lead_name]
        asked: Agents = {name: agents[name] for name in self.members}
        if self.delegate == "pick":
            asked = await self._pick(task, scheduler, lead, asked)
        if self.delegate == "turns":
            for name, agent in asked.items():
                before = _answers(scheduler, asked)
                given = (
                    task_with_answers(prompts.TASK_AND_ANSWERS, task, before) if before else task
                )
                await scheduler.run(name, agent, given)
        else:
            await visit_all(dict.fromkeys(asked, ()), lambda n: scheduler.run(n, asked[n], task))
        if not asked.keys() & scheduler.succeeded():
            raise scheduler.first_error()
        summary = task_with_answers(prompts.SUM_UP, task, _answers(scheduler, asked))
        return await scheduler.require(self._lead_name, lead, summary)

    async def _pick(
        self, task: Message, scheduler: Scheduler, lead: Any, specialists: Agents
    ) -> Agents:
        if not isinstance(lead, Paladin):
            raise ConfigurationError("A lead that picks must be one agent, not a team.")
        picked = (
            await scheduler.require(PICK_LABEL, picker(lead, specialists), task)
        ).value.specialists
        for name in specialists:
            if name not in picked:
                scheduler.mark(name, "skipped", "Not picked.")
        return {name: agent for name, agent in specialists.items() if name in picked}


def _answers(scheduler: Scheduler, asked: Agents) -> Answers:
    done = scheduler.succeeded()
    return {n: done[n].output if n in done else None for n in asked if n in scheduler.results}
