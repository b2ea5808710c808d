import asyncio
import random

import pytest

import paladin_nb as pal
from tests.support.teams import member


@pytest.mark.parametrize("policy", ["fail", "continue"])
@pytest.mark.parametrize("seed", range(40))
async def test_on_random_graphs_each_node_runs_at_most_once_and_after_its_parents(seed, policy):
    chance, log = random.Random(seed), []
    names = [f"n{n}" for n in range(chance.randint(1, 14))]
    parents = {
        name: [p for p in names[:n] if chance.random() < 0.3] for n, name in enumerate(names)
    }
    shut = {(p, name) for name in names for p in parents[name] if chance.random() < 0.2}
    broken = {name for name in names if chance.random() < 0.2}

    def node(name):
        async def gate():
            log.append(("start", name))
            for _ in range(chance.randrange(20)):
                await asyncio.sleep(0)
            log.append(("end", name))

        return member(name, pal.LlmError("Down.") if name in broken else "ok", gate=gate)

    edges = [(p, n, "never" if (p, n) in shut else None) for n in names for p in parents[n]]
    team = pal.Campaign([node(n) for n in chance.sample(names, len(names))], edges, on_error=policy)
    tasks_before = asyncio.all_tasks()
    try:
        result = await pal.PaladinExecutionService(lambda agent: agent.model).execute(team, "go")
    except pal.LlmError as error:
        result = error.result

    due = set()
    for name in names:
        if not parents[name] or any(
            p in due - broken and (p, name) not in shut for p in parents[name]
        ):
            due.add(name)
    started = [name for what, name in log if what == "start"]
    assert len(started) == len(set(started))
    assert set(started) <= due
    if policy == "continue" or not due & broken:
        assert set(started) == set(result.members) == due
    else:
        assert result.stop_reason == "Failed"
    for name in started:
        assert all(
            log.index(("end", p)) < log.index(("start", name)) for p in due & {*parents[name]}
        )
    assert result.stop_reason != "Timeout"
    assert asyncio.all_tasks() <= tasks_before
