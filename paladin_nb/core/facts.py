"""The raw facts about an agent that a record matches on. They are part of the record format."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import JsonValue

from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.citations import DOCUMENTS
from paladin_nb.core.tools import BUILT_IN, Armament

INSTRUCTIONS = "instructions"


def agent_facts(
    agent: Paladin, tools: Sequence[Armament], output_schema: Mapping[str, Any] | None
) -> dict[str, JsonValue]:
    """What the user chose that can change a reply. Our own prompts and tools count by name."""
    facts: dict[str, Any] = {
        "name": agent.name,
        "system_prompt": BUILT_IN
        if agent.system_prompt == prompts.ANALYST
        else agent.system_prompt,
        "temperature": agent.temperature,
        "max_tokens": agent.max_tokens,
        "reasoning": agent.reasoning,
        "options": agent.options or None,
        "tools": {tool.name: _tool_facts(tool) for tool in tools} or None,
        INSTRUCTIONS: instructions_of(tools) or None,
        "output": output_schema,
    }
    if agent.stands_for is not None:
        facts.update(system_prompt=agent.stands_for, output=None)
    return {name: fact for name, fact in facts.items() if fact is not None}


def instructions_of(tools: Sequence[Armament]) -> dict[str, str]:
    """What each server says of how to use its tools, by its name."""
    return {t.source.removeprefix("mcp:"): t.instructions for t in tools if t.instructions}


def _tool_facts(tool: Armament) -> JsonValue:
    if tool.source in (BUILT_IN, DOCUMENTS):
        return tool.source
    return {"description": tool.description, "parameters": tool.parameters}
