"""What teams cost beyond their members' replies, with a scripted model.

    python benchmarks/teams.py

Each figure is the median of five runs through `pal.run`. The exit status is 1 if one misses its
target. Orchestration is a team's time for each node, less that of an agent run by itself.
"""

import asyncio
import random
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator

import paladin_nb as pal
from paladin_nb.core.ports import Agent
from paladin_nb.testing import ScriptedLlm, call

Figure = tuple[str, float, float | None]


def agents(delays: list[float]) -> list[pal.Paladin]:
    models = (ScriptedLlm(otherwise="Done.", delay=delay) for delay in delays)
    return [pal.Paladin(name=f"n{n}", system_prompt="Work.", model=m) for n, m in enumerate(models)]


def median_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(6):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def seconds(agent: Agent) -> float:
    return median_seconds(lambda: pal.run(agent, "Go."))


def random_campaign(delays: list[float]) -> tuple[pal.Campaign, float]:
    """A graph in which each node has up to two parents, and the length of its critical path."""
    chance, edges, ends = random.Random(0), [], []
    for node, delay in enumerate(delays):
        parents = chance.sample(range(node), min(node, 2))
        edges += [(f"n{parent}", f"n{node}") for parent in parents]
        ends.append(delay + max((ends[parent] for parent in parents), default=0))
    return pal.Campaign(agents(delays), edges), max(ends)


def member_ms() -> float:
    """One agent's own loop, with no team, no view and no crossing of threads."""
    [agent], service = agents([0]), pal.PaladinExecutionService(lambda agent: agent.model)

    async def thousand() -> None:
        for _ in range(1000):
            await service.execute(agent, "Go.")

    return median_seconds(lambda: asyncio.run(thousand()))


def megabytes_for_own_names() -> float:
    """The peak memory of ten members that bind a name to a frame: side by side, less in a line."""
    import numpy
    import pandas

    variables = {"frame": pandas.DataFrame(numpy.ones((2_000_000, 10)))}
    pal.configure(approve="auto")

    def peak(pattern: Callable[[list[pal.Paladin]], Agent]) -> int:
        steps = call("python", code="subset = frame"), call("python", code="len(subset)"), "Done."
        coders = [a.replace(model=ScriptedLlm(*steps), tools="python") for a in agents([0] * 10)]
        tracemalloc.start()
        pal.run(pattern(coders), "Go.", variables=dict(variables))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(pal.Formation)  # The first run also imports.
    return (peak(pal.Phalanx) - peak(pal.Formation)) / 1e6


def figures() -> Iterator[Figure]:
    yield (
        "Phalanx of 100, in replies of 200 ms",
        seconds(pal.Phalanx(agents([0.2] * 100))) / 0.2,
        1.5,
    )
    chance = random.Random(0)
    campaign, path = random_campaign([chance.uniform(0.05, 0.2) for _ in range(30)])
    yield "Campaign of 30, in critical paths", seconds(campaign) / path, 1.1
    alone = member_ms()
    yield "One agent by itself, ms", alone, None
    patterns: dict[str, Callable[[int], Agent]] = {
        "Formation": lambda size: pal.Formation(agents([0] * size)),
        "Phalanx": lambda size: pal.Phalanx(agents([0] * size)),
        "Campaign": lambda size: random_campaign([0] * size)[0],
    }
    for name, build in patterns.items():
        small, large = (seconds(build(size)) * 1000 / size for size in (100, 1000))
        yield f"{name} of 100: orchestration, ms a node", small - alone, 0.5
        yield f"{name} of 1,000: orchestration, ms a node", large - alone, 0.5
        yield f"{name}: time a node at 1,000 over that at 100", large / small, 1.5
    council = pal.Council(agents([0] * 2), rounds=4)
    yield "Council of 2 in 4 rounds: orchestration, ms a turn", seconds(council) * 125 - alone, 0.5
    yield "Own names for 10 members over 160 MB, added MB", megabytes_for_own_names(), 16


def main() -> int:
    missed = False
    for name, value, target in figures():
        is_miss = target is not None and value >= target
        goal = f"under {target}" if target else ""
        print(f"{name:<52}{value:7.3f}  {goal}{'  MISSED' * is_miss}", flush=True)
        missed |= is_miss
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
