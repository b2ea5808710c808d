"""The forms that take an agent: run one, fix a cell, define one, make a team, and map."""

import json
import keyword
import re
import typing
from argparse import Namespace
from functools import partial
from typing import Any

from IPython.display import display

from paladin_nb.adapters.console import say
from paladin_nb.adapters.variables import is_frame
from paladin_nb.battalions import ChainOfCommand, Commander, Council
from paladin_nb.battalions.flow import Flow, parse_flow
from paladin_nb.battalions.patterns import listed_names, names_in_line, team_from_flow
from paladin_nb.battalions.team import BaseTeam
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import RunOptions
from paladin_nb.core.delegation import is_agent
from paladin_nb.core.errors import ConfigurationError, ExecutionError, did_you_mean
from paladin_nb.core.llm import Effort
from paladin_nb.core.outcomes import why_unfinished
from paladin_nb.core.output_types import answer_type
from paladin_nb.core.ports import Agent
from paladin_nb.core.results import PaladinResult
from paladin_nb.notebook.magics import embedding
from paladin_nb.notebook.magics.asking import (
    cell_task,
    filled,
    start_in_cell,
    write_code,
    write_fix,
)
from paladin_nb.notebook.magics.parser import (
    Command,
    Option,
    agent_names,
    model_or_port,
    model_specs,
    public,
    variables_where,
)
from paladin_nb.notebook.magics.tools import header
from paladin_nb.notebook.workspace import notebook
from paladin_nb.runtime.api import evaluate, session
from paladin_nb.runtime.catalogue import is_tool
from paladin_nb.runtime.mapping.inputs import DEFAULT_CONCURRENCY, MapOptions
from paladin_nb.runtime.ran_cells import MOST_CELLS
from paladin_nb.runtime.session import ANALYST
from paladin_nb.runtime.settings import CHOICES

_RESERVED = ("define", "team", "map")


# These read and complete the values of options, so they come before the forms.


def _variable_name(word: str) -> str:
    """An option's `type` for a name that will be bound."""
    if not word.isidentifier() or keyword.iskeyword(word):
        raise ConfigurationError(
            f"{word!r} cannot be a variable's name. Use letters, digits and _."
        )
    return word


def _comma_list(word: str) -> list[str]:
    return [name.strip() for name in word.split(",") if name.strip()]


def _output_type(expression: str) -> Any:
    variables = session.workspace.variables
    try:
        annotation = eval(expression, {"Literal": typing.Literal, **variables})
    except Exception as error:
        hint = did_you_mean(expression, variables) or " Put a type with spaces or quotes in quotes."
        raise ConfigurationError(f"--output {expression} is not a type: {error}.{hint}") from None
    answer_type(annotation)
    return annotation


def _loops(word: str) -> int | str:
    if word != "auto" and not word.removeprefix("-").isdecimal():
        raise ConfigurationError(f"--max-loops takes a whole number or auto, not {word!r}.")
    return word if word == "auto" else int(word)


def _cell_count(word: str) -> int:
    if not (word.isdecimal() and len(word) < 9 and 0 < int(word) <= MOST_CELLS):
        raise ConfigurationError(f"--cells takes a number from 1 to {MOST_CELLS}, not {word!r}.")
    return int(word)


def _memory(word: str) -> str | bool:
    return False if word == "off" else word


def _body_option(word: str) -> tuple[str, Any]:
    name, has_value, text = word.partition("=")
    if not (name and has_value) or "." in name:
        raise ConfigurationError(
            """--option takes NAME=VALUE, such as seed=1 or 'text={"verbosity": "low"}'."""
        )
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except (ValueError, RecursionError):
        if not text.startswith(("{", "[")):
            return name, text
    raise ConfigurationError(
        f"--option {name} is not JSON. Put single quotes around it, as in 'stop=[\"END\"]'."
    )


def _header(word: str) -> tuple[str, str]:
    """As for an MCP server, except that a word which is not in capitals is the value itself."""
    word = re.sub(r"\$([A-Z_][A-Z0-9_]*+)", r"${\1}", word)
    name, _, value = word.partition("=")
    return header(word if ":" in name or value.isupper() else f"{name}:{value}")


def _type_names() -> list[str]:
    return ["str", "int", "float", "bool", *variables_where(lambda value: isinstance(value, type))]


def _tool_names() -> list[str]:
    return [*session.catalogue.names(), *public(variables_where(is_tool))]


def _frame_names() -> list[str]:
    return public(variables_where(is_frame))


def _client_names() -> list[str]:
    return [*variables_where(lambda value: type(value).__module__ == "distributed.client")]


_MODEL = Option("--model SPEC", "the model to use", model_specs, type=model_or_port)
_OUTPUT = Option("--output TYPE", "the type of the answer", _type_names, type=_output_type)
_INTO = Option("--into VAR", "bind the result to this variable", type=_variable_name)
_FRESH = Option("--fresh", "record anew instead of replaying")
_TIMEOUT = Option("--timeout S", "seconds that a run may take", type=float)
_DESCRIPTION = Option("--description TEXT", "what other agents are told it is for")
_NAMES: dict[str, Any] = {"type": _comma_list, "action": "extend"}


@Command.of(
    "%%paladin",
    "Runs an agent or a team. The cell's text is the task.",
    Option("[NAME]", "the agent or team; with none, the built-in data analyst", agent_names),
    _INTO,
    _MODEL,
    _OUTPUT,
    Option("--approve", "the approval mode for this cell", choices=CHOICES["approve"]),
    _FRESH,
    Option("--code", "write code in this cell's place, and run nothing"),
    Option("--cells N", "send the last N cells that ran, with their outputs", type=_cell_count),
    Option("--records", "load the records that `%paladin records embed` packed into this cell"),
)
def ask(options: Namespace) -> None:
    if options.records:
        embedding.load(options)
        return
    if options.code:
        write_code(agent_in_cell(options.name), options)
        return
    _check_into(options.into)
    agent = _with_output(agent_in_cell(options.name), options.output)
    bridge = start_in_cell(
        agent, *cell_task(options), RunOptions(options.model, options.approve, options.fresh)
    )
    try:
        result = bridge.wait()
    finally:
        if options.into and bridge.trace.root and bridge.trace.root.result:
            session.workspace.namespace[options.into] = bridge.trace.root.result
    notebook().cells.add_answer(result.output)
    _refuse_unfinished(agent, result)


@Command.of(
    "%paladin fix",
    "Corrects the last cell that failed. The code takes this cell's place, and is not run.",
    Option("[NAME]", "the agent whose prompt and model to use; none of its tools", agent_names),
    _MODEL,
    _FRESH,
)
def fix(options: Namespace) -> None:
    write_fix(agent_in_cell(options.name), options)


@Command.of(
    "%%paladin define",
    "Makes an agent and binds it to NAME. The cell's text is its system prompt.",
    Option("NAME", "the agent's name and variable", type=_variable_name),
    _MODEL,
    Option("--base-url URL", "the address of the model's server"),
    Option(
        "--tools a,b",
        "functions, documents, registered tools or MCP servers",
        _tool_names,
        **_NAMES,
    ),
    Option("--handoffs a,b", "agents that it may delegate to", agent_names, **_NAMES),
    _DESCRIPTION,
    Option(
        "--max-loops N|auto",
        "the most replies in one run, or auto to plan first",
        lambda: ["auto"],
        type=_loops,
    ),
    _TIMEOUT,
    Option("--stop WORD", "a word that ends the run; repeats", action="append", dest="stop_words"),
    Option("--temperature T", "from 0 to 2", type=float),
    Option("--max-tokens N", "the most tokens in one reply", type=int),
    Option("--reasoning", "how hard the model thinks", choices=typing.get_args(Effort)),
    Option(
        "--option NAME=VALUE",
        "a field for the request's body, as JSON or a word; repeats",
        type=_body_option,
        action="append",
        dest="options",
    ),
    Option(
        "--header HEADER=VALUE",
        "a header for each request; a value in capitals names a variable; repeats",
        type=_header,
        action="append",
        dest="headers",
    ),
    _OUTPUT,
    Option(
        "--memory URL|off",
        "where its conversation is stored, or off",
        lambda: ["off"],
        type=_memory,
    ),
    Option("--conversation NAME", "the conversation's name"),
)
def define(options: Namespace) -> None:
    given = {name: value for name, value in vars(options).items() if value is not None}
    given |= {name: dict(given[name]) for name in given.keys() & {"options", "headers"}}
    prompt = filled(given.pop("body"))
    agent = Paladin(system_prompt=prompt.content, **given)
    session.check_tools(agent)
    session.conversations.garrison_for(agent)  # Refuses a bad URL, without connecting.
    _bind(agent)
    say(f"Defined {agent.name}. Run it with %%paladin {agent.name}")
    for doubt in prompt.doubts:
        say(f"Doubt: {doubt}", stderr=True)


@Command.of(
    "%%paladin team",
    'Makes a team from a flow, such as: a -> b, c -> d if "text"',
    Option("NAME", "the team's name and variable", type=_variable_name),
    Option("--lead AGENT", "an agent that picks among the listed members and sums up", agent_names),
    Option("--pattern", "let a model arrange the listed members", choices=("auto",)),
    Option("--merge", "how parallel answers become one", choices=("all", "first", "majority")),
    Option("--until WORD", "go round until the last member's reply begins with this word"),
    Option("--rounds N", "the most times to go round; 3 by default", type=int),
    Option("--on-error", "what a member's failure does", choices=("fail", "continue", "retry")),
    _TIMEOUT,
    _DESCRIPTION,
)
def team(options: Namespace) -> None:
    def look_up(name: str) -> None:
        if name == options.name:
            raise ConfigurationError(f"The team {name} cannot be a member of itself.")
        session.find_member(name)

    flow = parse_flow(options.body)
    flow.check_names(look_up)
    if options.lead:
        look_up(options.lead)
    built = _build_team(flow, options)
    _bind(built)
    display(built)


@Command.of(
    "%%paladin map",
    "Runs an agent on every row of a frame. The cell's text is a prompt with {column} fields.",
    Option("NAME", "the agent or team", agent_names),
    Option("FRAME", "a pandas or polars DataFrame", _frame_names),
    _INTO,
    _OUTPUT,
    _MODEL,
    Option("--limit N", "try the first N rows, and estimate the rest", type=int),
    Option("--prefix TEXT", "put this before the new columns' names", default=""),
    Option(
        "--concurrency N",
        f"requests at once; {DEFAULT_CONCURRENCY} by default",
        type=int,
        default=DEFAULT_CONCURRENCY,
    ),
    Option("--client VAR", "run on this Dask client", _client_names),
    Option("--expect COLUMN", "score the answers against the known ones in this column"),
    Option("--column NAME", "the answer column to score, if there are several"),
    _FRESH,
)
def map_frame(options: Namespace) -> Any:
    from paladin_nb.runtime.mapping.job import MapJob

    if options.into == options.frame:
        # The cell could not be run again, which is how a map is resumed.
        raise ConfigurationError(f"--into would replace {options.frame}. Choose another name.")
    _check_into(options.into)
    agent = _with_output(session.find_agent(options.name), options.output)
    chosen = MapOptions(
        concurrency=options.concurrency,
        client=options.client and _variable(options.client, _client_names()),
        model=options.model,
        limit=options.limit,
        prefix=options.prefix,
        fresh=options.fresh,
    )
    job = MapJob(session, agent, _variable(options.frame, _frame_names()), options.body, chosen)
    if options.column and not options.expect:
        raise ConfigurationError("--column says what --expect scores, so it needs that too.")
    column = options.expect and job.answer_column(options.expect, options.column)
    try:
        job.run(partial(session.workspace.open_view, owns_cell=True))
    finally:
        if options.into and job.frame is not None:
            _keep_frame(options.into, job.frame, is_blank=job.answered_none)
    if column:
        _show_report(job.frame, options.expect, column)
    return None if options.into else job.frame


def agent_in_cell(name: str | None) -> Agent:
    """The agent as a cell runs it: remembering earlier cells, unless it says otherwise."""
    if name == "fix" and name not in session.agents():
        raise ConfigurationError("There is no agent named 'fix'. Write %paladin fix, with one %.")
    if name and name not in session.agents() and (hint := did_you_mean(name, _RESERVED)):
        raise ConfigurationError(f"There is no agent named {name!r}.{hint}")
    agent = session.find_agent(name) if name else ANALYST
    if isinstance(agent, Paladin) and agent.memory is None:
        unnamed = agent.conversation is None and agent.name == ANALYST.name
        return agent.replace(memory=True, conversation=name if unnamed else agent.conversation)
    return agent


def _refuse_unfinished(agent: Agent, result: PaladinResult) -> None:
    """Raises, so that Run All does not go on from an unfinished answer."""
    if why := why_unfinished(agent.name, agent, result):
        advice = {
            "Timeout": "Define it with a higher --timeout.",
            "MaxLoops": "Define it with more --rounds."
            if result.rounds
            else "Ask for less at once, or define it with a higher --max-loops.",
        }
        raise ExecutionError(f"{why} {advice.get(result.stop_reason.kind, '')}".rstrip())


def _bind(agent: Agent) -> None:
    """Binds an agent or a team. It may replace another, but no other kind of variable."""
    if (name := agent.name) in _RESERVED:
        raise ConfigurationError(f"{name!r} is a form of %%paladin. Choose another name.")
    agent.check()
    namespace = session.workspace.namespace
    if name in namespace and not is_agent(namespace[name]):
        raise ConfigurationError(
            f"{name} is already a {type(namespace[name]).__name__}, which this would replace. "
            f"Choose another name, or run `del {name}` first."
        )
    namespace[name] = agent


def _build_team(flow: Flow, options: Namespace) -> BaseTeam:
    shapes = [f"--{name}" for name in ("lead", "pattern", "merge") if getattr(options, name)]
    if options.until is not None or options.rounds is not None:
        shapes.append("--rounds" if options.until is None else "--until")
    if len(shapes) > 1:
        raise ConfigurationError(f"{shapes[0]} and {shapes[1]} do not go together. Choose one.")
    fields = ("name", "description", "merge", "on_error", "timeout", "until", "rounds")
    given: dict[str, Any] = {n: value for n in fields if (value := getattr(options, n)) is not None}
    if options.lead:
        return ChainOfCommand(options.lead, listed_names(flow, "--lead"), **given)
    if options.pattern:
        return Commander(listed_names(flow, "--pattern auto"), **given)
    if given.keys() & {"until", "rounds"}:
        return Council(names_in_line(flow, shapes[0]), **given)
    return team_from_flow(flow, **given)


def _keep_frame(name: str, frame: Any, *, is_blank: bool) -> None:
    namespace = session.workspace.namespace
    if is_blank and namespace.get(name) is not None:
        say(f"No row was answered, so {name} still holds its earlier result.", stderr=True)
    else:
        namespace[name] = frame


def _show_report(frame: Any, expect: str, column: str) -> None:
    from paladin_nb.runtime.evaluation.report import NothingKnown

    try:
        display(evaluate(frame, expect, column))
    except NothingKnown as error:  # As under --limit. The map itself went well.
        say(str(error), stderr=True)


def _variable(name: str, likely: list[str]) -> Any:
    variables = session.workspace.variables
    if name not in variables:
        hint = did_you_mean(name, likely) or " Run the cell that makes it first."
        raise ConfigurationError(f"There is no variable named {name!r}.{hint}")
    return variables[name]


def _check_into(name: str | None) -> None:
    """Refuses an `--into` that would replace anything but an earlier run's or map's result."""
    value = session.workspace.namespace.get(name or "")
    is_result = isinstance(value, PaladinResult) or session.map_frames.get(id(value)) is value
    if value is not None and not is_result:
        raise ConfigurationError(
            f"{name} is already a {type(value).__name__}, which --into would replace. "
            f"Choose another name, or run `del {name}` first."
        )


def _with_output(agent: Agent, output: Any) -> Agent:
    """The agent with `--output` applied, if it was given."""
    if output is None:
        return agent
    if not isinstance(agent, Paladin):
        raise ConfigurationError("--output is for one agent. Give it to the team's last member.")
    return agent.replace(output=output)
