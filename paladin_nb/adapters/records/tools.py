"""Tools that replay by record: their lists and their results need no server and no approval."""

from collections.abc import Awaitable, Callable, Sequence
from uuid import UUID

from paladin_nb.adapters.arsenal.tool import Replay, Tool, ToolSource
from paladin_nb.adapters.records.llm import RecordedLlm
from paladin_nb.adapters.records.record import Record, RecordedTools, digest
from paladin_nb.adapters.records.recorder import Recorder, recording_of
from paladin_nb.adapters.records.shelf import topic_of
from paladin_nb.core.context import Run, current
from paladin_nb.core.errors import ReplayMiss, ToolNotFound
from paladin_nb.core.tools import Armament, ArmamentCall, ArmamentResult

Make = Callable[[Tool], Awaitable[ArmamentResult]]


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

    async def real(self, tool: Tool) -> Tool | None:
        """The server's own tool, if `tool` is one of this source's stand-ins."""
        if tool.run != self._stand_in:
            return None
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

    async def __call__(self, tool: Tool, call: ArmamentCall, make: Make) -> ArmamentResult:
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
        result = await self._really(tool, make)
        if result.fault:  # A refusal or a lost connection is not the tool's answer.
            return result
        saved = self._recorder.save(place.topic, wanted, result.model_dump(mode="json"))
        return _result(saved, call.call_id, replayed=False) if saved else result

    async def _really(self, tool: Tool, make: Make) -> ArmamentResult:
        for source in self._sources:
            if real := await source.real(tool):
                return await make(real)
        return await make(tool)


def _result(record: Record, call_id: UUID, *, replayed: bool) -> ArmamentResult:
    recording = recording_of(record, replayed=replayed)
    result = ArmamentResult.model_validate(record.content)
    return result.model_copy(update={"call_id": call_id, "recording": recording})
