"""What passes down through nested runs and tool calls: the run, its clock and its options.

Tasks and threads start here too, since each takes the context along.
"""

from __future__ import annotations

import asyncio
import itertools
import logging
import math
import threading
import time
import types
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
    Sequence,
)
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from paladin_nb.core.citations import Sources
from paladin_nb.core.errors import ConfigurationError, PaladinError, RunHalted, in_words
from paladin_nb.core.events import Event, Notice, Position, Progress, RunEnded, RunStarted, Sink
from paladin_nb.core.llm import Usage
from paladin_nb.core.messages import Attachment, Message
from paladin_nb.core.results import PaladinResult, Step, StopReason

if TYPE_CHECKING:
    from paladin_nb.core.ports import Agent
    from paladin_nb.core.scopes import Scope

T = TypeVar("T")

MAX_NESTING = 32

_ids = itertools.count(1)


@dataclass(eq=False, slots=True, weakref_slot=True)
class Run:
    """One run. `draft` is its result so far.

    `position` sorts it among the others, and `lane` is its path of labels, which records hold.
    Both are the same every time, whatever order parallel runs start or finish in.
    """

    name: str
    task: Message
    emit: Sink
    parent: Run | None = None
    position: Position = ()
    lane: tuple[str, ...] = ()
    draft: PaladinResult = field(default_factory=PaladinResult)
    # Whether a team will try it again if it fails.
    has_next_try: bool = False
    # What its team, its plan or its caller calls it.
    title: str = ""
    id: int = field(default_factory=_ids.__next__)
    # The position of each record in the draft's `handoff_history`.
    hop_positions: list[Position] = field(default_factory=list)
    # What it and the runs inside it were given. None if none of them could search documents.
    sources: Sources | None = None
    _findings: list[tuple[Position, Sequence[Step], Sequence[str]]] = field(default_factory=list)

    def lineage(self) -> list[Run]:
        """This run, and each run around it."""
        return [self, *self.parent.lineage()] if self.parent else [self]

    @property
    def root(self) -> Run:
        """The outermost run."""
        return self.lineage()[-1]

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """The variables described to the nearest run that was told of any."""
        return next((run.task.attachments for run in self.lineage() if run.task.attachments), ())

    def spend(self, usage: Usage) -> None:
        for run in self.lineage():
            run.draft.usage += usage

    def note_sources(self, messages: Sequence[Message]) -> None:
        for run in self.lineage():
            run.sources = run.sources or Sources()
            run.sources.add(messages)

    def check_citations(self) -> None:
        if self.sources:
            inherited = self.task.own_text if self.parent else ""
            self.add(self.position, doubts=self.sources.doubts(self.draft.output, inherited))

    def add(self, at: Position, *, steps: Sequence[Step] = (), doubts: Sequence[str] = ()) -> None:
        """Adds to the result. Of those at one position, the first added comes first."""
        if steps or doubts:
            self._findings.append((at, steps, doubts))

    def doubts_so_far(self) -> list[str]:
        """Its own, and those of the runs around it."""
        findings = (found for run in reversed(self.lineage()) for found in run._findings)
        return [*dict.fromkeys(doubt for _, _, doubts in findings for doubt in doubts)]

    def conclude(self, *, has_answer: bool) -> None:
        """Orders the steps and doubts, and passes them up. Doubts go only with an answer."""
        found = sorted(self._findings, key=lambda each: each[0])
        steps = self.draft.steps = [step for _, steps, _ in found for step in steps]
        doubts = self.draft.doubts = [*dict.fromkeys(d for _, _, doubts in found for d in doubts)]
        if self.parent:
            # After the call that began this run, which ends later.
            self.parent.add((*self.position, 0), steps=steps, doubts=doubts if has_answer else ())


class Call(NamedTuple):
    """The tool call under way: the model's id for it, and its loop and number there, from 1."""

    id: str = ""
    position: Position = ()

    @property
    def label(self) -> str:
        """The position as records hold it, such as "2.1"."""
        return ".".join(map(str, self.position))


class Attempt(NamedTuple):
    """A run as try `number`, from 0, at the `node` that has this `place` in its parent's chart.

    The run fills in `result`, so that the parent has it however the run ends. `title` is what the
    user is told that it is. For the rest, see `RunStarted`.
    """

    node: str
    place: int
    number: int
    result: PaladinResult
    is_last: bool = True
    title: str = ""
    round: int = 0
    has_last_word: bool = False


@dataclass(frozen=True, slots=True)
class RunOptions:
    """What one cell or call overrides. None leaves the choice to the agent or the settings.

    `variables` takes the place of the user's namespace, for a model's code and for descriptions.
    """

    model: Any = None
    approve: str | None = None
    fresh: bool = False
    variables: dict[str, Any] | None = None

    def inside(self, outer: RunOptions) -> RunOptions:
        """For a run that a tool starts. The cell's model is not imposed on the tool's own agent."""
        approve, fresh = self.approve or outer.approve, self.fresh or outer.fresh
        variables = outer.variables if self.variables is None else self.variables
        return RunOptions(self.model, approve, fresh, variables)


@dataclass(frozen=True, slots=True)
class RunContext:
    """Where the calling code is. Each nested run, call and time limit enters a changed copy."""

    run: Run | None = None
    call: Call = field(default_factory=Call)
    clock: Clock | None = None
    # The caller and the specialist of each handoff that led here.
    hops: tuple[tuple[Agent, Agent], ...] = ()
    options: RunOptions = field(default_factory=RunOptions)
    # The runtime's way to the thread that waits for the run. The core only carries it.
    bridge: Any = None
    # Set in a run that has records, to be awaited before it asks a model or a server.
    before_live: Callable[[], Awaitable[None]] | None = None
    # The names that a model's code has bound, while other runs go on beside this one.
    scope: Scope | None = None

    @property
    def position(self) -> Position:
        return (*(self.run.position if self.run else ()), *self.call.position)

    @property
    def agent_name(self) -> str:
        """Who is acting, for a request for approval."""
        return self.run.title or self.run.name if self.run else "You"


_OUTSIDE = RunContext()
_context = ContextVar("paladin_context", default=_OUTSIDE)
current = _context.get


@contextmanager
def entering(**changes: Any) -> Iterator[None]:
    """Changes the context for the block, and for the tasks and threads that start in it."""
    token = _context.set(replace(current(), **changes))
    try:
        yield
    finally:
        _context.reset(token)


async def open_run(
    agent: Agent,
    task: Message,
    work: Callable[[Run], Awaitable[StopReason]],
    label: str = "",
    sink: Sink | None = None,
    attempt: Attempt | None = None,
) -> PaladinResult:
    """Does `work` as a run inside the current one, if any: timed, counted and reported."""
    run = _begin(agent.name, task, label, sink, attempt)
    result, started, cancelled = run.draft, time.perf_counter(), False
    run.add(run.position, doubts=task.doubts)
    try:
        reason = StopReason.TIMEOUT
        with entering(run=run, call=Call()):
            async with time_limit(agent.timeout):
                reason = await work(run)
        result.stop_reason = reason
        run.check_citations()
        return result
    except BaseException as error:
        cancelled = isinstance(error, asyncio.CancelledError | KeyboardInterrupt)
        result.stop_reason = StopReason.FAILED
        result.error = "Stopped." if cancelled else in_words(error)
        if isinstance(error, PaladinError):
            error.result = result
        raise
    finally:
        run.conclude(has_answer=result.stop_reason != StopReason.FAILED)
        result.token_count = result.usage.tokens
        result.execution_time_ms = milliseconds_since(started)
        run.emit(RunEnded(run.id, result, cancelled))


def _begin(name: str, task: Message, label: str, sink: Sink | None, attempt: Attempt | None) -> Run:
    here = current()
    parent = here.run
    if parent and len(parent.lineage()) >= MAX_NESTING:
        raise ConfigurationError(f"Runs nest more than {MAX_NESTING} deep. Does {name} run itself?")
    lane = (*parent.lane, *filter(None, (here.call.label, label))) if parent else ()
    position = (*here.position, attempt.place, attempt.number) if attempt else here.position
    draft = attempt.result if attempt else PaladinResult()
    run = Run(
        name, task, _both(parent.emit if parent else None, sink), parent, position, lane, draft
    )
    run.has_next_try = bool(attempt and not attempt.is_last)
    run.title = attempt.title if attempt else label
    at, parent_id = attempt or Attempt("", 0, 0, draft), parent.id if parent else None
    place = position, at.node, at.number, at.round, at.has_last_word
    run.emit(RunStarted(run.id, name, task, parent_id, label, here.call.id, *place))
    return run


def _both(first: Sink | None, second: Sink | None) -> Sink:
    if not (first and second):
        return first or second or (lambda event: None)

    def emit(event: Event) -> None:
        first(event)
        second(event)

    return emit


async def before_live() -> None:
    if wait := current().before_live:
        await wait()


def notify(text: str, *, warning: bool = False) -> None:
    """Tells the user something through the current run's view, or the log outside a run."""
    if run := current().run:
        run.emit(Notice(run.id, text, warning))
    else:
        logging.getLogger("paladin_nb").warning("%s", text)


def notify_root(run: Run, text: str) -> None:
    """Warns through the outermost run, whose remarks are in no fold."""
    run.root.emit(Notice(run.root.id, text, warning=True))


def report_progress(label: str, done: float | None = None, total: float | None = None) -> None:
    """Shows a wait in the current run's view. An empty `label` ends it."""
    if run := current().run:
        run.emit(Progress(run.id, label, done, total, current().call.id))


def milliseconds_since(started: float) -> int:
    """`started` is a reading of `time.perf_counter`."""
    return round((time.perf_counter() - started) * 1000)


class Clock:
    """One time limit. It stands still while it waits, or while all the limits inside it do."""

    def __init__(self, timer: asyncio.Timeout, parent: Clock | None) -> None:
        self._timer = timer
        self._parent = parent
        self._waits = 0
        self._children = 0
        self._stopped_children = 0
        self._stopped = False
        self._left = math.inf
        self._ended = False

    @property
    def expired(self) -> bool:
        return self._timer.expired()

    async def run_out(self) -> None:
        """Ends the time now. The wait is cancelled, as any other would be."""
        self._ended = True  # So that no wait elsewhere sets it going again.
        self._timer.reschedule(0)
        await asyncio.Event().wait()

    def _count(
        self, waits: int = 0, children: int = 0, stopped_children: int = 0, refund: float = 0.0
    ) -> None:
        self._waits += waits
        self._children += children
        self._stopped_children += stopped_children
        stopped = self._waits > 0 or 0 < self._children == self._stopped_children
        if stopped == self._stopped or self._ended:
            return
        self._stopped = stopped
        self._reschedule(refund)
        if self._parent:
            self._parent._count(stopped_children=1 if stopped else -1, refund=refund)

    def _reschedule(self, refund: float) -> None:
        if self.expired:
            return
        now, when = asyncio.get_running_loop().time(), self._timer.when()
        if when is not None:
            self._left = when - now + refund
        self._timer.reschedule(
            None if self._stopped or self._left == math.inf else now + self._left
        )


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[Clock]:
    """Cancels the block after `seconds` of running time. Read `expired` to see whether it did."""
    parent = current().clock
    timer = asyncio.timeout(None if seconds == math.inf else seconds)
    clock = Clock(timer, parent)
    if parent:
        parent._count(children=1)
    try:
        async with timer:
            with entering(clock=clock):
                yield clock
    except TimeoutError:
        if not clock.expired:
            raise
    finally:
        clock._ended = True
        if parent:
            parent._count(children=-1, stopped_children=-clock._stopped)


@contextmanager
def clock_stopped(already: float = 0.0) -> Iterator[None]:
    """Marks a wait for an approval, a download or a free slot. Use it on the run's event loop.

    `already` is how long the wait has lasted so far, in seconds.
    """
    clock = current().clock
    if clock:
        clock._count(waits=1, refund=already)
    try:
        yield
    finally:
        if clock:
            clock._count(waits=-1)


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """The first error cancels the other tasks, and is raised as it is once they have ended."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except BaseExceptionGroup as errors:
        first = max(errors.exceptions, key=lambda error: isinstance(error, RunHalted))
    else:
        return
    raise first


async def all_or_none(work: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Runs all at once, in a `task_group`."""
    async with task_group() as group:
        for each in work:
            group.create_task(each)


@types.coroutine
def in_steps(
    work: Awaitable[T], take: Callable[[Callable[[], Any]], Any]
) -> Generator[Any, Any, T]:
    """Awaits the work, and has `take` call each step of it, from one of its waits to the next."""
    steps = work.__await__()
    step = partial(steps.send, None)
    while True:
        try:
            awaited = take(step)
        except StopIteration as end:
            value: T = end.value
            return value
        try:
            step = partial(steps.send, (yield awaited))
        except BaseException as error:
            step = partial(steps.throw, error)


def on_own_thread(work: Callable[[], T], name: str) -> asyncio.Future[T]:
    """Starts `work` in a copy of this context. Cancelling the future abandons it, still running."""
    # Not a pool's thread: work that hangs would hold it for good, and block the process's exit.
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def finish() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[finish], name=name, daemon=True).start()
    return asyncio.wrap_future(future)
