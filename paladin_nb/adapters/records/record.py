"""A record, its JSON, and the facts that it is matched on. Any change here changes the format."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cached_property
from itertools import combinations, islice
from typing import Any, Literal

from pydantic import AwareDatetime, Field, PrivateAttr, ValidationError

from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.variables import replace_folder
from paladin_nb.core.llm import LlmRequest, Reply, Usage
from paladin_nb.core.messages import (
    ON_DISK,
    Attachment,
    Frozen,
    Message,
    Recording,
    first_facts,
    has_more,
)
from paladin_nb.core.output_types import explain
from paladin_nb.core.tools import Armament, ArmamentResult

_FORMAT = 1
_MOST_WRITTEN, _MOST_FORMS = 4, 30
# Of a longer text only the start is kept, for the diff, with a digest of the whole.
_KEPT_CHARACTERS = 20_000
_DIGEST_OF_THE_REST = re.compile(r"\n\[\d++ characters, digest [0-9a-f]{16}\]")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")
# What IPython's `%time` prints.
_TIMING = re.compile(r"^(CPU times: |Wall time: |Compiler : |Parser   : )[^\n]*+", re.M)
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)


class Record(Frozen):
    """`match` is what must be the same for `content` to be replayed.

    `model` is the spec that was asked, and `named` whether the notebook chose it. `folder` is the
    working folder, kept only if the content mentions it.
    """

    format: int = _FORMAT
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

    def recording(self, *, replayed: bool) -> Recording:
        return Recording(self.id, self.recorded_at, replayed)

    def encode(self, indent: int | None = 2) -> bytes:
        fields = {name: getattr(self, name) for name in Record.model_fields}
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
        if isinstance(version, int) and version > _FORMAT:
            raise DamagedRecord(f"has the newer format {version}. Upgrade paladin_nb")
        try:
            record = cls.model_validate(fields)
            _CONTENTS[record.kind].model_validate(record.content)
        except ValidationError as error:
            raise DamagedRecord(f"is not a record ({explain(error)}). Delete it") from None
        return record


class DamagedRecord(ValueError):
    """Says, as the end of a sentence, why a record cannot be used and what to do."""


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


class RecordedTools(Frozen):
    """The `content` of a tool list's record."""

    tools: list[Armament]


_CONTENTS: dict[str, type[Frozen]] = {
    "reply": RecordedReply,
    "result": ArmamentResult,
    "tools": RecordedTools,
}


class Matcher:
    """Makes a record's `match`: the facts of a request, without what differs between machines."""

    def __init__(self) -> None:
        self._folders: list[str] = []

    def opening(self, request: LlmRequest, lane: Sequence[str]) -> dict[str, Any]:
        """The match for a turn's first request. Earlier turns count by digest alone."""
        history = [[self._message(each) for each in turn] for turn in request.history]
        match = {
            "agent": self.stable(dict(request.facts)),
            "earlier_turns": history and {"count": len(history), "digest": digest(history)},
            **self._message(request.turn[0]),
            "lane": [*lane],
        }
        return {"task": ""} | {name: part for name, part in match.items() if part}

    def sequel(self, after: str, messages: Sequence[Message]) -> dict[str, Any]:
        """The match for a later request: the key before it, that reply, and what followed it."""
        reply, *rest = map(self._message, messages)
        return {"after": after, "said": digest(reply), "results": rest}

    def stable(self, value: Any) -> Any:
        """Facts without folders, memory addresses and secrets, and with long texts cut."""
        return _change_texts(value, self._stable_text)

    def bounded(self, value: Any) -> Any:
        """Facts that match as these do, in which only the long texts are made stable."""
        return _change_texts(
            value, lambda text: self._stable_text(text) if len(text) > _KEPT_CHARACTERS else text
        )

    def ignore_folders(self, *folders: str) -> None:
        # A root such as "/" or "C:\" would match far more than itself.
        spellings = {s for f in folders if len(f) > 3 for s in (f, f.replace("\\", "\\\\"))}
        self._folders = sorted({*self._folders, *spellings}, key=len, reverse=True)

    def _message(self, message: Message) -> Any:
        if message.role == "assistant":
            calls = [[call.name, call.parsed_or_empty()] for call in message.calls]
            return self.stable({"text": message.content, "calls": calls})
        if message.role == "tool":
            return self.stable({"tool": message.tool_name, "result": message.raw})
        variables = {each.name: each.facts for each in message.attachments}
        return self.stable({"task": message.raw, **({"variables": variables} if variables else {})})

    def _stable_text(self, text: str) -> str:
        if _DIGEST_OF_THE_REST.fullmatch(text, _KEPT_CHARACTERS):
            return mask(text)
        for folder in self._folders:
            if folder in text:
                text = replace_folder(text, folder, "<folder>")
        text = text.replace("\r\n", "\n")
        text = _TIMING.sub("<time>", text) if "CPU times: " in text else text
        text = mask(_ADDRESS.sub("", text) if " at 0x" in text else text)
        if len(text) <= _KEPT_CHARACTERS:
            return text
        return f"{text[:_KEPT_CHARACTERS]}\n[{len(text)} characters, digest {digest(text)}]"


def without_more(message: Message) -> Message:
    """The message, or if it has facts under `MORE`, a copy with only the others."""
    if not any(map(has_more, [message.facts, *(each.facts for each in message.attachments)])):
        return message
    kept = _told(message.attachments, lambda _: True)
    return message.model_copy(update={"facts": first_facts(message.facts), "attachments": kept})


def before_writing(task: Message) -> list[Message]:
    """The task as it was if some of the files that it names did not exist, fewest first."""
    files = [each.name for each in task.attachments if ON_DISK in each.all_facts]
    groups = (group for size in range(_MOST_WRITTEN) for group in combinations(files, size + 1))
    return [
        task.model_copy(update={"attachments": _told(task.attachments, group.__contains__)})
        for group in islice(groups, _MOST_FORMS)
    ]


def _told(attachments: Sequence[Attachment], less: Callable[[str], bool]) -> tuple[Attachment, ...]:
    reduced = (each.without_more() if less(each.name) else each for each in attachments)
    return tuple(each for each in reduced if each.facts)


def _change_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {str(name): _change_texts(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_change_texts(item, change) for item in value]
    return value


def digest(value: Any) -> str:
    """Sixteen hexadecimal digits that stand for a JSON value."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:16]
