"""An httpx2 transport on aiohttp, for an address with no proxy in the way.

It takes a third of the CPU of the default transport for a request, and hands over in one piece all
the chunks that have arrived. The one that the openai SDK ships reports a dropped connection as a
timeout in connecting, which is not retried in the same way.
"""

import asyncio
import io
import ssl
from collections.abc import AsyncIterator

import aiohttp
import httpx2
from yarl import URL

_LONGEST_HEADER = 2**16
_SOCKET_BUFFER = 2**14
# aiohttp warns of a body over 1 MiB that it cannot send in pieces.
_LONGEST_WRITE = 2**19
# The first that fits. aiohttp's classes overlap, so the order matters.
_ERRORS: tuple[tuple[type[Exception], type[httpx2.TransportError]], ...] = (
    (aiohttp.ConnectionTimeoutError, httpx2.ConnectTimeout),
    (aiohttp.ClientConnectorError, httpx2.ConnectError),
    (aiohttp.InvalidURL, httpx2.ConnectError),
    (TimeoutError, httpx2.ReadTimeout),
    (Exception, httpx2.ReadError),
)
_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)


class DirectTransport(httpx2.AsyncBaseTransport):
    """Only moves bytes. Cookies, redirects and decoding stay with the httpx2 client above it."""

    def __init__(self, tls: ssl.SSLContext, idle_seconds: float) -> None:
        connector = aiohttp.TCPConnector(
            limit=0, keepalive_timeout=idle_seconds, ssl=tls, resolver=aiohttp.ThreadedResolver()
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, body, limits = request.url, await request.aread(), request.extensions["timeout"]
        # Without its user and password, which the client has already put in a header.
        address = f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"
        # aiohttp does not count silence while it is still sending what a socket cannot hold.
        waits = limits["connect"], limits["write"], limits["read"]
        may_block = len(body) > _SOCKET_BUFFER and None not in waits
        try:
            async with asyncio.timeout(sum(waits) if may_block else None):
                response = await self._session.request(
                    request.method,
                    URL(address, encoded=True),
                    headers=[
                        (name.decode(), value.decode()) for name, value in request.headers.raw
                    ],
                    data=body if len(body) < _LONGEST_WRITE else io.BytesIO(body),
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(
                        connect=limits["connect"], sock_read=limits["read"]
                    ),
                )
        except _FAILURES as error:
            raise _translated(error) from error
        return httpx2.Response(
            response.status, headers=response.raw_headers, stream=_Body(response)
        )

    async def aclose(self) -> None:
        await self._session.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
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

    async def aclose(self) -> None:
        """A connection whose response is unfinished is closed, which stops the server's work."""
        self._response.release()


def _translated(error: Exception) -> httpx2.TransportError:
    kind = next(ours for theirs, ours in _ERRORS if isinstance(error, theirs))
    return kind(str(getattr(error, "os_error", error)))
