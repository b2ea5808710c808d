"""One session with a server, from its handshake to its end. It is never reopened."""

import asyncio
import contextvars
import copy
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any, TypeVar

import anyio
from mcp import Client, MCPError, types
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from paladin_nb.adapters.arsenal.mcp.elicitation import Elicitor
from paladin_nb.adapters.arsenal.mcp.errors import NotSent, SignInRequired
from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.adapters.arsenal.mcp.transports import (
    Transport,
    never_arrived,
    request_failure,
    start_failure,
    transports_for,
    watched,
)
from paladin_nb.adapters.environment import Lookup
from paladin_nb.core.errors import ArsenalError, ProtocolError, TransportError
from paladin_nb.core.tools import Interview

T = TypeVar("T")

# A server's first start may download it, so a short `timeout` for calls does not apply.
START_SECONDS = 60.0
_GOODBYE_SECONDS = 3.0
_CHECK_SECONDS = 10.0
_MOST_PAGES = 1000
_WRONG_TRANSPORT = (400, 404, 405)

# With no handler, the SDK's tracebacks would land in whichever cell is running.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpClient:
    """Connects at once, in a task of its own: the SDK must be entered and left by the same one.

    `on_change` is called when the server's tools have changed, and `on_end` when it has ended.
    """

    def __init__(
        self,
        server: McpServer,
        lookup: Lookup,
        interview: Interview,
        on_change: Callable[[], None],
        on_end: Callable[["McpClient"], None],
    ) -> None:
        self._server, self._on_change = server, on_change
        self._patience = max(server.timeout, START_SECONDS)
        self._transports = transports_for(server, lookup)
        self.transport = self._transports[0]
        self.failure: ArsenalError | None = None
        self.is_usable = True
        self._client: Client | None = None
        self._filter = _DropMalformedTools()
        self._elicitor = Elicitor(server.name, interview)
        self._requests = 0
        self._settled, self._stop = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._own(), context=contextvars.Context())
        self._task.add_done_callback(lambda task: on_end(self))

    @property
    def is_open(self) -> bool:
        return self.is_usable and self._client is not None

    @property
    def instructions(self) -> str:
        return (self._client and self._client.instructions) or ""

    async def opened(self) -> None:
        """Waits for the handshake. Cancelling the wait does not cancel the connection."""
        await self._settled.wait()
        if self._client is None:
            failure = self.failure or TransportError(f"MCP server {self._server.name} was closed.")
            raise copy.copy(failure)

    def retire(self) -> None:
        """Ends the connection once its requests have ended."""
        self.is_usable = False
        if not self._requests:
            self._end()

    async def close(self) -> None:
        self._end()
        await asyncio.wait([self._task])

    async def list_tools(self) -> tuple[list[types.Tool], dict[str, str]]:
        """Every page of tools, and what is wrong with those that had to be left out."""
        tools: list[types.Tool] = []
        self._filter.dropped, cursor = {}, None
        followed: set[str | None] = set()
        for _ in range(_MOST_PAGES):
            try:
                page = await self._page(cursor, self._patience)
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND:  # It offers only prompts or resources.
                    return tools, {}
                if cursor == "" and error.code == types.INVALID_PARAMS:
                    return tools, self._filter.dropped
                name = self._server.name
                raise ProtocolError(f"MCP server {name} did not list its tools: {error}") from None
            followed.add(cursor)
            # Some servers mean "no more" by an empty cursor, and given one they begin again.
            is_stuck = page.next_cursor in followed and all(each in tools for each in page.tools)
            if is_stuck and cursor == "":
                return tools, self._filter.dropped
            tools += page.tools
            if (cursor := page.next_cursor) is None:
                return tools, self._filter.dropped
        raise ProtocolError(f"The tool list of MCP server {self._server.name} does not end.")

    async def call(
        self, tool: str, arguments: dict[str, Any], on_progress: Any, doubts: list[str]
    ) -> types.CallToolResult:
        """A call that the server turns down is a result too. Cancelling it tells the server."""

        async def send(client: Client) -> types.CallToolResult:
            make = partial(client.call_tool, tool, arguments, progress_callback=on_progress)
            try:
                return await make()
            except MCPError as error:
                if error.code != types.URL_ELICITATION_REQUIRED:
                    raise
                for visit in types.ElicitationRequiredErrorData.model_validate(
                    error.data
                ).elicitations:
                    if (await self._elicitor(None, visit)).action != "accept":
                        raise
            return await make()

        try:
            with self._elicitor.during_call(doubts):
                return await self._request(send)
        except MCPError as error:
            said = types.TextContent(type="text", text=error.message)
            return types.CallToolResult(content=[said], is_error=True)

    async def check(self) -> None:
        """Ends the connection if the server has gone. Over streamable HTTP, nothing else tells."""
        if self.is_open and self.transport.kind == "http" and not self._requests:
            with suppress(ArsenalError, MCPError):  # Not a ping, which the newest protocol lacks.
                await self._page(None, _CHECK_SECONDS)

    async def _page(self, cursor: str | None, seconds: float) -> types.ListToolsResult:
        try:
            async with asyncio.timeout(seconds):
                return await self._request(lambda client: client.list_tools(cursor=cursor))
        except TimeoutError:
            name = self._server.name
            self.failure = ProtocolError(
                f"MCP server {name} did not list its tools in {seconds:g} s."
            )
            self.retire()
            raise copy.copy(self.failure) from None

    async def _request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        if self._client is None or not self.is_usable:
            raise NotSent(f"The connection to MCP server {self._server.name} was lost.")
        self._requests += 1
        self.transport.status = 0
        try:
            return await send(self._client)
        except Exception as error:
            failure = request_failure(self._server, self.transport, error)
            only_lacks_scope = isinstance(failure, SignInRequired) and failure.wants_more
            if isinstance(failure, TransportError) and not only_lacks_scope:
                self.is_usable, self.failure = False, failure
            if never_arrived(self.transport, error):
                raise NotSent(*failure.args) from None
            raise failure from None
        finally:
            self._requests -= 1
            if not self.is_usable:
                self.retire()

    def _end(self) -> None:
        if self._stop.is_set():
            return
        self.is_usable = False
        self._stop.set()
        # Not `Task.cancel`, which would cut short the SDK's own ending of a child process.
        now = asyncio.get_running_loop().time()  # anyio's clock cannot be read outside a task.
        self._scope.deadline = now + (_GOODBYE_SECONDS if self._client else 0)

    async def _own(self) -> None:
        try:
            if not self._stop.is_set():
                self._scope.deadline = anyio.current_time() + self._patience
                with self._scope:
                    await self._try_transports()
            if self._scope.cancelled_caught and not self._stop.is_set():
                late = TimeoutError(f"It gave no answer in {self._patience:g} s")
                self.failure = start_failure(self._server, self.transport, late)
        finally:
            self.is_usable = False
            self._settled.set()

    async def _try_transports(self) -> None:
        for transport in self._transports:
            self.transport = transport
            try:
                await self._hold(transport)
                return
            except Exception as error:
                if self._client is not None:
                    return
                is_wrong_kind = transport.status in _WRONG_TRANSPORT
                if self.failure is None or not is_wrong_kind:
                    self.failure = start_failure(self._server, transport, error)
                if not is_wrong_kind:
                    return

    async def _hold(self, transport: Transport) -> None:
        client = Client(
            watched(transport.streams(), self._hung_up),
            mode="legacy" if self._server.legacy or transport.kind == "sse" else "auto",
            client_info=types.Implementation(name="paladin_nb", version=_version()),
            message_handler=self._hear,
            elicitation_callback=self._elicitor,
            middleware=[self._filter],
            validate_tool_results=False,
            cache=None,
        )
        async with client, anyio.create_task_group() as tasks:
            if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                await tasks.start(self._listen, client)
            if not self._stop.is_set():
                self._scope.deadline = math.inf
            self._client, self.failure = client, None
            self._settled.set()
            await self._stop.wait()
            tasks.cancel_scope.cancel()

    def _hung_up(self) -> None:
        if self._client is not None:
            self._end()

    async def _hear(self, message: Any) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._on_change()

    async def _listen(self, client: Client, *, task_status: Any) -> None:
        """On the newest protocol, a server tells of changes only while it is asked to."""
        offered, has_started = client.server_capabilities.tools, False
        # Without it, the list is still read again when a model names an unknown tool.
        with suppress(Exception):
            if offered and offered.list_changed:
                async with client.listen(tools_list_changed=True) as changes:
                    task_status.started()
                    has_started = True
                    async for _ in changes:
                        self._on_change()
        if not has_started:
            task_status.started()


class _DropMalformedTools:
    """A middleware for the SDK's client. `dropped` holds a reason for each tool's name."""

    def __init__(self) -> None:
        self.dropped: dict[str, str] = {}

    async def __call__(self, message: Any, call_next: Any) -> Any:
        answer = await call_next(message)
        if message.method == "tools/list" and isinstance(answer.get("tools"), list):
            answer["tools"] = [tool for tool in answer["tools"] if self._keeps(tool)]
        return answer

    def _keeps(self, tool: Any) -> bool:
        if not isinstance(tool, dict):
            return False
        tool.pop("outputSchema", None)  # It is never used, so it may not cost the tool.
        if isinstance(schema := tool.get("inputSchema"), dict):
            schema.setdefault("type", "object")
        try:
            schema = types.Tool.model_validate(tool, by_name=False).input_schema
        except ValidationError:
            schema = {}
        if not (is_sound := _describes_object(schema)):
            self.dropped[str(tool.get("name"))] = "Its name or its input schema is malformed."
        return is_sound


def _describes_object(schema: dict[str, Any]) -> bool:
    properties, required = schema.get("properties", {}), schema.get("required", [])
    return (
        schema.get("type") == "object"
        and isinstance(schema.get("$schema", ""), str)
        and isinstance(properties, dict)
        and isinstance(required, list)
        and all(isinstance(each, dict | bool) for each in properties.values())
        and all(isinstance(each, str) for each in required)
    )


def _version() -> str:
    try:
        return version("paladin_nb")
    except PackageNotFoundError:
        return "0"
