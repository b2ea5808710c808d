"""The three ways to reach a server, and what each can tell about a failure."""

import os
import shutil
import sysconfig
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.adapters.arsenal.mcp.variables import confined, expand, guard_header
from paladin_nb.adapters.environment import Lookup
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ConfigurationError

# The SDK's own limit is 1 MiB, which one image can pass.
MAX_EVENT_BYTES = 64 * 2**20
_TAIL_BYTES, _TAIL_LINES = 8000, 5


class Stdio:
    """A child process."""

    kind, status = "stdio", 0

    def __init__(self, server: McpServer, lookup: Lookup) -> None:
        program, *arguments = (expand(word, lookup) for word in server.command)
        env = {name: expand(value, lookup, name=name) for name, value in server.env.items()}
        cwd = Path(expand(str(server.cwd), lookup)).expanduser() if server.cwd else None
        if cwd and not cwd.is_dir():
            raise ConfigurationError(f"Its folder {cwd} does not exist.")
        self._parameters = StdioServerParameters(
            command=_find(program, env), args=arguments, env=env, cwd=cwd
        )
        self._log: Any = None
        self._last_words = ""

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        # A real file: a kernel's stderr may have no descriptor, and a pipe could fill up.
        with tempfile.TemporaryFile("a+b") as self._log:
            try:
                async with stdio_client(self._parameters, self._log) as streams:
                    yield streams
            finally:
                self._last_words = self.stderr()

    def stderr(self) -> str:
        """The last lines that the server wrote there, as one."""
        if self._log is None or self._log.closed:
            return self._last_words
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        lines = mask(self._log.read().decode(errors="replace")).splitlines()
        return " | ".join([line.strip() for line in lines if line.strip()][-_TAIL_LINES:])[-600:]


class Http:
    """Streamable HTTP or legacy SSE. `status` is that of the last message that was refused."""

    def __init__(self, server: McpServer, lookup: Lookup, kind: str) -> None:
        self.kind, self.status = kind, 0
        self._url = expand(server.url or "", lookup)
        self._headers = {
            name: expand(value, lambda variable: guard_header(lookup(variable)), name=name)
            for name, value in server.headers.items()
        }
        for name, value in self._headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ConfigurationError(f"The header {name} must be one line of ASCII text.")

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        if self.kind == "sse":
            async with sse_client(
                self._url, httpx_client_factory=self._client, max_sse_event_size=MAX_EVENT_BYTES
            ) as streams:
                yield streams
            return
        async with (
            self._client() as client,
            streamable_http_client(
                self._url,
                http_client=client,
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def stderr(self) -> str:
        return ""

    def _client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        # No limit on reading: calls have their own, and a quiet stream is not a dead one.
        timeout = httpx2.Timeout(30, read=None)
        hooks = {"response": [self._note_status]}
        return httpx2.AsyncClient(headers=self._headers, timeout=timeout, event_hooks=hooks)

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.is_error and (self.kind == "sse" or response.request.method == "POST"):
            self.status = response.status_code


Transport = Stdio | Http


def transports_for(server: McpServer, lookup: Lookup) -> list[Transport]:
    """Those to try, likeliest first."""
    lookup = confined(lookup, [server.url or "", *server.command, *server.env.values()])
    if not server.url:
        return [Stdio(server, lookup)]
    is_sse = urlsplit(expand(server.url, lookup)).path.rstrip("/").endswith("/sse")
    kinds = ("sse", "http") if is_sse else ("http", "sse")
    return [Http(server, lookup, kind) for kind in kinds]


@asynccontextmanager
async def watched(
    streams: AbstractAsyncContextManager[Any], on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    """Calls `on_end` when the server hangs up, which the SDK tells only to the next request."""
    async with streams as (read, write):
        yield _Watched(read, on_end), write


class _Watched:
    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end

    def __aiter__(self) -> Any:
        return self._stream.__aiter__()

    async def __aenter__(self) -> "_Watched":
        await self._stream.__aenter__()
        return self

    async def __aexit__(self, *details: Any) -> None:
        self._on_end()
        await self._stream.__aexit__(*details)


def _find(program: str, env: dict[str, str]) -> str:
    if Path(program).name != program:
        return str(Path(program).expanduser()) if program.startswith("~") else program
    # `%pip install` puts programs beside the kernel's Python, which is often not on PATH.
    folders = [env.get("PATH", os.environ.get("PATH", "")), sysconfig.get_path("scripts")]
    if found := shutil.which(program, path=os.pathsep.join(folders)):
        return found
    raise ConfigurationError(f"There is no program {program!r}. Install it, or give its full path.")
