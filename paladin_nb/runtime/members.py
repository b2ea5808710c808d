"""Calls a team's functions as tools are called, and asks its people."""

import math

from paladin_nb.adapters.arsenal.toolbox import Tool, Toolbox
from paladin_nb.adapters.records.calls import RecordedMember
from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.context import clock_stopped, current
from paladin_nb.core.errors import AnswerRequired
from paladin_nb.core.members import INPUT, NO_ONE_TO_ASK, Function, Performed, Performer
from paladin_nb.core.outcomes import brief
from paladin_nb.core.tools import BUILT_IN, Armament, ArmamentCall, ArmamentResult
from paladin_nb.runtime.bridge import current_bridge
from paladin_nb.runtime.frontend import Question
from paladin_nb.runtime.session import Session

_PROMPT = "Press Enter to pass this on as it is, or type the text that replaces it: "


async def perform(
    session: Session, recorder: Recorder | None, member: Performer, call: ArmamentCall
) -> Performed:
    returned: list[object] = [None]
    if isinstance(member, Function):
        tool = session.catalogue.member_tool(member, returned.append)
    else:
        tool = Tool(Armament(name=member.name, source=BUILT_IN), _ask, math.inf, replay="record")
    run = current().run
    intercept = [RecordedMember(recorder, run)] if recorder and run else []
    result = await Toolbox([tool], session.approvals.decide, *intercept).invoke(call)
    # A replay has only the recorded form of the value, so the first run gives that too.
    return Performed(result, None if result.recording else returned[-1])


async def _ask(call: ArmamentCall) -> ArmamentResult:
    run, bridge = current().run, current_bridge()
    assert run is not None
    root = run.root
    title = f"{root.name} asks you to check this, for the task “{brief(root.task.own_text)}”:"
    doubts = (f"⚠ Doubt: {each}" for each in run.doubts_so_far())
    question = Question(mask("\n".join([*doubts, title])), call.arguments[INPUT], _PROMPT)
    with clock_stopped():
        async with bridge.asking:
            typed = await bridge.on_view(lambda view, trace: view.ask(question, trace))
    if typed is None:
        raise AnswerRequired(NO_ONE_TO_ASK)
    return ArmamentResult.succeeded(call.call_id, typed.strip())
