"""`%paladin`: where things stand, and what to type next."""

from argparse import Namespace

from paladin_nb.adapters.console import say
from paladin_nb.notebook.command import Command
from paladin_nb.notebook.commands.records import describe_records
from paladin_nb.notebook.commands.settings import describe_mode, describe_model
from paladin_nb.notebook.commands.spending import describe_budget
from paladin_nb.runtime.api import session

_NEXT = """
Ask about your data in a cell that starts with %%paladin, naming variables in `backticks`.
Make an agent with %%paladin define NAME. Choose a hosted model with %paladin model openai:ID.
List everything else with %paladin --help."""
_MOST_NAMES = 20


def _status(options: Namespace) -> None:
    rows = {
        "model": describe_model(),
        "agents": _listed([*session.agents()]) or "only the built-in data analyst",
        "tools": _listed(session.catalogue.names()),
        "approve": describe_mode("approve"),
        "replay": describe_mode("replay"),
        "records": f"{describe_records()} (prompts, model replies and tool output)",
        "share": describe_mode("share"),
        "budget": describe_budget(),
    }
    say(*(f"{name:<9}{value}" for name, value in rows.items()), _NEXT)


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


STATUS = Command("%paladin", "Shows the model, agents, tools and modes.", _status)
