"""The questions about a team that a model answers: who is needed, and in which pattern."""

from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, JsonValue, create_model

from paladin_nb.battalions.roster import Agents
from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.delegation import decider, purpose
from paladin_nb.core.scheduler import find_cycle


# It has no docstring, which would be sent as part of the schema.
class Pattern(BaseModel, defer_build=True):
    pattern: Literal["formation", "phalanx", "campaign", "chain_of_command"]
    reason: str = Field(max_length=600)


def picker(lead: Paladin, specialists: Agents) -> Paladin:
    """Answers with `specialists`, a list of names."""
    return _asking(lead, "picker", prompts.PICK, _pick_type(tuple(specialists)), specialists)


def pattern_chooser(agent: Paladin, members: Agents) -> Paladin:
    """Answers with a `Pattern`."""
    return _asking(agent, "pattern chooser", prompts.PATTERN, Pattern, members)


def edge_chooser(agent: Paladin, members: Agents) -> Paladin:
    """Answers with `edges`, each of which has an `agent` and the one whose result it `needs`."""
    return _asking(agent, "edge chooser", prompts.ARROWS, _edges_type(tuple(members)), members)


def _asking(agent: Paladin, role: str, prompt: str, output: Any, members: Agents) -> Paladin:
    purposes = {name: purpose(member) for name, member in members.items()}
    listed = "\n".join(prompts.MEMBER.format(name=n, purpose=p) for n, p in purposes.items())
    facts: JsonValue = [[name, text] for name, text in purposes.items()]
    return decider(agent, role, prompt.format(members=listed), output, members=facts)


def _one_of(names: tuple[str, ...]) -> Any:
    literal: Any = Literal
    return literal[names]


def _list_of(item: Any, most: int) -> Any:
    return Annotated[list[item], Field(min_length=1, max_length=most)]


@lru_cache(maxsize=64)
def _pick_type(names: tuple[str, ...]) -> type[BaseModel]:
    return create_model("Pick", specialists=(_list_of(_one_of(names), len(names)), ...))


@lru_cache(maxsize=64)
def _edges_type(names: tuple[str, ...]) -> type[BaseModel]:
    edge = create_model("Edge", agent=(_one_of(names), ...), needs=(_one_of(names), ...))
    edges = _list_of(edge, len(names) * (len(names) - 1) // 2)
    return create_model("Edges", edges=(Annotated[edges, AfterValidator(_acyclic)], ...))


def _acyclic(edges: list[Any]) -> list[Any]:
    graph: dict[str, list[str]] = {}
    for edge in edges:
        graph.setdefault(edge.agent, []).append(edge.needs)
    if cycle := find_cycle(graph):
        raise ValueError(prompts.CYCLE.format(path=" -> ".join(cycle)))
    return edges
