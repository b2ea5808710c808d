"""A form of a magic with its options and help, and the options that several forms take."""

import argparse
import keyword
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from paladin_nb.adapters.command_lines import split_words
from paladin_nb.adapters.console import say
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.model_spec import PROVIDERS, ModelSpec
from paladin_nb.core.ports import Agent, LlmPort
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.typed import answer_type
from paladin_nb.runtime.session import session

Suggest = Callable[[], Iterable[str]]


class Option:
    """An argument as `argparse` takes it, with a source of completions for its value."""

    def __init__(
        self, name: str, help: str, *, suggest: Suggest | None = None, **more: Any
    ) -> None:
        self.name, self.settings = name, {"help": help, **more}
        self.suggest: Suggest = suggest or (lambda: more.get("choices", ()))

    @property
    def is_flag(self) -> bool:
        return self.name.startswith("-")

    @property
    def takes_value(self) -> bool:
        return self.settings.get("action") != "store_true"


BASE_URL = Option("--base-url", "the address of the model's server", metavar="URL")
FRESH = Option("--fresh", "record anew instead of replaying", action="store_true")
TIMEOUT = Option("--timeout", "seconds that a run may take", metavar="S", type=float)


@dataclass(frozen=True)
class Command:
    """`run` gets the parsed options, with a cell's text as `body`.

    A first word that names one of `forms` hands the rest of the line to it.
    """

    usage: str
    summary: str
    run: Callable[[argparse.Namespace], None]
    options: Sequence[Option] = ()
    forms: Mapping[str, "Command"] = field(default_factory=dict)

    def select(self, words: list[str]) -> tuple["Command", list[str]]:
        if words and words[0] in self.forms:
            return self.forms[words[0]].select(words[1:])
        return self, words

    def execute(self, line: str, body: str = "") -> None:
        command, words = self.select(_words(line))
        if {"--help", "-h"} & set(own_words(words)):
            say(command.help(), end="")
        else:
            command.run(command._parse(words, body))

    def help(self) -> str:
        listing = "".join(f"  {name:<10}{form.summary}\n" for name, form in self.forms.items())
        more = f"\nforms (each has --help):\n{listing}" if listing else ""
        return self._parser().format_help() + more

    def _parse(self, words: list[str], body: str) -> argparse.Namespace:
        flags = [option.name for option in self.options if option.is_flag]
        for word in own_words(words):
            if word.startswith("--") and (flag := word.partition("=")[0]) not in flags:
                hint = did_you_mean(flag, flags) or f" See `{self.usage} --help`."
                raise ConfigurationError(f"{self.usage} has no option {flag}.{hint}")
        options, extra = self._parser().parse_known_args(words, argparse.Namespace(body=body))
        if extra:
            hint = did_you_mean(extra[0], self.forms) or f" See `{self.usage} --help`."
            if any(word.endswith(",") for word in words):
                hint = " Write a list with no spaces, as in a,b."
            elif self.usage.startswith("%%") and not extra[0].startswith("-"):
                hint = " Put the text on the lines below the magic."
            raise ConfigurationError(f"{self.usage} does not take {extra[0]!r}.{hint}")
        return options

    def _parser(self) -> argparse.ArgumentParser:
        parser = _Parser(
            # argparse reads these as format strings.
            prog=self.usage.replace("%", "%%"),
            description=self.summary,
            add_help=False,
            allow_abbrev=False,
            formatter_class=lambda prog: argparse.HelpFormatter(self.usage, width=96),
        )
        # From Python 3.14 help is coloured in a kernel, and would not equal a saved output.
        vars(parser)["color"] = False
        for option in self.options:
            settings = {**option.settings, "help": option.settings["help"].replace("%", "%%")}
            if choices := settings.pop("choices", None):
                settings = {"metavar": "|".join(choices), **settings, "type": _one_of(choices)}
            parser.add_argument(option.name, **settings)
        return parser


def own_words(words: list[str]) -> list[str]:
    """Those before `--`. The rest are another program's."""
    return words[: words.index("--")] if "--" in words else words


def variable_name(word: str) -> str:
    """An option's `type` for a name that will be bound."""
    if not word.isidentifier() or keyword.iskeyword(word):
        raise ConfigurationError(
            f"{word!r} cannot be a variable's name. Use letters, digits and _."
        )
    return word


INTO = Option("--into", "bind the result to this variable", metavar="VAR", type=variable_name)


def comma_list(word: str) -> list[str]:
    return [name.strip() for name in word.split(",") if name.strip()]


def model_specs() -> list[str]:
    return [name if name == "local" else f"{name}:" for name in PROVIDERS]


def agent_names() -> list[str]:
    return [*session.agents()]


def model_or_port(word: str) -> str | LlmPort:
    """A spec, or the name of a variable that holds an `LlmPort`."""
    if word != "local" and isinstance(port := session.workspace.variables.get(word), LlmPort):
        return port
    ModelSpec.parse(word)
    return word


MODEL = Option(
    "--model", "the model to use", metavar="SPEC", type=model_or_port, suggest=model_specs
)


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


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        usage = self.prog.replace("%%", "%")
        raise ConfigurationError(f"{usage}: {message.rstrip('.')}. See `{usage} --help`.")


def _one_of(choices: Sequence[str]) -> Callable[[str], str]:
    def check(word: str) -> str:
        if word not in choices:
            hint = did_you_mean(word, choices)
            raise ConfigurationError(f"{word!r} is not one of {', '.join(choices)}.{hint}")
        return word

    return check


def _words(line: str) -> list[str]:
    try:
        return split_words(line)
    except ValueError:
        raise ConfigurationError("A quote on the magic's line is never closed.") from None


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


OUTPUT = Option(
    "--output", "the type of the answer", metavar="TYPE", type=_output_type, suggest=_type_names
)
