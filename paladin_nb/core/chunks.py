"""Events as the text chunks of `execute_stream`."""

from collections.abc import Iterator

from paladin_nb.core.events import Asked, Event, Replied, RunEnded, Streamed
from paladin_nb.core.llm import Restart, TextDelta
from paladin_nb.core.results import ChunkMetadata, PaladinResult, PaladinStreamChunk


class Chunker:
    """Passes on the outermost run's own text.

    A chunk cannot be taken back, so when a reply starts again, what it repeats is skipped.
    """

    def __init__(self) -> None:
        self._root: int | None = None
        self._loop = 0
        self._tokens = 0
        self._spoke = False
        self._sent: list[str] = []
        self._to_skip = ""
        self._skipped = ""
        self._metadata: ChunkMetadata | None = None

    def chunks(self, event: Event) -> Iterator[PaladinStreamChunk]:
        """The chunks for an event. The final chunk comes from `last`."""
        if isinstance(event, Streamed) and isinstance(event.delta, TextDelta):
            text = self._fresh(event.delta.text) if event.run == self._root else ""
        else:
            text = self._follow(event)
        if text:
            self._spoke = True
            if self._metadata is None:
                self._metadata = ChunkMetadata(tokens=self._tokens, loop_count=self._loop)
            yield PaladinStreamChunk(text=text, metadata=self._metadata)

    def last(self, result: PaladinResult) -> PaladinStreamChunk:
        metadata = ChunkMetadata(tokens=result.token_count, loop_count=result.loop_count)
        return PaladinStreamChunk(is_final=True, metadata=metadata, result=result)

    def _follow(self, event: Event) -> str:
        """Keeps count, and gives any text that no delta has."""
        self._metadata = None
        if self._root is None:
            self._root = event.run
        if isinstance(event, Replied):
            self._tokens += event.reply.usage.tokens
        if event.run != self._root:
            return ""
        match event:
            case Asked():
                self._loop += 1
                self._sent, self._to_skip, self._skipped = [], "", ""
            case Streamed(delta=Restart()):
                self._to_skip, self._skipped = "".join(self._sent), ""
            case Replied(reply=reply) if not self._sent or self._to_skip:
                # The port sent no deltas, or its second try ended sooner than its first.
                return self._begin(reply.message.content)
            case RunEnded(result=result) if not self._spoke:
                return result.output
        return ""

    def _fresh(self, text: str) -> str:
        if not self._sent:
            return self._begin(text)
        if self._to_skip:
            if self._to_skip.startswith(text):
                self._to_skip, self._skipped = self._to_skip[len(text) :], self._skipped + text
                return ""
            if not text.startswith(self._to_skip):
                return self._begin(self._skipped + text)
            text, self._to_skip = text[len(self._to_skip) :], ""
        self._sent.append(text)
        return text

    def _begin(self, text: str) -> str:
        """Starts a reply's text, as a new paragraph if anything was said before."""
        if not text:
            return ""
        self._sent, self._to_skip = [text], ""
        return f"\n\n{text}" if self._spoke else text
