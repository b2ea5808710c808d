"""The cases of each suite."""

import json
from pathlib import Path
from typing import Any

from benchmarks.answers.documents import document_cases
from benchmarks.answers.own_questions import own_cases
from benchmarks.answers.plans import plan_cases

LEVELS = ("easy", "medium", "hard")
CALLS = ("simple_python", "multiple", "parallel", "irrelevance")
CONVERSATIONS = ("everyday", "wiki", "own")
Case = dict[str, Any]


def read_lines(file: Path) -> list[Case]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def cases_of(data: Path, suite: str) -> list[Case]:
    if suite == "own":
        return own_cases()
    if suite == "plans":
        return plan_cases()
    if suite == "documents":
        return document_cases(data)
    if suite == "everyday":
        return read_lines(data / "everyday/questions.jsonl")
    if suite == "wiki":
        return [
            {
                "id": c["id"],
                "turns": [{"task": f"In `df`, {c['question']}", "values": c["answers"]}],
            }
            for c in read_lines(data / "wiki/questions.jsonl")
        ]
    if suite in CALLS:
        return read_lines(data / "bfcl" / f"{suite}.jsonl")
    return [case for case in read_lines(data / "dabench/questions.jsonl") if case["level"] == suite]
