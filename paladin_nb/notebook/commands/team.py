"""`%%paladin team NAME`: makes a team from the flow in the cell."""

from argparse import Namespace
from typing import Any

from IPython.display import display

from paladin_nb.battalions import ChainOfCommand, Commander
from paladin_nb.battalions.flow import Flow, parse_flow
from paladin_nb.battalions.patterns import listed_names, team_from_flow
from paladin_nb.battalions.team import BaseTeam
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.notebook.command import Command, Option, variable_name
from paladin_nb.notebook.commands import shared_options as shared
from paladin_nb.notebook.commands.define import bind
from paladin_nb.runtime.api import session


def _team(options: Namespace) -> None:
    def look_up(name: str) -> None:
        if name == options.name:
            raise ConfigurationError(f"The team {name} cannot be a member of itself.")
        session.find_agent(name)

    flow = parse_flow(options.body)
    flow.check_names(look_up)
    if options.lead:
        look_up(options.lead)
    team = _build(flow, options)
    bind(team.name, team)
    display(team)


def _build(flow: Flow, options: Namespace) -> BaseTeam:
    shapes = [f"--{name}" for name in ("lead", "pattern", "merge") if getattr(options, name)]
    if len(shapes) > 1:
        raise ConfigurationError(f"{shapes[0]} and {shapes[1]} do not go together. Choose one.")
    fields = ("name", "description", "merge", "on_error", "timeout")
    given: dict[str, Any] = {n: value for n in fields if (value := getattr(options, n)) is not None}
    if options.lead:
        return ChainOfCommand(options.lead, listed_names(flow, "--lead"), **given)
    if options.pattern:
        return Commander(listed_names(flow, "--pattern auto"), **given)
    return team_from_flow(flow, **given)


TEAM = Command(
    "%%paladin team",
    'Makes a team from a flow, such as: a -> b, c -> d if "text"',
    _team,
    [
        Option("name", "the team's name and variable", metavar="NAME", type=variable_name),
        Option(
            "--lead",
            "an agent that picks among the listed members and sums up",
            metavar="AGENT",
            suggest=shared.agent_names,
        ),
        Option("--pattern", "let a model arrange the listed members", choices=("auto",)),
        Option("--merge", "how parallel answers become one", choices=("all", "first", "majority")),
        Option("--on-error", "what a member's failure does", choices=("fail", "continue", "retry")),
        shared.TIMEOUT,
        Option("--description", "what other agents are told it is for", metavar="TEXT"),
    ],
)
