"""Agents as other agents use them: as specialists, and as deciders of plans and routes."""

from typing import Any

from pydantic import JsonValue

from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.armaments import BUILT_IN
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.ports import Agent

_DESCRIPTION_CHARACTERS = 200


def decider(agent: Paladin, role: str, prompt: str, output: Any, **facts: JsonValue) -> Paladin:
    """`agent` with no tools and more to its prompt. A bad answer goes back to it once."""
    own = (
        BUILT_IN
        if agent.system_prompt in (prompts.ANALYST, prompts.COMMANDER)
        else agent.system_prompt
    )
    return agent.replace(
        system_prompt=f"{agent.system_prompt}\n\n{prompt}",
        output=output,
        tools=(),
        handoffs=(),
        stop_words=(),
        max_loops=2,
        memory=False,
    ).built_in(role, {"system_prompt": own, **facts})


def purpose(agent: Agent) -> str:
    """What other agents are told of one: its description, or else the start of its prompt."""
    if agent.description or not isinstance(agent, Paladin):
        return agent.description
    return " ".join(agent.system_prompt.split())[:_DESCRIPTION_CHARACTERS]


def require_agent(value: Any) -> Agent:
    """`value`, if it is an agent or a team."""
    if not isinstance(value, Paladin) and not hasattr(type(value), "conduct"):
        raise ConfigurationError(f"Expected an agent or a team, not a {type(value).__name__}.")
    agent: Agent = value
    return agent
