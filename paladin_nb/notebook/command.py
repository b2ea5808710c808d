"""One form of a magic: its options, its help, and the function that carries it out."""

import argparse
import keyword
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from paladin_nb.adapters.arsenal.mcp.server import split_words
from paladin_nb.adapters.console import say
from paladin_nb.core.errors import ConfigurationError, did_you_mean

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


def comma_list(word: str) -> list[str]:
    return [name.strip() for name in word.split(",") if name.strip()]
