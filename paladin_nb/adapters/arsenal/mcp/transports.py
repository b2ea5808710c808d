"""The three ways to reach a server, and what the SDK raises on them as our errors."""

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
from mcp.client.oauth import Challenge, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import PARSE_ERROR, UNSUPPORTED_PROTOCOL_VERSION
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from paladin_nb.adapters.arsenal.mcp.network import explained, http_client
from paladin_nb.adapters.arsenal.mcp.oauth import auth_for, denial
from paladin_nb.adapters.arsenal.mcp.server import McpServer, file_variables
from paladin_nb.adapters.environment import Lookup, expand, guard_header
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ArsenalError, ConfigurationError, ProtocolError, TransportError

# What the SDK says for an HTTP error whose body is not a message of the protocol.
_BARE_STATUS = "Server returned an error response"
_UNAUTHORISED = "It needs a valid token (--header), or an account that may use it."
# The SDK's own limit is 1 MiB, which one image can pass.
_MAX_EVENT_BYTES = 64 * 2**20
_TAIL_BYTES, _TAIL_LINES = 8000, 5


class Stdio:
    """A child process."""

    kind, status = "stdio", 0

    def __init__(self, server: McpServer, lookup: Lookup) -> None:
        program, *arguments = (expand(word, lookup) for word in server.command)
        env = {name: expand(value, lookup, name=name) for name, value in server.env.items()}
        env |= {name: lookup(name) or "" for name in file_variables(server).keys() - env.keys()}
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


def _find(program: str, env: dict[str, str]) -> str:
    if Path(program).name != program:
        return str(Path(program).expanduser()) if program.startswith("~") else program
    # `%pip install` puts programs beside the kernel's Python, which is often not on PATH.
    folders = [env.get("PATH", os.environ.get("PATH", "")), sysconfig.get_path("scripts")]
    if found := shutil.which(program, path=os.pathsep.join(folders)):
        return found
    raise ConfigurationError(f"There is no program {program!r}. Install it, or give its full path.")


class Http:
    """Streamable HTTP or legacy SSE. `status` is that of the last message that was refused."""

    def __init__(self, server: McpServer, lookup: Lookup, kind: str) -> None:
        self.kind, self.status = kind, 0
        self._url = expand(server.url or "", lookup)
        self._auth = auth_for(server, lookup) if server.uses_oauth else None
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
                self._url, httpx_client_factory=self._client, max_sse_event_size=_MAX_EVENT_BYTES
            ) as streams:
                yield streams
            return
        async with (
            self._client() as client,
            streamable_http_client(
                self._url,
                http_client=client,
                max_sse_event_size=_MAX_EVENT_BYTES,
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
        return http_client(
            headers=self._headers, auth=self._auth, timeout=timeout, event_hooks=hooks
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        if self._auth and Challenge.from_response(response, self._url):
            return  # It is sent again with a new token, or raises an error of its own.
        if response.is_error and (self.kind == "sse" or response.request.method == "POST"):
            self.status = response.status_code


Transport = Stdio | Http


def transports_for(server: McpServer, lookup: Lookup) -> list[Transport]:
    """Those to try, likeliest first."""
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


def start_failure(server: McpServer, transport: Transport, raised: BaseException) -> ArsenalError:
    error = _innermost(raised)
    if isinstance(error, OAuthError):
        return denial(server, error)
    if versions := _versions(error):
        ours = ", ".join([*HANDSHAKE_PROTOCOL_VERSIONS, *MODERN_PROTOCOL_VERSIONS])
        return ProtocolError(
            f"MCP server {server.name} speaks protocol {versions}, and we speak {ours}. "
            "Upgrade the older side."
        )
    if isinstance(error, ValidationError):
        return _malformed(server, error)
    if server.command and isinstance(error, ConnectionClosedError):
        reason = "It exited."
    elif transport.status:
        reason = _refusal(transport.status)
    else:
        reason = explained(error.__cause__ or error)
    verb = "did not start" if server.command else "cannot be reached"
    return TransportError(
        f"MCP server {server.name} ({server.target}) {verb}. {reason}{_last_words(transport)}"
    )


def request_failure(server: McpServer, transport: Transport, error: Exception) -> Exception:
    """Our error or, for one that is the server's own answer, the same."""
    if isinstance(error, OAuthError):
        return denial(server, error)
    if isinstance(error, ValidationError):
        return _malformed(server, error)
    if isinstance(error, ConnectionClosedError) or never_arrived(transport, error):
        return TransportError(
            f"The connection to MCP server {server.name} was lost.{_last_words(transport)}"
        )
    if not isinstance(error, MCPError) or error.code == PARSE_ERROR:
        return ProtocolError(f"MCP server {server.name} cannot be understood. {explained(error)}")
    if str(error) == _BARE_STATUS or transport.status in (401, 403):
        return TransportError(f"MCP server {server.name} failed. {_refusal(transport.status)}")
    return error


def never_arrived(transport: Transport, error: Exception) -> bool:
    """Whether it is certain that the server did not act on the request."""
    if isinstance(error, SessionNotFoundError):
        return True
    # Many servers answer 400, not 404, to a session that they forgot in a restart.
    if transport.status == 400 and (str(error) == _BARE_STATUS or "session" in str(error).lower()):
        return True
    # A failure to resume a broken answer has the same cause, but other words.
    refused = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
    return refused and str(error).startswith("HTTP request failed")


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _versions(error: BaseException) -> str:
    if isinstance(error, MCPError) and error.code == UNSUPPORTED_PROTOCOL_VERSION:
        return str(error.data.get("supported") if isinstance(error.data, dict) else "unknown")
    if isinstance(error, RuntimeError) and "protocol version" in str(error):
        return str(error).rpartition(": ")[2]
    return ""


def _malformed(server: McpServer, error: ValidationError) -> ProtocolError:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    return ProtocolError(f"MCP server {server.name} sent a bad answer ({place}: {first['msg']}).")


def _refusal(status: int) -> str:
    hints = {401: _UNAUTHORISED, 403: _UNAUTHORISED, 404: "Check the path, often /mcp or /sse."}
    return f"It answered HTTP {status}. {hints.get(status, '')}".strip()


def _last_words(transport: Transport) -> str:
    return f" The end of its stderr: {said}" if (said := transport.stderr()) else ""
