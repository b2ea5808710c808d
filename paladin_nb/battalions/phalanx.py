"""Members side by side."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import Field

from paladin_nb.battalions.battalion import Battalion
from paladin_nb.battalions.merging import Merge, check_merge, merged, merged_so_far
from paladin_nb.battalions.roster import DEFAULT_CONCURRENCY, Agents
from paladin_nb.core.errors import ReplayMiss
from paladin_nb.core.events import Chart
from paladin_nb.core.messages import Message
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.scheduler import ErrorPolicy, Scheduler, visit_all

_REMARKS = {"first": "the first answer wins", "majority": "the most common answer wins"}


class _Won(Exception):
    """Ends a race, which cancels the members that are still running."""


class Phalanx(Battalion):
    """Gives the same task to all its members, at most `concurrency` at once.

    `merge` is "all" (each answer under its name), "first" (the first success, which cancels the
    rest), "majority", or a function of the successful results by name.
    """

    name: str = "phalanx"
    merge: Merge = "all"
    concurrency: int = Field(default=DEFAULT_CONCURRENCY, ge=1)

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

    def _policy(self) -> ErrorPolicy:
        # A race is for the first success, so one failure does not end it.
        return "continue" if self.merge == "first" and self.on_error == "fail" else self.on_error

    def _so_far(self, scheduler: Scheduler) -> PaladinResult:
        return merged_so_far(scheduler)

    async def _work(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        if self.merge == "first":
            return await self._race(task, scheduler, agents)
        slots = asyncio.Semaphore(self.concurrency)

        async def run(name: str) -> None:
            async with slots:
                await scheduler.run(name, agents[name], task)

        await visit_all(dict.fromkeys(agents, ()), run)
        if not (results := scheduler.succeeded()):
            raise scheduler.first_error()
        return merged(self.merge, results)

    async def _race(self, task: Message, scheduler: Scheduler, agents: Agents) -> PaladinResult:
        slots = asyncio.Semaphore(self.concurrency)
        misses: dict[str, ReplayMiss] = {}

        async def run(name: str) -> None:
            try:
                async with slots:
                    if not scheduler.succeeded() and await scheduler.run(name, agents[name], task):
                        raise _Won
            except ReplayMiss as miss:
                # Those who lost were cut short, so they have no record. It matters if no one has.
                misses[name] = miss

        with suppress(_Won):
            await visit_all(dict.fromkeys(agents, ()), run)
        winner = next(iter(scheduler.succeeded()), None)
        if winner is None:
            raise next((misses[n] for n in agents if n in misses), None) or scheduler.first_error()
        for name in agents:
            if name != winner:
                scheduler.mark(name, "skipped", f"{winner} answered first.")
        return scheduler.results[winner]
