"""The tools that this process can run, and the registry that lists them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from paladin_nb.adapters.arsenal.functions import function_tool
from paladin_nb.adapters.arsenal.in_memory import InMemoryRegistry
from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.adapters.arsenal.mcp.sharing import origin_of
from paladin_nb.adapters.arsenal.mcp.source import Host, McpSource, OneTool
from paladin_nb.adapters.arsenal.python_tool import PythonTool
from paladin_nb.adapters.arsenal.schemas import check_armament
from paladin_nb.adapters.arsenal.signatures import signature_of
from paladin_nb.adapters.arsenal.tally import Tally
from paladin_nb.adapters.arsenal.tool import SEPARATOR, Tool, ToolSource
from paladin_nb.adapters.secrets import masked
from paladin_nb.core.agent import Definition
from paladin_nb.core.armaments import PYTHON_TOOL, Armament
from paladin_nb.core.errors import ArsenalError, ConfigurationError, did_you_mean
from paladin_nb.core.ports import ArsenalRegistry
from paladin_nb.core.scope import notify
from paladin_nb.core.user import Approval
from paladin_nb.runtime.bridge import current_bridge
from paladin_nb.runtime.frontend import Workspace
from paladin_nb.runtime.io_thread import on_io_thread, wait_for
from paladin_nb.runtime.options import current_options
from paladin_nb.runtime.servers import Servers
from paladin_nb.runtime.settings import Settings

T = TypeVar("T")


class Catalogue:
    """Finds what an entry of an agent's `tools` stands for. Await its methods on the I/O loop.

    `revision` goes up with every change made here, and `stored` is the registry as last read.
    """

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._settings = settings
        self.registry: ArsenalRegistry = InMemoryRegistry()
        self.registry_url: str | None = None
        self.is_shared = False
        self.revision = 0
        self.stored: dict[str, Armament] = {}
        self.functions: dict[str, tuple[Callable[..., Any], Armament]] = {}
        self.tally = Tally(self.touch)
        host = Host(
            settings.variable, _approve_start, self.tally.counted, self._publish, self.touch
        )
        self.servers = Servers(host)
        self._published: dict[str, list[Armament]] = {}
        self.enter(workspace)

    def enter(self, workspace: Workspace) -> None:
        self._workspace, self._runner = workspace, _Runner(workspace)
        self.python = PythonTool(workspace.namespace)

    def touch(self) -> None:
        self.revision += 1

    def names(self) -> list[str]:
        servers = {**self.servers.added, **self.servers.shared}
        return [PYTHON_TOOL, *self.functions, *servers]

    def resolve(self, entry: Any) -> Tool | ToolSource:
        """Never connects. A name is `python`, else a function or server in the namespace, else a
        registered function, else a server that was added or shared, else one of its tools.
        """
        if isinstance(entry, str) and entry == PYTHON_TOOL:
            return self.tally.counted(self.python.tool(self._runner))
        found = self._look_up(entry) if isinstance(entry, str) else entry
        if isinstance(found, McpSource | OneTool):
            return found
        if isinstance(found, McpServer):
            return self.servers.given(found)
        if isinstance(found, Definition):
            raise ConfigurationError("An agent is not a tool. Put it in handoffs.")
        if not callable(found):
            raise ConfigurationError(f"A tool must be a function, not a {type(found).__name__}.")
        return self.tally.counted(function_tool(found, self._runner))

    async def register(self, function: Callable[..., Any]) -> None:
        """A registry that is down raises, but the function can be used here all the same."""
        self._settings.read_files()  # Their secrets must be known before a schema is made.
        armament = signature_of(function).armament
        check_armament(armament)
        self.functions[armament.name] = function, armament
        self.touch()
        await self.registry.register(masked(armament))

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
        if (source := self.servers.named(server.name)) and source.connection.link:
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

            registry = await asyncio.to_thread(open_registry, registry)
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
        if isinstance(value := namespace.get(name), McpServer) or (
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
        functions = [name for name, value in self._workspace.variables.items() if callable(value)]
        listed = [t.armament.name for s in self.servers.visible().values() for t in s.known]
        hint = did_you_mean(name, [*self.names(), *functions, *listed])
        advice = hint or " Define that function first, or add that server with `%paladin mcp add`."
        return f"There is no tool named {name!r}.{advice}"


class _Runner:
    """Implements `ToolRunner`, for whichever run is calling."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    async def on_caller(self, function: Callable[[], T]) -> T:
        def captured() -> T:
            with self._workspace.capturing_displays():
                return function()

        return await current_bridge().on_caller(captured)

    async def on_thread(self, function: Callable[[], T]) -> T:
        return await current_bridge().on_thread(function)

    async def on_loop(self, function: Callable[[], Awaitable[T]]) -> T:
        return await current_bridge().on_loop(function)


async def _approve_start(approval: Approval) -> bool:
    from paladin_nb.runtime.session import session  # It is made from this module.

    mode = current_options().approve or session.settings.mode("approve")
    return await session.approvals.decide(mode, current_bridge(), approval)
