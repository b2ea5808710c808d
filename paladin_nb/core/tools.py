"""A tool's description, a call to it, the request to approve it, and its result as a message."""

import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeVar
from uuid import UUID, uuid4

from pydantic import Field, JsonValue, model_validator

from paladin_nb.core import prompts
from paladin_nb.core.errors import ToolNotFound, did_you_mean
from paladin_nb.core.messages import MORE, Frozen, Image, Message, Recording, ToolCall, is_empty

T = TypeVar("T")
BUILT_IN = "built-in"
PYTHON_TOOL = "python"
MAX_RESULT_CHARACTERS = 20_000
# The faults of a call whose run ended first.
NOT_RUN, STOPPED = "NotRun", "Stopped"
REFUSED = "Refused"
_CUT = "The output of {tool} was too long, so the model saw only its start and its end."


class Armament(Frozen):
    """One tool. `source` is "built-in", "function", "documents" or "mcp:SERVER" for ours."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object"})
    required_params: list[str] = Field(default_factory=list)
    source: str = Field(default="", exclude_if=is_empty)
    # How another kernel can reach the tool. It never holds a secret or code.
    origin: dict[str, Any] = Field(default_factory=dict, exclude_if=is_empty)
    # What its source says of how to use all its tools. A registry does not keep it.
    instructions: str = Field(default="", exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _required_from_schema(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(schema := data.get("parameters"), dict):
            required = schema.get("required")
            return {"required_params": required if isinstance(required, list) else [], **data}
        return data


class ArmamentCall(Frozen):
    """A request to run a tool."""

    tool_name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    call_id: UUID = Field(default_factory=uuid4)


class Display(Frozen):
    """A rich output of a model's code: its `data` by media type, as Jupyter has it.

    `stand_in` holds its place in what the code printed or returned, and `text` is its text form.
    `figures_before` counts the call's figures that came before it. `facts` is all that it shows,
    for records.
    """

    data: dict[str, Any]
    metadata: dict[str, Any]
    stand_in: str
    text: str
    figures_before: int
    facts: Any = None


class ArmamentResult(Frozen):
    """What came of a call. A tool that ran and failed is a result with `success` false."""

    call_id: UUID
    success: bool
    output: Any = None
    error: str | None = None
    execution_time_ms: int = 0
    printed: str = Field(default="", exclude_if=is_empty)
    images: tuple[Image, ...] = Field(default=(), exclude_if=is_empty)
    # Remarks of ours for the model and the reader. They never decide whether a record matches.
    hints: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    # Why an answer that rests on it is less sound than it looks.
    doubts: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    # What else the model learns from it, such as a warning or a figure, in a form to match on.
    facts: dict[str, JsonValue] = Field(default_factory=dict, exclude_if=is_empty)
    # Set when `error` is wording of ours: a stable word that stands for it in a record's match.
    fault: str = Field(default="", exclude_if=is_empty)
    recording: Recording | None = Field(default=None, exclude=True)
    # What the user said on refusing the call.
    reason: str = Field(default="", exclude_if=is_empty)
    # The rest is for the `python` tool. How it changed the user's data, as sentences.
    changes: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    displays: tuple[Display, ...] = Field(default=(), exclude=True)
    # The text of each frame that its library abridged, and a fuller one.
    unabridged: tuple[tuple[str, str], ...] = Field(default=(), exclude=True)
    # What each of its statements did, for an export. The core only carries it.
    ran: Any = Field(default=None, exclude=True, repr=False)

    @classmethod
    def succeeded(cls, call_id: UUID, output: Any, execution_time_ms: int = 0) -> Self:
        return cls(
            call_id=call_id, success=True, output=output, execution_time_ms=execution_time_ms
        )

    @classmethod
    def failed(
        cls, call_id: UUID, error: str, execution_time_ms: int = 0, *, fault: str = ""
    ) -> Self:
        return cls(
            call_id=call_id,
            success=False,
            error=error,
            execution_time_ms=execution_time_ms,
            fault=fault,
        )


@dataclass(frozen=True, slots=True)
class Approval:
    """`agent` wants to do `action`, such as "run this code". `detail` is shown in full.

    An answer of "always" covers every later request with the same `subject`. `call` is the id of
    the run and the id of its tool call, if it is a call that needs the approval.
    """

    agent: str
    subject: str
    action: str
    detail: str
    language: str = "json"
    call: tuple[int, str] | None = None


class Decision(NamedTuple):
    """`reason` is what the user said with a no."""

    is_allowed: bool
    reason: str = ""


# Raises `ApprovalRequired` if no one can be asked.
Approver = Callable[[Approval], Awaitable[Decision]]


class Ask(Protocol):
    """Puts a question to the user, and gives what is typed, or None if no one is there after all.

    `link` is a web address to open. An answer that `is_private` is not shown as it is typed.
    """

    async def __call__(
        self, title: str, detail: str, prompt: str, *, link: str = "", is_private: bool = False
    ) -> str | None: ...


# Has the user to itself for a block, with the run's clock stopped. None if no one can be asked.
Interview = Callable[[], AbstractAsyncContextManager[Ask | None]]


class ToolRunner(Protocol):
    """Runs a tool's code, never on the loop that waits for it. Cancelling the wait stops it."""

    async def on_caller(self, function: Callable[[], T]) -> T:
        """On the thread that started the run."""

    async def on_thread(self, function: Callable[[], T]) -> T:
        """On a thread of its own."""

    async def on_loop(self, function: Callable[[], Awaitable[T]]) -> T:
        """On the caller's event loop if the run is awaited, and else on one kept for tools."""


def no_such_tool(name: str, known: Iterable[str]) -> ToolNotFound:
    hint = did_you_mean(name, known)
    return ToolNotFound(prompts.NO_SUCH_TOOL.format(name=name[:100], hint=hint))


def code_of(call: ToolCall) -> str | None:
    """None unless it is a call of the `python` tool, with code."""
    code = call.parsed_or_empty().get("code") if call.name == PYTHON_TOOL else None
    return code if isinstance(code, str) else None


def not_run(call_id: UUID) -> ArmamentResult:
    return ArmamentResult.failed(call_id, prompts.NOT_RUN, fault=NOT_RUN)


def refused(call_id: UUID, reason: str) -> ArmamentResult:
    error = prompts.REFUSED + (prompts.REASON.format(reason=reason) if reason else "")
    return ArmamentResult(call_id=call_id, success=False, error=error, fault=REFUSED, reason=reason)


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
    changes = [prompts.CHANGE.format(change=change) for change in result.changes]
    rest = _lines(error, figures if count else "", *result.hints, *changes)
    said, fuller = _unabridged(whole_output(result), result, MAX_RESULT_CHARACTERS - len(rest) - 1)
    content = _lines(said, rest) or prompts.NO_OUTPUT
    displayed = [each.text for each in result.displays if each.text]
    more: dict[str, Any] = {"displayed": displayed, "unabridged": fuller, **result.facts}
    facts: dict[str, JsonValue] = {
        "printed": result.printed,
        "returned": returned,
        "raised": result.fault or result.error,
        "reason": result.reason,
        MORE: {name: fact for name, fact in more.items() if fact},
    }
    cut = [_CUT.format(tool=call.name)] if len(content) > MAX_RESULT_CHARACTERS else []
    return Message(
        role="tool",
        content=shorten(content, MAX_RESULT_CHARACTERS),
        facts={name: fact for name, fact in facts.items() if fact},
        images=result.images,
        call_id=call.id,
        tool_name=call.name,
        failed=not result.success,
        doubts=(*result.doubts, *cut),
    )


def whole_output(result: ArmamentResult) -> str:
    """What the tool printed and then returned, with each display as text in its place."""
    said = _lines(result.printed.rstrip("\n"), output_text(result))
    forms = [
        (d.stand_in, d.text and prompts.DISPLAYED.format(text=d.text)) for d in result.displays
    ]
    said, left = replace_in_turn(said, forms)
    return _lines(said, *left)


def replace_in_turn(text: str, pairs: Iterable[tuple[str, str]]) -> tuple[str, list[str]]:
    """Replaces each old text once, after the one before. Also gives the new ones left over."""
    done: list[str] = []
    left = []
    for old, new in pairs:
        before, found, after = text.partition(old) if old else (text, "", "")
        if found:
            done += [before, new]
            text = after
        else:
            left.append(new)
    return "".join(done) + text, left


def _unabridged(text: str, result: ArmamentResult, limit: int) -> tuple[str, list[Any]]:
    """The text with each fuller form that there is room for, and the pairs that were used."""
    used = []
    for short, full in result.unabridged:
        if short in text and len(longer := text.replace(short, full)) <= limit:
            text = longer
            used.append([short, full])
    return text, used


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))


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
