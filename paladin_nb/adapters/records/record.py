"""A record and its JSON. Any change here changes the format."""

import hashlib
import json
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import AwareDatetime, Field, PrivateAttr, ValidationError

from paladin_nb.core.llm import NO_USAGE, Reply, Usage
from paladin_nb.core.messages import Frozen, Message, Recording, is_empty
from paladin_nb.core.output_types import explain
from paladin_nb.core.tools import Armament, ArmamentResult

Kind = Literal["reply", "failure", "result", "fault", "refusal", "tools", "fresh"]

FORMAT = 2
_MAX_MEGABYTES = 100
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)


class Record(Frozen):
    """`match` is what must be the same for `content` to be replayed.

    `model` is the spec that was asked, and `named` whether the notebook chose it. `address` is its
    server, if the notebook chose that. `folder` and `home` are the working folder and the
    notebook's, kept only if the content mentions them. `seen` stands for all that the model had
    been shown, and `number` counts the requests before it in the cell that showed the same.

    A first reply matches on `agent`, `task` and, where they apply, `variables`, `earlier_turns`,
    `lane`, `data` and `occurrence`. A later one matches on `after` and `results`, and on `agent` if
    that has changed. A refusal matches as a tool's result does, but without `definition`. A tool
    list matches on `server`, `step` and `definition`.
    """

    format: int = FORMAT
    kind: Kind
    recorded_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    model: str = ""
    named: bool = False
    address: str = ""
    folder: str = ""
    home: str = ""
    seen: str = ""
    number: int = 0
    match: dict[str, Any]
    content: Any = None
    # The file that holds it, from the records folder down.
    _id: str = PrivateAttr(default="")

    @property
    def id(self) -> str:
        return self._id

    @cached_property
    def key(self) -> str:
        return digest(self.match)

    @cached_property
    def digest(self) -> str:
        """Stands for the whole record. The records that follow it in a run name it by this."""
        return digest(self.encode().decode() if self.format == 1 else self._fields())

    @property
    def name(self) -> str:
        return f"{self.key}.{self.digest[:8]}.json"

    def but(self, **changes: Any) -> "Record":
        """A record with other fields, made now."""
        return Record(**{**self._fields(), "recorded_at": datetime.now(UTC), **changes})

    def stored_as(self, id: str) -> "Record":
        self._id = id
        return self

    def recording(self, *, replayed: bool) -> Recording:
        return Recording(self.id, self.recorded_at, replayed)

    def encode(self, indent: int | None = 2) -> bytes:
        fields = self._fields() | ({} if self.format == 1 else {"digest": self.digest})
        text = json.dumps(fields, indent=indent, ensure_ascii=False)
        # A lone surrogate becomes its own JSON escape.
        return f"{text}\n".encode(errors="backslashreplace")

    def _fields(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in _FIELDS}
        fields["recorded_at"] = self.recorded_at.isoformat()
        return {name: value for name, value in fields.items() if value not in ("", False)}

    @classmethod
    def decode(cls, data: bytes) -> "Record":
        """Raises `DamagedRecord`. The data is only ever parsed, never run."""
        check_size(len(data))
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError):
            if b"\n=======" in data:
                raise DamagedRecord("has merge-conflict markers", "Keep one side") from None
            raise DamagedRecord("is cut short or is not JSON", "Restore or delete it") from None
        version = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise DamagedRecord(f"has the newer format {version}", "Upgrade paladin_nb")
        stated = fields.pop("digest", None) if version == FORMAT else None
        try:
            record = cls.model_validate(fields)
            _CONTENTS[record.kind].model_validate(record.content)
        except ValidationError as error:
            raise DamagedRecord(f"is not a record ({explain(error)})", "Delete it") from None
        if version != 1 and stated != record.digest:
            raise DamagedRecord.edited()
        return record


_FIELDS = tuple(Record.model_fields)


class DamagedRecord(ValueError):
    """Says, as the end of a sentence, why a record cannot be used and what to do."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause

    @classmethod
    def edited(cls) -> "DamagedRecord":
        return cls("is damaged: it was changed after it was written", "Restore or delete it")


class RecordedReply(Frozen):
    """The `content` of a reply's record."""

    message: Message
    answered_by: str
    usage: Usage
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    @classmethod
    def dump(cls, reply: Reply) -> dict[str, Any]:
        return {
            "message": reply.message.model_dump(mode="json", exclude_defaults=True),
            "answered_by": reply.model,
            "usage": asdict(reply.usage),
            "notes": [*reply.notes],
            **({"doubts": [*reply.doubts]} if reply.doubts else {}),
        }


class RecordedFailure(Frozen):
    """The `content` of the record of a request that got no whole reply. `text` had arrived."""

    error: Literal["LlmError", "ModelUnavailable", "ContextOverflow", "Timeout", "TokenLimit"]
    message: str = ""
    status: int | None = None
    is_retryable: bool = False
    text: str = ""
    usage: Usage = NO_USAGE
    notes: tuple[str, ...] = ()


class RecordedTools(Frozen):
    """The `content` of a tool list's record."""

    tools: list[Armament]
    instructions: str = Field(default="", exclude_if=is_empty)

    @classmethod
    def of(cls, tools: list[Armament]) -> "RecordedTools":
        return cls(tools=tools, instructions=tools[0].instructions if tools else "")

    @property
    def armaments(self) -> list[Armament]:
        return [each.model_copy(update={"instructions": self.instructions}) for each in self.tools]


class FreshMap(Frozen):
    """The `content` of the record that a map with `fresh` has begun, or has ended."""

    began: AwareDatetime
    limit: int | None
    has_ended: bool


_CONTENTS: dict[Kind, type[Frozen]] = {
    "reply": RecordedReply,
    "failure": RecordedFailure,
    "result": ArmamentResult,
    "fault": ArmamentResult,
    "refusal": ArmamentResult,
    "tools": RecordedTools,
    "fresh": FreshMap,
}


def check_size(size: int) -> None:
    if size > _MAX_MEGABYTES * 2**20:
        raise DamagedRecord(f"is over {_MAX_MEGABYTES} MB", "Delete it")


def digest(value: Any) -> str:
    """Sixteen hexadecimal digits that stand for a JSON value."""
    return bytes_digest(_CANONICAL.encode(value).encode())


def bytes_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
