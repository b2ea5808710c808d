"""`%%paladin [NAME]`: runs an agent on the cell's text."""

from argparse import Namespace
from functools import partial

from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError, ExecutionError, did_you_mean
from paladin_nb.core.ports import Agent
from paladin_nb.core.results import PaladinResult, StopReason
from paladin_nb.notebook.command import Command, Option
from paladin_nb.notebook.commands import shared_options as shared
from paladin_nb.notebook.commands.define import RESERVED
from paladin_nb.runtime.options import RunOptions
from paladin_nb.runtime.runs import finish, start
from paladin_nb.runtime.session import ANALYST, session
from paladin_nb.runtime.settings import CHOICES


def agent_in_cell(name: str | None) -> Agent:
    """The agent as a cell runs it: remembering earlier cells, unless it says otherwise."""
    if name and name not in session.agents() and (hint := did_you_mean(name, RESERVED)):
        raise ConfigurationError(f"There is no agent named {name!r}.{hint}")
    agent = session.find_agent(name) if name else ANALYST
    if isinstance(agent, Paladin) and agent.memory is None:
        unnamed = agent.conversation is None and agent.name == ANALYST.name
        return agent.replace(memory=True, conversation=name if unnamed else agent.conversation)
    return agent


def _ask(options: Namespace) -> None:
    shared.check_into(options.into)
    agent = shared.with_output(agent_in_cell(options.name), options.output)
    bridge = start(
        agent,
        options.body,
        RunOptions(options.model, options.approve, options.fresh),
        open_view=partial(session.workspace.open_view, owns_cell=True),
        template=True,
    )
    try:
        result = finish(bridge)
    finally:
        if options.into and bridge.trace.root and bridge.trace.root.result:
            session.workspace.namespace[options.into] = bridge.trace.root.result
    _refuse_limit(agent, result)


def _refuse_limit(agent: Agent, result: PaladinResult) -> None:
    """Raises, so that Run All does not go on from an unfinished answer."""
    if result.stop_reason == StopReason.TIMEOUT:
        raise ExecutionError(
            f"{agent.name} ran out of time before it had an answer. "
            f"Define it with a --timeout over {agent.timeout:g}."
        )
    if result.stop_reason == StopReason.MAX_LOOPS:
        raise ExecutionError(
            f"{agent.name} used all its loops before it had an answer. "
            "Ask for less at once, or define it with a higher --max-loops."
        )


ASK = Command(
    "%%paladin",
    "Runs an agent or a team. The cell's text is the task.",
    _ask,
    [
        Option(
            "name",
            "the agent or team; with none, the built-in data analyst",
            metavar="NAME",
            nargs="?",
            suggest=shared.agent_names,
        ),
        shared.INTO,
        shared.MODEL,
        shared.OUTPUT,
        Option("--approve", "the approval mode for this cell", choices=CHOICES["approve"]),
        shared.FRESH,
    ],
)
