"""One record, its JSON, and what a request is matched on. Any change here changes the format."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import fields as fields_of
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import AwareDatetime, Field, PrivateAttr, ValidationError

from paladin_nb.adapters.secrets import mask
from paladin_nb.core.llm import LlmRequest, Reply, Usage
from paladin_nb.core.messages import Frozen, Message, Recording
from paladin_nb.core.output_types import explain
from paladin_nb.core.tools import Armament, ArmamentResult

# Of a longer text only the start is kept, for the diff, with a digest of the whole.
_KEPT_CHARACTERS = 20_000
_DIGEST_OF_THE_REST = re.compile(r"\n\[\d++ characters, digest [0-9a-f]{16}\]")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")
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


class Matcher:
    """Takes out of the facts what differs between machines."""

    def __init__(self, *folders: str) -> None:
        self._folders: list[str] = []
        self.ignore_folders(*folders)

    def ignore_folders(self, *folders: str) -> None:
        # A root such as "/" or "C:\" would match far more than itself.
        spellings = {s for f in folders if len(f) > 3 for s in (f, f.replace("\\", "\\\\"))}
        self._folders = sorted({*self._folders, *spellings}, key=len, reverse=True)

    def stable(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._stable_text(value)
        if isinstance(value, dict):
            return {str(name): self.stable(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.stable(item) for item in value]
        return value

    def bounded(self, value: Any) -> Any:
        """Facts that match as these do, with each long text as its start and a digest."""
        if isinstance(value, dict):
            return {name: self.bounded(item) for name, item in value.items()}
        if isinstance(value, list):
            return [*map(self.bounded, value)]
        is_long = isinstance(value, str) and len(value) > _KEPT_CHARACTERS
        return self._stable_text(value) if is_long else value

    def _stable_text(self, text: str) -> str:
        if _DIGEST_OF_THE_REST.fullmatch(text, _KEPT_CHARACTERS):
            return mask(text)
        for folder in self._folders:
            if folder in text:
                text = re.sub(rf"(?<![\w.-]){re.escape(folder)}(?![\w-])", "<folder>", text)
        text = text.replace("\r\n", "\n")
        text = mask(_ADDRESS.sub("", text) if " at 0x" in text else text)
        if len(text) <= _KEPT_CHARACTERS:
            return text
        return f"{text[:_KEPT_CHARACTERS]}\n[{len(text)} characters, digest {digest(text)}]"

    def opening(self, request: LlmRequest, lane: Sequence[str]) -> dict[str, Any]:
        """The match for a turn's first request. Earlier turns count by digest alone."""
        history = [[self.message(each) for each in turn] for turn in request.history]
        match = {
            "agent": self.stable(dict(request.facts)),
            "earlier_turns": {"count": len(history), "digest": digest(history)}
            if history
            else None,
            **self.message(request.turn[0]),
            "lane": [*lane],
        }
        return {name: part for name, part in match.items() if part}

    def sequel(self, after: str, messages: Sequence[Message]) -> dict[str, Any]:
        """The match for a later request: the key before it, that reply, and what followed it."""
        reply, *rest = map(self.message, messages)
        return {"after": after, "said": digest(reply), "results": rest}

    def message(self, message: Message) -> dict[str, Any]:
        facts: dict[str, Any]
        if message.role == "assistant":
            calls = [[call.name, call.parsed_or_empty()] for call in message.calls]
            facts = {"text": message.content, "calls": calls}
        elif message.role == "tool":
            facts = {"tool": message.tool_name, "result": message.raw}
        else:
            variables = {each.name: each.facts for each in message.attachments}
            facts = {"task": message.raw, **({"variables": variables} if variables else {})}
        return {name: self.stable(fact) for name, fact in facts.items()}
