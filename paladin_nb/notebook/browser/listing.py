"""The catalogue as a person sees it: tools by source, to find, describe and try by hand."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from paladin_nb.adapters.arsenal.functions import FUNCTION
from paladin_nb.adapters.arsenal.mcp.server import SOURCE_PREFIX
from paladin_nb.adapters.arsenal.mcp.tools import McpSource, OneTool
from paladin_nb.adapters.arsenal.toolbox import SEPARATOR, Tool, Toolbox, ToolSource
from paladin_nb.adapters.documents.library import Documents, unread_files
from paladin_nb.adapters.documents.tool import armament_of
from paladin_nb.core.errors import ArsenalError, ConfigurationError, PaladinError
from paladin_nb.core.tools import (
    BUILT_IN,
    PYTHON_TOOL,
    Approval,
    Armament,
    ArmamentCall,
    ArmamentResult,
    Decision,
    not_run,
    result_left,
)
from paladin_nb.notebook.view.elements import count
from paladin_nb.notebook.view.html import escape, span
from paladin_nb.runtime.api import session
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.frontend import ScriptView
from paladin_nb.runtime.threads import io_loop

T = TypeVar("T")

UNAVAILABLE, GIVEN = "unavailable", "given"
_ELSEWHERE, _LIBRARY = "elsewhere", "documents:"
_TITLES = {
    BUILT_IN: "Built in",
    FUNCTION: "Functions",
    GIVEN: "Agents' own functions",
    _ELSEWHERE: "Other kernels' functions",
}

_STATE_LOOKS = {
    "connected": "good",
    "connecting": "busy",
    "failed": "bad",
    "needs approval": "waiting",
    "needs sign-in": "waiting",
}


@dataclass
class Group:
    """The tools of one source. `state` is a server's, or says that they cannot be run here."""

    key: str
    tools: list[Armament] = field(default_factory=list)
    server: McpSource | None = None
    state: str = ""
    library: Documents | None = None
    # By name. A tool is tried as it is listed, even if its name has been bound anew.
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """A server's name, or that of a library's variable."""
        return _TITLES.get(self.key) or self.key.removeprefix(SOURCE_PREFIX).removeprefix(_LIBRARY)

    def short_name(self, tool: Armament) -> str:
        return tool.name.removeprefix(self.title + SEPARATOR)

    @property
    def state_html(self) -> str:
        return span(_STATE_LOOKS.get(self.state, "faint"), f"● {self.state}") if self.state else ""

    @property
    def problems(self) -> list[str]:
        if self.server is None:
            return (
                [unread_files(self.library.skipped)]
                if self.library and self.library.skipped
                else []
            )
        skipped = [f"Left out {name}. {why}" for name, why in self.server.skipped.items()]
        return [*filter(None, [self.server.connection.error]), *skipped[:10]]


class Row(NamedTuple):
    """A tool in its group, or with None the group's own heading."""

    group: Group
    tool: Armament | None

    @property
    def key(self) -> tuple[str, str | None]:
        return self.group.key, self.tool.name if self.tool else None


def groups() -> list[Group]:
    """As things stand. It neither connects nor reads the registry."""
    catalogue = session.catalogue
    python = catalogue.resolve(PYTHON_TOOL)
    assert isinstance(python, Tool)
    found = {BUILT_IN: Group(BUILT_IN, [python.armament])}
    given = catalogue.unregistered(session.given_tools())
    for key, named in ((FUNCTION, catalogue.functions.copy()), (GIVEN, given)):
        functions = {name: function for name, (function, _) in named.items()}
        found[key] = Group(key, [named[name][1] for name in sorted(named)], functions=functions)
    for name, value in sorted(session.workspace.variables.items()):
        if type(value) is Documents and not name.startswith("_"):
            found[_LIBRARY + name] = Group(_LIBRARY + name, [armament_of(value)], library=value)
    for source in catalogue.servers.visible().values():
        key, tools = source.server.source, [tool.armament for tool in source.known]
        found[key] = Group(key, tools, source, source.connection.state)
    listed_here = {key for key, group in found.items() if group.tools}
    for armament in catalogue.stored.copy().values():
        if armament.source in (FUNCTION, BUILT_IN, ""):
            key = "" if armament.name in catalogue.functions else _ELSEWHERE
        else:
            key = "" if armament.source in listed_here else armament.source
        if key:
            found.setdefault(key, Group(key, state=UNAVAILABLE)).tools.append(armament)
    return [group for group in found.values() if group.tools or group.server]


async def connect_all() -> None:
    """Lists every server that needs no approval. A failure stays with its connection."""
    await session.catalogue.servers.check()
    sources = session.catalogue.servers.visible().values()
    await asyncio.gather(*(_list(each) for each in sources if each.connection.is_allowed))


async def reconnect(source: McpSource) -> None:
    """The person who asks for this has been shown the definition, so it counts as approval."""
    if not source.connection.is_allowed and session.settings.mode("approve") == "deny":
        raise ConfigurationError("The approval mode is deny, so the server was not started.")
    source.connection.is_allowed = True
    await source.close()
    await _list(source)


class Trial:
    """A call that a person makes, so only `deny` refuses it."""

    def __init__(self, group: Group, tool: Armament, arguments: dict[str, Any]) -> None:
        self._group, self._tool = group, tool
        self._call = ArmamentCall(tool_name=tool.name, arguments=arguments)
        self._bridge = Bridge(self._work, partial(ScriptView, can_ask=False))
        self._is_stopped = False

    async def result(self) -> ArmamentResult:
        """Await it on the main thread's loop. A call that ended before `stop` has its result."""
        with suppress(asyncio.CancelledError):  # The kernel was interrupted.
            return await self._bridge.await_result()
        try:
            return self._bridge.result()
        except (asyncio.CancelledError, asyncio.InvalidStateError):
            return not_run(self._call.call_id)

    def stop(self) -> None:
        """From any thread, since a plain function holds the main one."""
        self._is_stopped = True
        self._bridge.cancel()

    async def _work(self) -> ArmamentResult:
        id = self._call.call_id
        try:
            toolbox = Toolbox([_member(self._group, self._tool)], _unless_denied)
            await toolbox.list_armaments()
            return not_run(id) if self._is_stopped else await toolbox.invoke(self._call)
        except (ArsenalError, PaladinError) as error:
            return result_left(error, id) or ArmamentResult.failed(id, str(error))
        except asyncio.CancelledError as error:
            return result_left(error, id) or not_run(id)


async def on_io_loop(work: Coroutine[Any, Any, T]) -> T:
    """Awaits the catalogue's work from another event loop."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, io_loop()))


def matching(groups: list[Group], query: str) -> list[Group]:
    """The tools with every word in their name, source, description or a parameter's name."""
    words = query.casefold().split()

    def has_words(*texts: str) -> bool:
        folded = " ".join(texts).casefold()
        return all(word in folded for word in words)

    def is_match(group: Group, tool: Armament) -> bool:
        return has_words(group.title, tool.name, tool.description, *parameter_names(tool))

    narrowed = (replace(g, tools=[t for t in g.tools if is_match(g, t)]) for g in groups)
    return [group for group in narrowed if group.tools or has_words(group.title)]


def parameter_names(tool: Armament) -> list[str]:
    return list(tool.parameters.get("properties") or ())


def use_html(tool: Armament) -> str:
    """The calls, the failures and the typical time, or nothing if it has not been called."""
    used = session.catalogue.stats.of(tool)
    if (seconds := used.typical_seconds) is None:
        return ""
    time = f"{seconds:.1f} s" if seconds >= 1 else f"{max(round(seconds * 1000), 1)} ms"
    failed = span("bad" if used.failures else "group", f"{used.failures:,} failed")
    return f"{escape(count(used.calls, 'call'))} · {failed} · {time}"


async def _list(source: McpSource) -> None:
    try:
        await source.update()
    except ArsenalError as error:
        source.connection.failure = error
    session.catalogue.touch()


def _member(group: Group, tool: Armament) -> Tool | ToolSource:
    if group.server:
        return OneTool(group.server, tool.name)
    if group.library:
        return session.catalogue.resolve(group.library)
    return session.catalogue.resolve(group.functions.get(tool.name, tool.name))


async def _unless_denied(approval: Approval) -> Decision:
    return Decision(session.settings.mode("approve") != "deny")
