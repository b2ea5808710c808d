"""A flow as the simplest team that does what it says."""

from itertools import pairwise
from typing import Any

from paladin_nb.battalions.battalion import Battalion
from paladin_nb.battalions.campaign import Campaign
from paladin_nb.battalions.edges import Edge
from paladin_nb.battalions.flow import Flow
from paladin_nb.battalions.formation import Formation
from paladin_nb.battalions.phalanx import Phalanx
from paladin_nb.core.errors import ConfigurationError


def team_from_flow(flow: Flow, **options: Any) -> Battalion:
    """A Phalanx if there is no arrow, a Formation for a plain sequence, and else a Campaign."""
    if not flow.edges and len(flow.mentions) > 1:
        return Phalanx([token.text for token in flow.mentions], **options)
    if merge := options.get("merge"):
        if len(set(flow.names) - {edge.source for edge in flow.edges}) == 1:
            raise ConfigurationError("--merge needs a flow that ends in several members, as a, b.")
        if merge == "first":
            raise ConfigurationError(
                "--merge first needs a flow with no arrows. Make the race a team of its own."
            )
    if flow.edges.keys() == {Edge(*pair) for pair in pairwise(flow.names)}:
        return Formation(flow.names, **options)
    return Campaign(flow.names, list(flow.edges), **options)


def listed_names(flow: Flow, option: str) -> list[str]:
    """The names of a flow that must be a plain list."""
    for place in flow.edges.values():
        raise place.error(f"with {option}, list the members with commas and no arrows.")
    return flow.names
