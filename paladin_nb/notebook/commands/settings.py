"""The line forms that show or change one setting."""

from argparse import Namespace
from typing import Any

from paladin_nb.adapters.console import say
from paladin_nb.adapters.secrets import mask
from paladin_nb.notebook.command import Command, Option
from paladin_nb.notebook.commands import shared_options as shared
from paladin_nb.runtime.api import configure, session
from paladin_nb.runtime.settings import CHOICES

_MEANINGS = {
    "approve": {
        "ask": "code is shown and runs once you allow it",
        "auto": "a model's code runs without asking, and is not sandboxed",
        "deny": "nothing that needs approval runs",
    },
    "share": {
        "samples": "a named variable is described with a few of its values",
        "schema": "a named variable is described with none of its values",
    },
    "replay": {
        "auto": "recorded replies are used, and new ones are recorded",
        "strict": "only recorded replies are used",
        "off": "records are neither read nor written",
    },
}


def describe_mode(name: str) -> str:
    mode = session.settings.mode(name)
    return f"{mode} ({_MEANINGS[name][mode]})"


def describe_model() -> str:
    model = session.settings.model
    url = session.settings.base_url(model)
    name = model if isinstance(model, str) else model.model_id
    return mask(f"{name} at {url}" if url else name)


def _model(options: Namespace) -> None:
    configure(model=options.spec, base_url=options.base_url)
    say(f"model: {describe_model()}")


def mode_command(name: str, summary: str) -> Command:
    def run(options: Namespace) -> None:
        change: dict[str, Any] = {name: options.mode}
        configure(**change)
        say(f"{name}: {describe_mode(name)}")

    meanings = "; ".join(f"{mode}: {meaning}" for mode, meaning in _MEANINGS[name].items())
    mode = Option("mode", meanings, nargs="?", choices=CHOICES[name])
    return Command(f"%paladin {name}", summary, run, [mode])


MODEL = Command(
    "%paladin model",
    "Shows or sets the default model.",
    _model,
    [
        Option(
            "spec",
            "local, local:REPO, local:PATH or PROVIDER:ID",
            metavar="SPEC",
            nargs="?",
            type=shared.model,
            suggest=shared.model_specs,
        ),
        shared.BASE_URL,
    ],
)
APPROVE = mode_command("approve", "Shows or sets the approval mode.")
SHARE = mode_command("share", "Shows or sets whether descriptions of variables include values.")
