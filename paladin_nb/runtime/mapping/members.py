"""Who may run for a row, and the type of their answer."""

from collections.abc import Callable
from typing import Any

from paladin_nb.battalions.team import BaseTeam
from paladin_nb.core.agent import Paladin
from paladin_nb.core.ports import Agent

Find = Callable[[str], Agent]


def everyone(agent: Agent, find: Find) -> tuple[list[Paladin], dict[str, Agent]]:
    """The agents that it can reach through members and handoffs, and what each name stands for."""
    seen: dict[int, Agent] = {}
    named: dict[str, Agent] = {}
    waiting: list[Any] = [agent]
    while waiting:
        each = waiting.pop()
        if isinstance(each, str):
            each = named.setdefault(each, find(each))
        if id(each) not in seen:
            seen[id(each)] = each
            waiting += each.references().values() if isinstance(each, BaseTeam) else ()
            waiting += each.handoffs if isinstance(each, Paladin) else ()
    return [each for each in seen.values() if isinstance(each, Paladin)], named


def output_type(agent: Agent, find: Find, outer: tuple[Agent, ...] = ()) -> Any:
    """A team's is that of the members who can have the last word, if they agree. None is text."""
    if isinstance(agent, Paladin):
        return agent.output
    if not isinstance(agent, BaseTeam) or any(agent is each for each in outer):
        return None
    members = [agent.references()[name] for name in agent.answerers()]
    agents = [find(each) if isinstance(each, str) else each for each in members]
    types = [output_type(each, find, (*outer, agent)) for each in agents]
    return types[0] if types and all(each == types[0] for each in types) else None
