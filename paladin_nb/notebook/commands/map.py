"""`%%paladin map NAME FRAME`: runs an agent on every row of a frame."""

from argparse import Namespace
from functools import partial
from typing import Any

from paladin_nb.adapters.console import say
from paladin_nb.adapters.variables import is_frame
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.notebook.command import Command, Option
from paladin_nb.notebook.commands import shared_options as shared
from paladin_nb.runtime.mapping.options import DEFAULT_CONCURRENCY, MapOptions
from paladin_nb.runtime.session import session


def _map(options: Namespace) -> None:
    from paladin_nb.runtime.mapping.job import MapJob

    if options.into == options.frame:
        # The cell could not be run again, which is how a map is resumed.
        raise ConfigurationError(f"--into would replace {options.frame}. Choose another name.")
    shared.check_into(options.into)
    agent = shared.with_output(session.find_agent(options.name), options.output)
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
        Option("name", "the agent or team", metavar="NAME", suggest=shared.agent_names),
        Option("frame", "a pandas or polars DataFrame", metavar="FRAME", suggest=_frame_names),
        shared.INTO,
        shared.OUTPUT,
        shared.MODEL,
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
        shared.FRESH,
    ],
)
