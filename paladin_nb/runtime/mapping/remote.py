"""The kernel's side of a map on Dask: it sends out batches, and alone writes the records."""

import asyncio
import pickle
from typing import Any

from paladin_nb.adapters.arsenal.toolbox import Tool
from paladin_nb.adapters.cluster import Cluster, WorkersDied
from paladin_nb.adapters.records.rows import CarriedLines
from paladin_nb.core.context import Run, RunOptions, entering, notify
from paladin_nb.core.errors import ConfigurationError, ModelUnavailable
from paladin_nb.core.messages import user_message
from paladin_nb.core.ports import Agent
from paladin_nb.core.tools import PYTHON_TOOL
from paladin_nb.runtime.mapping.columns import AnswerColumns
from paladin_nb.runtime.mapping.dispatch import Dispatch
from paladin_nb.runtime.mapping.members import everyone
from paladin_nb.runtime.mapping.outcome import Outcome, Row
from paladin_nb.runtime.mapping.row import RowRecords
from paladin_nb.runtime.mapping.worker import Batch, CarriedSettings, Orders, run_batch
from paladin_nb.runtime.session import Session

_DIED = "Every Dask worker that took this row's batch died."
# A worker has already waited out its own 429s, so the others only need to hear of them.
_PAUSE_SECONDS = 0.5


class Remote:
    """Making one refuses an agent that cannot run on a worker."""

    def __init__(
        self,
        session: Session,
        client: Any,
        agent: Agent,
        columns: AnswerColumns,
        options: RunOptions,
    ) -> None:
        self._cluster, self._ledger = Cluster(client), session.ledger
        agents, named = everyone(agent, session.find_agent)
        tools = [entry for each in agents for entry in each.tools]
        functions = {
            entry: function for entry in tools if (function := _named_function(session, entry))
        }
        names, settings = {**named, **functions}, CarriedSettings(session.settings)
        self._orders = self._cluster.pack(Orders(agent, columns, options, settings, names))

    async def run(self, dispatch: Dispatch, records: RowRecords | None) -> None:
        """A batch is as many rows as its worker runs at once, so little is ever unrecorded."""
        tally = dispatch.tally
        # No run is under way in the kernel, and `notify` needs one to reach the view.
        with entering(run=Run(tally.agent, user_message(""), tally.remark)):
            await self._hand_out(dispatch, records)
        dispatch.finish()

    async def _hand_out(self, dispatch: Dispatch, records: RowRecords | None) -> None:
        limiter = dispatch.tally.limiter
        if not await self._cluster.threads():
            notify("The Dask cluster has no workers yet.")
        try:
            async with asyncio.TaskGroup() as batches:
                while True:
                    size = max(1, int(limiter.limit / max(await self._cluster.threads(), 1)))
                    await limiter.acquire(size)
                    if not (rows := dispatch.take(size)):
                        break
                    batches.create_task(self._send(rows, size, dispatch, records))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _send(
        self, rows: list[Row], places: int, dispatch: Dispatch, records: RowRecords | None
    ) -> None:
        lines = CarriedLines({r.key: records.lines.read(r.key) for r in rows}) if records else None
        batch = Batch(
            rows,
            self._ledger.without_rows(),
            lines,
            strict=bool(records and records.recorder.strict),
        )
        try:
            batch = await self._cluster.call(run_batch, self._orders, pickle.dumps(batch))
        except WorkersDied:
            batch.outcomes = [(row, Outcome(error=_DIED)) for row in rows]
        self._ledger.merge(batch.ledger)
        if records:
            _record(batch, records)
        _report(batch, dispatch)
        dispatch.tally.limiter.release(places)


def _named_function(session: Session, entry: Any) -> Any:
    """The function that a name stands for. Raises for a tool that a worker cannot run."""
    tool = session.catalogue.resolve(entry)
    name = tool.armament.name if isinstance(tool, Tool) else tool.name
    if not isinstance(tool, Tool) or entry == PYTHON_TOOL:
        need = "this kernel's variables" if entry == PYTHON_TOOL else "this kernel's connection"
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


def _record(batch: Batch, records: RowRecords) -> None:
    records.used.update(filter(None, batch.used))
    if batch.new_lines:
        records.recorder.announce()
    try:
        records.used.update(records.lines.append(row, line) for row, line in batch.new_lines)
    except OSError as error:
        notify(
            f"Rows were not recorded: {records.recorder.folder.name} cannot be written "
            f"({error.strerror}). Choose another folder with `%paladin records DIR`.",
            warning=True,
        )


def _report(batch: Batch, dispatch: Dispatch) -> None:
    tally = dispatch.tally
    for notice in batch.notices:
        tally.remark(notice)
    for row, outcome in batch.outcomes:
        tally.limiter.succeeded()
        dispatch.add(row, outcome)
    if batch.was_limited:
        tally.limiter.back_off(_PAUSE_SECONDS)
    if batch.stop:
        row, error = batch.stop
        if isinstance(error, ModelUnavailable):
            error.args = (f"On a Dask worker: {error}",)
        dispatch.stop(row, error)
