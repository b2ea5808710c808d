"""Replays or records what a team's member that is no model gave: a person, or a function."""

from collections.abc import Awaitable, Callable
from typing import Any

from paladin_nb.adapters.arsenal.toolbox import Tool
from paladin_nb.adapters.records.calls import recorded_result
from paladin_nb.adapters.records.folder import topic_of
from paladin_nb.adapters.records.record import Record, digest
from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.core.context import Run, before_live
from paladin_nb.core.errors import ReplayMiss
from paladin_nb.core.members import INPUT
from paladin_nb.core.tools import ArmamentCall, ArmamentResult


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
