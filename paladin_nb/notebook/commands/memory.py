"""`%paladin memory`: shows or clears a conversation."""

import textwrap
from argparse import Namespace

from paladin_nb.adapters.console import say
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Message, ToolCall
from paladin_nb.core.ports import GarrisonPort, turns_before
from paladin_nb.core.tools import PYTHON_TOOL, shorten
from paladin_nb.notebook.command import Command, Option
from paladin_nb.notebook.commands import shared_options as shared
from paladin_nb.notebook.commands.ask import agent_in_cell
from paladin_nb.runtime.api import session
from paladin_nb.runtime.session import ANALYST
from paladin_nb.runtime.threads import wait_for

_SHOWN_CHARACTERS = 600


def _memory(options: Namespace) -> None:
    garrison, name = _garrison(options.name), options.name or ANALYST.name
    if options.clear:
        wait_for(garrison.forget_all())
        say(f"Cleared the conversation of {name}.")
        return
    turns = turns_before(wait_for(garrison.recall_recent()))
    say(f"{name} remembers {len(turns)} turn{'s' * (len(turns) != 1)}.")
    for number, turn in enumerate(turns, 1):
        say(f"\nTurn {number}", *map(_line, turn))


def _garrison(name: str | None) -> GarrisonPort:
    if name and name not in session.agents() and (named := session.conversations.named(name)):
        return named
    agent = agent_in_cell(name)
    garrison = session.conversations.garrison_for(agent) if isinstance(agent, Paladin) else None
    if garrison is None:
        raise ConfigurationError(f"{name} keeps no conversation.")
    return garrison


def _line(message: Message) -> str:
    speaker = {"user": "you", "assistant": "agent", "tool": "result"}[message.role]
    calls = map(_call, message.calls)
    text = shorten("\n".join(filter(None, [message.own_text, *calls])), _SHOWN_CHARACTERS)
    return f"  {speaker:<8}{textwrap.indent(text, ' ' * 10).lstrip()}"


def _call(call: ToolCall) -> str:
    code = call.parsed_or_empty().get("code") if call.name == PYTHON_TOOL else None
    if isinstance(code, str):
        return f"calls {call.name}\n{textwrap.indent(code, '  ')}"
    return f"calls {call.name} {call.arguments}"


MEMORY = Command(
    "%paladin memory",
    "Shows or clears a conversation.",
    _memory,
    [
        Option(
            "name",
            "an agent or a conversation; with none, the built-in analyst",
            metavar="NAME",
            nargs="?",
            suggest=shared.agent_names,
        ),
        Option("--clear", "forget every turn", action="store_true"),
    ],
)
