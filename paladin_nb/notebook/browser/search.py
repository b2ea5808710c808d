"""Which tools match what was typed."""

from dataclasses import replace

from paladin_nb.core.tools import Armament
from paladin_nb.runtime.listing import Group


def matching(groups: list[Group], query: str) -> list[Group]:
    """The tools with every word in their name, source, description or a parameter's name."""
    words = query.casefold().split()
    if not words:
        return groups
    narrowed = (
        replace(group, tools=[tool for tool in group.tools if _has(_text(group, tool), words)])
        for group in groups
    )
    return [group for group in narrowed if group.tools or _has(group.title, words)]


def _text(group: Group, tool: Armament) -> str:
    names = tool.parameters.get("properties") or ()
    return " ".join([group.title, tool.name, tool.description, *names])


def _has(text: str, words: list[str]) -> bool:
    folded = text.casefold()
    return all(word in folded for word in words)
