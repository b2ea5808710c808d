"""One map, from the check of its input to its frame."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from paladin_nb.adapters.frames import open_table, rows_as_text
from paladin_nb.adapters.records.row_files import RowFiles
from paladin_nb.adapters.records.row_shelf import row_key
from paladin_nb.adapters.records.shelf import topic_of
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.events import Notice
from paladin_nb.core.ports import Agent
from paladin_nb.core.roles import require_agent
from paladin_nb.core.typed import answer_type
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.frontend import View
from paladin_nb.runtime.mapping.columns import AnswerColumns
from paladin_nb.runtime.mapping.dispatch import Dispatch
from paladin_nb.runtime.mapping.garbage import fewer_collections
from paladin_nb.runtime.mapping.members import everyone, output_type
from paladin_nb.runtime.mapping.options import MapOptions
from paladin_nb.runtime.mapping.outcome import Row
from paladin_nb.runtime.mapping.remote import Remote
from paladin_nb.runtime.mapping.row import RowRecords, RowRunner
from paladin_nb.runtime.mapping.shortcut import Shortcut, open_shortcut
from paladin_nb.runtime.mapping.tally import SHOWN_ROWS, Tally
from paladin_nb.runtime.mapping.template import Template
from paladin_nb.runtime.mapping.throttle import Throttle
from paladin_nb.runtime.options import RunOptions, current_options
from paladin_nb.runtime.records import open_recorder
from paladin_nb.runtime.session import session

_EXCERPT = 200
# Replaying never waits, so it makes way this often for an interrupt and for other runs.
_ROWS_BETWEEN_BREAKS = 100


class MapJob:
    """Making one refuses bad input, before any call. `frame` is the result, however it ended."""

    def __init__(
        self, reference: Agent | str, frame: Any, prompt: str, options: MapOptions
    ) -> None:
        self.frame: Any = None
        self._agent = agent = _checked(reference, options.output)
        self._table = table = open_table(frame, options.limit)
        self._template = Template(prompt, table.names)
        self._columns = AnswerColumns(output_type(agent, session.find_agent))
        self._columns.check(options.prefix, table.names)
        session.settings.read_files()  # Their secrets are masked from here on.
        self._prefix, self._topic = options.prefix, topic_of(agent.name, mask(prompt))
        self._options = RunOptions(options.model, fresh=options.fresh).inside(current_options())
        self._recorder = open_recorder(fresh=self._options.fresh)
        self._remote = None
        if options.client is not None:
            self._remote = Remote(options.client, agent, self._columns, self._options)
        names = self._columns.names(options.prefix)[:-2]
        left_out, throttle = len(frame) - table.length, Throttle(int(options.concurrency))
        self._tally = Tally(agent.name, names, table.length, left_out, throttle)

    @property
    def answered_none(self) -> bool:
        """Whether there were rows, and each of them failed or was not run."""
        return self._tally.total > 0 and self._tally.done == self._tally.failed

    def run(self, open_view: Callable[[Tally], View] | None = None) -> Any:
        with self._bridge(open_view or session.workspace.open_view) as bridge:
            for _ in bridge.events():
                pass
        return self.frame

    async def arun(self) -> Any:
        with self._bridge(session.workspace.open_view) as bridge:
            async with aclosing(bridge.aevents()) as events:
                async for _ in events:
                    pass
        return self.frame

    @contextmanager
    def _bridge(self, open_view: Callable[[Tally], View]) -> Iterator[Bridge[None]]:
        bridge = Bridge(self._work, lambda: open_view(self._tally))
        try:
            with fewer_collections():
                yield bridge
            bridge.result()
        except BaseException as error:
            vars(error)["frame"] = self._build()
            raise
        self._build()

    def _build(self) -> Any:
        self.frame = self._table.extended(self._columns.build(self._prefix, self._tally.in_order()))
        session.map_frames[id(self.frame)] = self.frame
        return self.frame

    async def _work(self, bridge: Bridge[None]) -> None:
        self._options.apply()
        if self._recorder is None:
            await self._map(bridge, None)
            return
        files, tally = RowFiles(self._recorder.folder, self._topic), self._tally
        try:
            for fault in await asyncio.to_thread(files.load):
                tally.remark(Notice(0, fault, warning=True))
            await self._map(bridge, RowRecords(files, self._recorder, tally.records))
        finally:
            files.close()
            self._recorder.log.used.update(tally.records)

    async def _map(self, bridge: Bridge[None], records: RowRecords | None) -> None:
        agent, columns, options, tally = self._agent, self._columns, self._options, self._tally
        missing = await self._survey(open_shortcut(agent, columns, options, records))
        if not missing:
            return
        # The prompts are made again, so that they are never all in memory.
        rows = (row for row in self._rows() if row.position in missing)
        dispatch = Dispatch(tally, rows)
        if self._remote:
            await self._remote.run(dispatch, records)
            return
        runner = RowRunner(
            agent, columns, options, records, tally.throttle, session, bridge, tally.remark
        )
        await dispatch.each(runner.run, min(tally.throttle.concurrency, len(missing)))

    async def _survey(self, shortcut: Shortcut | None) -> set[int]:
        """Counts the rows and replays the simple ones. Returns the positions of those to run."""
        tally, missing = self._tally, set()
        for row in self._rows():
            if row.position < SHOWN_ROWS:
                tally.excerpts.append(row.excerpt)
            if tally.expect(row.key):
                if shortcut and (outcome := shortcut.replay(row)):
                    tally.add(row, outcome)
                else:
                    missing.add(row.position)
            if row.position % _ROWS_BETWEEN_BREAKS == 0:
                await asyncio.sleep(0)
        return missing

    def _rows(self) -> Iterator[Row]:
        for position, cells in enumerate(rows_as_text(self._table, self._template.columns)):
            prompt = mask(self._template.fill(cells))
            # Masked before it is cut, since the start of a key would no longer be recognised.
            excerpt = mask(" · ".join(cells))[:_EXCERPT]
            yield Row(position, row_key(prompt), prompt, excerpt)


def _checked(reference: Agent | str, output: Any) -> Agent:
    agent = session.find_agent(reference) if isinstance(reference, str) else reference
    require_agent(agent).check()
    if output is not None:
        if not isinstance(agent, Paladin):
            raise ConfigurationError("output is for one agent. Give it to the team's last member.")
        agent = agent.replace(output=output)
    for each in everyone(agent, session.find_agent)[0]:
        each.check()
        session.check_tools(each)
        if each.output is not None:
            answer_type(each.output)
    return agent
