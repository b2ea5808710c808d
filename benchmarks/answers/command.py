"""How often the embedded model is right, on questions about tables and documents, and on calls.

    python -m benchmarks.answers DATA easy medium --every 4 --out answers.jsonl
    python -m benchmarks.answers DATA everyday --only 3 29

DATA holds bfcl/*.jsonl, xquad/xquad.en.json for the suite `documents`, and questions.jsonl and
tables/ in each of dabench/, everyday/ and wiki/. The suites `own` and `plans` read nothing from it.
Each outcome is saved as it comes, and a second run with the same --out takes up where the first one
ended. The model's code runs unasked, in a temporary folder. With --peer, smolagents then takes the
same DABench questions.

A wrong answer is "warned" if it has a doubt or says that there is no answer, and else "silent".

DABench is by Hu et al. (InfiAgent, CC BY-NC 4.0), BFCL by the Gorilla team (Apache 2.0), and `wiki`
is WikiTableQuestions, by Pasupat and Liang (CC BY-SA 4.0). The tables of `everyday` are from
vega-datasets. Its questions, and those of `own`, are model-written. XQuAD is by Artetxe, Ruder and
Yogatama (CC BY-SA 4.0).
"""

import argparse
import contextlib
import io
import json
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import paladin_nb as pal
from benchmarks.answers.analyst import warm_up
from benchmarks.answers.calls import ask_for_calls
from benchmarks.answers.cases import CALLS, CONVERSATIONS, LEVELS, Case, cases_of, read_lines
from benchmarks.answers.conversations import converse
from benchmarks.answers.documents import ask_documents
from benchmarks.answers.peer import ask_peer, peer_engine
from benchmarks.answers.plans import ask_for_plan
from benchmarks.answers.summaries import progress, summary
from benchmarks.answers.tables import ask_about_table

Ask = Callable[[Case], Case]
OURS = "paladin_nb"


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


def chosen_cases(options: argparse.Namespace, suite: str) -> list[Case]:
    cases = cases_of(options.data, suite)
    cases = [case for case in cases if not options.only or str(case["id"]) in options.only]
    return cases[options.start :: options.every][: options.limit]


def run_suite(options: argparse.Namespace, suite: str, agent: str, ask: Ask) -> None:
    saved = read_lines(options.out) if options.out.exists() else []
    label = {"agent": agent, "model": options.model, "suite": suite}
    done = {each["id"]: each for each in saved if label.items() <= each.items()}
    outcomes = []
    for case in chosen_cases(options, suite):
        if not (outcome := done.get(case["id"])):
            if agent == OURS and suite not in (*CALLS, "documents"):
                warm_up(options.model)
            outcome = {**label, "id": case["id"], **outcome_of(ask, case)}
            with options.out.open("a", encoding="utf-8") as file:
                print(json.dumps(outcome), file=file)
        outcomes.append(outcome)
        print(progress(outcome), flush=True)
    print(agent, summary(suite, outcomes))


def asker(data: Path, suite: str) -> Callable[..., Case]:
    if suite == "plans":
        return ask_for_plan
    if suite == "documents":
        return partial(ask_documents, data)
    if suite in CONVERSATIONS:
        return partial(converse, data, suite)
    return ask_for_calls if suite in CALLS else partial(ask_about_table, data)


def run_suites(options: argparse.Namespace) -> None:
    for suite in options.suites:
        run_suite(options, suite, OURS, partial(asker(options.data, suite), model=options.model))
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
    parser.add_argument(
        "suites", nargs="+", choices=(*LEVELS, *CONVERSATIONS, *CALLS, "plans", "documents")
    )
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--only", nargs="+", metavar="ID", help="take only these cases")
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
