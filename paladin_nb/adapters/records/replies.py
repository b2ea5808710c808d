"""Replays the record that matches a request to a model, or asks the model and records that."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any

from paladin_nb.adapters.records import version_1
from paladin_nb.adapters.records.diff import Change, Request
from paladin_nb.adapters.records.folder import topic_of
from paladin_nb.adapters.records.matching import Match, Matcher, before_writing
from paladin_nb.adapters.records.record import (
    FORMAT,
    Kind,
    Record,
    RecordedFailure,
    RecordedReply,
    digest,
)
from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.context import before_live, current, notify
from paladin_nb.core.errors import ContextOverflow, LlmError, ModelUnavailable, ReplayMiss
from paladin_nb.core.facts import INSTRUCTIONS
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, Restart, TextDelta
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import LlmPort, LlmWrapper

_ERRORS = {each.__name__: each for each in (ModelUnavailable, ContextOverflow, LlmError)}


@dataclass
class Place:
    """How far a turn has got. Its latest request had `length` messages, and `reply` answered it.

    `forms` are the records, with no content, that would answer that request. Those after the
    first lack files that the run may have written itself, or a server's instructions, and have
    their `tasks` in that form.
    `first_version` is the same for a record of version 1, for as long as one may follow.
    """

    # By version.
    topics: dict[int, str]
    agent: Any
    forms: list[Record]
    tasks: list[Message] = field(default_factory=list)
    first_version: Record | None = None
    reply: Record | None = None
    seen: str = ""
    length: int = 1
    step: int = 1
    is_live: bool = False

    @property
    def topic(self) -> str:
        return self.topics[FORMAT]

    @property
    def wanted(self) -> list[Record]:
        """The request, in each version."""
        return [*filter(None, [self.forms[0], self.first_version])]


class RecordedLlm(LlmWrapper):
    """Serves one agent for one turn at a time.

    `named` is whether the notebook chose the model, and `address` its server if it chose that.
    """

    def __init__(self, llm: LlmPort, recorder: Recorder, *, named: bool, address: str) -> None:
        super().__init__(llm)
        self.place: Place | None = None
        self._recorder, self._log = recorder, recorder.log
        self._model: dict[str, Any] = {"model": mask(self.model_id), "named": named}
        self._address = mask(address).rstrip("/")

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        is_opening = self.place is None or len(request.turn) == 1
        place = self.place = self._open(request) if is_opening else self._advance(request)
        record, others = (None, []) if place.is_live else self._find(request, place)
        if record and record.kind == "reply":
            place.reply = record
            yield _reply(record, self._recorder.use(record), replayed=True)
            return
        self._log.cell.note_asked(place.wanted)
        if record and (self._recorder.strict or _is_tried_again(record)):
            events = self._fail_again(record)
        else:
            change = None if place.is_live else self._go_live(request, place, others)
            await before_live()
            events = self._ask(request, place, change, record)
        async with aclosing(events):
            async for event in events:
                yield event

    def _open(self, request: LlmRequest) -> Place:
        matcher, run, task = self._log.matcher, current().run, request.turn[0]
        lane, tasks = run.lane if run else (), [task, *before_writing(task)]
        history = request.history
        if known := self._log.tasks:
            history = tuple((known.get(_key(turn[0]), turn[0]), *turn[1:]) for turn in history)
            known.pop(_key(task), None)
        # A record that holds no server's instructions may be from before they were read.
        bare = replace(request, facts={n: f for n, f in request.facts.items() if n != INSTRUCTIONS})
        requests = [request, bare] if INSTRUCTIONS in request.facts else [request]
        shown = [
            matcher.opening(replace(each, history=history, turn=(t,)), lane)
            for each in requests
            for t in tasks
        ]
        # Frames that are described alike are told apart, so each finds the run that was about it.
        marks = "".join(each.fingerprint for each in task.attachments)
        forms = [
            self._wanted(
                self._numbered({**each, "data": marks} if marks else each),
                seen=(seen := digest(each)),
                number=self._count(["seen", seen]) - 1,
            )
            for each in shown
        ]
        first = self._numbered(version_1.opening(matcher, bare, lane), version=1)
        topics = topics_of(matcher, request.agent, task)
        tasks *= len(requests)
        return Place(topics, request.facts, forms, tasks, self._first(first), seen=forms[0].seen)

    def _advance(self, request: LlmRequest) -> Place:
        place, matcher = self.place, self._log.matcher
        assert place is not None
        new = request.turn[place.length :]
        said, *results = map(matcher.message, new)
        match: Match = {"results": results}
        is_first = place.reply is not None and place.reply.format == 1
        first = version_1.sequel(matcher, place.reply, new) if place.reply and is_first else {}
        if request.facts != place.agent:
            match["agent"] = matcher.stable(dict(request.facts))
            first = first and {**first, "agent": version_1.stable(matcher, dict(request.facts))}
        seen = digest([place.seen, said, match])
        return replace(
            place,
            agent=request.facts,
            forms=[self._wanted({"after": place.reply and place.reply.digest, **match}, seen=seen)],
            tasks=[],
            first_version=self._first(first) if first else None,
            seen=seen,
            length=len(request.turn),
            step=place.step + 1,
        )

    def _wanted(self, match: Match, **more: Any) -> Record:
        return Record(kind="reply", match=match, address=self._address, **self._model, **more)

    def _first(self, match: Match) -> Record:
        return Record(format=1, kind="reply", match=match, **self._model)

    def _numbered(self, match: Match, version: int = FORMAT) -> Match:
        """Equal requests in one cell are told apart by their number."""
        occurrence = self._count([version, match], self._address if version > 1 else "")
        return match if occurrence == 1 else {**match, "occurrence": occurrence}

    def _count(self, what: Any, address: str = "") -> int:
        return self._log.cell.count(digest([what, self._model["named"] and self.model_id, address]))

    def _find(self, request: LlmRequest, place: Place) -> tuple[Record | None, list[Record]]:
        """This request's own reply, else its failure, else a reply to one that is alike.

        Where it looked for the last, it also gives the topic's other records.
        """
        recorder, failure = self._recorder, None
        for wanted in (*place.forms, *place.wanted[1:]):
            found = recorder.find(place.topics[wanted.format], wanted)
            if "reply" in found:
                self._adopt(request, place, wanted)
                return found["reply"], []
            failure = failure or found.get("failure")
        others = recorder.others(place.topic)
        for wanted in () if failure else place.forms:
            if record := recorder.alike(others, wanted):
                self._adopt(request, place, wanted)
                return record, others
        return failure, others

    def _adopt(self, request: LlmRequest, place: Place, wanted: Record) -> None:
        """Later requests, and later turns, match on the form of the task that was recorded."""
        for form, task in [*zip(place.forms, place.tasks, strict=False)][1:]:
            if form is wanted:
                place.seen, self._log.tasks[_key(request.turn[0])] = form.seen, task

    def _go_live(self, request: LlmRequest, place: Place, others: list[Record]) -> Change | None:
        """Raises if that is forbidden. Otherwise says why, and returns that."""
        recorder = self._recorder
        if recorder.strict:
            raise ReplayMiss(self._explain_miss(request, place))
        place.is_live = True
        if not others:
            return None
        asked = next((each for each in reversed(request.turn) if each.role == "assistant"), None)
        reasons = (self._log.reasons.get(_key(turn[0])) for turn in request.history)
        earlier = next(filter(None, reasons), "")
        compared = Request(place.wanted, recorder, asked.calls if asked else (), earlier)
        if change := compared.change_from(others):
            notify(f"Asking the model from step {place.step}, because {change}")
        return change

    def _explain_miss(self, request: LlmRequest, place: Place) -> str:
        """Notebooks print this, and nbval compares it, so its words stay as they are."""
        recorder, compared = self._recorder, Request(place.wanted, self._recorder)
        change = compared.change_from(recorder.store.find(place.topic)[0])
        if change is None and place.step == 1:
            change = compared.change_of_topic(place.topic)
        why = f", because {change}" if change else f" in {recorder.folder}."
        gap = "\n" if change and change.diff else " "
        return (
            f"Replay is strict, and step {place.step} of {request.agent} has no record{why}{gap}"
            "To ask the model, run `%paladin replay auto` or set PALADIN_REPLAY=auto."
        )

    async def _ask(
        self, request: LlmRequest, place: Place, change: Change | None, failed: Record | None
    ) -> AsyncGenerator[LlmEvent, None]:
        """`failed` is the record of how this request failed before."""
        self._recorder.announce()
        text: list[str] = []
        place.reply, here = None, current()
        try:
            async with aclosing(self._llm.stream(request)) as events:
                async for event in events:
                    if isinstance(event, TextDelta):
                        text.append(event.text)
                    elif isinstance(event, Restart):
                        text.clear()
                    elif isinstance(event, Reply):
                        event = self._keep(request, place, event, change)
                    yield event
            return
        except (LlmError, asyncio.CancelledError) as error:
            # A reader with no key sees the member fail as it did for the author.
            is_member = here.run is not None and here.run.parent is not None
            if not (failed and is_member and cannot_ask(error)):
                self._keep_failure(place, change, _failure(error, "".join(text)), failed)
                raise
        async for event in self._fail_again(failed):
            yield event

    def _keep(self, request: LlmRequest, place: Place, reply: Reply, why: Change | None) -> Reply:
        if reply.finish != "stop":
            failure = {"error": "TokenLimit", "text": reply.message.content, "usage": reply.usage}
            self._keep_failure(place, why, failure, None)
            return reply
        if why and why.is_lasting:
            note = f"Recorded anew from step {place.step}, because {why}"
            reply = replace(reply, notes=(note, *reply.notes))
            self._log.reasons[_key(request.turn[0])] = why.cause(request.turn[0].own_text)
        self._log.cell.note_answered(place.wanted)
        place.reply = saved = self._save(place, "reply", RecordedReply.dump(reply))
        # Read back from the record, so that this run and its replays are alike.
        return _reply(saved, saved.content, replayed=False) if saved else reply

    def _keep_failure(
        self, place: Place, why: Change | None, failure: dict[str, Any], before: Record | None
    ) -> None:
        notes = (f"No record answers step {place.step}, because {why}",) if why else ()
        for note in notes:
            notify(note, warning=True)
        if not failure:
            return
        content = RecordedFailure(**failure, notes=notes).model_dump(mode="json")
        if before and before.content == content:
            self._recorder.use(before)
        else:
            self._save(place, "failure", content)

    def _save(self, place: Place, kind: Kind, content: Any) -> Record | None:
        """After a reply that was not recorded, no replay would ever come to this one."""
        wanted = place.forms[0]
        is_reachable = place.step == 1 or wanted.match["after"]
        return self._recorder.save(place.topic, wanted, kind, content) if is_reachable else None

    async def _fail_again(self, record: Record) -> AsyncGenerator[LlmEvent, None]:
        failure, clock = RecordedFailure.model_validate(self._recorder.use(record)), current().clock
        for note in failure.notes:
            notify(note, warning=True)
        if failure.text:
            yield TextDelta(failure.text)
        if failure.error == "TokenLimit":
            message = Message(role="assistant", content=failure.text)
            recording = record.recording(replayed=True)
            yield Reply(message, failure.usage, record.model, "length", recording=recording)
            return
        if failure.error == "Timeout" and clock:
            await clock.run_out()
        raise _ERRORS[failure.error](
            failure.message, is_retryable=failure.is_retryable, status=failure.status
        )


class UnrecordedLlm(LlmWrapper):
    """For a model that is never recorded, in a run in which others may be."""

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        await before_live()
        async with aclosing(self._llm.stream(request)) as events:
            async for event in events:
                yield event


def topics_of(matcher: Matcher, agent: str, task: Message) -> dict[int, str]:
    """By version. They differ for a task with noise in it, or with facts under `MORE`."""
    first = version_1.stable(matcher, version_1.task_facts(task.raw))
    tasks = {FORMAT: matcher.stable(task.raw), 1: first}
    return {version: topic_of(agent, each or "") for version, each in tasks.items()}


def cannot_ask(error: BaseException) -> bool:
    """True for strict replay, no key or no server. A server's refusal is for the user to see."""
    return isinstance(error, ReplayMiss) or (
        isinstance(error, ModelUnavailable) and error.status is None
    )


def _is_tried_again(failure: Record) -> bool:
    """Whether a team will make another try, which has records of its own or else goes live."""
    run = current().run
    is_passing = failure.content["error"] not in ("ModelUnavailable", "ContextOverflow")
    return is_passing and run is not None and any(each.has_next_try for each in run.lineage())


def _failure(error: BaseException, text: str) -> dict[str, Any]:
    """Nothing for an interrupt, or for the end of a run around this one."""
    if not isinstance(error, LlmError):
        clock = current().clock
        return {"error": "Timeout", "text": text} if clock and clock.expired else {}
    name = next(name for name, kind in _ERRORS.items() if isinstance(error, kind))
    details = {"status": error.status, "is_retryable": error.is_retryable}
    return {"error": name, "message": str(error), "text": text, **details}


def _key(task: Message) -> str:
    return digest([task.raw, [each.facts for each in task.attachments]])


def _reply(record: Record, content: Any, *, replayed: bool) -> Reply:
    said = RecordedReply.model_validate(content)
    recording = record.recording(replayed=replayed)
    return Reply(
        said.message, said.usage, said.answered_by, "stop", said.notes, recording, said.doubts
    )
