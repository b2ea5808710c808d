"""The tools and MCP servers that this process knows, and the registry that lists them."""

import asyncio
import atexit
import threading
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from paladin_nb.adapters.arsenal.functions import function_tool, member_tool, signature_of
from paladin_nb.adapters.arsenal.mcp.config import origin_of, server_of
from paladin_nb.adapters.arsenal.mcp.connection import User
from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.adapters.arsenal.mcp.tools import Host, McpSource, OneTool
from paladin_nb.adapters.arsenal.python_tool import PythonTool
from paladin_nb.adapters.arsenal.toolbox import SEPARATOR, Tool, ToolSource, check_armament
from paladin_nb.adapters.documents.library import Documents
from paladin_nb.adapters.documents.tool import search_tool
from paladin_nb.adapters.secrets import masked
from paladin_nb.adapters.stores.registry import InMemoryRegistry
from paladin_nb.core.agent import Definition
from paladin_nb.core.context import current, entering, notify
from paladin_nb.core.errors import ArsenalError, ConfigurationError, InvalidArguments, did_you_mean
from paladin_nb.core.members import Function
from paladin_nb.core.ports import ArsenalRegistry
from paladin_nb.core.scopes import lending, lent
from paladin_nb.core.tools import PYTHON_TOOL, Armament, ArmamentCall, ArmamentResult
from paladin_nb.runtime.approvals import Approvals, interview
from paladin_nb.runtime.bridge import current_bridge
from paladin_nb.runtime.frontend import Workspace
from paladin_nb.runtime.settings import Settings
from paladin_nb.runtime.threads import io_loop, on_io_thread, wait_for

T = TypeVar("T")

_EXIT_SECONDS = 10
_RECENT = 101


class Catalogue:
    """Finds what an entry of an agent's `tools` stands for. Await its methods on the I/O loop.

    `revision` goes up with every change made here, and `stored` is the registry as last read.
    """

    def __init__(self, workspace: Workspace, settings: Settings, approvals: Approvals) -> None:
        self._settings = settings
        self.registry: ArsenalRegistry = InMemoryRegistry()
        self.registry_url: str | None = None
        self.is_shared = False
        self.revision = 0
        self.stored: dict[str, Armament] = {}
        self.functions: dict[str, tuple[Callable[..., Any], Armament]] = {}
        self.stats = ToolStats(self.touch)
        user = User(approvals.decide, interview, approvals.interview)
        host = Host(settings.variable, user, self.stats.counted, self._publish, self.touch)
        self.servers = Servers(host)
        self._published: dict[str, list[Armament]] = {}
        self.enter(workspace)

    def enter(self, workspace: Workspace) -> None:
        self._workspace, self._runner = workspace, _Runner(workspace)
        self.python = PythonTool(workspace.namespace, workspace.code_runner)

    def touch(self) -> None:
        self.revision += 1

    def names(self) -> list[str]:
        servers = {**self.servers.added, **self.servers.shared}
        return [PYTHON_TOOL, *self.functions, *servers]

    def resolve(self, entry: Any) -> Tool | ToolSource:
        """Never connects. A name is `python`, else a function, library or server in the namespace,
        else a registered function, else a server that was added or shared, else one of its tools.
        """
        if isinstance(entry, str) and entry == PYTHON_TOOL:
            return self.stats.counted(self.python.tool(self._runner))
        found = self._look_up(entry) if isinstance(entry, str) else entry
        if isinstance(found, McpSource | OneTool):
            return found
        if isinstance(found, McpServer):
            return self.servers.given(found)
        if isinstance(found, Documents):
            return self.stats.counted(search_tool(found, self._runner))
        if isinstance(found, Definition):
            raise ConfigurationError("An agent is not a tool. Put it in handoffs.")
        if not callable(found):
            raise ConfigurationError(f"A tool must be a function, not a {type(found).__name__}.")
        return self.stats.counted(function_tool(found, self._runner))

    def unregistered(
        self, entries: Iterable[Any]
    ) -> dict[str, tuple[Callable[..., Any], Armament]]:
        """By name, the functions among these entries that are not in `functions`."""
        found = {}
        for entry in entries:
            is_name = isinstance(entry, str) and entry not in (PYTHON_TOOL, *self.servers.added)
            function = self._workspace.namespace.get(entry) if is_name else entry
            if callable(function) and all(function is not f for f, _ in [*self.functions.values()]):
                with suppress(ConfigurationError):  # It cannot be a tool, as a run will say.
                    armament = signature_of(function).armament
                    found[armament.name] = function, armament
        return found

    def member_tool(self, member: Function, keep: Callable[[Any], object]) -> Tool:
        return member_tool(member, self._runner, keep)

    async def register(self, function: Callable[..., Any]) -> None:
        """A registry that is down raises, but the function can be used here all the same."""
        self._settings.read_files()  # Their secrets must be known before a schema is made.
        armament = signature_of(function).armament
        check_armament(armament)
        before = dict(self.functions)
        self.functions[armament.name] = function, armament
        try:
            await self.registry.register(masked(armament))
        except InvalidArguments:  # The registry will never take it.
            self.functions = before
            raise
        finally:
            self.touch()

    async def unregister(self, name: str) -> None:
        """A server's tool comes back when the server is reconnected."""
        await self.registry.unregister(name)
        self.functions.pop(name, None)
        self.stored.pop(name, None)
        if source := self.servers.visible().get(name.partition(SEPARATOR)[0]):
            source.withdraw(name)
            published = self._published.get(source.name, [])
            published[:] = [each for each in published if each.name != name]
        self.touch()

    async def add_server(self, server: McpServer) -> None:
        """Replaces a namesake. Adding the same again keeps its connection."""
        if self.servers.added.get(server.name, server) != server:
            await self.remove_server(server.name)
        self.servers.added[server.name] = server
        if (source := self.servers.named(server.name)) and source.connection.client:
            await self._publish(source)
        self.touch()

    async def remove_server(self, name: str) -> None:
        """Closes it, and takes out of the registry the tools that this process put there."""
        await self.servers.forget(name)
        self.touch()
        for armament in self._published.pop(name, ()):
            await self.registry.unregister(armament.name)
        await self.read_registry()

    async def use_registry(self, registry: str | ArsenalRegistry) -> None:
        """Copies this process's tools into it. If it cannot be reached, nothing changes."""
        url = registry if isinstance(registry, str) else None
        if isinstance(registry, str):
            from paladin_nb.adapters.stores import open_registry

            variable = self._settings.variable
            registry = await asyncio.to_thread(open_registry, registry, variable=variable)
        elif not isinstance(registry, ArsenalRegistry):
            raise ConfigurationError("registry must be a URL or an ArsenalRegistry.")
        own = [masked(armament) for _, armament in self.functions.values()]
        await registry.register_all([*own, *(a for each in self._published.values() for a in each)])
        stored = await registry.list_armaments()
        self.registry, self.registry_url, self.is_shared = registry, url, True
        self._take(stored)

    async def read_registry(self) -> None:
        self._take(await self.registry.list_armaments())

    def _take(self, armaments: list[Armament]) -> None:
        if (stored := {armament.name: armament for armament in armaments}) != self.stored:
            self.stored = stored
            self.servers.read_shared(armaments)
            self.touch()

    async def _publish(self, source: McpSource) -> None:
        self.touch()
        if self.servers.added.get(source.name) != source.server:
            return
        origin = {"origin": origin_of(source.server)}
        now = [masked(tool.armament.model_copy(update=origin)) for tool in source.known]
        if now == (before := self._published.get(source.name, [])):
            return
        try:
            await self.registry.register_all(now)
            for name in {each.name for each in before} - {each.name for each in now}:
                await self.registry.unregister(name)
            self._published[source.name] = now
        except ArsenalError as error:
            notify(f"The tools of {source.name} are not in the registry. {error}", warning=True)

    def _look_up(self, name: str) -> Any:
        namespace = self._workspace.namespace
        if isinstance(value := namespace.get(name), McpServer | Documents) or (
            # `from time import time` must not hide a server called "time".
            callable(value) and name not in self.servers.added
        ):
            return value
        if found := self._registered(name):
            return found
        if self.is_shared and not on_io_thread():
            wait_for(self.read_registry())
            if found := self._registered(name):
                return found
        if name in namespace:
            return value
        raise ConfigurationError(self._why_not(name))

    def _registered(self, name: str) -> Any:
        if name in self.functions:
            return self.functions[name][0]
        server, _, tool = name.partition(SEPARATOR)
        source = self.servers.named(server)
        return OneTool(source, name) if source and tool else source

    def _why_not(self, name: str) -> str:
        if self.is_shared and any(
            name == each.name or each.source == f"mcp:{name}" for each in self.stored.values()
        ):
            return f"{name} is unavailable: another kernel registered it. Define or add it here."
        functions = [name for name, value in self._workspace.variables.items() if is_tool(value)]
        listed = [t.armament.name for s in self.servers.visible().values() for t in s.known]
        hint = did_you_mean(name, [*self.names(), *functions, *listed])
        advice = hint or " Define that function first, or add that server with `%paladin mcp add`."
        return f"There is no tool named {name!r}.{advice}"


def is_tool(value: Any) -> bool:
    return callable(value) or isinstance(value, Documents)


class _Runner:
    """Implements `ToolRunner`, for whichever run is calling."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    async def on_caller(self, function: Callable[[], T]) -> T:
        def captured() -> T:
            displays = self._workspace.code_runner.capturing_displays()
            with displays, lent(current().scope), entering(scope=None):
                return function()

        return await current_bridge().on_caller(captured)

    async def on_thread(self, function: Callable[[], T]) -> T:
        return await current_bridge().on_thread(function)

    async def on_loop(self, function: Callable[[], Awaitable[T]]) -> T:
        async def with_its_names() -> T:
            return await lending(current().scope, function())

        return await current_bridge().on_loop(with_its_names)


class Servers:
    """`added` are the user's, and `shared` those read from the registry. Both go by name.

    A server that is given to an agent as an object has a connection too, but no name to be
    looked up by, so it never changes what another agent's `tools` mean.
    """

    def __init__(self, host: Host) -> None:
        self.added: dict[str, McpServer] = {}
        self.shared: dict[str, McpServer] = {}
        self._host = host
        self._sources: dict[McpServer, McpSource] = {}
        self._given: dict[str, McpServer] = {}
        self._lock = threading.Lock()

    def named(self, name: str) -> McpSource | None:
        server = self.added.get(name) or self.shared.get(name)
        return self._source(server) if server else None

    def given(self, server: McpServer) -> McpSource:
        """The source for an object. An earlier version of it, from an edited cell, is let go."""
        earlier, self._given[server.name] = self._given.get(server.name), server
        if earlier and earlier not in (server, self.added.get(server.name)):
            io_loop().call_soon_threadsafe(self._source(earlier).connection.rest)
        return self._source(server)

    def visible(self) -> dict[str, McpSource]:
        """One source for each name."""
        servers = {**self.shared, **self._given, **self.added}
        return {name: self._source(servers[name]) for name in sorted(servers)}

    def find(self, name: str) -> McpSource:
        if name not in (known := self.visible()):
            raise ConfigurationError(f"There is no MCP server {name!r}.{did_you_mean(name, known)}")
        return known[name]

    async def check(self) -> None:
        """Finds out which of those that were connected still are."""
        await asyncio.gather(*(each.connection.check() for each in self.visible().values()))

    def read_shared(self, armaments: Iterable[Armament]) -> None:
        one_each = {each.source: each for each in armaments if each.origin}
        servers = filter(None, map(server_of, one_each.values()))
        self.shared = {server.name: server for server in servers}

    async def forget(self, name: str) -> None:
        self.added.pop(name, None)
        self._given.pop(name, None)
        await _close([source for source in list(self._sources.values()) if source.name == name])

    def _source(self, server: McpServer) -> McpSource:
        with self._lock:
            if not self._sources:
                atexit.register(self._close_at_exit)
            if server not in self._sources:
                self._sources[server] = McpSource(server, self._host)
            return self._sources[server]

    def _close_at_exit(self) -> None:
        if sources := [source for source in self._sources.values() if source.connection.client]:
            with suppress(TimeoutError, RuntimeError):
                asyncio.run_coroutine_threadsafe(_close(sources), io_loop()).result(_EXIT_SECONDS)


async def _close(sources: list[McpSource]) -> None:
    await asyncio.gather(*(source.close() for source in sources))


@dataclass(slots=True)
class Count:
    """A call that was stopped, by its timeout or by the user, is a failure."""

    calls: int = 0
    failures: int = 0
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=_RECENT))

    @property
    def typical_seconds(self) -> float | None:
        """The median of the recent calls."""
        times = sorted(self.recent)
        return times[len(times) // 2] if times else None


class ToolStats:
    """The counts of one process. `on_change` is called after each call."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._counts: dict[tuple[str, str], Count] = defaultdict(Count)
        self._on_change = on_change

    def of(self, armament: Armament) -> Count:
        return self._counts.get((armament.source, armament.name)) or Count()

    def counted(self, tool: Tool) -> Tool:
        async def run(call: ArmamentCall) -> ArmamentResult:
            started, result = time.perf_counter(), None
            try:
                return (result := await tool.run(call))
            finally:
                count = self._counts[tool.armament.source, tool.armament.name]
                count.calls += 1
                count.failures += not (result and result.success)
                count.recent.append(time.perf_counter() - started)
                self._on_change()

        return replace(tool, run=run)
