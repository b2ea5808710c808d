"""The lasting connection to a server: one client after another, each opened when it is needed."""

from __future__ import annotations

import asyncio
import importlib
import json
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal, TypeVar

from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.adapters.arsenal.toolbox import NotSent
from paladin_nb.adapters.environment import Lookup
from paladin_nb.core.context import clock_stopped, current, report_progress
from paladin_nb.core.errors import ConfigurationError, TransportError
from paladin_nb.core.tools import Approval, Approver

if TYPE_CHECKING:
    from paladin_nb.adapters.arsenal.mcp.client import McpClient

T = TypeVar("T")
State = Literal["not connected", "needs approval", "connecting", "connected", "failed"]


class Connection:
    """Use it on one event loop. `on_change` tells that the server's tools may have changed."""

    def __init__(
        self,
        server: McpServer,
        lookup: Lookup,
        approve: Approver,
        on_change: Callable[[], None],
        on_state: Callable[[], None],
    ) -> None:
        self.server, self._lookup, self._approve = server, lookup, approve
        self._on_change, self._on_state = on_change, on_state
        self.is_allowed = not server.confirm_start
        self.error = ""
        self.client: McpClient | None = None
        self._last_opened: McpClient | None = None
        self._clients: set[McpClient] = set()
        self._starting = asyncio.Lock()

    @property
    def state(self) -> State:
        if self.client and self.client.is_usable:
            return "connected" if self.client.is_open else "connecting"
        if not self.is_allowed:
            return "needs approval"
        return "failed" if self.error else "not connected"

    async def request(self, send: Callable[[McpClient], Awaitable[T]], *, repeatable: bool) -> T:
        """On a lost connection, sends once more if that can do no harm."""
        client = await self._open()
        try:
            return await send(client)
        except TransportError as error:
            if not (repeatable or isinstance(error, NotSent)):
                raise TransportError(
                    f"The call may have had an effect, so it was not repeated. {error}"
                ) from None
        return await send(await self._open())

    def rest(self) -> None:
        """Lets go of the server once its calls have ended. The next request connects again."""
        if self.client:
            self.client.retire()

    async def close(self) -> None:
        self.client, self.error = None, ""
        await asyncio.gather(*(client.close() for client in list(self._clients)))

    async def _open(self) -> McpClient:
        if self.client and self.client.is_open:
            return self.client
        with clock_stopped():
            try:
                client = await self._start()
                await client.opened()
                self.error = ""
                if client is not self._last_opened:  # It may be a new version of the server.
                    self._last_opened = client
                    self._on_change()
                return client
            except Exception as error:
                self.error = str(error)
                raise
            finally:
                report_progress("")
                self._on_state()

    async def _start(self) -> McpClient:
        async with self._starting:
            if not self.is_allowed:
                self.is_allowed = (await self._approve(start_approval(self.server))).is_allowed
            if not self.is_allowed:
                raise TransportError(f"MCP server {self.server.name} was not allowed to start.")
            report_progress(f"Connecting to {self.server.name}")
            if not (self.client and self.client.is_usable):
                self.client = await self._new_client()
                self._clients.add(self.client)
                self._on_state()
            return self.client

    async def _new_client(self) -> McpClient:
        # The SDK takes a second to import, in which the loop must go on.
        await asyncio.to_thread(importlib.import_module, f"{__package__}.client")
        from paladin_nb.adapters.arsenal.mcp.client import McpClient

        try:
            return McpClient(self.server, self._lookup, self._on_change, self._ended)
        except ConfigurationError as error:
            raise TransportError(f"MCP server {self.server.name} did not start. {error}") from None

    def _ended(self, client: McpClient) -> None:
        self._clients.discard(client)
        if client is self.client and client.failure:
            self.error = str(client.failure)
        self._on_state()


def start_approval(server: McpServer) -> Approval:
    """Shows all that will be run or sent. "Always" covers this very definition, and no other."""
    names = ("command", "url", "cwd", "env", "headers")
    shown = (f'  "{n}": {json.dumps(getattr(server, n))}' for n in names if getattr(server, n))
    detail = "{\n" + ",\n".join(shown) + "\n}"
    action = f"{'start' if server.command else 'connect to'} the MCP server {server.name}"
    return Approval(current().agent_name, f"{server.source} {detail}", action, detail)
