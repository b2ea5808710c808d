"""How often the embedded model is right, on DABench's data questions and BFCL's tool calls.

    python benchmarks/answers.py DATA easy medium --every 4 --out answers.jsonl

DATA holds dabench/questions.jsonl, dabench/tables/ and bfcl/*.jsonl. Each outcome is saved as it
comes, and a second run with the same --out takes up where the first one ended. The model's code
runs unasked, in a temporary folder.

DABench is by Hu et al. (InfiAgent, CC BY-NC 4.0), and BFCL by the Gorilla team (Apache 2.0).
"""

import argparse
import asyncio
import contextlib
import io
import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jsonschema_rs
import pandas
import pydantic

import paladin_nb as pal
from paladin_nb.adapters.llm.local import LocalLlm

LEVELS = ("easy", "medium", "hard")
CALLS = ("simple_python", "multiple", "parallel", "irrelevance")
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
Case = dict[str, Any]


def read_lines(file: Path) -> list[Case]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def cases_of(data: Path, suite: str) -> list[Case]:
    if suite in CALLS:
        return read_lines(data / "bfcl" / f"{suite}.jsonl")
    return [case for case in read_lines(data / "dabench/questions.jsonl") if case["level"] == suite]


@contextlib.contextmanager
def notebook_with(table: pandas.DataFrame):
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
    task = f"In `df`: {case['question']}\n{case['constraints']}\n{case['format']}"
    with notebook_with(pandas.read_csv(data / "dabench/tables" / case["file_name"])):
        result = pal.run(pal.ANALYST.replace(output=answer, model=model), task)
    given = result.value.model_dump() if result.value else {}
    right = all(same_answer(given.get(name, ""), value) for name, value in expected.items())
    calls = [call for step in result._trace.root.steps for call in step.calls]
    attempts = [[call.call.parsed_or_empty().get("code"), call.sent] for call in calls]
    return {"right": right, "given": given, "expected": expected, "attempts": attempts}


def same_answer(given: str, expected: str) -> bool:
    try:
        return abs(float(given) - float(expected)) <= 0.011
    except ValueError:
        return given.strip().lower() == expected.strip().lower()


class NotingArsenal:
    """Offers a case's functions with their own schemas, and notes each call."""

    def __init__(self, functions: list[Case]) -> None:
        self.calls: list[pal.ArmamentCall] = []
        self.tools = {
            each["name"]: pal.Armament(**each | {"parameters": as_json_schema(each["parameters"])})
            for each in functions
        }

    async def list_armaments(self) -> list[pal.Armament]:
        return list(self.tools.values())

    def validate_call(self, call: pal.ArmamentCall) -> None:
        tool = self.tools.get(call.tool_name)
        if not tool or not jsonschema_rs.is_valid(tool.parameters, call.arguments):
            raise pal.InvalidArguments("The call breaks its schema.")

    async def invoke(self, call: pal.ArmamentCall) -> pal.ArmamentResult:
        self.calls.append(call)
        return pal.ArmamentResult.succeeded(call.call_id, "done")

    def broken_calls(self) -> int:
        broken = len(self.calls)
        for call in self.calls:
            with contextlib.suppress(pal.InvalidArguments):
                self.validate_call(call)
                broken -= 1
        return broken


def as_json_schema(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    converted = {key: as_json_schema(value) for key, value in schema.items()}
    if isinstance(kind := schema.get("type"), str):
        converted["type"] = JSON_TYPES.get(kind, kind)
    return {key: value for key, value in converted.items() if (key, value) != ("type", "any")}


def ask_for_calls(data: Path, case: Case, model: str) -> Case:
    arsenal = NotingArsenal(case["function"])
    service = pal.PaladinExecutionService(LocalLlm(model.partition(":")[2]), arsenal)
    agent = pal.Paladin(name="caller", system_prompt="Help the user.", max_loops=1)
    task = "\n".join(message["content"] for message in case["question"][0])
    asyncio.run(service.execute(agent, task))
    given = [{call.tool_name: call.arguments} for call in arsenal.calls]
    right = pair_up(given, case["ground_truth"])
    expected, broken = case["ground_truth"], arsenal.broken_calls()
    return {"right": right, "given": given, "expected": expected, "broken": broken}


def pair_up(given: list[Case], expected: list[Case]) -> bool:
    """Whether each call matches one of the expected ones, in any order, with none left over."""
    if not given or not expected:
        return given == expected
    ((name, arguments),) = given[0].items()
    return any(
        name in wanted
        and is_accepted(arguments, wanted[name])
        and pair_up(given[1:], expected[:index] + expected[index + 1 :])
        for index, wanted in enumerate(expected)
    )


def is_accepted(value: Any, wanted: Any) -> bool:
    """Like BFCL's own checker, this disregards the case, spacing and punctuation of text."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return value.keys() <= wanted.keys() and all(
            any(is_accepted(value.get(name, ""), option) for option in options)
            for name, options in wanted.items()
        )
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(is_accepted, value, wanted))
    if isinstance(value, str) and isinstance(wanted, str):
        value, wanted = (re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (value, wanted))
    return value == wanted


def outcome_of(data: Path, suite: str, case: Case, model: str) -> Case:
    ask = ask_for_calls if suite in CALLS else ask_about_table
    started = time.perf_counter()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            outcome = ask(data, case, model)
    except (pal.LlmError, pal.ExecutionError) as error:
        if isinstance(error, pal.ModelUnavailable):
            raise
        outcome = {"right": False, "error": str(error)}
    seconds = round(time.perf_counter() - started, 1)
    return {"model": model, "suite": suite, "id": case["id"], "seconds": seconds, **outcome}


def summary(suite: str, outcomes: list[Case]) -> str:
    right, count = sum(each["right"] for each in outcomes), len(outcomes)
    seconds = statistics.median(each["seconds"] for each in outcomes)
    broken = sum(each.get("broken", 0) for each in outcomes)
    line = f"{suite}: {right} of {count} right ({right / count:.0%}), median {seconds:.1f} s"
    return f"{line}, {broken} calls that break their schema" if suite in CALLS else line


def run_suite(options: argparse.Namespace, suite: str) -> None:
    saved = read_lines(options.out) if options.out.exists() else []
    done = {(each["model"], each["suite"], each["id"]): each for each in saved}
    outcomes = []
    for case in cases_of(options.data, suite)[options.start :: options.every][: options.limit]:
        if not (outcome := done.get((options.model, suite, case["id"]))):
            outcome = outcome_of(options.data, suite, case, options.model)
            with options.out.open("a", encoding="utf-8") as file:
                print(json.dumps(outcome), file=file)
        outcomes.append(outcome)
        verdict = "right" if outcome["right"] else "wrong"
        print(f"  {case['id']}: {verdict} in {outcome['seconds']} s", flush=True)
    print(summary(suite, outcomes) if outcomes else f"{suite}: no cases in this slice")


def absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=absolute)
    parser.add_argument("suites", nargs="+", choices=(*LEVELS, *CALLS))
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--start", type=int, default=0, help="the first case of each suite")
    parser.add_argument("--every", type=int, default=1, help="take every n-th case")
    parser.add_argument("--limit", type=int, help="the most cases of each suite")
    parser.add_argument("--out", type=absolute, default="answers.jsonl")
    options = parser.parse_args()
    os.environ["MPLBACKEND"] = "Agg"
    pal.configure(approve="auto")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for suite in options.suites:
            run_suite(options, suite)


if __name__ == "__main__":
    main()
