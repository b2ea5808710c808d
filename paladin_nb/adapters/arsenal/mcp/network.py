"""HTTP to a server and to its sign-in service: through a proxy or not, and why it failed."""

from typing import Any

import httpx2

from paladin_nb.adapters.network import BadSetting, client_for, distrust, is_loopback
from paladin_nb.adapters.secrets import mask


def http_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_ByAddress(), **options)


class _ByAddress(httpx2.AsyncBaseTransport):
    """A server on this machine needs no proxy, but may sign its users in at one that does."""

    def __init__(self) -> None:
        self._clients: dict[tuple[bool, bool], httpx2.AsyncClient] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        route = is_loopback(request.url.host), request.url.scheme == "https"
        if route not in self._clients:
            try:
                self._clients[route] = client_for(request.url.scheme, request.url.host)
            except BadSetting as error:
                raise _Unusable(str(error)) from None
        return await self._clients[route].send(request, stream=True, auth=httpx2.Auth())

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()


class _Unusable(httpx2.ConnectError):
    """A setting is wrong. As one of httpx2's own errors, it passes through the SDK."""


def explained(error: BaseException) -> str:
    """The error as a sentence, and then the fix if the network is at fault."""
    if found := distrust(error):
        return f"{sentence(f'Its certificate is not trusted: {found[0]}')} {found[1]}"
    said = sentence(str(error) or type(error).__name__)
    return f"{said} Check the address, the network and any proxy." if _is_far(error) else said


def _is_far(error: BaseException) -> bool:
    """Whether it is a failure to reach another machine."""
    if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return False
    return not (isinstance(error, _Unusable) or is_loopback(error.request.url.host))


def sentence(text: str) -> str:
    """One short line, whoever wrote the text."""
    words = "".join(c if c.isprintable() else " " for c in mask(text)).split()
    return " ".join(words)[:300].rstrip(".") + "."
