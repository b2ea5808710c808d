"""Outcomes as lines of text."""

import statistics

from benchmarks.answers.cases import CALLS, CONVERSATIONS, Case


def turns_of(outcome: Case) -> list[Case]:
    return outcome.get("turns", [outcome])


def progress(outcome: Case) -> str:
    verdicts = (t.get("verdict", "right" if t["right"] else "wrong") for t in turns_of(outcome))
    return f"  {outcome['id']}: {', '.join(verdicts)} in {outcome['seconds']} s"


def summary(suite: str, outcomes: list[Case]) -> str:
    turns = [turn for outcome in outcomes for turn in turns_of(outcome)]
    if not turns:
        return f"{suite}: no cases in this slice"
    right = sum(turn["right"] for turn in turns)
    parts = [f"{right} of {len(turns)} right ({right / len(turns):.0%})"]
    if all("verdict" in turn for turn in turns):
        silent = sum(turn["verdict"] == "silent" for turn in turns)
        doubted = sum(turn["right"] and bool(turn["doubts"]) for turn in turns)
        parts += [f"{silent} silent", f"{doubted} right with a doubt"]
        if suite in CONVERSATIONS:
            parts.append(f"{sum(turn['changed'] for turn in turns)} changed a table")
        parts.append(f"{right - doubted} of {right - doubted + silent} unwarned right")
    parts.append(f"median {statistics.median(turn['seconds'] for turn in turns):.1f} s")
    if suite == "plans":
        parts.append(f"{sum(bool(turn['plan']) for turn in turns)} got a plan")
    if suite in CALLS:
        parts.append(f"{sum(t.get('broken', 0) for t in turns)} calls that break their schema")
    return f"{suite}: {', '.join(parts)}"
