"""`%%paladin define NAME`: makes an agent from the cell's text."""

from argparse import Namespace
from typing import Any

from paladin_nb.adapters.console import say
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.ports import Agent
from paladin_nb.notebook.command import Command, Option, comma_list, variable_name
from paladin_nb.notebook.commands import shared_options as shared
from paladin_nb.runtime.api import session
from paladin_nb.runtime.session import is_agent
from paladin_nb.runtime.task import fill

RESERVED = ("define", "team", "map")


def bind(name: str, agent: Agent) -> None:
    """Binds an agent or a team. It may replace another, but no other kind of variable."""
    if name in RESERVED:
        raise ConfigurationError(f"{name!r} is a form of %%paladin. Choose another name.")
    agent.check()
    namespace = session.workspace.namespace
    if name in namespace and not is_agent(namespace[name]):
        raise ConfigurationError(
            f"{name} is already a {type(namespace[name]).__name__}, which this would replace. "
            f"Choose another name, or run `del {name}` first."
        )
    namespace[name] = agent


def _define(options: Namespace) -> None:
    given = {name: value for name, value in vars(options).items() if value is not None}
    prompt = fill(given.pop("body"), session.workspace.variables)
    agent = Paladin(system_prompt=prompt, **given)
    session.check_tools(agent)
    session.conversations.garrison_for(agent)  # Refuses a bad URL, without connecting.
    bind(agent.name, agent)
    say(f"Defined {agent.name}. Run it with %%paladin {agent.name}")


def _loops(word: str) -> int | str:
    if word != "auto" and not word.removeprefix("-").isdecimal():
        raise ConfigurationError(f"--max-loops takes a whole number or auto, not {word!r}.")
    return word if word == "auto" else int(word)


def _memory(word: str) -> str | bool:
    return False if word == "off" else word


def _tool_names() -> list[str]:
    variables = session.workspace.variables.items()
    functions = [name for name, value in variables if callable(value) and name[:1] != "_"]
    return [*session.catalogue.names(), *functions]


_NAMES: dict[str, Any] = {"metavar": "a,b", "type": comma_list, "action": "extend"}

DEFINE = Command(
    "%%paladin define",
    "Makes an agent and binds it to NAME. The cell's text is its system prompt.",
    _define,
    [
        Option("name", "the agent's name and variable", metavar="NAME", type=variable_name),
        shared.MODEL,
        shared.BASE_URL,
        Option(
            "--tools", "functions, registered tools or MCP servers", suggest=_tool_names, **_NAMES
        ),
        Option(
            "--handoffs", "agents that it may delegate to", suggest=shared.agent_names, **_NAMES
        ),
        Option("--description", "what other agents are told it is for", metavar="TEXT"),
        Option(
            "--max-loops",
            "the most replies in one run, or auto to plan first",
            metavar="N|auto",
            type=_loops,
            suggest=lambda: ["auto"],
        ),
        shared.TIMEOUT,
        Option(
            "--stop",
            "a word that ends the run; repeats",
            metavar="WORD",
            action="append",
            dest="stop_words",
        ),
        Option("--temperature", "from 0 to 2", metavar="T", type=float),
        shared.OUTPUT,
        Option(
            "--memory",
            "where its conversation is stored, or off",
            metavar="URL|off",
            type=_memory,
            suggest=lambda: ["off"],
        ),
        Option("--conversation", "the conversation's name", metavar="NAME"),
    ],
)
