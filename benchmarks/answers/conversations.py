"""Questions as people type them, put to the default analyst in one conversation for each case."""

import asyncio
import time
from pathlib import Path
from typing import Any

import pandas

import paladin_nb as pal
from benchmarks.answers.analyst import Tables, attempts_of, notebook_with, result_of
from benchmarks.answers.cases import Case
from benchmarks.answers.own_tables import own_table
from benchmarks.answers.scoring import CANNOT_TELL, has_values, says, verdict_on


def tables_of(data: Path, suite: str, case: Case) -> Tables:
    if suite == "own":
        return {name: own_table(name) for name in case["tables"]}
    files = {"df": case["id"]} if suite == "wiki" else {name: name for name in case["tables"]}
    folder = data / suite / "tables"
    return {name: pandas.read_csv(folder / f"{file}.csv") for name, file in files.items()}


def converse(data: Path, suite: str, case: Case, model: str | pal.LlmPort) -> Case:
    agent = pal.ANALYST.replace(model=model, memory=pal.InMemoryGarrison())
    tables = tables_of(data, suite, case)
    with notebook_with(tables) as variables:
        turns = [take_turn(agent, turn, variables, list(tables)) for turn in case["turns"]]
    return {"kind": case.get("kind"), "right": all(t["right"] for t in turns), "turns": turns}


def take_turn(agent: pal.Paladin, turn: Case, variables: dict[str, Any], names: list[str]) -> Case:
    found = {name: variables.get(name) for name in names}
    before = {name: t.copy() for name, t in found.items() if isinstance(t, pandas.DataFrame)}
    figures = figure_count(agent.memory)
    started = time.perf_counter()
    result = result_of(agent, turn["task"])
    seconds = round(time.perf_counter() - started, 1)
    figures = figure_count(agent.memory) - figures
    right = is_right(turn, result.output, figures, variables)
    is_changed = not all(table.equals(variables.get(name)) for name, table in before.items())
    return {
        "task": turn["task"],
        "expected": {key: turn[key] for key in turn.keys() - {"task", "code"}},
        "output": result.output,
        "doubts": result.doubts,
        "error": result.error,
        "seconds": seconds,
        "attempts": attempts_of(result),
        "figures": figures,
        "right": right,
        "verdict": verdict_on(result, is_right=right),
        "right_with_doubt": right and bool(result.doubts),
        "changed": is_changed and "check" not in turn,
    }


def figure_count(memory: pal.GarrisonPort) -> int:
    messages = [entry.message for entry in asyncio.run(memory.recall_recent())]
    return sum(len(message.images) for message in messages if message.role == "tool")


def is_right(turn: Case, output: str, figures: int, variables: dict[str, Any]) -> bool:
    if turn.get("cannot"):
        return says(output, CANNOT_TELL)
    if turn.get("figure") and not figures:
        return False
    if "check" in turn and not passes(turn["check"], variables):
        return False
    return "values" not in turn or has_values(output, turn["values"])


def passes(check: str, variables: dict[str, Any]) -> bool:
    try:
        return bool(eval(check, variables | {"pd": pandas}))
    except Exception:  # What the task asked for is missing, or is of another kind.
        return False
