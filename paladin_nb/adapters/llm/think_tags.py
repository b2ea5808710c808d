"""Tells the `<think>…</think>` that opens a streamed reply from the answer that follows it."""

from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Holds back only what may yet turn out to be a tag. Tags later in the answer are its own."""

    def __init__(self) -> None:
        self._place: Literal["start", "thought", "gap", "answer"] = "start"
        self._held = ""

    @property
    def is_open(self) -> bool:
        return self._place == "thought"

    def split(self, piece: str) -> tuple[str, str]:
        """The reasoning and the answer that one more piece makes known."""
        text, thought, self._held = self._held + piece, "", ""
        if self._place == "start":
            if (start := text.lstrip()).startswith(_OPEN):
                text, self._place = start.removeprefix(_OPEN), "thought"
            elif _OPEN.startswith(start):
                text, self._held = "", text
            else:
                self._place = "answer"
        if self._place == "thought":
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                self._place = "gap"
            elif _CLOSE.startswith(tail := thought[max(thought.rfind("<"), 0) :]):
                thought, self._held = thought.removesuffix(tail), tail
        if self._place == "gap" and (text := text.lstrip()):
            self._place = "answer"
        return thought, text

    def rest(self) -> tuple[str, str]:
        """As `split`, for what was held back when the reply ended."""
        return (self._held, "") if self.is_open else ("", self._held)
