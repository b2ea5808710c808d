"""The forms of `%paladin` that look back: at a conversation, or at a run to export."""

import textwrap
from argparse import Namespace

from paladin_nb.adapters.console import say
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError, counted, did_you_mean
from paladin_nb.core.messages import Message, ToolCall
from paladin_nb.core.ports import GarrisonPort, turns_before
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.tools import code_of, shorten
from paladin_nb.notebook.magics.cells import agent_in_cell
from paladin_nb.notebook.magics.parser import Command, Option, agent_names, variables_where
from paladin_nb.notebook.workspace import notebook
from paladin_nb.runtime.api import session
from paladin_nb.runtime.export import export, repeat_warning
from paladin_nb.runtime.session import ANALYST
from paladin_nb.runtime.threads import wait_for

_SHOWN_CHARACTERS = 600


@Command.of(
    "%paladin memory",
    "Shows or clears a conversation.",
    Option("[NAME]", "an agent or a conversation; with none, the built-in analyst", agent_names),
    Option("--clear", "forget every turn"),
)
def memory(options: Namespace) -> None:
    garrison, name = _garrison(options.name), options.name or ANALYST.name
    if options.clear:
        wait_for(garrison.forget_all())
        say(f"Cleared the conversation of {name}.")
        return
    turns = turns_before(wait_for(garrison.recall_recent()))
    say(f"{name} remembers {counted(len(turns), 'turn')}.")
    for number, turn in enumerate(turns, 1):
        say(f"\nTurn {number}", *map(_line, turn))


@Command.of(
    "%paladin export",
    "Turns a run into plain Python, in this cell's place or in a file.",
    Option("[VAR]", "a result; with none, the last run", lambda: _results()),
    Option("--to FILE", "a new .py or .ipynb file"),
)
def export_run(options: Namespace) -> None:
    result = _find(options.var)
    source = export(result, options.to)
    if options.to:
        say(f"Wrote {options.to}")
    else:
        say(source, end="")  # Not every front end replaces a cell.
        warnings = [*filter(None, [repeat_warning(result)])]
        for warning in warnings:
            say(warning, stderr=True)
        notebook().offer(source.rstrip(), warnings)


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
    if (code := code_of(call)) is not None:
        return f"calls {call.name}\n{textwrap.indent(code, '  ')}"
    return f"calls {call.name} {call.arguments}"


def _find(name: str | None) -> PaladinResult:
    if name is None:
        root = session.last_trace.root if session.last_trace else None
        if root is None or root.result is None:
            raise ConfigurationError("There is no run to export yet. Run a %%paladin cell first.")
        return root.result
    if name not in (results := _results()):
        hint = did_you_mean(name, results) or f" Bind one with `%%paladin --into {name}`."
        raise ConfigurationError(f"{name} is not the result of a run.{hint}")
    return results[name]


def _results() -> dict[str, PaladinResult]:
    return variables_where(lambda value: isinstance(value, PaladinResult))
