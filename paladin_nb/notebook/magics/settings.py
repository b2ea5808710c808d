"""The forms of `%paladin` that show the status, or show and change a setting."""

import math
from argparse import Namespace
from collections import Counter
from typing import Any

from paladin_nb.adapters.console import say
from paladin_nb.adapters.records.folder import RecordFolder
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ConfigurationError, counted
from paladin_nb.notebook.magics.parser import Command, Option, model_or_port, model_specs
from paladin_nb.runtime.api import configure, session, usage
from paladin_nb.runtime.frontend import answer_to
from paladin_nb.runtime.settings import CHOICES

_NEXT = """
Ask about your data in a cell that starts with %%paladin, naming variables in `backticks`.
After a cell fails, get corrected code with %paladin fix.
Make an agent with %%paladin define NAME. Choose a hosted model with %paladin model openai:ID.
List everything else with %paladin --help."""
_MOST_NAMES = 20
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


@Command.of("%paladin", "Shows the model, agents, tools and modes.")
def status(options: Namespace) -> None:
    rows = {
        "model": _describe_model(),
        "agents": _listed([*session.agents()]) or "only the built-in data analyst",
        "tools": _listed(session.catalogue.names()),
        "approve": _describe_mode("approve"),
        "replay": _describe_mode("replay"),
        "records": f"{_describe_records()} (prompts, model replies and tool output)",
        "share": _describe_mode("share"),
        "budget": _describe_budget(),
    }
    say(*(f"{name:<9}{value}" for name, value in rows.items()), _NEXT)


@Command.of(
    "%paladin model",
    "Shows or sets the default model.",
    Option(
        "[SPEC]", "local, local:REPO, local:PATH or PROVIDER:ID", model_specs, type=model_or_port
    ),
    Option("--base-url URL", "the address of the model's server"),
)
def model(options: Namespace) -> None:
    configure(model=options.spec, base_url=options.base_url)
    say(f"model: {_describe_model()}")


@Command.of(
    "%paladin records",
    "Shows or chooses the records folder.",
    Option("[DIR]", "where records are read and written"),
)
def records(options: Namespace) -> None:
    configure(records=options.dir)
    say(f"records: {_describe_records()}")


@Command.of("%paladin replay prune", "Deletes unused records. Asks first.")
def prune(options: Namespace) -> None:
    folder = session.records_folder()
    assert folder
    store = RecordFolder(folder)
    unused = session.prunable(store)
    if not unused:
        say("Every record is in use.")
        return
    say(f"Neither this kernel nor a saved notebook uses these, in {_describe_records()}:")
    for topic, count in Counter(id.partition("/")[0] for id in unused).items():
        say(f"  {topic}: {counted(count, 'file')}")
    if not _confirmed(f"Delete {len(unused)} in all? [y]es or [n]o: "):
        say("Nothing was deleted.")
        return
    try:
        for id in unused:
            store.delete(id)
    except OSError as error:
        raise ConfigurationError(f"{error.filename} cannot be deleted: {error.strerror}.") from None
    say(f"Deleted {len(unused)}.")


@Command.of("%paladin usage", "Shows tokens and cost by agent and model.")
def spending(options: Namespace) -> None:
    say(usage())


# argparse names this function when it refuses a value.
def amount(word: str) -> float:
    return math.inf if word == "off" else float(word.removeprefix("$"))


@Command.of(
    "%paladin budget",
    "Shows or sets limits on what this kernel spends.",
    Option("--tokens N", "the most tokens in all, or off", type=amount),
    Option("--dollars X", "the most dollars in all, or off", type=amount),
)
def budget(options: Namespace) -> None:
    configure(budget_tokens=options.tokens, budget_dollars=options.dollars)
    say(f"budget: {_describe_budget()}")


def _mode_command(name: str, summary: str) -> Command:
    def run(options: Namespace) -> None:
        change: dict[str, Any] = {name: options.mode}
        configure(**change)
        say(f"{name}: {_describe_mode(name)}")

    meanings = "; ".join(f"{mode}: {meaning}" for mode, meaning in _MEANINGS[name].items())
    mode = Option("[MODE]", meanings, choices=CHOICES[name])
    return Command(f"%paladin {name}", summary, run, [mode])


approve = _mode_command("approve", "Shows or sets the approval mode.")
share = _mode_command("share", "Shows or sets whether descriptions of variables include values.")
replay = _mode_command("replay", "Shows or sets the replay mode.").with_forms(prune)


def _describe_mode(name: str) -> str:
    mode = session.settings.mode(name)
    return f"{mode} ({_MEANINGS[name][mode]})"


def _describe_model() -> str:
    chosen = session.settings.model
    url = session.settings.base_url(chosen)
    name = chosen if isinstance(chosen, str) else chosen.model_id
    return mask(f"{name} at {url}" if url else name)


def _describe_records() -> str:
    """The folder as seen from the notebook, so that the output is the same on every machine."""
    folder, home = session.records_folder(), session.workspace.home
    return str(
        folder.relative_to(home) if folder and home and folder.is_relative_to(home) else folder
    )


def _describe_budget() -> str:
    tokens, dollars = session.ledger.budget_tokens, session.ledger.budget_dollars
    limits = {f"{tokens:,.0f} tokens": tokens, f"${dollars:g}": dollars}
    return " and ".join(text for text, limit in limits.items() if limit < math.inf) or "none"


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _confirmed(question: str) -> bool:
    if (typed := answer_to(input, question)) is None:
        say("No one can be asked here.")
        return False
    return typed.strip().lower() in ("y", "yes")
