"""HTTP on aiohttp, for an address with no proxy in the way.

It takes a third of the CPU of httpx2's own transport for a request, and hands over in one piece
all the chunks that have arrived. The adapter that the openai SDK ships for it reports a dropped
connection as a timeout in connecting, which is not retried in the same way.
"""

import asyncio
import io
import ssl
from collections.abc import AsyncGenerator
from typing import NamedTuple, Self

import aiohttp
import httpx2
from yarl import URL

_LONGEST_HEADER = 2**16
_SOCKET_BUFFER = 2**14
# aiohttp warns of a body over 1 MiB that it cannot send in pieces.
_LONGEST_WRITE = 2**19
# aiohttp keeps the cookies, counts the body and decompresses the answer.
_SET_BY_AIOHTTP = ("accept-encoding", "connection", "content-length", "cookie")
_READ_BY_AIOHTTP = (b"content-encoding", b"content-length", b"set-cookie")
# The first that fits. aiohttp's classes overlap, so the order matters.
_ERRORS: tuple[tuple[type[Exception], type[httpx2.TransportError]], ...] = (
    (aiohttp.ConnectionTimeoutError, httpx2.ConnectTimeout),
    (aiohttp.ClientConnectorError, httpx2.ConnectError),
    (aiohttp.InvalidURL, httpx2.ConnectError),
    (TimeoutError, httpx2.ReadTimeout),
    (Exception, httpx2.ReadError),
)
_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)


class Envelope(NamedTuple):
    """All of a request but its body. `patience` bounds the time until the answer starts."""

    method: str
    url: URL
    headers: list[tuple[str, str]]
    timeout: aiohttp.ClientTimeout
    patience: float | None

    @classmethod
    def of(cls, request: httpx2.Request) -> Self:
        url, limits = request.url, request.extensions["timeout"]
        # Without its user and password, which the client has already put in a header.
        address = f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"
        headers = [(name.decode(), value.decode()) for name, value in request.headers.raw]
        waits = limits["connect"], limits["write"], limits["read"]
        return cls(
            request.method,
            URL(address, encoded=True),
            [(name, value) for name, value in headers if name.lower() not in _SET_BY_AIOHTTP],
            aiohttp.ClientTimeout(connect=limits["connect"], sock_read=limits["read"]),
            None if None in waits else sum(waits),
        )


class DirectResponse(httpx2.AsyncByteStream):
    """The part of `httpx2.Response` that reading a stream needs. It raises httpx2's errors."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status_code, self.headers, self._response = response.status, response.headers, response

    @property
    def is_closed(self) -> bool:
        """Whether all of it has arrived, which frees its connection."""
        return self._response.content.is_eof()

    async def aiter_bytes(self) -> AsyncGenerator[bytes, None]:
        content = self._response.content
        try:
            while chunk := await content.readany():
                yield chunk
        except _FAILURES as error:
            # aiohttp raises ahead of the bytes that it still holds, which may end the reply.
            content.set_exception(None)  # type: ignore[arg-type]
            if chunk := content.read_nowait():
                yield chunk
            raise _translated(error) from error

    __aiter__ = aiter_bytes

    async def aclose(self) -> None:
        """A connection whose response is unfinished is closed, which stops the server's work."""
        self._response.release()

    def in_full(self) -> httpx2.Response:
        raw = self._response.raw_headers
        headers = [(name, value) for name, value in raw if name.lower() not in _READ_BY_AIOHTTP]
        return httpx2.Response(self.status_code, headers=headers, stream=self)


class DirectTransport(httpx2.AsyncBaseTransport):
    """Follows no redirect."""

    def __init__(self, tls: ssl.SSLContext, idle_seconds: float) -> None:
        connector = aiohttp.TCPConnector(
            limit=0, keepalive_timeout=idle_seconds, ssl=tls, resolver=aiohttp.ThreadedResolver()
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            # A server that is named by its IP address may set cookies too.
            cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )
        self._closing: list[tuple[str, str]] = []

    async def send(self, envelope: Envelope, body: bytes) -> DirectResponse:
        # aiohttp does not count silence while it is still sending what a socket cannot hold.
        patience = envelope.patience if len(body) > _SOCKET_BUFFER else None
        try:
            async with asyncio.timeout(patience):
                response = await self._session.request(
                    envelope.method,
                    envelope.url,
                    headers=envelope.headers + self._closing,
                    data=body if len(body) < _LONGEST_WRITE else io.BytesIO(body),
                    allow_redirects=False,
                    timeout=envelope.timeout,
                )
        except _FAILURES as error:
            raise _translated(error) from error
        # llama.cpp offers to keep the connection, and then drops it at the end of a stream.
        if response.headers.get("Server") == "llama.cpp":
            self._closing = [("Connection", "close")]
            if response.connection and response.connection.protocol is not None:
                response.connection.protocol.force_close()
        return DirectResponse(response)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return (await self.send(Envelope.of(request), await request.aread())).in_full()

    async def aclose(self) -> None:
        await self._session.close()


def _translated(error: Exception) -> httpx2.TransportError:
    kind = next(ours for theirs, ours in _ERRORS if isinstance(error, theirs))
    return kind(str(getattr(error, "os_error", error)))
