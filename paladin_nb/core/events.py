"""What a run reports as it goes. Views, streams and exports are all made from these events."""

from collections.abc import Callable
from dataclasses import dataclass

from paladin_nb.core.armaments import ArmamentResult
from paladin_nb.core.chart import Chart, NodeState
from paladin_nb.core.llm import Delta, Reply
from paladin_nb.core.messages import Message, ToolCall
from paladin_nb.core.results import PaladinResult

# Sorts the runs and calls inside one run in an order that does not depend on timing.
Position = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Event:
    """`run` is the id of the run that the event belongs to."""

    run: int


@dataclass(frozen=True, slots=True)
class RunStarted(Event):
    """A nested run has a `parent`, and a `call_id` if one of the parent's tool calls began it.

    A team's member or a subtask has the `node` of the chart that it is an `attempt` at, from 0.
    """

    name: str
    task: Message
    parent: int | None = None
    label: str = ""
    call_id: str = ""
    position: Position = ()
    node: str = ""
    attempt: int = 0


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
class Charted(Event):
    """The run is a team or a plan of this shape, with every node waiting."""

    chart: Chart


@dataclass(frozen=True, slots=True)
class NodeChanged(Event):
    """A node of the run's chart has a new state. `reason` says why it failed or was skipped."""

    label: str
    state: NodeState
    reason: str = ""


@dataclass(frozen=True, slots=True)
class RunEnded(Event):
    """Every run that started ends. `cancelled` means an interrupt, or that its parent ended."""

    result: PaladinResult
    cancelled: bool = False


Sink = Callable[[Event], None]
