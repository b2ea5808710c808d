"""A form of a magic with its options and help, and the values that several forms take."""

import argparse
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, Self

from paladin_nb.adapters.arsenal.mcp.server import split_words
from paladin_nb.adapters.console import say
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.llm import PROVIDERS, ModelSpec
from paladin_nb.core.ports import LlmPort
from paladin_nb.runtime.api import session

Suggest = Callable[[], Iterable[str]]
Run = Callable[[argparse.Namespace], object]


class Option:
    """An argument, written as in a usage line: `NAME`, `[NAME]`, `[WORD ...]` or `--flag VALUE`.

    A flag with neither a value nor `choices` is a switch. `suggest` gives completions for the
    value, and the other settings go to `argparse`.
    """

    def __init__(self, usage: str, help: str, suggest: Suggest | None = None, **more: Any) -> None:
        word, _, value = usage.partition(" ")
        choices = more.pop("choices", ())
        self.name, self.is_flag = word, word.startswith("-")
        self.takes_value = bool(value or choices)
        self.suggest: Suggest = suggest or (lambda: choices)
        # argparse reads help as a format string.
        self.settings = {"help": help.replace("%", "%%"), **more}
        if self.is_flag:
            self.settings |= {"metavar": value} if self.takes_value else {"action": "store_true"}
        else:
            self.name = word.strip("[]").lower()
            nargs = "*" if value else "?" if word.startswith("[") else None
            self.settings |= {"metavar": self.name.upper(), "nargs": nargs}
        if choices:
            self.settings |= {"metavar": "|".join(choices), "type": partial(_one_of, choices)}


@dataclass(frozen=True)
class Command:
    """`run` gets the parsed options, with a cell's text as `body`, and gives the cell's value.

    A first word that names one of `forms` hands the rest of the line to it.
    """

    usage: str
    summary: str
    run: Run
    options: Sequence[Option] = ()
    forms: Mapping[str, "Command"] = field(default_factory=dict)

    @classmethod
    def of(cls, usage: str, summary: str, *options: Option) -> Callable[[Run], Self]:
        """A decorator that makes a command of its `run`."""
        return lambda run: cls(usage, summary, run, options)

    def with_forms(self, *forms: "Command") -> Self:
        """Each goes by the last word of its usage."""
        return replace(self, forms={form.usage.split()[-1]: form for form in forms})

    def select(self, words: list[str]) -> tuple["Command", list[str]]:
        if words and words[0] in self.forms:
            return self.forms[words[0]].select(words[1:])
        return self, words

    def execute(self, line: str, body: str = "") -> object:
        command, words = self.select(_words(line))
        if {"--help", "-h"} & set(own_words(words)):
            say(command.help(), end="")
            return None
        return command.run(command._parse(words, body))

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
            # argparse reads this as a format string.
            prog=self.usage.replace("%", "%%"),
            description=self.summary,
            add_help=False,
            allow_abbrev=False,
            formatter_class=lambda prog: argparse.HelpFormatter(self.usage, width=96),
        )
        # From Python 3.14 help is coloured in a kernel, and would not equal a saved output.
        vars(parser)["color"] = False
        for option in self.options:
            parser.add_argument(option.name, **option.settings)
        return parser


def own_words(words: list[str]) -> list[str]:
    """Those before `--`. The rest are another program's."""
    return words[: words.index("--")] if "--" in words else words


def agent_names() -> list[str]:
    return [*session.agents()]


def model_specs() -> list[str]:
    return [name if name == "local" else f"{name}:" for name in PROVIDERS]


def model_or_port(word: str) -> str | LlmPort:
    """A spec, or the name of a variable that holds an `LlmPort`."""
    if word != "local" and isinstance(port := session.workspace.variables.get(word), LlmPort):
        return port
    ModelSpec.parse(word)
    return word


def variables_where(is_wanted: Callable[[Any], bool]) -> dict[str, Any]:
    return {name: value for name, value in session.workspace.variables.items() if is_wanted(value)}


def public(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.startswith("_")]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        usage = self.prog.replace("%%", "%")
        raise ConfigurationError(f"{usage}: {message.rstrip('.')}. See `{usage} --help`.")


def _one_of(choices: Sequence[str], word: str) -> str:
    if word not in choices:
        hint = did_you_mean(word, choices)
        raise ConfigurationError(f"{word!r} is not one of {', '.join(choices)}.{hint}")
    return word


def _words(line: str) -> list[str]:
    try:
        return split_words(line)
    except ValueError:
        raise ConfigurationError("A quote on the magic's line is never closed.") from None
