"""Why a request has no record: what differs from the nearest one."""

import difflib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from os.path import commonprefix
from typing import Any

from paladin_nb.adapters.records.moved import cannot_move
from paladin_nb.adapters.records.record import Record
from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.messages import ToolCall
from paladin_nb.core.tools import code_of

_MOST_LINES = 24
_LONGEST_LINE = 200
_LONGEST_NAME = 70


@dataclass(frozen=True)
class Change:
    """`what` completes "because ...".

    It `is_lasting` if the evidence changed, which a reader should know, and not the notebook.
    """

    what: str
    old: Any = None
    new: Any = None
    is_lasting: bool = False
    # Set if it only passes on the change of an earlier turn.
    origin: str = ""

    @cached_property
    def diff(self) -> str:
        return _diff(self.old, self.new)

    def cause(self, task: str) -> str:
        """For a later turn of the conversation in which `task` was asked again."""
        return self.origin or f"“{_brief(task)}” was asked again, since {self.what}"

    def __str__(self) -> str:
        return f"{self.what}:\n{self.diff}" if self.diff else f"{self.what}."


@dataclass(frozen=True)
class Request:
    """`wanted` is the record that would answer it, in each version, and `calls` led up to it.

    `earlier` says why an earlier turn of its conversation was asked again, if one was.
    """

    wanted: Sequence[Record]
    recorder: Recorder
    calls: Sequence[ToolCall] = ()
    earlier: str = ""

    def change_from(self, records: Iterable[Record]) -> Change | None:
        """Compares with the records that are at the same point of a run."""
        newest_first = sorted(records, key=lambda record: record.recorded_at, reverse=True)
        differences = sorted(([*self._changes(old)] for old in newest_first), key=len)
        return next((changes[0] for changes in differences if changes), None)

    def change_of_topic(self, topic: str) -> Change | None:
        """Compares with the opening of the run whose agent and task read most like these."""
        store = self.recorder.store
        nearest = difflib.get_close_matches(topic, store.topics(), n=3, cutoff=0.4)
        return next(filter(None, (self.change_from(store.find(t)[0]) for t in nearest)), None)

    def _changes(self, record: Record) -> Iterator[Change]:
        wanted = next((each for each in self.wanted if each.format == record.format), None)
        if wanted is None or record.kind != "reply":
            return
        old, new = record.match, wanted.match
        if any(old.get(part) != new.get(part) for part in ("after", "said")):
            return
        yield from self._result_changes(old.get("results", []), new.get("results", []))
        for part, what in (
            ("task", "the prompt changed"),
            ("agent", "the agent changed"),
            ("variables", "the data described to the model changed"),
        ):
            if old.get(part) != new.get(part):
                yield Change(what, old.get(part), new.get(part), is_lasting=part == "variables")
        if old.get("earlier_turns") != new.get("earlier_turns"):
            yield self._conversation_change(record, wanted)
        if old.get("lane") != new.get("lane"):
            yield Change("it was recorded in another place in a team")
        yield from self._source_changes(record, wanted)
        if old.get("occurrence") != new.get("occurrence"):
            yield Change("it was not recorded this many times in one cell")

    def _source_changes(self, record: Record, wanted: Record) -> Iterator[Change]:
        if wanted.named and record.model != wanted.model:
            yield Change(f"the model changed from {record.model} to {wanted.model}")
        if wanted.address not in ("", record.address):
            before = record.address or "one that the notebook did not name"
            yield Change(f"the model's address changed from {before} to {wanted.address}")
        if cannot_move(record, self.recorder.home):
            yield Change("its code holds the path of another folder, and this one's would not fit")

    def _result_changes(self, old: list[Any], new: list[Any]) -> Iterator[Change]:
        for number, (before, now) in enumerate(zip(old, new, strict=False)):
            if before != now:
                which = f" (call {number + 1} of {len(new)})" if len(new) > 1 else ""
                call = "".join(f", for `{_named(c)}`" for c in self.calls[number : number + 1])
                what = f"the result of {now.get('tool', 'a check')}{which} changed{call}"
                yield Change(what, before.get("result"), now.get("result"), is_lasting=True)

    def _conversation_change(self, record: Record, wanted: Record) -> Change:
        then, now = (r.match.get("earlier_turns", {}).get("count", 0) for r in (record, wanted))
        if then == now:
            why = self.earlier or "an earlier turn is not as it was"
            return Change(f"the conversation changed: {why}", is_lasting=True, origin=self.earlier)
        # The same words in another cell of this kernel are a question of their own.
        return Change(
            f"the conversation changed ({then} earlier turns then, {now} now)",
            is_lasting=record.id not in self.recorder.log.used,
        )


def change_of_tool(records: Iterable[Record], wanted: Record) -> Change | None:
    """Compares with the newest record of this call, or tool list, from another definition."""
    new = wanted.match["definition"]
    same = [r for r in records if {**r.match, "definition": new} == wanted.match]
    record = max(same, key=lambda each: each.recorded_at, default=None)
    if record is None or (old := record.match.get("definition", new)) == new:
        return None
    if old.get("server") != new.get("server"):
        return Change("the server changed", old.get("server"), new.get("server"))
    if old.get("settings") != new.get("settings"):
        return Change("the server's arguments, variables or headers changed")
    is_body = old.get("body") != new.get("body")
    return Change("the function's code changed" if is_body else "what its partial binds changed")


def _named(call: ToolCall) -> str:
    """Code is named by its last line, which gives its result."""
    if (code := code_of(call)) is not None:
        lines = code.strip().split("\n")
        return "… " * (len(lines) > 1) + _brief(lines[-1])
    arguments = call.parsed_or_empty()
    return _brief(f"{call.name}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})")


def _brief(text: str) -> str:
    text = " ".join(mask(text).split())
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def _diff(old: Any, new: Any) -> str:
    before, after = [*_lines(old)], [*_lines(new)]
    lines = difflib.unified_diff(before, after, "recorded", "now", n=1, lineterm="")
    shown = [line for line in islice(lines, _MOST_LINES) if not _is_noise(line)]
    return "\n".join(
        [*(_excerpt(each, shown) for each in shown), *("..." for _ in islice(lines, 1))]
    )


def _excerpt(line: str, lines: list[str]) -> str:
    """A long line's start, or the part at which it differs from its counterpart."""
    other = {"-": "+", "+": "-"}.get(line[0], "\n")
    pairs = ([line[1:], each[1:]] for each in lines if each[0] == other)
    shared = (len(commonprefix(pair)) for pair in pairs)  # noqa: RUF071
    start = max(shared, default=0) - _LONGEST_LINE // 4
    if len(line) <= _LONGEST_LINE or start < _LONGEST_LINE // 2:
        return line[:_LONGEST_LINE]
    return f"{line[:40]}…{line[start : start + _LONGEST_LINE - 40]}"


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
