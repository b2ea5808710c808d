"""HTTP to a server and to its sign-in service: through a proxy or not, and why it failed."""

import ipaddress
import re
import ssl
from typing import Any

import httpx2

from paladin_nb.adapters.secrets import mask

_OWN_AUTHORITY = (
    "If your company has its own certificate authority, set the environment variable "
    "SSL_CERT_FILE to a PEM file that holds it."
)


def http_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_ByAddress(), **options)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"


class _ByAddress(httpx2.AsyncBaseTransport):
    """A proxy never sees loopback traffic. A server there may still sign its users in elsewhere."""

    def __init__(self) -> None:
        self._clients: dict[tuple[bool, bool], httpx2.AsyncClient] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        route = is_loopback(request.url.host), request.url.scheme == "https"
        if route not in self._clients:
            self._clients[route] = _client(*route)
        return await self._clients[route].send(request, stream=True, auth=httpx2.Auth())

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()


def _client(is_direct: bool, is_secure: bool) -> httpx2.AsyncClient:
    try:
        # Made here, since a client that ignores the proxy variables would ignore SSL_CERT_FILE too.
        tls = is_secure and httpx2.create_ssl_context()
        return httpx2.AsyncClient(verify=tls, trust_env=not is_direct)
    except OSError:
        reason = "SSL_CERT_FILE cannot be read. Set it to the path of a PEM file of certificates."
    except (ValueError, httpx2.InvalidURL):  # Its message may quote a proxy's password.
        reason = (
            "ALL_PROXY, HTTPS_PROXY, HTTP_PROXY or NO_PROXY cannot be used. "
            "A proxy's address begins with http://, https:// or socks5://."
        )
    raise _Unusable(reason)


class _Unusable(httpx2.ConnectError):
    """A setting is wrong. As one of httpx2's own errors, it passes through the SDK."""


def explained(error: BaseException) -> str:
    """The error as a sentence, and then the fix if the network is at fault."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause is None:
        said = sentence(str(error) or type(error).__name__)
        return f"{said} Check the address, the network and any proxy." if _is_far(error) else said
    reason = getattr(cause, "verify_message", None) or str(cause)
    is_unfit = re.search("mismatch|expired|not yet valid", reason)
    fix = "Check the host's name, and the certificate's dates." if is_unfit else _OWN_AUTHORITY
    return f"{sentence(f'Its certificate is not trusted: {reason}')} {fix}"


def _is_far(error: BaseException) -> bool:
    """Whether it is a failure to reach another machine."""
    if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return False
    return not (isinstance(error, _Unusable) or is_loopback(error.request.url.host))


def sentence(text: str) -> str:
    """One short line, whoever wrote the text."""
    words = "".join(c if c.isprintable() else " " for c in mask(text)).split()
    return " ".join(words)[:300].rstrip(".") + "."
