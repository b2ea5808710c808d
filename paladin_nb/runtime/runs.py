"""`run`, `arun`, `stream` and `astream`."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing

from paladin_nb.core.agent import Paladin
from paladin_nb.core.chunks import Chunker
from paladin_nb.core.ports import Agent
from paladin_nb.core.results import PaladinResult, PaladinStreamChunk
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.frontend import View
from paladin_nb.runtime.options import RunOptions, current_options
from paladin_nb.runtime.records import open_recorder
from paladin_nb.runtime.session import session
from paladin_nb.runtime.task import build_task, unnamed_frames
from paladin_nb.runtime.wiring import Wiring


def run(agent: Agent | str, task: str, *, fresh: bool = False) -> PaladinResult:
    """Runs an agent or a team and blocks until it ends, under a running event loop too.

    A limit or a stop word is returned in `stop_reason`. `fresh` records anew instead of replaying.
    """
    return finish(start(agent, task, RunOptions(fresh=fresh)))


async def arun(agent: Agent | str, task: str, *, fresh: bool = False) -> PaladinResult:
    """`run`, to be awaited. Plain functions and the `python` tool run on the caller's thread."""
    bridge = start(agent, task, RunOptions(fresh=fresh))
    async with aclosing(bridge.aevents()) as events:
        async for _ in events:
            pass
    return bridge.result()


def stream(
    agent: Agent | str, task: str, *, fresh: bool = False
) -> Generator[PaladinStreamChunk, None, None]:
    """Yields the text as it arrives, then one final chunk. Leaving early cancels the run."""
    bridge, chunker = start(agent, task, RunOptions(fresh=fresh), streaming=True), Chunker()
    with closing(bridge.events()) as events:
        for event in events:
            yield from chunker.chunks(event)
    yield chunker.last(bridge.result())


async def astream(
    agent: Agent | str, task: str, *, fresh: bool = False
) -> AsyncGenerator[PaladinStreamChunk, None]:
    """`stream`, for `async for`."""
    bridge, chunker = start(agent, task, RunOptions(fresh=fresh), streaming=True), Chunker()
    async with aclosing(bridge.aevents()) as events:
        async for event in events:
            for chunk in chunker.chunks(event):
                yield chunk
    yield chunker.last(bridge.result())


def start(
    reference: Agent | str,
    text: str,
    options: RunOptions,
    *,
    open_view: Callable[[], View] | None = None,
    template: bool = False,
    streaming: bool = False,
) -> Bridge[PaladinResult]:
    """A run that begins when its bridge is iterated."""
    agent = session.find_agent(reference) if isinstance(reference, str) else reference
    task = build_task(agent, text, template=template)
    frames = unnamed_frames(agent, task)
    options = options.inside(current_options())
    recorder = open_recorder(fresh=options.fresh)

    async def work(bridge: Bridge[PaladinResult]) -> PaladinResult:
        options.apply()
        # A follow-up is about what the conversation already named.
        first = (
            frames
            and isinstance(agent, Paladin)
            and not await session.conversations.has_history(agent)
        )
        message = task.attach(frames) if first else task
        return await Wiring(bridge, options, recorder).service.run(agent, message, sink=bridge.emit)

    bridge = Bridge(work, open_view or session.workspace.open_view, streaming=streaming)
    if not bridge.is_nested:
        session.last_trace = bridge.trace
    return bridge


def finish(bridge: Bridge[PaladinResult]) -> PaladinResult:
    for _ in bridge.events():
        pass
    return bridge.result()
