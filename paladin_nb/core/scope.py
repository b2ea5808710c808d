"""The state that passes down through nested runs, and the way adapters speak to the user."""

from __future__ import annotations

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from paladin_nb.core.clock import time_limit
from paladin_nb.core.errors import ConfigurationError, PaladinError
from paladin_nb.core.events import Event, Notice, Progress, RunEnded, RunStarted, Sink
from paladin_nb.core.llm import Usage
from paladin_nb.core.messages import Attachment, Message
from paladin_nb.core.results import PaladinResult, StopReason

MAX_NESTING = 32

current_scope: ContextVar[Scope | None] = ContextVar("paladin_scope", default=None)
# The id and the position, such as "2.1" for loop 2's first call, of the tool call under way.
current_call: ContextVar[tuple[str, str]] = ContextVar("paladin_call", default=("", ""))

_ids = itertools.count(1)


@dataclass(eq=False, slots=True, weakref_slot=True)
class Scope:
    """One run. `draft` is its result so far.

    `lane` is the path of labels from the outermost run. It tells parallel runs apart in the same
    way every time, whatever order they finish in.
    """

    name: str
    task: Message
    emit: Sink
    parent: Scope | None = None
    lane: tuple[str, ...] = ()
    id: int = field(default_factory=lambda: next(_ids))
    draft: PaladinResult = field(default_factory=PaladinResult)

    def lineage(self) -> list[Scope]:
        """This run, and each run around it."""
        return [self, *self.parent.lineage()] if self.parent else [self]

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """The variables described to the nearest run that was told of any."""
        return next((run.task.attachments for run in self.lineage() if run.task.attachments), ())

    def spend(self, usage: Usage) -> None:
        for run in self.lineage():
            run.draft.usage += usage


async def open_run(
    name: str,
    task: Message,
    work: Callable[[Scope], Awaitable[StopReason]],
    *,
    timeout: float,
    label: str = "",
    sink: Sink | None = None,
) -> PaladinResult:
    """Does `work` as a run inside the current one, if any: timed, counted and reported."""
    scope = _begin(name, task, label, sink)
    result, started, cancelled = scope.draft, time.perf_counter(), False
    scope_token, call_token = current_scope.set(scope), current_call.set(("", ""))
    try:
        reason = StopReason.TIMEOUT
        async with time_limit(timeout):
            reason = await work(scope)
        result.stop_reason = reason
        return result
    except BaseException as error:
        cancelled = isinstance(error, asyncio.CancelledError | KeyboardInterrupt)
        result.stop_reason = StopReason.FAILED
        result.error = "Stopped." if cancelled else str(error) or type(error).__name__
        if isinstance(error, PaladinError):
            error.result = result
        raise
    finally:
        current_scope.reset(scope_token)
        current_call.reset(call_token)
        result.token_count = result.usage.tokens
        result.execution_time_ms = round((time.perf_counter() - started) * 1000)
        scope.emit(RunEnded(scope.id, result, cancelled))


def _begin(name: str, task: Message, label: str, sink: Sink | None) -> Scope:
    parent = current_scope.get()
    if parent is None:
        scope = Scope(name, task, sink or (lambda event: None))
        scope.emit(RunStarted(scope.id, name, task, label=label))
        return scope
    if len(parent.lineage()) >= MAX_NESTING:
        raise ConfigurationError(f"Runs nest more than {MAX_NESTING} deep. Does {name} run itself?")
    call_id, position = current_call.get()
    lane = (*parent.lane, *filter(None, (position, label)))
    scope = Scope(name, task, _both(parent.emit, sink) if sink else parent.emit, parent, lane)
    scope.emit(RunStarted(scope.id, name, task, parent.id, label, call_id))
    return scope


def _both(first: Sink, second: Sink) -> Sink:
    def emit(event: Event) -> None:
        first(event)
        second(event)

    return emit


def notify(text: str, *, warning: bool = False) -> None:
    """Tells the user something through the current run's view, or the log outside a run."""
    if scope := current_scope.get():
        scope.emit(Notice(scope.id, text, warning))
    else:
        logging.getLogger("paladin_nb").warning("%s", text)


def report_progress(label: str, done: float | None = None, total: float | None = None) -> None:
    """Shows a wait in the current run's view. An empty `label` ends it."""
    if scope := current_scope.get():
        scope.emit(Progress(scope.id, label, done, total, current_call.get()[0]))
