"""The HTTP settings under both SDKs. Importing this is slow: go through `load_sdk`."""

import ipaddress
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpcore2  # noqa: F401  (httpx2 would import it later, on the event loop)
import httpx2

from paladin_nb.adapters.llm.connections import IDLE_SECONDS
from paladin_nb.adapters.llm.direct import DirectTransport
from paladin_nb.adapters.llm.endpoint import Endpoint

CONNECT_SECONDS = 4.0
PLAIN_HEADERS = {
    "Accept": "application/json",
    "Content-Type": "application/json",
    "User-Agent": "paladin_nb",
}
_PROXY_SCHEMES = {"http", "https", "all"}
_TLS = httpx2.create_ssl_context()


def direct_route(endpoint: Endpoint) -> DirectTransport | None:
    """None if the system names a proxy: only httpx2's own transport follows those settings."""
    is_local = _is_loopback(endpoint.base_url)  # A proxy must not see local traffic.
    if is_local or not getproxies().keys() & _PROXY_SCHEMES:
        return DirectTransport(_TLS, IDLE_SECONDS)
    return None


def http_client(direct: DirectTransport | None) -> httpx2.AsyncClient:
    """A client that follows no redirect, since one could lead a key or a prompt elsewhere."""
    return httpx2.AsyncClient(
        transport=direct,
        verify=_TLS,
        trust_env=direct is None,
        follow_redirects=False,
        limits=httpx2.Limits(
            max_connections=None, max_keepalive_connections=None, keepalive_expiry=IDLE_SECONDS
        ),
    )


def timeout(endpoint: Endpoint) -> httpx2.Timeout:
    stall = endpoint.stall or endpoint.traits.stall
    return httpx2.Timeout(stall, connect=CONNECT_SECONDS, pool=None)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
