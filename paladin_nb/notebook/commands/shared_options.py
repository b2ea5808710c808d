"""The options that several forms take."""

import typing
from typing import Any

from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.llm import PROVIDERS, ModelSpec
from paladin_nb.core.output_types import answer_type
from paladin_nb.core.ports import Agent, LlmPort
from paladin_nb.core.results import PaladinResult
from paladin_nb.notebook.command import Option, variable_name
from paladin_nb.runtime.api import session


def model_specs() -> list[str]:
    return [name if name == "local" else f"{name}:" for name in PROVIDERS]


def agent_names() -> list[str]:
    return [*session.agents()]


def model(word: str) -> str | LlmPort:
    """A spec, or the name of a variable that holds an `LlmPort`."""
    if word != "local" and isinstance(port := session.workspace.variables.get(word), LlmPort):
        return port
    ModelSpec.parse(word)
    return word


def _output_type(expression: str) -> Any:
    variables = session.workspace.variables
    try:
        annotation = eval(expression, {"Literal": typing.Literal, **variables})
    except Exception as error:
        hint = did_you_mean(expression, variables) or " Put a type with spaces or quotes in quotes."
        raise ConfigurationError(f"--output {expression} is not a type: {error}.{hint}") from None
    answer_type(annotation)
    return annotation


def _type_names() -> list[str]:
    variables = session.workspace.variables.items()
    return [
        "str",
        "int",
        "float",
        "bool",
        *(n for n, value in variables if isinstance(value, type)),
    ]


MODEL = Option("--model", "the model to use", metavar="SPEC", type=model, suggest=model_specs)
BASE_URL = Option("--base-url", "the address of the model's server", metavar="URL")
OUTPUT = Option(
    "--output", "the type of the answer", metavar="TYPE", type=_output_type, suggest=_type_names
)
INTO = Option("--into", "bind the result to this variable", metavar="VAR", type=variable_name)
FRESH = Option("--fresh", "record anew instead of replaying", action="store_true")
TIMEOUT = Option("--timeout", "seconds that a run may take", metavar="S", type=float)


def check_into(name: str | None) -> None:
    """Refuses an `--into` that would replace anything but an earlier run's or map's result."""
    value = session.workspace.namespace.get(name or "")
    is_result = isinstance(value, PaladinResult) or session.map_frames.get(id(value)) is value
    if value is not None and not is_result:
        raise ConfigurationError(
            f"{name} is already a {type(value).__name__}, which --into would replace. "
            f"Choose another name, or run `del {name}` first."
        )


def with_output(agent: Agent, output: Any) -> Agent:
    """The agent with `--output` applied, if it was given."""
    if output is None:
        return agent
    if not isinstance(agent, Paladin):
        raise ConfigurationError("--output is for one agent. Give it to the team's last member.")
    return agent.replace(output=output)
