"""Reads and writes the records of one run, in its replay mode."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paladin_nb.adapters.records.matching import Matcher
from paladin_nb.adapters.records.record import Record
from paladin_nb.adapters.records.shelf import Shelf
from paladin_nb.adapters.secrets import mask, mask_known, masked
from paladin_nb.core.context import notify
from paladin_nb.core.errors import ReplayMiss
from paladin_nb.core.messages import Recording


@dataclass
class RecordLog:
    """What a kernel remembers of records from run to run."""

    matcher: Matcher = field(default_factory=Matcher)
    used: set[str] = field(default_factory=set)
    announced: set[Path] = field(default_factory=set)
    # How often each request has been made in this cell.
    occurrences: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Recorder:
    """`strict` forbids a live call, and wins over `fresh`."""

    shelf: Shelf
    folder: Path
    log: RecordLog
    strict: bool = False
    fresh: bool = False

    def occurrence(self, key: str) -> int:
        """How often this request has now been made, which tells equal requests apart."""
        self.log.occurrences[key] += 1
        return self.log.occurrences[key]

    def replay(self, topic: str, wanted: Record) -> Record | None:
        """The newest record that answers `wanted`. Unusable ones are named, and left in place."""
        if self.fresh and not self.strict:
            return None
        records, faults = self.shelf.find(topic, wanted.key)
        fitting = [r for r in records if r.kind == wanted.kind and _same_model(r, wanted)]
        if faults and self.strict and not fitting:
            raise ReplayMiss(faults[0])
        for fault in faults:
            notify(fault, warning=True)
        best = max(fitting, key=lambda r: (r.named == wanted.named, r.recorded_at), default=None)
        if best:
            self.log.used.add(best.id)
            self.log.matcher.ignore_folders(best.folder)
        return best

    def announce(self) -> None:
        """Says once where records go. Called before a live call, while there is time to read it."""
        if self.folder not in self.log.announced:
            self.log.announced.add(self.folder)
            here = Path.cwd()
            shown = self.folder.relative_to(here) if here in self.folder.parents else self.folder
            notify(
                f"Recording in {shown}. Records hold prompts, model replies and tool output, "
                "so look before you share them. `%paladin replay off` stops this."
            )

    def save(self, topic: str, wanted: Record, content: Any) -> Record | None:
        """Stores `content` as the answer to `wanted`, or warns and returns None if it cannot."""
        safe = masked(content, mask_known if wanted.kind == "reply" else mask)
        if wanted.kind == "reply" and _calls(safe) != _calls(content):
            notify(
                "A reply was not recorded, because its call holds a secret, and would not be the "
                "same call without it. The model will be asked again next time.",
                warning=True,
            )
            return None
        content, here = safe, os.getcwd()  # noqa: PTH109 (no path is needed)
        record = Record(
            kind=wanted.kind,
            model=wanted.model,
            named=wanted.named,
            folder=here if repr(here)[1:-1] in repr(content) else "",
            match=wanted.match,
            content=content,
        )
        try:
            saved = self.shelf.save(topic, record, self._superseded(topic, wanted))
        except OSError as error:
            notify(
                f"This was not recorded: {self.folder.name} cannot be written ({error.strerror}). "
                "Choose another folder with `%paladin records DIR`.",
                warning=True,
            )
            return None
        self.log.used.add(saved.id)
        return saved

    def _superseded(self, topic: str, wanted: Record) -> list[Record]:
        records = self.shelf.find(topic, wanted.key)[0] if self.fresh else []
        return [r for r in records if r.named == wanted.named and _same_model(r, wanted)]


def _calls(reply: dict[str, Any]) -> object:
    return reply["message"].get("calls")


def _same_model(record: Record, wanted: Record) -> bool:
    return not wanted.named or record.model == wanted.model


def recording_of(record: Record, *, replayed: bool) -> Recording:
    return Recording(record.id, record.recorded_at, replayed)
