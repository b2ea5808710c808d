"""Why a request has no record: what differs from the nearest one."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from paladin_nb.adapters.records.folder import RecordStore
from paladin_nb.adapters.records.record import Record
from paladin_nb.core.messages import MORE, first_facts

_MOST_LINES = 24
_LONGEST_LINE = 200


@dataclass(frozen=True)
class Change:
    """`what` completes "because ...". `of_data` means that the data changed, not the notebook."""

    what: str
    diff: str = ""
    of_data: bool = False

    def __str__(self) -> str:
        return f"{self.what}:\n{self.diff}" if self.diff else f"{self.what}."


def change_in_topic(store: RecordStore, topic: str, wanted: Record) -> Change | None:
    """Compares with the records of the same agent and task, at the same point of the run."""
    position = ("after", "said")
    peers = [
        record
        for record in store.find(topic)[0]
        if record.kind == "reply"
        and all(record.match.get(p) == wanted.match.get(p) for p in position)
    ]
    newest_first = sorted(peers, key=lambda record: record.recorded_at, reverse=True)
    differences = sorted((_changes(old, wanted) for old in newest_first), key=len)
    return next((changes[0] for changes in differences if changes), None)


def change_of_topic(store: RecordStore, topic: str, wanted: Record) -> Change | None:
    """Compares with the opening of the run whose agent and task read most like these."""
    for nearest in difflib.get_close_matches(topic, store.topics(), n=3, cutoff=0.4):
        for old in store.find(nearest)[0]:
            if old.kind == "reply" and "task" in old.match and (found := _changes(old, wanted)):
                return found[0]
    return None


def _changes(record: Record, wanted: Record) -> list[Change]:
    old, new = record.match, wanted.match
    if "variables" in new and not any(MORE in each for each in old.get("variables", {}).values()):
        # Facts that the record never had are not what changed.
        first = {name: first_facts(facts) for name, facts in new["variables"].items()}
        new = {**new, "variables": {name: facts for name, facts in first.items() if facts} or None}
    changes = [*_result_changes(old.get("results", []), new.get("results", []))]
    for part, what in (
        ("task", "the prompt changed"),
        ("agent", "the agent changed"),
        ("variables", "the data described to the model changed"),
    ):
        if old.get(part) != new.get(part):
            changes.append(Change(what, _diff(old.get(part), new.get(part)), part == "variables"))
    if old.get("earlier_turns") != new.get("earlier_turns"):
        then, now = (match.get("earlier_turns", {}).get("count", 0) for match in (old, new))
        changes.append(Change(f"the conversation changed ({then} earlier turns then, {now} now)"))
    if old.get("lane") != new.get("lane"):
        changes.append(Change("it was recorded in another place in a team"))
    if old.get("occurrence") != new.get("occurrence"):
        changes.append(Change("it was not recorded this many times in one cell"))
    if wanted.named and record.model != wanted.model:
        changes.append(Change(f"the model changed from {record.model} to {wanted.model}"))
    return changes


def _result_changes(old: list[Any], new: list[Any]) -> Iterator[Change]:
    for number, (before, now) in enumerate(zip(old, new, strict=False), 1):
        if before != now:
            which = f" (call {number} of {len(new)})" if len(new) > 1 else ""
            what = f"the result of {now.get('tool', 'a check')}{which} changed"
            yield Change(what, _diff(before.get("result"), now.get("result")), of_data=True)


def _diff(old: Any, new: Any) -> str:
    lines = difflib.unified_diff(
        [*_lines(old)], [*_lines(new)], "recorded", "now", n=1, lineterm=""
    )
    shown = [line[:_LONGEST_LINE] for line in islice(lines, _MOST_LINES) if not _is_noise(line)]
    return "\n".join([*shown, *("..." for _ in islice(lines, 1))])


def _is_noise(line: str) -> bool:
    """A hunk's numbers, or an empty line that did not change."""
    return line.startswith("@@") or (line.startswith(" ") and line.endswith(": "))


def _lines(value: Any, label: str = "") -> Iterator[str]:
    """A fact as lines that each say where they are from."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _lines(item, f"{label}{name}: ")
    elif isinstance(value, str):
        yield from (label + line for line in value.split("\n"))
    elif isinstance(value, list) and any(isinstance(item, list | dict) for item in value):
        for item in value:
            yield from _lines(item, label)
    elif value is not None:
        yield label + json.dumps(value, ensure_ascii=False)
