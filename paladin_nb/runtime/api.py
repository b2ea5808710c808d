"""The functions that users call, and the one session that they all act on."""

import os
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import aclosing, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from paladin_nb.adapters.arsenal.functions import OPTIONS_ATTRIBUTE, ToolOptions
from paladin_nb.adapters.arsenal.mcp.config import read_servers
from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.adapters.arsenal.toolbox import DEFAULT_TOOL_TIMEOUT, Replay
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import RunOptions, current
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import Agent, ArsenalRegistry, LlmPort
from paladin_nb.core.results import PaladinResult, PaladinStreamChunk
from paladin_nb.core.service import Chunker
from paladin_nb.core.tools import PYTHON_TOOL
from paladin_nb.runtime import FIRST_FOLDER, logins
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.frontend import View
from paladin_nb.runtime.mapping.inputs import DEFAULT_CONCURRENCY, MapOptions
from paladin_nb.runtime.session import Session
from paladin_nb.runtime.settings import checked_mode
from paladin_nb.runtime.task import build_task, unnamed_frames, with_frames
from paladin_nb.runtime.threads import wait_for
from paladin_nb.runtime.usage import UsageReport
from paladin_nb.runtime.wiring import Wiring

if TYPE_CHECKING:
    from paladin_nb.runtime.evaluation.comparison import Comparison
    from paladin_nb.runtime.evaluation.report import Report, Scorer

F = TypeVar("F", bound=Callable[..., Any])
Frame = TypeVar("Frame")
Variables = Mapping[str, Any] | None

session = Session(FIRST_FOLDER)


def run(
    agent: Agent | str, task: str, *, fresh: bool = False, variables: Variables = None
) -> PaladinResult:
    """Runs an agent or a team and blocks until it ends, under a running event loop too.

    A limit or a stop word is returned in `stop_reason`. `fresh` records anew instead of replaying.
    With `variables`, the agent's code and descriptions use those and no others.
    """
    return start(agent, task, _options(fresh, variables)).wait()


async def arun(
    agent: Agent | str, task: str, *, fresh: bool = False, variables: Variables = None
) -> PaladinResult:
    """`run`, to be awaited. Plain functions and the `python` tool run on the caller's thread."""
    return await start(agent, task, _options(fresh, variables)).await_result()


def stream(
    agent: Agent | str, task: str, *, fresh: bool = False, variables: Variables = None
) -> Generator[PaladinStreamChunk, None, None]:
    """Yields the text as it arrives, then one final chunk. Leaving early cancels the run."""
    bridge, chunker = start(agent, task, _options(fresh, variables), streaming=True), Chunker()
    with closing(bridge.events()) as events:
        for event in events:
            yield from chunker.chunks(event)
    yield chunker.last(bridge.result())


async def astream(
    agent: Agent | str, task: str, *, fresh: bool = False, variables: Variables = None
) -> AsyncGenerator[PaladinStreamChunk, None]:
    """`stream`, for `async for`."""
    bridge, chunker = start(agent, task, _options(fresh, variables), streaming=True), Chunker()
    async with aclosing(bridge.aevents()) as events:
        async for event in events:
            for chunk in chunker.chunks(event):
                yield chunk
    yield chunker.last(bridge.result())


def _options(fresh: bool, variables: Variables) -> RunOptions:
    return RunOptions(fresh=fresh, variables=_own(variables))


def _own(variables: Variables) -> dict[str, Any] | None:
    """A copy, so that what one run binds never reaches the caller or another run."""
    if variables is None:
        return None
    if not isinstance(variables, Mapping):
        kind = type(variables).__name__
        raise ConfigurationError(f'variables must be a dict such as {{"df": df}}, not a {kind}.')
    for name in variables:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ConfigurationError(f"{name!r:.60} in variables cannot be a variable's name.")
    return {**variables, "__name__": "__main__"}


def start(
    reference: Agent | str,
    text: str,
    options: RunOptions,
    *,
    open_view: Callable[[], View] | None = None,
    filled: Message | None = None,
    streaming: bool = False,
) -> Bridge[PaladinResult]:
    """A run that begins when its bridge is iterated. `filled` is what a cell made of `text`."""
    agent = session.find_agent(reference) if isinstance(reference, str) else reference
    options = options.inside(current().options)
    task = build_task(session, agent, text, options.variables, filled)
    frames = unnamed_frames(session, agent, task, options.variables)
    recorder = session.open_recorder(fresh=options.fresh)

    async def work() -> PaladinResult:
        # A follow-up is about what the conversation already named.
        first = (
            frames
            and isinstance(agent, Paladin)
            and not await session.conversations.has_history(agent)
        )
        message = with_frames(task, frames) if first else task
        service = Wiring(session).service(recorder, remembers=True)
        running = service.run(agent, message, sink=bridge.emit)
        return await (recorder.record_run(running) if recorder else running)

    open_view = open_view or session.workspace.open_view
    bridge: Bridge[PaladinResult] = Bridge(work, open_view, options=options, streaming=streaming)
    if not bridge.is_nested:
        session.last_trace = bridge.trace
    return bridge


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
    variables: Variables = None,
) -> Frame:
    """Runs an agent or a team on each row, with the row's cells in the prompt's `{column}` fields.

    Returns a new pandas or polars frame with the answer's fields or else `output`, then `error`
    and `tokens`; `prefix` goes before those names. `limit` takes only the first rows. `client` is
    a `dask.distributed.Client`. A row that fails has its reason in `error`. An error that stops
    the whole map, or an interrupt, carries what there is so far as its `frame`.
    """
    from paladin_nb.runtime.mapping.job import MapJob

    options = MapOptions(concurrency, client, output, model, limit, prefix, fresh, _own(variables))
    mapped: Frame = MapJob(session, agent, frame, prompt, options).run()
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
    variables: Variables = None,
) -> Frame:
    """`map_rows`, to be awaited."""
    from paladin_nb.runtime.mapping.job import MapJob

    options = MapOptions(concurrency, client, output, model, limit, prefix, fresh, _own(variables))
    mapped: Frame = await MapJob(session, agent, frame, prompt, options).arun()
    return mapped


def evaluate(
    frame: Any, expect: Any, column: Any = None, *, scorer: "Scorer | None" = None
) -> "Report":
    """Scores a map's answers in `column` against the known ones in the column `expect`.

    Rows with no known answer are not scored, and a row that failed is wrong. `column` may be left
    out if the map gave only one. `scorer(answer, known)` says whether an answer is right.
    """
    from paladin_nb.runtime.evaluation.report import Report

    return Report(frame, expect, column, scorer, session.map_columns)


def compare(
    frames: Mapping[Any, Any], expect: Any, column: Any = None, *, scorer: "Scorer | None" = None
) -> "Comparison":
    """Evaluates maps of the same rows, by name, and tests if they differ by more than chance."""
    from paladin_nb.runtime.evaluation.comparison import Comparison

    return Comparison(frames, expect, column, scorer, session.map_columns)


def usage() -> UsageReport:
    """What this kernel or script has used so far."""
    return UsageReport(tuple(row for _, row in sorted(session.ledger.rows.items())))


def configure(
    *,
    model: str | LlmPort | None = None,
    base_url: str | None = None,
    approve: str | None = None,
    replay: str | None = None,
    records: str | os.PathLike[str] | None = None,
    registry: str | ArsenalRegistry | None = None,
    share: str | None = None,
    budget_tokens: float | None = None,
    budget_dollars: float | None = None,
) -> None:
    """Sets defaults for this kernel or script. What is left out stays as it was.

    A budget counts all that has been spent here so far; `math.inf` lifts it.
    """
    budgets = {"budget_tokens": budget_tokens, "budget_dollars": budget_dollars}
    limits = {name: _limit(name, value) for name, value in budgets.items() if value is not None}
    folder = session.settings.records if records is None else _folder(records)
    given = {"approve": approve, "replay": replay, "share": share}
    modes = {name: checked_mode(name, mode) for name, mode in given.items() if mode is not None}
    if registry is not None:
        wait_for(session.catalogue.use_registry(registry))
    if model is not None or base_url is not None:
        session.settings.set_model(model, base_url)
    for name, mode in modes.items():
        session.settings.set_mode(name, mode)
    if approve is not None:
        session.approvals.forget()
    session.settings.records = folder
    vars(session.ledger).update(limits)


def _limit(name: str, value: object) -> float:
    if not isinstance(value, int | float) or not value >= 0:
        raise ConfigurationError(f"{name} must be a number of 0 or more, not {value!r}.")
    return value


def _folder(name: str | os.PathLike[str]) -> Path:
    folder = Path(name).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise ConfigurationError(f"records must be a folder, and {name} is a file.")
    return folder


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, timeout: float = ..., approve: bool = ..., threaded: bool = ..., replay: Replay = ...
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    timeout: float = DEFAULT_TOOL_TIMEOUT,
    approve: bool = False,
    threaded: bool = False,
    replay: Replay = "run",
) -> F | Callable[[F], F]:
    """Sets a function's options as a tool and registers it. It stays an ordinary function.

    `approve` asks before each call. `threaded` runs calls concurrently, off the caller's thread.
    `replay="record"` makes a replay use the recorded result instead of calling the function.
    """
    options = ToolOptions(timeout, approve, threaded, replay)

    def decorate(function: F) -> F:
        setattr(function, OPTIONS_ATTRIBUTE, options)
        wait_for(session.catalogue.register(function))
        return function

    return decorate if function is None else decorate(function)


def add_mcp(
    server: McpServer | str | None = None,
    /,
    *,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> list[McpServer]:
    """Makes MCP servers usable by name in any agent's `tools`, and returns them. None is started.

    Give a `McpServer`; or a name and its options, as `McpServer` takes them; or `config`, a file of
    `mcpServers` JSON, from which a name picks one and to which the options apply.
    """
    try:
        servers = _defined(server, config, options)
    except TypeError as error:
        raise ConfigurationError(f"add_mcp {str(error).partition('() ')[2]}.") from None
    if any(each.name == PYTHON_TOOL for each in servers):
        raise ConfigurationError(
            f"{PYTHON_TOOL} is the built-in tool. Give the server another name."
        )
    for each in servers:
        wait_for(session.catalogue.add_server(each))
    return servers


def remove_mcp(name: str) -> None:
    """Closes a server's connection, ends its process and forgets it."""
    wait_for(session.catalogue.remove_server(session.catalogue.servers.find(name).name))


def login_mcp(name: str) -> None:
    """Shows a server's sign-in link and waits for you. Later kernels and scripts need none."""
    logins.log_in(session, name)


def logout_mcp(name: str) -> None:
    """Deletes a server's tokens, has them revoked where that can be done, and disconnects."""
    logins.log_out(session, name)


def _defined(
    server: McpServer | str | None, config: str | os.PathLike[str] | None, options: dict[str, Any]
) -> list[McpServer]:
    if isinstance(server, McpServer):
        return [replace(server, **options)]
    if config is None:
        if server is None:
            raise ConfigurationError("Give the server a name and a command or URL, or a config.")
        return [McpServer(server, **options)]
    servers = {each.name: each for each in read_servers(config)}
    if server is not None and server not in servers:
        raise ConfigurationError(f"{config} has no server {server!r}, only {', '.join(servers)}.")
    return [_with(each, options) for name, each in servers.items() if server in (None, name)]


def _with(server: McpServer, options: dict[str, Any]) -> McpServer:
    """In a file with both kinds, `env` goes to the commands and the like of `headers` to URLs."""
    env = {**server.env, **options.get("env", {})} if server.command else {}
    headers = {**server.headers, **options.get("headers", {})} if server.url else {}
    oauth = options.get("oauth", {}) if server.uses_oauth else {}
    changed = replace(server, **{**options, "env": env, "headers": headers, "oauth": oauth})
    # Denying one more tool must not bring back those that the file denies.
    return replace(changed, deny_tools=[*dict.fromkeys([*server.deny_tools, *changed.deny_tools])])
