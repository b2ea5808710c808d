"""What a map that is run again means: another sample, a `fresh` one that goes on, or a replay."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any, NamedTuple, Self

from paladin_nb.adapters.records.folder import RecordFolder, topic_of
from paladin_nb.adapters.records.record import FreshMap, Record, digest
from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.records.rows import FRESH, RowFiles, RowStore
from paladin_nb.adapters.secrets import masked
from paladin_nb.core.agent import Paladin
from paladin_nb.core.events import Notice
from paladin_nb.core.facts import agent_facts
from paladin_nb.core.output_types import answer_type
from paladin_nb.runtime.mapping.progress import MapProgress
from paladin_nb.runtime.mapping.rows import RowRecords

_NO_SAMPLE = (
    "An equal map before this one had rows that failed, so this one only tried those again. "
    "To have each map sample anew, give the agent a temperature."
)


class MapIdentity(NamedTuple):
    """What makes two maps over the same rows equal. `agents` is a digest."""

    name: str
    prompt: str
    agents: str
    limit: int | None
    is_sampled: bool

    @classmethod
    def of(
        cls, name: str, prompt: str, agents: Sequence[Paladin], model: Any, limit: int | None
    ) -> Self:
        facts = [_model(model), *map(_facts, agents)]
        is_sampled = any(each.temperature for each in agents)
        return cls(name, prompt, digest(masked(facts)), limit, is_sampled)

    def topic(self, sample: int) -> str:
        return topic_of(self.name, self.prompt, sample)


def _facts(agent: Paladin) -> list[Any]:
    facts = agent_facts(agent, (), agent.output and answer_type(agent.output).schema)
    tools = [getattr(each, "__name__", getattr(each, "name", "")) for each in agent.tools]
    return [facts, tools, _model(agent.model), agent.base_url]


def _model(model: Any) -> Any:
    return getattr(model, "model_id", model)


@asynccontextmanager
async def map_records(
    recorder: Recorder, folder: RecordFolder, identity: MapIdentity, progress: MapProgress
) -> AsyncIterator[RowRecords]:
    """The records of a map whose rows `progress` has counted."""
    log = recorder.log
    with _sample(recorder, identity, progress) as topic, closing(RowFiles(folder, topic)) as files:
        try:
            for fault in await asyncio.to_thread(files.load):
                progress.remark(Notice(0, fault, warning=True))
            with _refreshing(recorder, RowStore(files, FRESH), identity, progress) as since:
                yield RowRecords(files, recorder, progress.records, since)
        finally:
            log.used.update(progress.records)
            log.rows.setdefault(topic, set()).update(progress.copies)


@contextmanager
def _sample(recorder: Recorder, identity: MapIdentity, progress: MapProgress) -> Iterator[str]:
    """Gives the topic. Each equal map of a cell has its own, unless one before is unfinished."""
    cell, key = recorder.log.cell, digest([identity.topic(1), identity.agents, [*progress.copies]])
    number = next(n for n in count(1) if not cell.occurrences[f"{key} {n}"])
    if cell.occurrences.pop(f"{key} {number} failed", 0):
        progress.remark(Notice(0, _NO_SAMPLE, warning=True))
    cell.count(taken := f"{key} {number}")
    try:
        yield identity.topic(number)
    except BaseException:
        del cell.occurrences[taken]
        raise
    if progress.failed and not identity.is_sampled:
        cell.occurrences[f"{taken} failed"] = cell.occurrences.pop(taken)


@contextmanager
def _refreshing(
    recorder: Recorder, store: RowStore, identity: MapIdentity, progress: MapProgress
) -> Iterator[datetime | None]:
    """With `fresh`, gives the time at which that began, which a stopped map goes on from."""
    wanted = Record(kind="fresh", match={"agents": identity.agents})
    marks = store.find("", wanted.key)[0]
    newest = max(marks, key=lambda each: each.recorded_at, default=None)
    fresh = FreshMap.model_validate(newest.content) if newest else None

    def save(state: FreshMap) -> None:
        with suppress(OSError):  # The rows warn of it.
            mark = wanted.but(content=state.model_dump(mode="json"))
            progress.records.add(store.save("", mark).id)

    if not recorder.fresh:
        yield None
        if newest and fresh and _warn_if_mixed(fresh.began, progress):
            progress.records.add(newest.id)
        return
    if fresh is None or fresh.has_ended or fresh.limit != identity.limit:
        fresh = FreshMap(began=datetime.now(UTC), limit=identity.limit, has_ended=False)
    else:
        progress.remark(Notice(0, "Going on with the --fresh run that was stopped."))
    save(fresh)
    yield fresh.began
    save(fresh.model_copy(update={"has_ended": True}))


def _warn_if_mixed(began: datetime, progress: MapProgress) -> bool:
    times = [each.recorded_at for each in progress.in_order() if each and each.recorded_at]
    old = sum(time < began for time in times)
    if is_mixed := 0 < old < len(times):
        mixed = (
            f"Old and new rows are mixed: {old:,} of {len(times):,} were recorded before a --fresh "
            "run that did not replace them. Run the map with --fresh again."
        )
        progress.remark(Notice(0, mixed, warning=True))
    return is_mixed
