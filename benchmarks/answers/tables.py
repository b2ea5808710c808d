"""DABench: a question about a table, put to the default analyst."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas
import pydantic

import paladin_nb as pal
from benchmarks.answers.cases import Case


def task_of(case: Case) -> str:
    return f"In `df`: {case['question']}\n{case['constraints']}\n{case['format']}"


def table_of(data: Path, case: Case) -> Path:
    return data / "dabench/tables" / case["file_name"]


@contextlib.contextmanager
def notebook_with(table: pandas.DataFrame) -> Iterator[None]:
    """Gives the model's code a variable `df`, and takes back whatever that code binds."""
    namespace = vars(sys.modules["__main__"])
    before = dict(namespace)
    namespace["df"] = table
    try:
        yield
    finally:
        namespace.update(before)
        for name in namespace.keys() - before.keys():
            del namespace[name]


def ask_about_table(data: Path, case: Case, model: str) -> Case:
    expected = dict(case["answers"])
    answer = pydantic.create_model("Answer", **dict.fromkeys(expected, (str, ...)))
    with notebook_with(pandas.read_csv(table_of(data, case))):
        try:
            result = pal.run(pal.ANALYST.replace(output=answer, model=model), task_of(case))
        except pal.ModelUnavailable:
            raise
        except (pal.LlmError, pal.ExecutionError) as error:
            result = error.result
    given = result.value.model_dump() if result.value else {}
    right = all(name in given and same_answer(given[name], expected[name]) for name in expected)
    calls = [call for step in result._trace.root.steps for call in step.calls]
    attempts = [[call.call.parsed_or_empty().get("code"), call.sent] for call in calls]
    return {"right": right, "given": given, "expected": expected, "attempts": attempts}


def same_answer(given: str, expected: str) -> bool:
    with contextlib.suppress(ValueError):
        if abs(float(given) - float(expected)) <= 0.011:
            return True
    return given.strip().lower() == expected.strip().lower()
