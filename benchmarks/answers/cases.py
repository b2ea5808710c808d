"""The cases of each suite."""

import json
from pathlib import Path
from typing import Any

LEVELS = ("easy", "medium", "hard")
CALLS = ("simple_python", "multiple", "parallel", "irrelevance")
Case = dict[str, Any]


def read_lines(file: Path) -> list[Case]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def cases_of(data: Path, suite: str) -> list[Case]:
    if suite in CALLS:
        return read_lines(data / "bfcl" / f"{suite}.jsonl")
    return [case for case in read_lines(data / "dabench/questions.jsonl") if case["level"] == suite]
