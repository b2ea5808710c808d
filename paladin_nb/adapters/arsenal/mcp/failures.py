"""What the SDK raises, as our errors."""

import httpx2
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import PARSE_ERROR, UNSUPPORTED_PROTOCOL_VERSION
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.adapters.arsenal.mcp.transports import Transport
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ArsenalError, ProtocolError, TransportError

# What the SDK says for an HTTP error whose body is not a message of the protocol.
_BARE_STATUS = "Server returned an error response"
_UNAUTHORISED = "It needs a valid token in a header (--header); OAuth is not supported yet."


def start_failure(server: McpServer, transport: Transport, raised: BaseException) -> ArsenalError:
    error = _innermost(raised)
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
        reason = _sentence(error.__cause__ or error)
    verb = "did not start" if server.command else "cannot be reached"
    return TransportError(
        f"MCP server {server.name} ({server.target}) {verb}. {reason}{_last_words(transport)}"
    )


def request_failure(server: McpServer, transport: Transport, error: Exception) -> Exception:
    """Our error or, for one that is the server's own answer, the same."""
    if isinstance(error, ValidationError):
        return _malformed(server, error)
    if isinstance(error, ConnectionClosedError) or never_arrived(transport, error):
        return TransportError(
            f"The connection to MCP server {server.name} was lost.{_last_words(transport)}"
        )
    if not isinstance(error, MCPError) or error.code == PARSE_ERROR:
        return ProtocolError(f"MCP server {server.name} cannot be understood. {_sentence(error)}")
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


def _sentence(error: BaseException) -> str:
    return " ".join(mask(str(error) or type(error).__name__).split())[:300].rstrip(".") + "."


def _last_words(transport: Transport) -> str:
    return f" The end of its stderr: {said}" if (said := transport.stderr()) else ""
