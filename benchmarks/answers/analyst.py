"""Puts a task to an agent whose code sees some tables and nothing else."""

import contextlib
import functools
import io
import sys
from collections.abc import Iterator
from typing import Any

import pandas

import paladin_nb as pal

Tables = dict[str, pandas.DataFrame]


@contextlib.contextmanager
def notebook_with(tables: Tables) -> Iterator[dict[str, Any]]:
    """Gives the model's code a variable for each table, and takes back whatever that code binds."""
    namespace = vars(sys.modules["__main__"])
    before = dict(namespace)
    namespace.update(tables)
    try:
        yield namespace
    finally:
        namespace.update(before)
        for name in namespace.keys() - before.keys():
            del namespace[name]


def result_of(agent: pal.Paladin, task: str) -> pal.PaladinResult:
    """A run that fails gives its work so far. A model that is missing ends the benchmark."""
    try:
        return pal.run(agent, task)
    except pal.ModelUnavailable:
        raise
    except (pal.LlmError, pal.ExecutionError) as error:
        return error.result or pal.PaladinResult(stop_reason="Failed", error=str(error))


def attempts_of(result: pal.PaladinResult) -> list[dict[str, Any]]:
    return [
        {"code": step.arguments.get("code"), "printed": step.output, "error": step.error}
        for step in result.steps
    ]


@functools.cache
def warm_up(model: str) -> None:
    """Asks once, so that no timed question waits for the model to load."""
    table = pandas.DataFrame({"x": [1, 2, 3]})
    with notebook_with({"df": table}), contextlib.redirect_stdout(io.StringIO()):
        result_of(pal.ANALYST.replace(model=model), "In `df`, what is the sum of x?")
