"""A map on Dask. Workers run batches of rows, and the kernel alone reads and writes records.

Workers need no shared disk. `concurrency` is for the whole cluster. With `local`, each worker
process starts its own engine. What a tool changes on a worker stays there. After an interrupt, the
batches under way run on and are dropped.
"""

import pickle
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from paladin_nb.adapters.arsenal.toolbox import Tool
from paladin_nb.adapters.cluster import Cluster, WorkersDied
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.records.rows import CarriedLines, RowStore
from paladin_nb.core.citations import DOCUMENTS
from paladin_nb.core.context import Run, RunOptions, all_or_none, entering, notify, task_group
from paladin_nb.core.errors import (
    BudgetExceeded,
    ConfigurationError,
    ModelUnavailable,
    PaladinError,
)
from paladin_nb.core.events import Event, Notice
from paladin_nb.core.messages import user_message
from paladin_nb.core.ports import Agent
from paladin_nb.core.tools import PYTHON_TOOL
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.frontend import ScriptView, Workspace
from paladin_nb.runtime.mapping.columns import AnswerColumns, everyone
from paladin_nb.runtime.mapping.progress import Outcome, Row
from paladin_nb.runtime.mapping.rows import Dispatch, RowRecords, RowRunner
from paladin_nb.runtime.session import Session
from paladin_nb.runtime.settings import Settings
from paladin_nb.runtime.usage import Ledger
from paladin_nb.runtime.wiring import Wiring

_DIED = "Every Dask worker that took this row's batch died."
# A worker has already waited out its own 429s, so the others only need to hear of them.
_PAUSE_SECONDS = 0.5
# The kernel's choice of model holds on a worker. Every other variable, each key too, is its own.
_KERNELS_VARIABLES = ("PALADIN_MODEL", "PALADIN_BASE_URL")


class _CarriedSettings(Settings):
    """A kernel's settings, for a worker."""

    def __init__(self, settings: Settings) -> None:
        vars(self).update(vars(settings), folders=[])
        self._carried = {name: settings.variable(name) for name in _KERNELS_VARIABLES}

    def variable(self, name: str) -> str | None:
        return self._carried.get(name) or super().variable(name)


@dataclass(frozen=True)
class _WorkerSetup:
    """What is the same for every batch. `names` has the agents and tools that go by name."""

    agent: Agent
    columns: AnswerColumns
    options: RunOptions
    settings: _CarriedSettings
    names: dict[str, Any]


@dataclass
class _Batch:
    """Goes out with the rows, their records and the budget, and comes back with the rest."""

    rows: list[Row]
    ledger: Ledger
    lines: CarriedLines | None
    strict: bool
    since: datetime | None
    outcomes: list[tuple[Row, Outcome]] = field(default_factory=list)
    stop: tuple[Row, PaladinError] | None = None
    notices: list[Notice] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    was_limited: bool = False


class DaskRunner:
    """The kernel's side. As it is made, it refuses an agent that cannot run on a worker."""

    def __init__(
        self,
        session: Session,
        client: Any,
        agent: Agent,
        columns: AnswerColumns,
        options: RunOptions,
    ) -> None:
        self._cluster, self._ledger = Cluster(client), session.ledger
        agents, named = everyone(agent, session.find_member)
        tools = [entry for each in agents for entry in each.tools]
        functions = {entry: found for entry in tools if (found := _named_function(session, entry))}
        names, settings = {**named, **functions}, _CarriedSettings(session.settings)
        self._setup = self._cluster.pack(_WorkerSetup(agent, columns, options, settings, names))

    async def run(self, dispatch: Dispatch, records: RowRecords | None) -> None:
        """A batch is as many rows as its worker runs at once, so little is ever unrecorded."""
        progress, limiter = dispatch.progress, dispatch.progress.limiter
        # No run is under way in the kernel, and `notify` needs one to reach the view.
        with entering(run=Run(progress.agent, user_message(""), progress.remark)):
            if not await self._cluster.threads():
                notify("The Dask cluster has no workers yet.")
            async with task_group() as batches:
                while True:
                    size = max(1, int(limiter.limit / max(await self._cluster.threads(), 1)))
                    await limiter.acquire(size)
                    if not (rows := dispatch.take(size)):
                        break
                    batches.create_task(self._send(rows, size, dispatch, records))
        dispatch.finish()

    async def _send(
        self, rows: list[Row], places: int, dispatch: Dispatch, records: RowRecords | None
    ) -> None:
        lines = CarriedLines({r.key: records.lines.read(r.key) for r in rows}) if records else None
        strict, since = (records.recorder.strict, records.since) if records else (False, None)
        batch = _Batch(rows, self._ledger.without_rows(), lines, strict, since)
        try:
            batch = await self._cluster.call(run_batch, self._setup, pickle.dumps(batch))
        except WorkersDied:
            batch.outcomes = [(row, Outcome(error=_DIED)) for row in rows]
        self._ledger.merge(batch.ledger.rows.values())
        if records:
            _save_records(batch, records)
        _report(batch, dispatch)
        dispatch.progress.limiter.release(places)


def _named_function(session: Session, entry: Any) -> Any:
    """The function that a name stands for. Raises for a tool that a worker cannot run."""
    tool = session.catalogue.resolve(entry)
    name = tool.armament.name if isinstance(tool, Tool) else tool.name
    if not isinstance(tool, Tool) or entry == PYTHON_TOOL:
        need = "this kernel's variables" if entry == PYTHON_TOOL else "this kernel's connection"
    elif tool.armament.source == DOCUMENTS:
        need = "this kernel's files"
    elif tool.approve:
        need = "approval"
    elif not isinstance(entry, str):
        return None
    else:
        found = session.workspace.namespace.get(entry)
        return found if callable(found) else session.catalogue.functions[entry][0]
    raise ConfigurationError(
        f"The tool {name} needs {need}, so it cannot run on a Dask worker. "
        "Leave out that tool, or the client."
    )


def _save_records(batch: _Batch, records: RowRecords) -> None:
    records.used.update(filter(None, batch.used))
    if batch.lines and batch.lines.added:
        records.recorder.announce()
        try:
            records.used.update(records.lines.append(row, line) for row, line in batch.lines.added)
        except OSError as error:
            records.recorder.warn_unwritten("Rows were", error)


def _report(batch: _Batch, dispatch: Dispatch) -> None:
    progress = dispatch.progress
    for notice in batch.notices:
        progress.remark(notice)
    for row, outcome in batch.outcomes:
        progress.limiter.succeeded()
        dispatch.add(row, outcome)
    if batch.was_limited:
        progress.limiter.back_off(_PAUSE_SECONDS)
    if batch.stop:
        row, error = batch.stop
        if isinstance(error, ModelUnavailable):
            error.args = (f"On a Dask worker: {error}",)
        dispatch.stop(row, error)


def run_batch(packed_setup: bytes, packed_batch: bytes) -> _Batch:
    """The worker's side, under a name that Dask's dashboard shows.

    Both come as bytes, so a second try starts from a clean batch even in the same process.
    """
    setup: _WorkerSetup = pickle.loads(packed_setup)
    batch: _Batch = pickle.loads(packed_batch)
    setup.settings.read_files()  # Their secrets are masked from here on.
    bridge: Bridge[None] = Bridge(
        partial(_work, setup, batch), partial(ScriptView, can_ask=False), options=setup.options
    )
    try:
        bridge.wait()
    except PaladinError:
        if batch.stop is None:
            raise
    return batch


async def _work(setup: _WorkerSetup, batch: _Batch) -> None:
    def remark(event: Event) -> None:
        if isinstance(event, Notice):
            batch.notices.append(event)

    # Not the global one, because a worker may be a thread of the kernel, or serve several kernels.
    session = Session(settings=setup.settings)
    session.ledger = batch.ledger
    session.enter(_Names(setup.names))
    records, limiter = _records(batch, session), Limiter(len(batch.rows))
    runner = RowRunner(Wiring(session, limiter), setup.agent, setup.columns, records, remark)

    async def run(row: Row) -> None:
        try:
            batch.outcomes.append((row, await runner.run(row)))
        except PaladinError as error:
            error.result = None  # It may hold the user's own classes.
            batch.stop = batch.stop or (row, error)
            if not isinstance(error, BudgetExceeded):
                raise

    await all_or_none(map(run, batch.rows))
    batch.was_limited = limiter.resumes_at > 0


def _records(batch: _Batch, session: Session) -> RowRecords | None:
    if batch.lines is None:
        return None
    log, folder = session.record_log, Path("the map's records")
    log.announced.add(folder)  # The kernel says where they go.
    log.matcher.ignore_folders(str(Path.cwd()))
    mode = Recorder(RowStore(batch.lines, ""), folder, log, strict=batch.strict)
    return RowRecords(batch.lines, mode, batch.used, batch.since)


class _Names(Workspace):
    def __init__(self, names: dict[str, Any]) -> None:
        self._names = names

    @property
    def namespace(self) -> dict[str, Any]:
        return self._names
