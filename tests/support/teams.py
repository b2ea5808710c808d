"""Members for teams whose order of finishing a test controls."""

import asyncio
import json

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm


class Gated(ScriptedLlm):
    """Awaits `gate()` before each reply, and notes whether it was cancelled there."""

    def __init__(self, *steps, gate, **options):
        super().__init__(*steps, **options)
        self.gate, self.cancelled = gate, False

    async def stream(self, request):
        try:
            await self.gate()
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        async for event in super().stream(request):
            yield event


def member(name, *steps, gate=None, recorded=False, **options):
    """An agent that follows its steps, and after them answers "NAME(TASK)"."""
    script = {"otherwise": lambda request: f"{name}({task_in(request)})", "recorded": recorded}
    model = Gated(*steps, gate=gate, **script) if gate else ScriptedLlm(*steps, **script)
    return pal.Paladin(name=name, system_prompt=f"You are {name}.", model=model, **options)


def failing(name, times=9, **options):
    return member(name, *(pal.LlmError(f"{name} is down.") for _ in range(times)), **options)


async def never():
    await asyncio.Event().wait()


def late(seconds=0.05):
    return lambda: asyncio.sleep(seconds)


def task_in(request):
    return request.turn[0].content


def tasks_of(agent):
    return [task_in(request) for request in agent.model.requests]


def plan(*needs):
    """A planner's reply. Step n is "do n", and needs the steps in `needs[n - 1]`."""
    steps = [
        {"id": id, "description": f"do {id}", "expected_output": "text", "needs": list(each)}
        for id, each in enumerate(needs, 1)
    ]
    return json.dumps({"steps": steps})
