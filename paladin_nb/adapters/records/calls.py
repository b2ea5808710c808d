"""Replays or records what comes of a tool: its result, its refusal, and a server's tool list.

A team's member that is no model, a person or a function, is called as a tool is.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any
from uuid import UUID

from paladin_nb.adapters.arsenal.toolbox import (
    SEPARATOR,
    Replay,
    Tool,
    ToolSource,
    approval_for,
)
from paladin_nb.adapters.records import version_1
from paladin_nb.adapters.records.diff import change_of_tool
from paladin_nb.adapters.records.folder import topic_of
from paladin_nb.adapters.records.record import Kind, Record, RecordedTools, digest
from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.records.replies import Place, RecordedLlm, topics_of
from paladin_nb.adapters.secrets import masked
from paladin_nb.core.context import Run, before_live, clock_stopped, current, notify
from paladin_nb.core.errors import ArsenalError, ReplayMiss, ToolNotFound
from paladin_nb.core.members import INPUT
from paladin_nb.core.tools import (
    REFUSED,
    Approver,
    Armament,
    ArmamentCall,
    ArmamentResult,
    refused,
    result_left,
)

_Make = Callable[[Tool], Awaitable[ArmamentResult]]


class RecordedSource:
    """A `ToolSource` whose list comes from the records for as long as the replies do."""

    replay: Replay = "record"

    def __init__(self, source: ToolSource, recorder: Recorder, llm: RecordedLlm, run: Run) -> None:
        self.name, self.offers, self.live = source.name, source.offers, source
        self._recorder, self._llm = recorder, llm
        self._topics = topics_of(recorder.log.matcher, run.name, run.task)
        self.identity = _identity(source, recorder)
        self._listed: list[Armament] | None = None
        self._is_replayed = False

    async def tools(self, *, refresh: bool = False) -> Sequence[Tool]:
        place = self._llm.place
        # A list is recorded at the first step, and again at any step where it has changed.
        match = {"server": self.name, "step": place.step + 1 if place else 1}
        wanted = Record(kind="tools", match={**match, "definition": self.identity})
        first = Record(format=1, kind="tools", match=match)
        if not (place and place.is_live) and (listed := self._replay(wanted, first)) is not None:
            allowed = (armament for armament in listed if self.offers(armament.name))
            return [Tool(armament, self._stand_in, replay="record") for armament in allowed]
        await before_live()
        tools = await self.live.tools(refresh=refresh)
        listed = [tool.armament.model_copy(update={"origin": {}}) for tool in tools]
        if listed != self._listed:
            content = RecordedTools.of(listed).model_dump(mode="json")
            self._recorder.save(self._topics[wanted.format], wanted, "tools", content)
        self._listed, self._is_replayed = listed, False
        return tools

    def _replay(self, *wanted: Record) -> list[Armament] | None:
        if record := _find(self._recorder, self._topics, wanted).get("tools"):
            self._listed = RecordedTools.model_validate(self._recorder.use(record)).armaments
            self._is_replayed = True
        if self._recorder.strict and not self._is_replayed:
            what = f"no record has the tools of {self.name} for this prompt and agent"
            raise _miss(self._recorder, self._topics, wanted[0], what, "ask the server")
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


def is_recorded(source: ToolSource, recorder: Recorder) -> bool:
    """Whether some run with a server's tools, or with one of them, has records to replay."""
    identity, store = _identity(source, recorder), recorder.store
    return any(
        record.kind == "tools"
        and str(record.match.get("server")).partition(SEPARATOR)[0] == source.name
        and record.match.get("definition", identity) == identity
        for topic in store.topics()
        for record in store.find(topic)[0]
    )


def _identity(source: ToolSource, recorder: Recorder) -> dict[str, Any]:
    known = recorder.log.matcher.stable(source.identity)
    return {"server": known["server"], "settings": digest(known["settings"])}


class RecordedCalls:
    """A `Toolbox` intercept. What it records belongs to one call of one recorded reply.

    A record may refuse a call, but never approves one. `reconsider` lets a person overrule it.
    """

    def __init__(
        self,
        recorder: Recorder,
        llm: RecordedLlm,
        sources: list[RecordedSource],
        reconsider: Approver,
    ) -> None:
        self._recorder, self._llm, self._sources = recorder, llm, sources
        self._reconsider = reconsider

    async def __call__(self, tool: Tool, call: ArmamentCall, make: _Make) -> ArmamentResult:
        place, recorder = self._llm.place, self._recorder
        if place is None or place.reply is None or (tool.replay == "run" and not tool.approve):
            return await self._make(tool, make)
        facts = {"call": current().call.label, "tool": call.tool_name, "arguments": call.arguments}
        match = {"after": place.reply.digest, **recorder.log.matcher.stable(facts)}
        wanted = self._wanted(place.reply, tool, match, facts) if tool.replay == "record" else []
        found = _find(recorder, place.topics, () if place.is_live else wanted)
        if record := found.get("result"):
            return self._replayed(record, call.call_id)
        refusal = Record(kind="refusal", match=match)
        result, is_allowed = await self._refusal(place, refusal, tool, call)
        if result is None and not wanted:
            result = await self._make(tool, make, is_allowed=is_allowed)
        elif result is None:
            recorder.log.cell.note_asked(wanted)
            if recorder.strict:
                return self._failed_again(place, wanted[0], found, call)
            result = await self._outcome(tool, call, make, is_allowed=is_allowed)
            if result.fault != REFUSED:
                return self._keep(place, wanted, result, found.get("fault"))
        if result.fault != REFUSED or result.recording or recorder.strict:
            return result
        return self._save(place, refusal, "refusal", result)

    def _wanted(
        self, reply: Record, tool: Tool, match: dict[str, Any], facts: dict[str, Any]
    ) -> list[Record]:
        """The record of the call's result, and after a reply of version 1, in that version too."""
        matcher = self._recorder.log.matcher
        server = tool.armament.name.partition(SEPARATOR)[0]
        own = (s.identity for s in self._sources if s.name in (server, tool.armament.name))
        bound = {"bound": digest(matcher.stable(tool.bound))} if tool.bound else {}
        definition = {"body": tool.body} if tool.body else next(own, {})
        wanted = [Record(kind="result", match={**match, "definition": definition | bound})]
        if reply.format == 1:
            first = version_1.stable(matcher, {"after": reply.key, **facts, **bound})
            wanted.append(Record(format=1, kind="result", match=first))
        return wanted

    async def _refusal(
        self, place: Place, wanted: Record, tool: Tool, call: ArmamentCall
    ) -> tuple[ArmamentResult | None, bool]:
        """The refusal that stands, if there is one; and whether a person has just lifted one."""
        recorder = self._recorder
        if place.is_live:
            record = self._refusal_in_earlier_run(place, wanted)
        else:
            record = recorder.find(place.topic, wanted).get("refusal")
        if not (record or self._was_refused_in_version_1(place)):
            return None, False
        is_allowed, reason = False, ""
        if not recorder.strict:
            with clock_stopped():
                is_allowed, reason = await self._reconsider(approval_for(tool.armament, call))
        if is_allowed or reason:
            if record:
                recorder.delete(place.topic, record)
            return None if is_allowed else masked(refused(call.call_id, reason)), is_allowed
        notify(f"This call to {call.tool_name} was refused when it was recorded, and stays so.")
        if record and not place.is_live:
            return self._replayed(record, call.call_id), False
        return refused(call.call_id, ""), False

    def _refusal_in_earlier_run(self, place: Place, wanted: Record) -> Record | None:
        """Data that has changed is no reason to run the very call that was refused."""
        refusals = (each for each in self._recorder.others(place.topic) if each.kind == "refusal")
        same = itemgetter("tool", "arguments")
        return next((each for each in refusals if same(each.match) == same(wanted.match)), None)

    def _was_refused_in_version_1(self, place: Place) -> bool:
        if place.reply is None or place.reply.format != 1:
            return False
        records = self._recorder.store.find(place.topics[1])[0]
        return version_1.was_refused(records, place.reply, current().call.position[-1])

    async def _make(self, tool: Tool, make: _Make, *, is_allowed: bool = False) -> ArmamentResult:
        for source in self._sources:
            tool = await source.real(tool)
        return await make(replace(tool, approve=False) if is_allowed else tool)

    async def _outcome(
        self, tool: Tool, call: ArmamentCall, make: _Make, *, is_allowed: bool
    ) -> ArmamentResult:
        """A call that cannot be made has a result too, which the model goes on from."""
        await before_live()
        try:
            return await self._make(tool, make, is_allowed=is_allowed)
        except ArsenalError as error:
            failed = ArmamentResult.failed(call.call_id, str(error), fault=type(error).__name__)
            return result_left(error, call.call_id) or masked(failed)

    def _failed_again(
        self, place: Place, wanted: Record, found: dict[Kind, Record], call: ArmamentCall
    ) -> ArmamentResult:
        if record := found.get("fault"):
            return self._replayed(record, call.call_id)
        what = f"this call to {call.tool_name} has no recorded result"
        raise _miss(self._recorder, place.topics, wanted, what, "make the call")

    def _keep(
        self, place: Place, wanted: list[Record], result: ArmamentResult, fault: Record | None
    ) -> ArmamentResult:
        """A lost connection is not the tool's answer, so only `strict` replays that."""
        if not result.fault:
            self._recorder.log.cell.note_answered(wanted)
            return self._save(place, wanted[0], "result", result)
        if fault and fault.content["error"] == result.error:
            return self._replayed(fault, result.call_id)
        return self._save(place, wanted[0], "fault", result)

    def _save(
        self, place: Place, wanted: Record, kind: Kind, result: ArmamentResult
    ) -> ArmamentResult:
        saved = self._recorder.save(place.topic, wanted, kind, result.model_dump(mode="json"))
        return (
            recorded_result(saved, saved.content, result.call_id, replayed=False)
            if saved
            else result
        )

    def _replayed(self, record: Record, call_id: UUID) -> ArmamentResult:
        return recorded_result(record, self._recorder.use(record), call_id, replayed=True)


def _find(
    recorder: Recorder, topics: dict[int, str], wanted: Sequence[Record]
) -> dict[Kind, Record]:
    """Those of the first version that has any."""
    found = (recorder.find(topics[each.format], each) for each in wanted)
    return next(filter(None, found), {})


def _miss(
    recorder: Recorder, topics: dict[int, str], wanted: Record, what: str, remedy: str
) -> ReplayMiss:
    change = change_of_tool(recorder.store.find(topics[wanted.format])[0], wanted)
    why = f", because {change}" if change else "."
    gap = "\n" if change and change.diff else " "
    return ReplayMiss(
        f"Replay is strict, and {what}{why}{gap}To {remedy}, run `%paladin replay auto`."
    )


def recorded_result(
    record: Record, content: Any, call_id: UUID, *, replayed: bool
) -> ArmamentResult:
    recording = record.recording(replayed=replayed)
    result = ArmamentResult.model_validate(content)
    return result.model_copy(update={"call_id": call_id, "recording": recording})


class RecordedMember:
    """A `Toolbox` intercept, for the one call of `run`."""

    def __init__(self, recorder: Recorder, run: Run) -> None:
        self._recorder, self._run = recorder, run

    async def __call__(
        self, tool: Tool, call: ArmamentCall, make: Callable[[Tool], Awaitable[ArmamentResult]]
    ) -> ArmamentResult:
        recorder = self._recorder
        if tool.replay == "run":
            await before_live()
            return await make(tool)
        wanted = Record(kind="result", match=self._match(tool, call))
        topic = topic_of(call.tool_name, wanted.match[INPUT])
        if record := recorder.find(topic, wanted).get("result"):
            return recorded_result(record, recorder.use(record), call.call_id, replayed=True)
        recorder.log.cell.note_asked([wanted])
        if recorder.strict:
            raise ReplayMiss(
                f"Replay is strict, and {self._run.title} has no recorded answer to this input. "
                "To ask for one, run `%paladin replay auto` or set PALADIN_REPLAY=auto."
            )
        await before_live()
        recorder.announce()
        if (result := await make(tool)).fault:
            return result
        recorder.log.cell.note_answered([wanted])
        if saved := recorder.save(topic, wanted, "result", result.model_dump(mode="json")):
            return recorded_result(saved, saved.content, call.call_id, replayed=False)
        return result

    def _match(self, tool: Tool, call: ArmamentCall) -> dict[str, Any]:
        """No noise is taken out of the input: a yes holds for the text read, and its task."""
        matcher, root = self._recorder.log.matcher, self._run.root
        match = {
            "tool": call.tool_name,
            INPUT: matcher.stable(call.arguments[INPUT], str),
            "task": digest(matcher.message(root.task)),
            "lane": [root.name, *self._run.lane],
            "definition": tool.body and digest([tool.body, matcher.stable(tool.bound)]),
        }
        return match | {"occurrence": self._recorder.log.cell.count(digest(match))}
