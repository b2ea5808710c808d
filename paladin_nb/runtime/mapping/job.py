"""One map, from the check of its input to its frame."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from paladin_nb.adapters.frames import open_table
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import RunOptions, current
from paladin_nb.core.delegation import require_agent
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.events import Notice
from paladin_nb.core.output_types import answer_type
from paladin_nb.core.ports import Agent
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.evaluation.columns import position_of
from paladin_nb.runtime.frontend import View
from paladin_nb.runtime.mapping.columns import AnswerColumns, everyone, output_type
from paladin_nb.runtime.mapping.dask import DaskRunner
from paladin_nb.runtime.mapping.inputs import MapOptions
from paladin_nb.runtime.mapping.progress import SHOWN_ROWS, MapProgress
from paladin_nb.runtime.mapping.prompts import Prompts
from paladin_nb.runtime.mapping.repeats import MapIdentity, map_records
from paladin_nb.runtime.mapping.rows import Dispatch, RowRecords, RowRunner
from paladin_nb.runtime.session import Session
from paladin_nb.runtime.wiring import Wiring

# Counting never waits, so it makes way this often for an interrupt and for other runs.
_SECONDS_BETWEEN_BREAKS = 0.005


class MapJob:
    """A map, which refuses bad input as it is made. `frame` is the result, however it ended."""

    def __init__(
        self, session: Session, reference: Agent | str, frame: Any, prompt: str, options: MapOptions
    ) -> None:
        self.frame: Any = None
        self._session = session
        self._agent = agent = _checked(session, reference, options.output)
        self._table = table = open_table(frame, options.limit)
        self._prefix, agents = options.prefix, everyone(agent, session.find_member)[0]
        has_tools = any(each.tools for each in agents)
        self._prompts = Prompts(prompt, table, reads_documents=not has_tools)
        self._columns = AnswerColumns(output_type(agent, session.find_member))
        self._columns.check(options.prefix, table.taken)
        session.settings.read_files()  # Their secrets are masked from here on.
        model = options.model or session.settings.named_model
        self._identity = MapIdentity.of(agent.name, mask(prompt), agents, model, options.limit)
        own = RunOptions(options.model, fresh=options.fresh, variables=options.variables)
        self._options = own.inside(current().options)
        self._recorder = session.open_recorder(fresh=self._options.fresh)
        self._dask = None
        if options.client is not None:
            # No model's code runs on a worker, so the variables need not travel.
            carried = replace(self._options, variables=None)
            self._dask = DaskRunner(session, options.client, agent, self._columns, carried)
        names = [options.prefix + name for name in self._columns.kinds]
        left_out, limiter = len(frame) - table.length, Limiter(int(options.concurrency))
        self._progress = MapProgress(agent.name, names, table.length, left_out, limiter)
        self._progress.doubts_column = self._columns.doubts_name(options.prefix, table.taken)

    @property
    def answered_none(self) -> bool:
        """Whether there were rows, and each of them failed or was not run."""
        return self._progress.total > 0 and self._progress.done == self._progress.failed

    def answer_column(self, expect: str, column: str | None) -> str:
        """The one to score against `expect`. Raises now what an evaluation would after the map."""
        position_of(expect, self._table.names, "--expect")
        if expect in self._prompts.names:
            raise ConfigurationError(f"The prompt has {{{expect}}}, so it gives the answer away.")
        names = self._progress.names
        chosen = [
            name for name in names if column is None or name in (column, self._prefix + column)
        ]
        if len(chosen) != 1:
            raise ConfigurationError(f"Say what to score with --column, one of {', '.join(names)}.")
        return chosen[0]

    def run(self, open_view: Callable[[MapProgress], View] | None = None) -> Any:
        with self._bridge(open_view or self._session.workspace.open_view) as bridge:
            bridge.wait()
        return self.frame

    async def arun(self) -> Any:
        with self._bridge(self._session.workspace.open_view) as bridge:
            await bridge.await_result()
        return self.frame

    @contextmanager
    def _bridge(self, open_view: Callable[[MapProgress], View]) -> Iterator[Bridge[None]]:
        bridge = Bridge(self._work, lambda: open_view(self._progress), options=self._options)
        try:
            yield bridge
        except BaseException as error:
            vars(error)["frame"] = self._build()
            raise
        self._build()

    def _build(self) -> Any:
        progress = self._progress
        columns = self._columns.build(self._prefix, progress.in_order(), progress.doubts_column)
        self.frame = self._table.extended(columns)
        self._session.map_frames[id(self.frame)] = self.frame
        self._session.map_columns.add(tuple(self._columns.names(self._prefix)))
        return self.frame

    async def _work(self) -> None:
        firsts = await self._survey()
        if self._recorder is None:
            await self._map([{*firsts.values()}], None)
            return
        store = self._session.record_store(self._recorder.folder)
        async with map_records(self._recorder, store, self._identity, self._progress) as records:
            # The recorded rows go first, so that a map which stops early still has all of them.
            recorded = {position for key, position in firsts.items() if records.has(key)}
            await self._map([recorded, {*firsts.values()} - recorded], records)

    async def _map(self, groups: list[set[int]], records: RowRecords | None) -> None:
        """Runs the rows at these positions."""
        progress = self._progress
        if not any(groups):
            return
        # The prompts are made again, so that they are never all in memory.
        rows = (
            row for group in groups if group for row in self._prompts.rows(group, progress.keys)
        )
        dispatch = Dispatch(progress, rows)
        if self._dask:
            await self._dask.run(dispatch, records)
            return
        wiring = Wiring(self._session, progress.limiter)
        runner = RowRunner(wiring, self._agent, self._columns, records, progress.remark)
        try:
            await dispatch.each(runner.run, min(progress.limiter.places, len(progress.copies)))
        finally:
            runner.names.merge()

    async def _survey(self) -> dict[str, int]:
        """Counts the rows. Gives the first position of each prompt, by its key."""
        progress, firsts, began = self._progress, {}, time.monotonic()
        if advice := self._prompts.advice():
            progress.remark(Notice(0, advice, warning=True))
        for row in self._prompts.survey():
            if row.position < SHOWN_ROWS:
                progress.excerpts.append(row.excerpt)
            if progress.expect(row.key):
                firsts[row.key] = row.position
            if time.monotonic() - began > _SECONDS_BETWEEN_BREAKS:
                await asyncio.sleep(0)
                began = time.monotonic()
        return firsts


def _checked(session: Session, reference: Agent | str, output: Any) -> Agent:
    """The agent to run, once it and everyone that it can reach are known to be sound."""
    agent = session.find_agent(reference) if isinstance(reference, str) else reference
    require_agent(agent).check()
    if output is not None:
        if not isinstance(agent, Paladin):
            raise ConfigurationError("output is for one agent. Give it to the team's last member.")
        agent = agent.replace(output=output)
    for each in everyone(agent, session.find_member)[0]:
        each.check()
        session.check_tools(each)
        if each.output is not None:
            answer_type(each.output)
    return agent
