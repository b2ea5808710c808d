"""An SDK's client for one address. Importing this is slow: go through `load_sdk`."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import httpx2

from paladin_nb.adapters.llm import transport
from paladin_nb.adapters.llm.endpoint import Endpoint

# The default transport looks over all its connections for each request, so it is given few.
_REQUESTS_THROUGH_A_PROXY = 16
_OF_ONE_REQUEST = (b"content-length", b"cookie")

Connect = Callable[[Endpoint, httpx2.AsyncClient], Any]
Post = Callable[[Any, Endpoint, str, bytes], Awaitable[httpx2.Response]]


class _Envelope(NamedTuple):
    url: httpx2.URL
    headers: list[tuple[bytes, bytes]]
    extensions: dict[str, Any]


class Client:
    """The SDK makes the first request to a path. Later ones reuse its address and headers.

    Those never change, and building them costs more CPU than all the rest of a request.
    """

    def __init__(self, endpoint: Endpoint, connect: Connect, post: Post) -> None:
        self._proxied = transport.may_use_proxy(endpoint)
        self._http = transport.http_client(proxied=self._proxied)
        self._sdk, self._post = connect(endpoint, self._http), post
        self._envelopes: dict[tuple[Endpoint, str], _Envelope] = {}

    def has_room(self, requests: int) -> bool:
        """Whether it can take another request, when so many are under way."""
        return not self._proxied or requests < _REQUESTS_THROUGH_A_PROXY

    async def post(self, endpoint: Endpoint, path: str, body: bytes) -> httpx2.Response:
        """The unread response. An HTTP error is raised, with its `response` read."""
        if envelope := self._envelopes.get((endpoint, path)):
            return await self._send(envelope, body)
        response = await self._post(self._sdk, endpoint, path, body)
        sent = response.request
        headers = [pair for pair in sent.headers.raw if pair[0].lower() not in _OF_ONE_REQUEST]
        self._envelopes[endpoint, path] = _Envelope(
            sent.url, headers, {"timeout": sent.extensions["timeout"]}
        )
        return response

    async def _send(self, envelope: _Envelope, body: bytes) -> httpx2.Response:
        request = httpx2.Request(
            "POST",
            envelope.url,
            headers=[*envelope.headers, (b"Content-Length", b"%d" % len(body))],
            cookies=self._http.cookies,
            stream=httpx2.ByteStream(body),  # Unlike `content`, it leaves the headers as given.
            extensions=envelope.extensions,
        )
        response = await self._http.send(request, stream=True)
        if not response.is_success:
            await response.aread()
            response.raise_for_status()
        return response

    async def close(self) -> None:
        await self._http.aclose()
