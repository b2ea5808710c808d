"""Replays the record that matches a request or a tool call, or makes the call and records it."""

from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any
from uuid import UUID

from paladin_nb.adapters.arsenal.toolbox import Replay, Tool, ToolSource
from paladin_nb.adapters.records.diff import change_in_topic, change_of_topic
from paladin_nb.adapters.records.folder import RecordStore, topic_of
from paladin_nb.adapters.records.record import (
    Matcher,
    Record,
    RecordedReply,
    RecordedTools,
    before_writing,
    digest,
    without_more,
)
from paladin_nb.adapters.secrets import mask, mask_known, masked
from paladin_nb.core.context import Run, current, notify
from paladin_nb.core.errors import ReplayMiss, ToolNotFound
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import LlmPort, LlmWrapper
from paladin_nb.core.tools import Armament, ArmamentCall, ArmamentResult

_Make = Callable[[Tool], Awaitable[ArmamentResult]]


@dataclass
class RecordLog:
    """What a kernel remembers of records from run to run."""

    matcher: Matcher = field(default_factory=Matcher)
    used: set[str] = field(default_factory=set)
    announced: set[Path] = field(default_factory=set)
    # How often each request has been made in this cell.
    occurrences: Counter[str] = field(default_factory=Counter)
    # By `_key`, the form in which a task that names files was recorded. Later turns match on that.
    tasks: dict[str, Message] = field(default_factory=dict)


@dataclass(frozen=True)
class Recorder:
    """Finds and saves records. `strict` forbids a live call, and wins over `fresh`."""

    store: RecordStore
    folder: Path
    log: RecordLog
    strict: bool = False
    fresh: bool = False

    def replay(self, topic: str, wanted: Record) -> Record | None:
        """The newest record that matches `wanted`. Unusable ones are named, and left in place."""
        if self.fresh and not self.strict:
            return None
        records, faults = self.store.find(topic, wanted.key)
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
        here = str(Path.cwd())
        record = Record(
            kind=wanted.kind,
            model=wanted.model,
            named=wanted.named,
            folder=here if repr(here)[1:-1] in repr(safe) else "",
            match=wanted.match,
            content=safe,
        )
        try:
            older = self.store.find(topic, wanted.key)[0] if self.fresh else []
            superseded = [r for r in older if r.named == wanted.named and _same_model(r, wanted)]
            saved = self.store.save(topic, record, superseded)
        except OSError as error:
            self.warn_unwritten("This was", error)
            return None
        self.log.used.add(saved.id)
        return saved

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

    def warn_unwritten(self, what: str, error: OSError) -> None:
        notify(
            f"{what} not recorded: {self.folder.name} cannot be written ({error.strerror}). "
            "Choose another folder with `%paladin records DIR`.",
            warning=True,
        )


def _key(task: Message) -> str:
    return digest([task.raw, [each.facts for each in task.attachments]])


def _calls(reply: dict[str, Any]) -> object:
    return reply["message"].get("calls")


def _same_model(record: Record, wanted: Record) -> bool:
    return not wanted.named or record.model == wanted.model


@dataclass
class _Place:
    """How far a turn has got: `key` is that of its latest request, which had `length` messages."""

    topic: str
    agent: Any
    key: str = ""
    length: int = 0
    step: int = 0
    is_live: bool = False


class RecordedLlm(LlmWrapper):
    """Serves one agent for one turn at a time. `named` is whether the notebook chose the model."""

    def __init__(self, llm: LlmPort, recorder: Recorder, *, named: bool) -> None:
        super().__init__(llm)
        self.place: _Place | None = None
        self._recorder, self._named = recorder, named

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        place, candidates = self._advance(request)
        for wanted, task in candidates:
            if record := self._recorder.replay(place.topic, wanted):
                place.key = wanted.key
                if task:
                    self._recorder.log.tasks[_key(request.turn[0])] = task
                yield _reply(record, replayed=True)
                return
        wanted, _ = candidates[0]
        notes = self._go_live(request, place, wanted)
        async with aclosing(self._llm.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply) and event.finish == "stop":
                    content = RecordedReply.dump(replace(event, notes=(*notes, *event.notes)))
                    # Read back from the record, so that this run and its replays are alike.
                    saved = self._recorder.save(place.topic, wanted, content)
                    event = _reply(saved, replayed=False) if saved else event
                yield event

    def _advance(self, request: LlmRequest) -> tuple[_Place, list[tuple[Record, Message | None]]]:
        """Moves on by one request, and gives the records that would answer it, with no content.

        The first has all its facts. The next lack files that the run may have written itself, and
        each comes with the task in that form. The last has none of the facts under `MORE`.
        """
        matcher, place = self._recorder.log.matcher, self.place
        if place is None or len(request.turn) == 1:
            earlier = before_writing(request.turn[0])
            matches = [*map(self._opening, self._forms(request, earlier))]
            place = self.place = _Place(topic_of(request.agent, matches[0]["task"]), request.facts)
        else:
            earlier, new = [], request.turn[place.length :]
            fewer = tuple(map(without_more, new))
            matches = [
                matcher.sequel(place.key, each)
                for each in ([new] if fewer == new else [new, fewer])
            ]
            if request.facts != place.agent:
                place.agent = request.facts
                matches = [{**m, "agent": matcher.stable(dict(request.facts))} for m in matches]
        model = mask(self.model_id)
        wanted = [
            Record(kind="reply", model=model, named=self._named, match=match, content=None)
            for match in matches
        ]
        place.key, place.length, place.step = wanted[0].key, len(request.turn), place.step + 1
        return place, [*zip_longest(wanted, [None, *earlier])]

    def _forms(self, request: LlmRequest, earlier: list[Message]) -> list[LlmRequest]:
        task, tasks = request.turn[0], self._recorder.log.tasks
        if tasks:
            history = tuple((tasks.get(_key(t[0]), t[0]), *t[1:]) for t in request.history)
            request = replace(request, history=history)
            tasks.pop(_key(task), None)
        forms = [request, *(replace(request, turn=(each,)) for each in earlier)]
        history = tuple(tuple(map(without_more, turn)) for turn in request.history)
        less = replace(request, history=history, turn=(without_more(task),))
        return forms if less in forms else [*forms, less]

    def _opening(self, request: LlmRequest) -> dict[str, Any]:
        """Equal requests in one cell are told apart by their number."""
        log, run = self._recorder.log, current().run
        match = log.matcher.opening(request, run.lane if run else ())
        key = digest([match, self._named and self.model_id])
        log.occurrences[key] += 1
        occurrence = log.occurrences[key]
        return match if occurrence == 1 else {**match, "occurrence": occurrence}

    def _go_live(self, request: LlmRequest, place: _Place, wanted: Record) -> tuple[str, ...]:
        """Raises if that is forbidden. Otherwise says why, and returns notes to keep."""
        recorder, was_live = self._recorder, place.is_live
        if recorder.strict:
            raise ReplayMiss(self._explain_miss(request, place, wanted))
        place.is_live = True
        recorder.announce()
        if was_live or recorder.fresh:
            return ()
        change = change_in_topic(recorder.store, place.topic, wanted)
        if change is None:
            return ()
        notify(f"Asking the model from step {place.step}, because {change}")
        note = f"Recorded anew from step {place.step}, because {change.what}."
        return (note,) if change.of_data else ()

    def _explain_miss(self, request: LlmRequest, place: _Place, wanted: Record) -> str:
        store = self._recorder.store
        change = change_in_topic(store, place.topic, wanted)
        if change is None and place.step == 1:
            change = change_of_topic(store, place.topic, wanted)
        why = f", because {change}" if change else f" in {self._recorder.folder}."
        gap = "\n" if change and change.diff else " "
        return (
            f"Replay is strict, and step {place.step} of {request.agent} has no record{why}{gap}"
            "To ask the model, run `%paladin replay auto` or set PALADIN_REPLAY=auto."
        )


def _reply(record: Record, *, replayed: bool) -> Reply:
    said = RecordedReply.model_validate(record.content)
    recording = record.recording(replayed=replayed)
    return Reply(
        said.message, said.usage, said.answered_by, "stop", said.notes, recording, said.doubts
    )


class RecordedSource:
    """A `ToolSource` whose list comes from the records for as long as the replies do."""

    replay: Replay = "record"

    def __init__(self, source: ToolSource, recorder: Recorder, llm: RecordedLlm, run: Run) -> None:
        self.name, self.offers, self.live = source.name, source.offers, source
        self._recorder, self._llm = recorder, llm
        self._topic = topic_of(run.name, recorder.log.matcher.stable(run.task.raw) or "")
        self._listed: list[Armament] | None = None
        self._is_replayed = False

    async def tools(self, *, refresh: bool = False) -> Sequence[Tool]:
        place = self._llm.place
        # A list is recorded at the first step, and again at any step where it has changed.
        match = {"server": self.name, "step": place.step + 1 if place else 1}
        wanted = Record(kind="tools", match=match, content=None)
        if not (place and place.is_live) and (listed := self._replay(wanted)) is not None:
            allowed = (armament for armament in listed if self.offers(armament.name))
            return [Tool(armament, self._stand_in, replay="record") for armament in allowed]
        tools = await self.live.tools(refresh=refresh)
        listed = [tool.armament.model_copy(update={"origin": {}}) for tool in tools]
        if listed != self._listed:
            content = RecordedTools(tools=listed).model_dump(mode="json")
            self._recorder.save(self._topic, wanted, content)
        self._listed, self._is_replayed = listed, False
        return tools

    def _replay(self, wanted: Record) -> list[Armament] | None:
        if record := self._recorder.replay(self._topic, wanted):
            self._listed = RecordedTools.model_validate(record.content).tools
            self._is_replayed = True
        if self._recorder.strict and not self._is_replayed:
            raise ReplayMiss(
                f"Replay is strict, and no record has the tools of {self.name} for this prompt and "
                "agent. To ask the server, run `%paladin replay auto`."
            )
        return self._listed if self._is_replayed else None

    async def real(self, tool: Tool) -> Tool:
        """The server's own tool for one of this source's stand-ins. Any other tool is itself."""
        if tool.run != self._stand_in:
            return tool
        for real in await self.live.tools():
            if real.armament.name == tool.armament.name:
                return real
        raise ToolNotFound(f"{self.name} no longer has the tool {tool.armament.name}.")

    async def _stand_in(self, call: ArmamentCall) -> ArmamentResult:
        raise ToolNotFound(f"{call.tool_name} is only a record of a tool.")


class RecordedResults:
    """A `Toolbox` intercept. A result belongs to one call of one recorded reply."""

    def __init__(self, recorder: Recorder, llm: RecordedLlm, sources: list[RecordedSource]) -> None:
        self._recorder, self._llm, self._sources = recorder, llm, sources

    async def __call__(self, tool: Tool, call: ArmamentCall, make: _Make) -> ArmamentResult:
        place = self._llm.place
        if tool.replay == "run" or place is None:
            return await make(tool)
        facts = {"tool": call.tool_name, "arguments": call.arguments}
        match = {"after": place.key, "call": current().call.label, **facts}
        stable = self._recorder.log.matcher.stable
        if tool.bound:
            match["bound"] = digest(stable(tool.bound))
        wanted = Record(kind="result", match=stable(match), content=None)
        if record := self._recorder.replay(place.topic, wanted):
            return _result(record, call.call_id, replayed=True)
        if self._recorder.strict:
            raise ReplayMiss(
                f"Replay is strict, and this call to {call.tool_name} has no recorded result. "
                "To make the call, run `%paladin replay auto`."
            )
        for source in self._sources:
            tool = await source.real(tool)
        result = await make(tool)
        if result.fault:  # A refusal or a lost connection is not the tool's answer.
            return result
        saved = self._recorder.save(place.topic, wanted, result.model_dump(mode="json"))
        return _result(saved, call.call_id, replayed=False) if saved else result


def _result(record: Record, call_id: UUID, *, replayed: bool) -> ArmamentResult:
    recording = record.recording(replayed=replayed)
    result = ArmamentResult.model_validate(record.content)
    return result.model_copy(update={"call_id": call_id, "recording": recording})
