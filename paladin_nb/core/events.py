"""What a run reports as it goes. Views, streams and exports are all made from these events."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from paladin_nb.core.llm import Delta, Reply
from paladin_nb.core.messages import Message, ToolCall
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.tools import ArmamentResult

# Sorts the runs and calls inside one run in an order that does not depend on timing.
Position = tuple[int, ...]
# "stopped" is a node that had begun when its run was ended.
NodeState = Literal["waiting", "running", "done", "failed", "skipped", "stopped"]


@dataclass(frozen=True, slots=True)
class Node:
    """`label` is that of the node's run. `detail` is a remark about it, such as "lead"."""

    label: str
    title: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Arrow:
    """From one node's label to another's. `caption` is its condition, if it has one."""

    source: str
    target: str
    caption: str = ""


@dataclass(frozen=True, slots=True)
class Chart:
    """Every node comes after those that point to it. `kind` is "Plan" or a team's pattern."""

    kind: str
    nodes: tuple[Node, ...]
    arrows: tuple[Arrow, ...] = ()
    remark: str = ""

    @property
    def is_plan(self) -> bool:
        return self.kind == "Plan"


def attempt_label(label: str, attempt: int) -> str:
    """The label of a node's run, counting attempts from 0. It is part of the record format."""
    return f"{label} (try {attempt + 1})" if attempt else label


def round_label(label: str, round: int) -> str:
    """The label of a node's run in a team that goes round. It is part of the record format too."""
    return f"{label}, round {round}" if round else label


@dataclass(frozen=True, slots=True)
class Event:
    """`run` is the id of the run that the event belongs to."""

    run: int


@dataclass(frozen=True, slots=True)
class RunStarted(Event):
    """A nested run has a `parent`, and a `call_id` if one of the parent's tool calls began it.

    A team's member or a subtask has the `node` of the chart that it is an `attempt` at, from 0,
    and its `round`, from 1, if the team goes round. If it `has_last_word`, its answer is to be its
    parent's.
    """

    name: str
    task: Message
    parent: int | None = None
    label: str = ""
    call_id: str = ""
    position: Position = ()
    node: str = ""
    attempt: int = 0
    round: int = 0
    has_last_word: bool = False


@dataclass(frozen=True, slots=True)
class Asked(Event):
    """A request goes to the model. `message` is the last one in it."""

    model: str
    system: str
    tools: tuple[str, ...]
    earlier_turns: int
    message: Message


@dataclass(frozen=True, slots=True)
class Streamed(Event):
    delta: Delta


@dataclass(frozen=True, slots=True)
class Replied(Event):
    reply: Reply


@dataclass(frozen=True, slots=True)
class Called(Event):
    """The run is one call that no model wrote: to a function, or a question to a person."""

    call: ToolCall
    is_question: bool = False


@dataclass(frozen=True, slots=True)
class Pending(Event):
    """A call has begun to wait for approval, or has ceased to."""

    call_id: str
    is_pending: bool


@dataclass(frozen=True, slots=True)
class Printed(Event):
    """All that a call has printed so far. It comes once for any call that lasts, and then ten
    times a second if it has printed.
    """

    call_id: str
    text: str


@dataclass(frozen=True, slots=True)
class ToolEnded(Event):
    """`sent` is the text that the model gets. Every call of a reply has exactly one of these."""

    call: ToolCall
    result: ArmamentResult
    sent: str


@dataclass(frozen=True, slots=True)
class Progress(Event):
    """A wait, such as a download or a long tool call. An empty `label` ends it."""

    label: str
    done: float | None = None
    total: float | None = None
    call_id: str = ""


@dataclass(frozen=True, slots=True)
class Notice(Event):
    """A remark to the user. It is shown while the run lasts; a `warning` stays afterwards."""

    text: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Recorded(Event):
    """The run has replayed or made the record with this id."""

    id: str


@dataclass(frozen=True, slots=True)
class Charted(Event):
    """The run is a team or a plan of this shape, with every node waiting."""

    chart: Chart


@dataclass(frozen=True, slots=True)
class NodeChanged(Event):
    """A node of the run's chart has a new state. `reason` says why it did not finish."""

    label: str
    state: NodeState
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Outrun(Event):
    """The node has lost a race."""

    label: str


@dataclass(frozen=True, slots=True)
class RunEnded(Event):
    """Every run that started ends. `cancelled` means an interrupt, or that its parent ended."""

    result: PaladinResult
    cancelled: bool = False


Sink = Callable[[Event], None]
