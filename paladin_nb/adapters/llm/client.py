"""An SDK's client for one address. Importing this is slow: go through `load_sdk`."""

from collections.abc import Awaitable, Callable
from typing import Any

import httpx2

from paladin_nb.adapters.llm import transport
from paladin_nb.adapters.llm.direct import DirectResponse, Envelope
from paladin_nb.adapters.llm.endpoint import Endpoint

# httpx2's own transport looks over all its connections for each request, so it is given few.
_REQUESTS_THROUGH_A_PROXY = 16

Connect = Callable[[Endpoint, httpx2.AsyncClient], Any]
Post = Callable[[Any, Endpoint, str, bytes], Awaitable[httpx2.Response]]


class StatusError(Exception):
    """Has the `response`, as an SDK's own error for an HTTP status does."""

    def __init__(self, response: httpx2.Response) -> None:
        self.response = response


class Client:
    """The SDK makes the first request to a path. Later ones reuse its address and headers.

    Those never change, and building them costs more CPU than all the rest of a request. Behind a
    proxy the SDK makes every request.
    """

    def __init__(self, endpoint: Endpoint, connect: Connect, post: Post) -> None:
        self._direct = transport.direct_route(endpoint)
        self._sdk, self._post = connect(endpoint, transport.http_client(self._direct)), post
        self._envelopes: dict[tuple[Endpoint, str], Envelope] = {}

    def has_room(self, requests: int) -> bool:
        """Whether it can take another request, when so many are under way."""
        return self._direct is not None or requests < _REQUESTS_THROUGH_A_PROXY

    async def post(
        self, endpoint: Endpoint, path: str, body: bytes
    ) -> httpx2.Response | DirectResponse:
        """The unread response. An HTTP error is raised, with its `response` read."""
        envelope = self._envelopes.get((endpoint, path))
        if self._direct is None or envelope is None:
            first = await self._post(self._sdk, endpoint, path, body)
            if self._direct:
                self._envelopes[endpoint, path] = Envelope.of(first.request)
            return first
        response = await self._direct.send(envelope, body)
        if httpx2.codes.is_success(response.status_code):
            return response
        refusal = response.in_full()
        try:
            await refusal.aread()
        finally:
            await response.aclose()
        raise StatusError(refusal)

    async def close(self) -> None:
        await self._sdk.close()
