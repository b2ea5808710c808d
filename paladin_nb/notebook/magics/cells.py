"""The forms of `%%paladin`: run an agent, define one, make a team, and map over a frame."""

from argparse import Namespace
from functools import partial
from typing import Any

from IPython.display import display

from paladin_nb.adapters.console import say
from paladin_nb.adapters.variables import is_frame
from paladin_nb.battalions import ChainOfCommand, Commander
from paladin_nb.battalions.flow import Flow, parse_flow
from paladin_nb.battalions.from_flow import listed_names, team_from_flow
from paladin_nb.battalions.roster import Roster
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError, ExecutionError, did_you_mean
from paladin_nb.core.ports import Agent
from paladin_nb.core.results import PaladinResult, StopReason
from paladin_nb.notebook.magics.parser import (
    BASE_URL,
    FRESH,
    INTO,
    MODEL,
    OUTPUT,
    TIMEOUT,
    Command,
    Option,
    agent_names,
    check_into,
    comma_list,
    variable_name,
    with_output,
)
from paladin_nb.runtime.mapping.options import DEFAULT_CONCURRENCY, MapOptions
from paladin_nb.runtime.mentions import fill
from paladin_nb.runtime.options import RunOptions
from paladin_nb.runtime.runs import finish, start
from paladin_nb.runtime.session import ANALYST, is_agent, session
from paladin_nb.runtime.settings import CHOICES

RESERVED = ("define", "team", "map")


_NAMES: dict[str, Any] = {"metavar": "a,b", "type": comma_list, "action": "extend"}


def agent_in_cell(name: str | None) -> Agent:
    """The agent as a cell runs it: remembering earlier cells, unless it says otherwise."""
    if name and name not in session.agents() and (hint := did_you_mean(name, RESERVED)):
        raise ConfigurationError(f"There is no agent named {name!r}.{hint}")
    agent = session.find_agent(name) if name else ANALYST
    if isinstance(agent, Paladin) and agent.memory is None:
        unnamed = agent.conversation is None and agent.name == ANALYST.name
        return agent.replace(memory=True, conversation=name if unnamed else agent.conversation)
    return agent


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


def _ask(options: Namespace) -> None:
    check_into(options.into)
    agent = with_output(agent_in_cell(options.name), options.output)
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
            suggest=agent_names,
        ),
        INTO,
        MODEL,
        OUTPUT,
        Option("--approve", "the approval mode for this cell", choices=CHOICES["approve"]),
        FRESH,
    ],
)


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


DEFINE = Command(
    "%%paladin define",
    "Makes an agent and binds it to NAME. The cell's text is its system prompt.",
    _define,
    [
        Option("name", "the agent's name and variable", metavar="NAME", type=variable_name),
        MODEL,
        BASE_URL,
        Option(
            "--tools", "functions, registered tools or MCP servers", suggest=_tool_names, **_NAMES
        ),
        Option("--handoffs", "agents that it may delegate to", suggest=agent_names, **_NAMES),
        Option("--description", "what other agents are told it is for", metavar="TEXT"),
        Option(
            "--max-loops",
            "the most replies in one run, or auto to plan first",
            metavar="N|auto",
            type=_loops,
            suggest=lambda: ["auto"],
        ),
        TIMEOUT,
        Option(
            "--stop",
            "a word that ends the run; repeats",
            metavar="WORD",
            action="append",
            dest="stop_words",
        ),
        Option("--temperature", "from 0 to 2", metavar="T", type=float),
        OUTPUT,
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
            suggest=agent_names,
        ),
        Option("--pattern", "let a model arrange the listed members", choices=("auto",)),
        Option("--merge", "how parallel answers become one", choices=("all", "first", "majority")),
        Option("--on-error", "what a member's failure does", choices=("fail", "continue", "retry")),
        TIMEOUT,
        Option("--description", "what other agents are told it is for", metavar="TEXT"),
    ],
)


def _build(flow: Flow, options: Namespace) -> Roster:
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


def _map(options: Namespace) -> None:
    from paladin_nb.runtime.mapping.job import MapJob

    if options.into == options.frame:
        # The cell could not be run again, which is how a map is resumed.
        raise ConfigurationError(f"--into would replace {options.frame}. Choose another name.")
    check_into(options.into)
    agent = with_output(session.find_agent(options.name), options.output)
    chosen = MapOptions(
        concurrency=options.concurrency,
        client=options.client and _variable(options.client, _client_names()),
        model=options.model,
        limit=options.limit,
        prefix=options.prefix,
        fresh=options.fresh,
    )
    job = MapJob(agent, _variable(options.frame, _frame_names()), options.body, chosen)
    try:
        job.run(partial(session.workspace.open_view, owns_cell=True))
    finally:
        if options.into and job.frame is not None:
            _bind(options.into, job.frame, is_blank=job.answered_none)


def _bind(name: str, frame: Any, *, is_blank: bool) -> None:
    namespace = session.workspace.namespace
    if is_blank and namespace.get(name) is not None:
        say(f"No row was answered, so {name} still holds its earlier result.", stderr=True)
    else:
        namespace[name] = frame


def _variable(name: str, likely: list[str]) -> Any:
    variables = session.workspace.variables
    if name not in variables:
        hint = did_you_mean(name, likely) or " Run the cell that makes it first."
        raise ConfigurationError(f"There is no variable named {name!r}.{hint}")
    return variables[name]


def _frame_names() -> list[str]:
    variables = session.workspace.variables.items()
    return [name for name, value in variables if name[:1] != "_" and is_frame(value)]


def _client_names() -> list[str]:
    variables = session.workspace.variables.items()
    return [name for name, value in variables if type(value).__module__ == "distributed.client"]


MAP = Command(
    "%%paladin map",
    "Runs an agent on every row of a frame. The cell's text is a prompt with {column} fields.",
    _map,
    [
        Option("name", "the agent or team", metavar="NAME", suggest=agent_names),
        Option("frame", "a pandas or polars DataFrame", metavar="FRAME", suggest=_frame_names),
        INTO,
        OUTPUT,
        MODEL,
        Option("--limit", "try the first N rows, and estimate the rest", metavar="N", type=int),
        Option("--prefix", "put this before the new columns' names", metavar="TEXT", default=""),
        Option(
            "--concurrency",
            f"requests at once; {DEFAULT_CONCURRENCY} by default",
            metavar="N",
            type=int,
            default=DEFAULT_CONCURRENCY,
        ),
        Option("--client", "run on this Dask client", metavar="VAR", suggest=_client_names),
        FRESH,
    ],
)
