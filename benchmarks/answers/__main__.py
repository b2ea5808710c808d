"""How often the embedded model is right, on DABench's data questions and BFCL's tool calls.

    python -m benchmarks.answers DATA easy medium --every 4 --out answers.jsonl

DATA holds dabench/questions.jsonl, dabench/tables/ and bfcl/*.jsonl. Each outcome is saved as it
comes, and a second run with the same --out takes up where the first one ended. The model's code
runs unasked, in a temporary folder. With --peer, smolagents then takes the same data questions.

DABench is by Hu et al. (InfiAgent, CC BY-NC 4.0), and BFCL by the Gorilla team (Apache 2.0).
"""

import argparse
import contextlib
import io
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import paladin_nb as pal
from benchmarks.answers.calls import ask_for_calls
from benchmarks.answers.cases import CALLS, LEVELS, Case, cases_of, read_lines
from benchmarks.answers.peer import ask_peer, peer_engine
from benchmarks.answers.tables import ask_about_table

Ask = Callable[[Case], Case]


def outcome_of(ask: Ask, case: Case) -> Case:
    started = time.perf_counter()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            outcome = ask(case)
    except (pal.LlmError, pal.ExecutionError) as error:
        if isinstance(error, pal.ModelUnavailable):
            raise
        outcome = {
            "right": False,
            "error": str(error),
            "partial": getattr(error, "partial_text", ""),
        }
    return {"seconds": round(time.perf_counter() - started, 1), **outcome}


def summary(suite: str, outcomes: list[Case]) -> str:
    right, count = sum(each["right"] for each in outcomes), len(outcomes)
    seconds = statistics.median(each["seconds"] for each in outcomes)
    broken = sum(each.get("broken", 0) for each in outcomes)
    line = f"{suite}: {right} of {count} right ({right / count:.0%}), median {seconds:.1f} s"
    return f"{line}, {broken} calls that break their schema" if suite in CALLS else line


def run_suite(options: argparse.Namespace, suite: str, agent: str, ask: Ask) -> None:
    saved = read_lines(options.out) if options.out.exists() else []
    label = {"agent": agent, "model": options.model, "suite": suite}
    done = {each["id"]: each for each in saved if label.items() <= each.items()}
    outcomes = []
    for case in cases_of(options.data, suite)[options.start :: options.every][: options.limit]:
        if not (outcome := done.get(case["id"])):
            outcome = {**label, "id": case["id"], **outcome_of(ask, case)}
            with options.out.open("a", encoding="utf-8") as file:
                print(json.dumps(outcome), file=file)
        outcomes.append(outcome)
        verdict = "right" if outcome["right"] else "wrong"
        print(f"  {case['id']}: {verdict} in {outcome['seconds']} s", flush=True)
    print(agent, summary(suite, outcomes) if outcomes else f"{suite}: no cases in this slice")


def run_suites(options: argparse.Namespace) -> None:
    for suite in options.suites:
        ask = ask_for_calls if suite in CALLS else partial(ask_about_table, options.data)
        run_suite(options, suite, "paladin_nb", partial(ask, model=options.model))
    if options.peer:
        with peer_engine(options.model) as engine:
            ask = partial(ask_peer, options.data, python=options.peer, engine=engine)
            for suite in (each for each in options.suites if each in LEVELS):
                run_suite(options, suite, "smolagents", ask)


def absolute(path: str) -> Path:
    return Path(path).absolute()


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
    parser.add_argument("--peer", type=absolute, help="a Python that has smolagents")
    options = parser.parse_args()
    os.environ["MPLBACKEND"] = "Agg"
    pal.configure(approve="auto")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run_suites(options)


if __name__ == "__main__":
    main()
