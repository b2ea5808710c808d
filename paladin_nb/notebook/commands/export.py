"""`%paladin export`: turns a run into plain code."""

from argparse import Namespace

from IPython.core.interactiveshell import InteractiveShell

from paladin_nb.adapters.console import say
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.results import PaladinResult
from paladin_nb.notebook.command import Command, Option
from paladin_nb.runtime.api import session
from paladin_nb.runtime.export import export


def _results() -> dict[str, PaladinResult]:
    variables = session.workspace.variables.items()
    return {name: value for name, value in variables if isinstance(value, PaladinResult)}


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


def _export(options: Namespace) -> None:
    source = export(_find(options.name), options.to)
    if options.to:
        say(f"Wrote {options.to}")
    else:
        InteractiveShell.instance().set_next_input(source.rstrip())


EXPORT = Command(
    "%paladin export",
    "Turns a run into plain Python, in a new cell or a file.",
    _export,
    [
        Option(
            "name", "a result; with none, the last run", metavar="VAR", nargs="?", suggest=_results
        ),
        Option("--to", "a new .py or .ipynb file", metavar="FILE"),
    ],
)
