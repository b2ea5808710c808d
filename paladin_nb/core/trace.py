"""Events folded into a tree, which is what views and exports read."""

from __future__ import annotations

import threading
from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from paladin_nb.core import events
from paladin_nb.core.events import Chart, NodeState
from paladin_nb.core.llm import CallDelta, Delta, ReasoningDelta, Reply, Restart, TextDelta
from paladin_nb.core.messages import Message, ToolCall
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.tools import ArmamentResult


@dataclass(eq=False)
class CallTrace:
    """A tool call, with the runs that it began. It is under way until it has a `result`."""

    call: ToolCall
    result: ArmamentResult | None = None
    sent: str = ""
    printed_so_far: str = ""
    progress: events.Progress | None = None
    runs: list[RunTrace] = field(default_factory=list)
    needs_approval: bool = False
    is_question: bool = False


@dataclass(eq=False)
class StepTrace:
    """One loop. Until `reply` is set, the text is partial and calls are only `drafts`."""

    asked: events.Asked
    text_parts: list[str] = field(default_factory=list)
    reasoning_parts: list[str] = field(default_factory=list)
    drafts: dict[int, tuple[str, list[str]]] = field(default_factory=dict)
    restart: Restart | None = None
    reply: Reply | None = None
    calls: list[CallTrace] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.text_parts)

    @property
    def reasoning(self) -> str:
        return "".join(self.reasoning_parts)

    def stream(self, delta: Delta) -> None:
        self.restart = None
        if isinstance(delta, TextDelta):
            self.text_parts.append(delta.text)
        elif isinstance(delta, ReasoningDelta):
            self.reasoning_parts.append(delta.text)
        elif isinstance(delta, CallDelta):
            self.drafts.setdefault(delta.index, (delta.name, []))[1].append(delta.arguments)
        elif isinstance(delta, Restart):
            self.text_parts, self.reasoning_parts, self.drafts = [], [], {}
            self.restart = delta

    def finish(self, reply: Reply) -> None:
        message = reply.message
        self.text_parts, self.reasoning_parts = [message.content], [message.reasoning]
        self.reply, self.drafts, self.restart = reply, {}, None
        self.calls = [CallTrace(call) for call in message.calls]


@dataclass(eq=False)
class RunTrace:
    """One run. `children` are the nested runs that no tool call began."""

    id: int
    name: str
    task: Message
    label: str = ""
    position: events.Position = ()
    node: str = ""
    attempt: int = 0
    round: int = 0
    steps: list[StepTrace] = field(default_factory=list)
    # The one call of a function or a person, which has no steps.
    own_call: CallTrace | None = None
    children: list[RunTrace] = field(default_factory=list)
    progress: events.Progress | None = None
    notices: list[events.Notice] = field(default_factory=list)
    # For the root: the ids of the records that it and the runs inside it replayed or made.
    records: set[str] = field(default_factory=set)
    result: PaladinResult | None = None
    cancelled: bool = False
    # For a team or a plan. By label: each node's state, and why it failed or was skipped.
    chart: Chart | None = None
    states: dict[str, NodeState] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def follow(self, event: events.Charted | events.NodeChanged | events.Outrun) -> None:
        if isinstance(event, events.Charted):
            self.chart = event.chart
            self.states = {node.label: "waiting" for node in event.chart.nodes}
        elif isinstance(event, events.NodeChanged):
            self.states[event.label], self.reasons[event.label] = event.state, event.reason
        else:
            # How far a loser's last reply got is a matter of timing, which no replay repeats.
            losers = (each for each in self.children if each.node == event.label)
            for run in (run for each in losers for run in each.walk()):
                run.steps = [step for step in run.steps if step.reply]

    def walk(self) -> Iterator[RunTrace]:
        """This run and every run inside it, in the same order whichever finished first."""
        yield self
        for call in self.calls():
            for run in call.runs:
                yield from run.walk()
        for child in self.children:
            yield from child.walk()

    def calls(self) -> Iterator[CallTrace]:
        yield from filter(None, [self.own_call])
        for step in self.steps:
            yield from step.calls

    def all_calls(self) -> Iterator[CallTrace]:
        """The calls of this run and of every run inside it."""
        return (call for run in self.walk() for call in run.calls())

    def replies(self) -> Iterator[Reply]:
        """The replies of this run and of every run inside it."""
        return (step.reply for run in self.walk() for step in run.steps if step.reply)

    def warnings(self) -> list[str]:
        """The lasting remarks of this run alone."""
        notes = [note for step in self.steps if step.reply for note in step.reply.notes]
        notices = sorted(notice.text for notice in self.notices if notice.warning)
        return list(dict.fromkeys([*notes, *notices]))

    def open_call(self, call_id: str) -> CallTrace | None:
        calls = self.steps[-1].calls if self.steps else self.calls()
        return next((each for each in calls if each.call.id == call_id and not each.result), None)


class Trace:
    """Folds the events of one run, and of the runs inside it."""

    def __init__(self) -> None:
        self.root: RunTrace | None = None
        # The finished calls in the order in which they ended, which is the order of their effects.
        self.ended_calls: list[CallTrace] = []
        # The calls that have printed and are still running.
        self.printing: dict[CallTrace, None] = {}
        self.notices: list[events.Notice] = []
        # Rises when calls are made or end, so a view knows to draw before a tool holds its thread.
        self.call_changes = 0
        # The id of the run's `variables`, which tells its code from code that ran on others.
        self.scope = id(None)
        # Held to change or draw it, which two threads may do while a tool or a question waits.
        self.lock = threading.RLock()
        self._runs: dict[int, RunTrace] = {}

    def __getstate__(self) -> dict[str, object]:
        """A result holds its trace, and a lock can be neither pickled nor copied."""
        return vars(self) | {"lock": None}

    def add(self, event: events.Event) -> None:
        if isinstance(event, events.Streamed):
            self._runs[event.run].steps[-1].stream(event.delta)
        elif isinstance(event, events.RunStarted):
            self._start(event)
        elif isinstance(event, events.Printed):
            # It may have overtaken the events that tell of its call.
            if (run := self._runs.get(event.run)) and (call := run.open_call(event.call_id)):
                call.printed_so_far, self.printing[call] = event.text, None
        else:
            self._change(self._runs[event.run], event)

    def _change(self, run: RunTrace, event: events.Event) -> None:
        match event:
            case events.Asked():
                run.steps.append(StepTrace(event))
            case events.Replied(reply=reply):
                run.steps[-1].finish(reply)
                self.call_changes += len(reply.message.calls)
            case events.Progress():
                (run.open_call(event.call_id) or run).progress = event if event.label else None
            case events.Notice():
                run.notices.append(event)
                self.notices.append(event)
            case events.Recorded() if self.root:
                self.root.records.add(event.id)
            case events.Charted() | events.NodeChanged() | events.Outrun():
                run.follow(event)
            case events.RunEnded():
                run.result, run.cancelled, run.progress = event.result, event.cancelled, None
            case _:
                self._change_call(run, event)

    def _change_call(self, run: RunTrace, event: events.Event) -> None:
        match event:
            case events.Called():
                run.own_call = CallTrace(event.call, is_question=event.is_question)
                self.call_changes += 1
            case events.Pending() if call := run.open_call(event.call_id):
                call.needs_approval = event.is_pending
            case events.ToolEnded() if call := run.open_call(event.call.id):
                call.result, call.sent, call.progress = event.result, event.sent, None
                call.printed_so_far = ""
                self.printing.pop(call, None)
                self.ended_calls.append(call)
                self.call_changes += 1

    def _start(self, event: events.RunStarted) -> None:
        run = self._runs[event.run] = RunTrace(
            event.run,
            event.name,
            event.task,
            event.label,
            event.position,
            event.node,
            event.attempt,
            event.round,
        )
        if self.root is None or event.parent is None:
            self.root = run
            return
        parent = self._runs[event.parent]
        call = parent.open_call(event.call_id)
        insort(call.runs if call else parent.children, run, key=attrgetter("position"))
