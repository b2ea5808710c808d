"""What a Dask worker does with a batch of rows. It reads no file and writes none."""

import pickle
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.records.row_files import CarriedLines, Line
from paladin_nb.adapters.records.row_shelf import RowShelf
from paladin_nb.core.errors import BudgetExceeded, PaladinError
from paladin_nb.core.events import Event, Notice
from paladin_nb.core.ports import Agent
from paladin_nb.core.tasks import all_or_none
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.frontend import ScriptView, Workspace
from paladin_nb.runtime.ledger import Ledger
from paladin_nb.runtime.mapping.columns import AnswerColumns
from paladin_nb.runtime.mapping.outcome import Outcome, Row
from paladin_nb.runtime.mapping.row import RowRecords, RowRunner
from paladin_nb.runtime.mapping.throttle import Throttle
from paladin_nb.runtime.options import RunOptions
from paladin_nb.runtime.session import Session
from paladin_nb.runtime.settings import Settings

# The kernel's choice of model holds on a worker. Every other variable, each key too, is its own.
_KERNELS_VARIABLES = ("PALADIN_MODEL", "PALADIN_BASE_URL")


class CarriedSettings(Settings):
    """A kernel's settings, for a worker."""

    def __init__(self, settings: Settings) -> None:
        vars(self).update(vars(settings), folders=[])
        self._carried = {name: settings.variable(name) for name in _KERNELS_VARIABLES}

    def variable(self, name: str) -> str | None:
        return self._carried.get(name) or super().variable(name)


@dataclass(frozen=True)
class Orders:
    """What is the same for every batch. `names` has the agents and tools that go by name."""

    agent: Agent
    columns: AnswerColumns
    options: RunOptions
    settings: CarriedSettings
    names: dict[str, Any]


@dataclass
class Batch:
    """Goes out with the rows, their records and the budget, and comes back with the rest."""

    rows: list[Row]
    ledger: Ledger
    lines: CarriedLines | None
    strict: bool
    outcomes: list[tuple[Row, Outcome]] = field(default_factory=list)
    stop: tuple[Row, PaladinError] | None = None
    notices: list[Notice] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    was_limited: bool = False

    @property
    def new_lines(self) -> list[tuple[str, Line]]:
        return self.lines.added if self.lines else []


def run_batch(packed_orders: bytes, packed_batch: bytes) -> Batch:
    """Both come as bytes, so a second try starts from a clean batch even in the same process."""
    orders: Orders = pickle.loads(packed_orders)
    batch: Batch = pickle.loads(packed_batch)
    orders.settings.read_files()  # Their secrets are masked from here on.
    unattended = partial(ScriptView, can_ask=False)
    bridge: Bridge[None] = Bridge(lambda bridge: _work(orders, batch, bridge), unattended)
    for _ in bridge.events():
        pass
    try:
        bridge.result()
    except PaladinError:
        if batch.stop is None:
            raise
    return batch


async def _work(orders: Orders, batch: Batch, bridge: Bridge[None]) -> None:
    def remark(event: Event) -> None:
        batch.notices += [event] if isinstance(event, Notice) else []

    session, throttle = _session(orders, batch), Throttle(len(batch.rows))
    records = _records(orders, batch, session)
    runner = RowRunner(
        orders.agent, orders.columns, orders.options, records, throttle, session, bridge, remark
    )

    async def run(row: Row) -> None:
        try:
            batch.outcomes.append((row, await runner.run(row)))
        except PaladinError as error:
            error.result = None  # It may hold the user's own classes.
            batch.stop = batch.stop or (row, error)
            if not isinstance(error, BudgetExceeded):
                raise

    await all_or_none(map(run, batch.rows))
    batch.was_limited = throttle.resumes_at > 0


def _session(orders: Orders, batch: Batch) -> Session:
    """One of its own, because a worker may be a thread of the kernel, or serve several kernels."""
    session = Session()
    session.settings, session.ledger = orders.settings, batch.ledger
    session.enter(_Names(orders.names))
    return session


def _records(orders: Orders, batch: Batch, session: Session) -> RowRecords | None:
    if batch.lines is None:
        return None
    log, folder = session.record_log, Path("the map's records")
    log.announced.add(folder)  # The kernel says where they go.
    log.matcher.ignore_folders(str(Path.cwd()))
    mode = Recorder(RowShelf(batch.lines, ""), folder, log, batch.strict, orders.options.fresh)
    return RowRecords(batch.lines, mode, batch.used)


class _Names(Workspace):
    def __init__(self, names: dict[str, Any]) -> None:
        self._names = names

    @property
    def namespace(self) -> dict[str, Any]:
        return self._names
