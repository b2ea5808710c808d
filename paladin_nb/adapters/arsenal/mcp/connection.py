"""The lasting connection to a server: one client after another, each opened when it is needed."""

from __future__ import annotations

import asyncio
import copy
import importlib
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from paladin_nb.adapters.arsenal.mcp.errors import AccessDenied, NotSent, SignInRequired
from paladin_nb.adapters.arsenal.mcp.server import McpServer, lookup_for
from paladin_nb.adapters.environment import Lookup
from paladin_nb.core.context import clock_stopped, current, report_progress
from paladin_nb.core.errors import ConfigurationError, TransportError
from paladin_nb.core.tools import Approval, Approver, Interview

if TYPE_CHECKING:
    from paladin_nb.adapters.arsenal.mcp.client import McpClient
    from paladin_nb.adapters.arsenal.mcp.sign_in import SignIn

T = TypeVar("T")
State = Literal[
    "not connected", "needs approval", "needs sign-in", "connecting", "connected", "failed"
]


@dataclass(frozen=True)
class User:
    """The ways to ask: to start a server, to sign in to it, and what it wants to know."""

    approve: Approver
    for_sign_in: Interview
    for_question: Interview


class Connection:
    """Use it on one event loop. `on_change` tells that the server's tools may have changed."""

    def __init__(
        self,
        server: McpServer,
        lookup: Lookup,
        user: User,
        on_change: Callable[[], None],
        on_state: Callable[[], None],
    ) -> None:
        self.server, self._lookup, self._user = server, lookup, user
        self._on_change, self._on_state = on_change, on_state
        self.is_allowed = not server.confirm_start
        self.failure: Exception | None = None
        self.client: McpClient | None = None
        self._last_opened: McpClient | None = None
        self._clients: set[McpClient] = set()
        self._starting, self._signing_in = asyncio.Lock(), asyncio.Lock()
        self._sign_ins = 0
        # By bridge, so that the rows of a map and the members of a team do not each ask again.
        self._failed_sign_ins: WeakKeyDictionary[Any, str] = WeakKeyDictionary()

    @property
    def error(self) -> str:
        return str(self.failure or "")

    @property
    def state(self) -> State:
        if self.client and self.client.is_usable:
            return "connected" if self.client.is_open else "connecting"
        if not self.is_allowed:
            return "needs approval"
        if isinstance(self.failure, SignInRequired):
            return "needs sign-in"
        return "failed" if self.failure else "not connected"

    async def request(self, send: Callable[[McpClient], Awaitable[T]], *, repeatable: bool) -> T:
        """Has the user sign in if the server asks: once for a token, and once for more scopes."""
        asked: set[bool] = set()
        while True:
            sign_ins = self._sign_ins
            try:
                return await self._send(send, repeatable)
            except SignInRequired as needed:
                if needed.wants_more in asked:
                    name = self.server.name
                    raise AccessDenied(
                        f"MCP server {name} refuses you, though you signed in."
                    ) from None
                asked.add(needed.wants_more)
                with clock_stopped():
                    async with self._signing_in:
                        if sign_ins == self._sign_ins and not await self.sign_in(needed.challenge):
                            raise

    async def sign_in(self, challenge: Any = None) -> bool:
        """False if no one can be asked."""
        if (bridge := current().bridge) in self._failed_sign_ins:
            raise AccessDenied(self._failed_sign_ins[bridge])
        try:
            await self._allow()
            await (sign_in := await self._new_sign_in()).check_issuer()
            async with self._user.for_sign_in() as ask:
                if not await sign_in.carry_out(ask, challenge):
                    return False
        except AccessDenied as error:
            if bridge:
                self._failed_sign_ins[bridge] = str(error)
            raise
        self._sign_ins += 1
        return True

    async def sign_out(self) -> None:
        await (await self._new_sign_in()).undo()

    async def check(self) -> None:
        """Brings `state` up to date. It never connects."""
        if client := self.client:
            await client.check()
            if not client.is_usable:
                self._note_failure(client)

    async def _send(self, send: Callable[[McpClient], Awaitable[T]], repeatable: bool) -> T:
        """On a lost connection, sends once more if that can do no harm."""
        client = await self._open()
        try:
            return await send(client)
        except AccessDenied:
            self._note_failure(client)
            raise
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
        self.client, self.failure = None, None
        await asyncio.gather(*(client.close() for client in list(self._clients)))

    async def _open(self) -> McpClient:
        if self.client and self.client.is_open:
            return self.client
        with clock_stopped():
            try:
                client = await self._start()
                await client.opened()
                self.failure = None
                if client is not self._last_opened:  # It may be a new version of the server.
                    self._last_opened = client
                    self._on_change()
                return client
            except Exception as error:
                self.failure = copy.copy(error)  # Without the traceback, which holds the run.
                raise
            finally:
                report_progress("")
                self._on_state()

    async def _allow(self) -> None:
        if not self.is_allowed:
            self.is_allowed = (await self._user.approve(start_approval(self.server))).is_allowed
        if not self.is_allowed:
            raise TransportError(f"MCP server {self.server.name} was not allowed to start.")

    async def _start(self) -> McpClient:
        async with self._starting:
            await self._allow()
            report_progress(f"Connecting to {self.server.name}")
            if not (self.client and self.client.is_usable):
                self.client = await self._new_client()
                self._clients.add(self.client)
                self._on_state()
            return self.client

    async def _new_client(self) -> McpClient:
        await _load("client")
        from paladin_nb.adapters.arsenal.mcp.client import McpClient

        with self._variables() as lookup:
            interview = self._user.for_question
            return McpClient(self.server, lookup, interview, self._on_change, self._ended)

    async def _new_sign_in(self) -> SignIn:
        await _load("sign_in")
        from paladin_nb.adapters.arsenal.mcp.sign_in import SignIn

        with self._variables() as lookup:
            return SignIn(self.server, lookup)

    @contextmanager
    def _variables(self) -> Iterator[Lookup]:
        try:
            yield lookup_for(self.server, self._lookup)
        except ConfigurationError as error:
            raise TransportError(f"MCP server {self.server.name} did not start. {error}") from None

    def _ended(self, client: McpClient) -> None:
        self._clients.discard(client)
        self._note_failure(client)

    def _note_failure(self, client: McpClient) -> None:
        if client is self.client and client.failure:
            self.failure = client.failure
        self._on_state()


async def _load(module: str) -> None:
    """The SDK takes a second to import, in which the loop must go on."""
    await asyncio.to_thread(importlib.import_module, f"{__package__}.{module}")


def start_approval(server: McpServer) -> Approval:
    """Shows all that will be run or sent. "Always" covers this very definition, and no other."""
    names = ("command", "url", "cwd", "env", "env_file", "headers", "oauth")
    shown = (f'  "{n}": {json.dumps(getattr(server, n))}' for n in names if getattr(server, n))
    detail = "{\n" + ",\n".join(shown) + "\n}"
    action = f"{'start' if server.command else 'connect to'} the MCP server {server.name}"
    return Approval(current().agent_name, f"{server.source} {detail}", action, detail)
