"""What a request is matched on. Any change here is a change of the record format."""

import re
from collections.abc import Sequence
from typing import Any

from paladin_nb.adapters.records.record import digest
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import Message

# Of a longer text only the start is kept, for the diff, with a digest of the whole.
_KEPT_CHARACTERS = 20_000
_DIGEST_OF_THE_REST = re.compile(r"\n\[\d++ characters, digest [0-9a-f]{16}\]")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")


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
