"""`map_rows` and `amap_rows`: an agent run on every row of a frame. See docs/map.md."""

from typing import Any, TypeVar

from paladin_nb.core.ports import Agent, LlmPort
from paladin_nb.runtime.mapping.options import DEFAULT_CONCURRENCY, MapOptions

__all__ = ["amap_rows", "map_rows"]

Frame = TypeVar("Frame")


def map_rows(
    agent: Agent | str,
    frame: Frame,
    prompt: str,
    *,
    concurrency: int = DEFAULT_CONCURRENCY,
    client: Any = None,
    output: Any = None,
    model: str | LlmPort | None = None,
    limit: int | None = None,
    prefix: str = "",
    fresh: bool = False,
) -> Frame:
    """Runs an agent or a team on each row, with the row's cells in the prompt's `{column}` fields.

    Returns a new pandas or polars frame with the answer's fields or else `output`, then `error`
    and `tokens`; `prefix` goes before those names. `limit` takes only the first rows. `client` is
    a `dask.distributed.Client`. A row that fails has its reason in `error`. An error that stops
    the whole map, or an interrupt, carries what there is so far as its `frame`.
    """
    from paladin_nb.runtime.mapping.job import MapJob

    options = MapOptions(concurrency, client, output, model, limit, prefix, fresh)
    mapped: Frame = MapJob(agent, frame, prompt, options).run()
    return mapped


async def amap_rows(
    agent: Agent | str,
    frame: Frame,
    prompt: str,
    *,
    concurrency: int = DEFAULT_CONCURRENCY,
    client: Any = None,
    output: Any = None,
    model: str | LlmPort | None = None,
    limit: int | None = None,
    prefix: str = "",
    fresh: bool = False,
) -> Frame:
    """`map_rows`, to be awaited."""
    from paladin_nb.runtime.mapping.job import MapJob

    options = MapOptions(concurrency, client, output, model, limit, prefix, fresh)
    mapped: Frame = await MapJob(agent, frame, prompt, options).arun()
    return mapped
