"""How a tool's result becomes a message."""

import json
from uuid import UUID

from pydantic import JsonValue

from paladin_nb.core import prompts
from paladin_nb.core.armaments import ArmamentResult
from paladin_nb.core.messages import Message, ToolCall

MAX_RESULT_CHARACTERS = 20_000
# The faults of a call whose run ended first.
NOT_RUN, STOPPED = "NotRun", "Stopped"


def not_run(call_id: UUID) -> ArmamentResult:
    return ArmamentResult.failed(call_id, prompts.NOT_RUN, fault=NOT_RUN)


def stopped(call_id: UUID) -> ArmamentResult:
    return ArmamentResult.failed(call_id, prompts.STOPPED, fault=STOPPED)


def leave_result(error: BaseException, result: ArmamentResult) -> None:
    """Has the error that cuts a call short carry what the call had come to."""
    vars(error)["call_result"] = result


def result_left(error: BaseException, call_id: UUID) -> ArmamentResult | None:
    """What was left on the error for this call. It may have passed through others."""
    result: ArmamentResult | None = vars(error).get("call_result")
    return result if result and result.call_id == call_id else None


def tool_message(call: ToolCall, result: ArmamentResult) -> Message:
    """The result as bounded text for the model, with its uncut facts for records."""
    returned = output_text(result)
    error = "" if result.success else prompts.TOOL_FAILED.format(error=result.error)
    count = len(result.images)
    figures = prompts.FIGURES.format(
        count="A figure was" if count == 1 else f"{count} figures were"
    )
    parts = (result.printed.rstrip("\n"), returned, error, figures if count else "", *result.hints)
    facts: dict[str, JsonValue] = {
        "printed": result.printed,
        "returned": returned,
        "raised": result.fault or result.error,
    }
    return Message(
        role="tool",
        content=shorten("\n".join(filter(None, parts)) or prompts.NO_OUTPUT, MAX_RESULT_CHARACTERS),
        facts={name: fact for name, fact in facts.items() if fact},
        images=result.images,
        call_id=call.id,
        tool_name=call.name,
        failed=not result.success,
    )


def output_text(result: ArmamentResult) -> str:
    """What the tool returned: text as it is, and anything else as JSON."""
    if result.output is None or isinstance(result.output, str):
        return result.output or ""
    return json.dumps(result.output, ensure_ascii=False, default=str)


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters: the start, the end, and a line that says what was cut."""
    if len(text) <= limit:
        return text
    room = max(limit - len(prompts.CUT.format(omitted=len(text), total=len(text))), 0)
    tail = room // 4
    marker = prompts.CUT.format(omitted=len(text) - room, total=len(text))
    return text[: room - tail] + marker + text[len(text) - tail :]
