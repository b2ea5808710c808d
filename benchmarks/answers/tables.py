"""DABench: a question about a table, put to the default analyst."""

import contextlib
from pathlib import Path

import pandas
import pydantic

import paladin_nb as pal
from benchmarks.answers.analyst import attempts_of, notebook_with, result_of
from benchmarks.answers.cases import Case
from benchmarks.answers.scoring import verdict_on


def task_of(case: Case) -> str:
    return f"In `df`: {case['question']}\n{case['constraints']}\n{case['format']}"


def table_of(data: Path, case: Case) -> Path:
    return data / "dabench/tables" / case["file_name"]


def ask_about_table(data: Path, case: Case, model: str) -> Case:
    expected = dict(case["answers"])
    answer = pydantic.create_model("Answer", **dict.fromkeys(expected, (str, ...)))
    with notebook_with({"df": pandas.read_csv(table_of(data, case))}):
        result = result_of(pal.ANALYST.replace(output=answer, model=model), task_of(case))
    given = result.value.model_dump() if result.value else {}
    right = all(name in given and same_answer(given[name], expected[name]) for name in expected)
    return {
        "right": right,
        "verdict": verdict_on(result, is_right=right),
        "given": given,
        "expected": expected,
        "doubts": result.doubts,
        "error": result.error,
        "attempts": attempts_of(result),
    }


def same_answer(given: str, expected: str) -> bool:
    with contextlib.suppress(ValueError):
        if abs(float(given) - float(expected)) <= 0.011:
            return True
    return given.strip().lower() == expected.strip().lower()
