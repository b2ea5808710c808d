"""The scheduler that plans and Campaigns share. A graph maps each node to its parents."""

import asyncio
import heapq
from collections.abc import Awaitable, Callable, Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from paladin_nb.core.errors import RunHalted

Graph = Mapping[str, Collection[str]]


def find_cycle(graph: Graph) -> list[str]:
    """The nodes of a cycle in the arrows' direction, with the first repeated last; or none."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def in_order(graph: Graph) -> list[str]:
    """The nodes as declared, except that each comes after its parents."""
    nodes, sorter = list(graph), TopologicalSorter(graph)
    places = {node: place for place, node in enumerate(nodes)}
    ready: list[int] = []
    ordered: list[str] = []
    sorter.prepare()
    while sorter.is_active():
        for node in sorter.get_ready():
            heapq.heappush(ready, places[node])
        ordered.append(nodes[heapq.heappop(ready)])
        sorter.done(ordered[-1])
    return ordered


async def visit_all(graph: Graph, visit: Callable[[str], Awaitable[object]]) -> None:
    """Visits each node once, as soon as the visits to its parents have ended.

    An error cancels the other visits, and is raised as it is once they have ended.
    """
    sorter = TopologicalSorter(graph)
    sorter.prepare()

    def start_ready() -> None:
        for node in sorter.get_ready():
            work = advance(node)
            try:
                group.create_task(work)
            except RuntimeError:  # Another visit has failed, and the group takes no more.
                work.close()

    async def advance(node: str) -> None:
        await visit(node)
        sorter.done(node)
        start_ready()

    try:
        async with asyncio.TaskGroup() as group:
            start_ready()
    except BaseExceptionGroup as errors:
        first = max(errors.exceptions, key=lambda error: isinstance(error, RunHalted))
    else:
        return
    raise first
