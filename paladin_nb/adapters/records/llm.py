"""An `LlmPort` wrapper that replays a recorded reply, or records a new one."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from paladin_nb.adapters.records.changes import change_in_topic, change_of_topic
from paladin_nb.adapters.records.record import Record, RecordedReply, digest
from paladin_nb.adapters.records.recorder import Recorder, recording_of
from paladin_nb.adapters.records.shelf import topic_of
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.context import current, notify
from paladin_nb.core.errors import ReplayMiss
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply
from paladin_nb.core.ports import LlmPort


@dataclass
class Place:
    """How far a turn has got: `key` is that of its latest request, which had `length` messages."""

    topic: str
    agent: Any
    key: str = ""
    length: int = 0
    step: int = 0
    is_live: bool = False


class RecordedLlm:
    """Serves one agent for one turn at a time. `named` is whether the notebook chose the model."""

    def __init__(self, llm: LlmPort, recorder: Recorder, *, named: bool) -> None:
        self.model_id = llm.model_id
        self.place: Place | None = None
        self._llm, self._recorder, self._named = llm, recorder, named

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        place, wanted = self._advance(request)
        if record := self._recorder.replay(place.topic, wanted):
            yield _reply(record, replayed=True)
            return
        notes = self._go_live(request, place, wanted)
        async with aclosing(self._llm.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply) and event.finish == "stop":
                    content = RecordedReply.dump(replace(event, notes=(*notes, *event.notes)))
                    # Read back from the record, so that this run and its replays are alike.
                    saved = self._recorder.save(place.topic, wanted, content)
                    event = _reply(saved, replayed=False) if saved else event
                yield event

    def _advance(self, request: LlmRequest) -> tuple[Place, Record]:
        matcher, place = self._recorder.log.matcher, self.place
        if place is None or len(request.turn) == 1:
            match = self._opening(request)
            place = self.place = Place(topic_of(request.agent, match["task"]), request.facts)
        else:
            match = matcher.sequel(place.key, request.turn[place.length :])
            if request.facts != place.agent:
                place.agent, match["agent"] = request.facts, matcher.stable(dict(request.facts))
        model = mask(self.model_id)
        wanted = Record(kind="reply", model=model, named=self._named, match=match, content=None)
        place.key, place.length, place.step = wanted.key, len(request.turn), place.step + 1
        return place, wanted

    def _opening(self, request: LlmRequest) -> dict[str, Any]:
        run = current().run
        match = {
            "task": "",
            **self._recorder.log.matcher.opening(request, run.lane if run else ()),
        }
        occurrence = self._recorder.occurrence(digest([match, self._named and self.model_id]))
        return match if occurrence == 1 else {**match, "occurrence": occurrence}

    def _go_live(self, request: LlmRequest, place: Place, wanted: Record) -> tuple[str, ...]:
        """Raises if that is forbidden. Otherwise says why, and returns notes to keep."""
        recorder, was_live = self._recorder, place.is_live
        if recorder.strict:
            raise ReplayMiss(self._explain_miss(request, place, wanted))
        place.is_live = True
        recorder.announce()
        if was_live or recorder.fresh:
            return ()
        change = change_in_topic(recorder.shelf, place.topic, wanted)
        if change is None:
            return ()
        notify(f"Asking the model from step {place.step}, because {change}")
        return (f"Recorded anew from step {place.step}, because {change.what}.",) * change.of_data

    def _explain_miss(self, request: LlmRequest, place: Place, wanted: Record) -> str:
        shelf = self._recorder.shelf
        change = change_in_topic(shelf, place.topic, wanted)
        if change is None and place.step == 1:
            change = change_of_topic(shelf, place.topic, wanted)
        why = f", because {change}" if change else f" in {self._recorder.folder}."
        return (
            f"Replay is strict, and step {place.step} of {request.agent} has no record{why}"
            f"{chr(10) if change and change.diff else ' '}"
            "To ask the model, run `%paladin replay auto` or set PALADIN_REPLAY=auto."
        )


def _reply(record: Record, *, replayed: bool) -> Reply:
    content = RecordedReply.model_validate(record.content)
    return content.reply(recording_of(record, replayed=replayed))
