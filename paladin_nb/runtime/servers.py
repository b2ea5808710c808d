"""The MCP servers that this process knows, each with its one connection."""

import asyncio
import atexit
import threading
from collections.abc import Iterable
from contextlib import suppress

from paladin_nb.adapters.arsenal.mcp.config import server_of
from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.adapters.arsenal.mcp.tools import Host, McpSource
from paladin_nb.core.tools import Armament
from paladin_nb.runtime.io_thread import io_loop

_EXIT_SECONDS = 10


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
        if sources := [source for source in self._sources.values() if source.connection.link]:
            with suppress(TimeoutError, RuntimeError):
                asyncio.run_coroutine_threadsafe(_close(sources), io_loop()).result(_EXIT_SECONDS)


async def _close(sources: list[McpSource]) -> None:
    await asyncio.gather(*(source.close() for source in sources))
