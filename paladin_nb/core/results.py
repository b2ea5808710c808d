"""What a run returns, in the JSON of the Paladin framework."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, PrivateAttr

from paladin_nb.core.errors import ExecutionError
from paladin_nb.core.llm import NO_USAGE, Usage
from paladin_nb.core.messages import Frozen, is_empty


class Subtask(BaseModel, defer_build=True):
    """One step of a plan. `error` says why it failed, or why it was not run."""

    id: str
    description: str
    expected_output: str = ""
    result: str | None = None
    completed: bool = False
    error: str | None = Field(default=None, exclude_if=is_empty)


class TaskPlan(BaseModel, defer_build=True):
    """Subtasks, and for each id the ids that must finish before it."""

    original_task: str
    subtasks: list[Subtask] = Field(default_factory=list)
    dependencies: dict[str, list[str]] = Field(default_factory=dict)
    max_subtasks: int = 10

    def add_subtask(self, subtask: Subtask) -> None:
        """Appends a subtask, or raises `ExecutionError` if the plan is full."""
        if len(self.subtasks) >= self.max_subtasks:
            raise ExecutionError(f"A plan may have at most {self.max_subtasks} subtasks.")
        self.subtasks.append(subtask)

    def subtask_count(self) -> int:
        return len(self.subtasks)


@dataclass(frozen=True, eq=False, repr=False)
class StopReason:
    """Why a run ended. It equals its own JSON form, so `reason == "Completed"` works.

    `FAILED` marks the partial result that an error carries, and a team member that failed. It is
    returned only by a team that was told to go on after a failure, and so came to no answer.
    """

    kind: Literal["Completed", "StopWord", "MaxLoops", "Timeout", "Failed"]
    word: str | None = None

    COMPLETED: ClassVar[StopReason]
    MAX_LOOPS: ClassVar[StopReason]
    TIMEOUT: ClassVar[StopReason]
    FAILED: ClassVar[StopReason]

    @classmethod
    def stop_word(cls, word: str) -> StopReason:
        return cls("StopWord", word)

    @classmethod
    def from_json(cls, value: object) -> StopReason:
        match value:
            case StopReason():
                return value
            case "Completed" | "MaxLoops" | "Timeout" | "Failed":
                return cls(value)
            case {"StopWord": str(word)}:
                return cls.stop_word(word)
        raise ValueError(f"{value!r} is not a stop reason")

    def to_json(self) -> str | dict[str, str]:
        return self.kind if self.word is None else {self.kind: self.word}

    def is_successful(self) -> bool:
        return self.kind in ("Completed", "StopWord")

    def is_limit(self) -> bool:
        return self.kind in ("MaxLoops", "Timeout")

    def __eq__(self, other: object) -> bool:
        return self.to_json() == (other.to_json() if isinstance(other, StopReason) else other)

    def __hash__(self) -> int:
        return hash(self.kind)

    def __repr__(self) -> str:
        return self.kind if self.word is None else f"{self.kind}({self.word!r})"


StopReason.COMPLETED = StopReason("Completed")
StopReason.MAX_LOOPS = StopReason("MaxLoops")
StopReason.TIMEOUT = StopReason("Timeout")
StopReason.FAILED = StopReason("Failed")


class HandoffRecord(BaseModel, defer_build=True):
    """One delegation. The first hop has depth 1."""

    from_agent: str
    to_agent: str
    task: str
    result: str | None = None
    depth: int = 1

    def set_result(self, result: str) -> None:
        self.result = result


@dataclass(frozen=True, slots=True)
class Step:
    """One tool call. `output` is what it printed and then what it returned, as text.

    `error` is None unless the call failed, was refused or did not finish.
    """

    agent: str
    tool: str
    arguments: dict[str, Any]
    output: str
    error: str | None


class PaladinResult(BaseModel):
    """The outcome of a run. Tokens are prompt plus completion, nested runs included.

    `value` is the validated answer of an agent with an `output` type. `members` holds a team's
    results by name, and `rounds` those of each round of a Council. `error` says why a failed run
    failed. `doubts` say why the answer may be less sound than it looks. They and the `steps`
    include those of nested runs.
    """

    model_config = ConfigDict(defer_build=True, extra="allow")

    output: str = ""
    token_count: int = 0
    execution_time_ms: int = 0
    loop_count: int = 0
    stop_reason: Annotated[
        StopReason, PlainValidator(StopReason.from_json), PlainSerializer(StopReason.to_json)
    ] = StopReason.COMPLETED
    plan: TaskPlan | None = Field(default=None, exclude_if=is_empty)
    handoff_history: list[HandoffRecord] = Field(default_factory=list, exclude_if=is_empty)
    members: dict[str, PaladinResult] = Field(default_factory=dict, exclude_if=is_empty)
    rounds: list[dict[str, PaladinResult]] = Field(default_factory=list, exclude_if=is_empty)
    error: str | None = Field(default=None, exclude_if=is_empty)
    doubts: list[str] = Field(default_factory=list, exclude_if=is_empty)
    steps: list[Step] = Field(default_factory=list, exclude=True, repr=False)
    value: Any = Field(default=None, exclude=True)
    usage: Usage = Field(default=NO_USAGE, exclude=True, repr=False)
    # The run's `Trace`, which views and exports read.
    _trace: Any = PrivateAttr(default=None)

    def has_plan(self) -> bool:
        return self.plan is not None

    def has_handoffs(self) -> bool:
        return bool(self.handoff_history)

    def handoff_count(self) -> int:
        return len(self.handoff_history)

    def __str__(self) -> str:
        return self.output

    def __eq__(self, other: object) -> bool:
        """Results are equal when their JSON is."""
        return isinstance(other, PaladinResult) and self.model_dump() == other.model_dump()


class ChunkMetadata(Frozen):
    """The tokens counted so far, and the loop that a chunk belongs to."""

    tokens: int | None = None
    loop_count: int | None = None


class PaladinStreamChunk(Frozen):
    """A piece of streamed text. The one final chunk also carries the run's `result`."""

    text: str = ""
    is_final: bool = False
    metadata: ChunkMetadata | None = None
    result: PaladinResult | None = Field(default=None, exclude=True, repr=False)
