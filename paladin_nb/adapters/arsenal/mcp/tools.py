"""An MCP server's tools as a `ToolSource`, and its answers as results."""

from __future__ import annotations

import asyncio
import base64
import contextvars
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from paladin_nb.adapters.arsenal.mcp.connection import Connection, User
from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.adapters.arsenal.toolbox import Replay, Tool, check_armament
from paladin_nb.adapters.environment import Lookup
from paladin_nb.adapters.images import SAFE_TYPES, encoded_content, image_of
from paladin_nb.adapters.secrets import mask, masked
from paladin_nb.core.context import notify, report_progress
from paladin_nb.core.errors import ArsenalError, InvalidArguments, ToolNotFound, did_you_mean
from paladin_nb.core.messages import Image
from paladin_nb.core.tools import Armament, ArmamentCall, ArmamentResult, shorten

if TYPE_CHECKING:
    from mcp import types

    from paladin_nb.adapters.arsenal.mcp.client import McpClient

_LONGEST_INSTRUCTIONS = 8000


@dataclass(frozen=True)
class Host:
    """What a source needs from around it. `adapt` is applied to each tool as it is listed."""

    lookup: Lookup
    user: User
    adapt: Callable[[Tool], Tool]
    on_listed: Callable[[McpSource], Awaitable[None]]
    on_state: Callable[[], None]


class McpSource:
    """Connects on first need. `known` are the tools last listed, and `skipped` the unusable."""

    def __init__(self, server: McpServer, host: Host) -> None:
        self.server, self.name, self.replay = server, server.name, server.replay
        self.identity, self._host = server.identity, host
        self.connection = Connection(
            server, host.lookup, host.user, self._mark_stale, host.on_state
        )
        self.known: list[Tool] = []
        self.skipped: dict[str, str] = {}
        self._instructions = ""
        self._withdrawn: set[str] = set()
        self._warned: set[str] = set()
        self._is_stale = True
        self._listing = asyncio.Lock()
        self._following: asyncio.Task[None] | None = None

    async def tools(self, *, refresh: bool = False) -> Sequence[Tool]:
        self._is_stale |= refresh
        await self.update()
        for name in sorted(self.skipped.keys() - self._warned):
            self._warned.add(name)
            notify(f"Left out the tool {name} of {self.name}. {self.skipped[name]}", warning=True)
        return self.known

    def offers(self, name: str) -> bool:
        return self.server.offers(name)

    async def update(self) -> None:
        """Reads the list, if it has never been read or may have changed."""
        async with self._listing:
            if not self._is_stale:
                return
            try:
                listed, skipped = await self.connection.request(self._list, repeatable=True)
            except BaseException:
                self._is_stale = True
                raise
            self._adopt(listed, dict(skipped))
            await self._host.on_listed(self)

    def withdraw(self, name: str) -> None:
        """Keeps a tool from agents until the source is closed."""
        self._withdrawn.add(name)
        self.known = [tool for tool in self.known if tool.armament.name != name]

    async def close(self) -> None:
        """Ends the connection, and any process behind it. The next need connects again."""
        if self._following:
            self._following.cancel()
        await self.connection.close()
        self._withdrawn.clear()
        self._is_stale = True

    async def _list(self, client: McpClient) -> tuple[list[types.Tool], dict[str, str]]:
        self._is_stale = False  # First, so that a change during the request is not missed.
        self._instructions = shorten(mask(client.instructions.strip()), _LONGEST_INSTRUCTIONS)
        return await client.list_tools()

    def _mark_stale(self) -> None:
        self._is_stale = True
        if self._following is None or self._following.done():
            self._following = asyncio.create_task(self._follow(), context=contextvars.Context())

    async def _follow(self) -> None:
        """Keeps the registry current between runs. It never starts a server."""
        with suppress(ArsenalError):  # The next run meets the same error, and reports it.
            while self._is_stale and self.connection.state == "connected":
                await self.update()
                await asyncio.sleep(0.1)

    def _adopt(self, listed: list[types.Tool], skipped: dict[str, str]) -> None:
        tools: dict[str, Tool] = {}
        for each in listed:
            if not self.offers((tool := self._tool(each)).armament.name):
                continue
            try:
                check_armament(tool.armament)
                tools.setdefault(tool.armament.name, self._host.adapt(tool))
            except InvalidArguments as error:
                skipped[each.name] = str(error)
        self.known = [tool for name, tool in tools.items() if name not in self._withdrawn]
        full = self.server.full_name
        self.skipped = {n: why for n, why in skipped.items() if self.offers(full(n))}

    def _tool(self, listed: types.Tool) -> Tool:
        armament = Armament(
            name=self.server.full_name(listed.name),
            description=mask(listed.description or listed.title or ""),
            parameters=masked(listed.input_schema),
            source=self.server.source,
            instructions=self._instructions,
        )
        hints = listed.annotations
        repeatable = bool(hints and (hints.read_only_hint or hints.idempotent_hint))
        run = partial(self._call, listed.name, repeatable)
        return Tool(armament, run, self.server.timeout, not self.server.trust, self.replay)

    async def _call(self, name: str, repeatable: bool, call: ArmamentCall) -> ArmamentResult:
        context, has_progress = contextvars.copy_context(), False
        doubts: list[str] = []

        async def on_progress(done: float, total: float | None, message: str | None) -> None:
            nonlocal has_progress
            has_progress = True
            context.run(report_progress, message or name, done, total)

        try:
            answer = await self.connection.request(
                lambda client: client.call(name, call.arguments, on_progress, doubts),
                repeatable=repeatable,
            )
        finally:
            if has_progress:
                report_progress("")
        return _result_of(call.call_id, answer).model_copy(update={"doubts": tuple(doubts)})


class OneTool:
    """The `ToolSource` for one tool of a server, by its full name."""

    def __init__(self, source: McpSource, name: str) -> None:
        self._source, self.name = source, name
        self.replay: Replay = source.replay
        self.identity = source.identity

    def offers(self, name: str) -> bool:
        return self._source.offers(name)

    async def tools(self, *, refresh: bool = False) -> Sequence[Tool]:
        if not self.offers(self.name):
            raise ToolNotFound(f"{self.name} is switched off by its server's list of tools.")
        for again in (refresh, True):
            tools = {tool.armament.name: tool for tool in await self._source.tools(refresh=again)}
            if self.name in tools:
                return [tools[self.name]]
        hint = did_you_mean(self.name, tools) or " See `%paladin tools`."
        raise ToolNotFound(f"MCP server {self._source.name} has no tool {self.name}.{hint}")


def _result_of(call_id: UUID, answer: types.CallToolResult) -> ArmamentResult:
    parts = [_part(block) for block in answer.content]
    texts = [part for part in parts if isinstance(part, str)]
    images = tuple(part for part in parts if isinstance(part, Image))
    text, data = "\n".join(texts), answer.structured_content
    shown = [encoded_content(image.data) for image in images]
    facts: dict[str, Any] = {"figures": shown} if shown else {}
    result = partial(
        ArmamentResult, call_id=call_id, success=not answer.is_error, images=images, facts=facts
    )
    if answer.is_error:
        return result(error=text or json.dumps(data or "The server gave no reason.").strip('"'))
    if data is None:
        return result(output=text or None)
    # Servers wrap a value that is not an object, and repeat their data as text for older clients.
    value = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    forms = [data, value, *(value if isinstance(value, list) else ())]
    said = [each for each in texts if not _repeats(each, forms)]
    return result(output=value, printed="\n".join(said))


def _repeats(text: str, forms: list[Any]) -> bool:
    try:
        return text in forms or json.loads(text) in forms
    except (ValueError, RecursionError):
        return False


def _part(block: Any) -> str | Image:
    match block.type:
        case "text":
            return str(block.text)
        case "resource_link":
            return " ".join(filter(None, [f"[{block.name}: {block.uri}]", block.description]))
        case "resource" if hasattr(block.resource, "text"):
            return f"[{block.resource.uri}]\n{block.resource.text}"
        case "resource":
            return _binary(block.resource.blob, block.resource.mime_type, str(block.resource.uri))
    return _binary(block.data, block.mime_type, block.type)


def _binary(encoded: str, media_type: str | None, label: str) -> str | Image:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[{label}: unreadable data]"
    if media_type in SAFE_TYPES:
        return image_of(media_type, data)
    if media_type and media_type.startswith("text/"):
        return f"[{label}]\n{data.decode(errors='replace')}"
    return f"[{label}: {len(data):,} bytes of {media_type or 'data'}, not shown]"
