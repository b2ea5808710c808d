"""One record, and its JSON."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import fields as fields_of
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import AwareDatetime, Field, PrivateAttr, ValidationError

from paladin_nb.core.llm import Reply, Usage
from paladin_nb.core.messages import Frozen, Message, Recording
from paladin_nb.core.output_types import explain
from paladin_nb.core.tools import Armament, ArmamentResult

FORMAT = 1
_USAGE_FIELDS = [field.name for field in fields_of(Usage)]
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)


class DamagedRecord(ValueError):
    """Says, as the end of a sentence, why a record cannot be used and what to do."""


class RecordedReply(Frozen):
    """The `content` of a reply's record."""

    message: Message
    answered_by: str
    usage: Usage
    notes: tuple[str, ...] = ()

    @classmethod
    def dump(cls, reply: Reply) -> dict[str, Any]:
        return {
            "message": reply.message.model_dump(mode="json", exclude_defaults=True),
            "answered_by": reply.model,
            "usage": {name: getattr(reply.usage, name) for name in _USAGE_FIELDS},
            "notes": [*reply.notes],
        }

    def reply(self, recording: Recording) -> Reply:
        return Reply(self.message, self.usage, self.answered_by, "stop", self.notes, recording)


class Record(Frozen):
    """`match` is what must be the same for `content` to be replayed.

    `model` is the spec that was asked, and `named` whether the notebook chose it. `folder` is the
    working folder, kept only if the content mentions it.
    """

    format: int = FORMAT
    kind: Literal["reply", "result", "tools"]
    recorded_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    model: str = ""
    named: bool = False
    folder: str = ""
    match: dict[str, Any]
    content: Any
    # The file that holds it, from the records folder down.
    _id: str = PrivateAttr(default="")

    @property
    def id(self) -> str:
        return self._id

    @cached_property
    def key(self) -> str:
        return digest(self.match)

    def stored_as(self, id: str) -> "Record":
        self._id = id
        return self

    def encode(self, indent: int | None = 2) -> bytes:
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        fields = {name: value for name, value in fields.items() if value not in ("", False)}
        fields["recorded_at"] = self.recorded_at.isoformat()
        text = json.dumps(fields, indent=indent, ensure_ascii=False)
        # A lone surrogate becomes its own JSON escape.
        return f"{text}\n".encode(errors="backslashreplace")

    @classmethod
    def decode(cls, data: bytes) -> "Record":
        """Raises `DamagedRecord`. The data is only ever parsed, never run."""
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError):
            if b"\n=======" in data:
                raise DamagedRecord("has merge-conflict markers. Keep one side") from None
            raise DamagedRecord("is cut short or is not JSON. Restore or delete it") from None
        version = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise DamagedRecord(f"has the newer format {version}. Upgrade paladin_nb")
        try:
            record = cls.model_validate(fields)
            _CHECKS[record.kind](record.content)
        except ValidationError as error:
            raise DamagedRecord(f"is not a record ({explain(error)}). Delete it") from None
        return record


class RecordedTools(Frozen):
    """The `content` of a tool list's record."""

    tools: list[Armament]


_CHECKS: dict[str, Callable[[Any], object]] = {
    "reply": RecordedReply.model_validate,
    "result": ArmamentResult.model_validate,
    "tools": RecordedTools.model_validate,
}


def digest(value: Any) -> str:
    """Sixteen hexadecimal digits that stand for a JSON value."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:16]
