"""The HTTP settings under both SDKs. Importing this is slow: go through `load_sdk`."""

import ipaddress
from urllib.parse import urlsplit

import httpcore2  # noqa: F401  (httpx2 would import it later, on the event loop)
import httpx2

from paladin_nb.adapters.llm.providers import Endpoint

CONNECT_SECONDS = 4.0
_IDLE_SECONDS = 30.0
PLAIN_HEADERS = {
    "Accept": "application/json",
    "Content-Type": "application/json",
    "User-Agent": "paladin_nb",
}
_TLS = httpx2.create_ssl_context()


def http_client(endpoint: Endpoint) -> httpx2.AsyncClient:
    """A client that follows no redirect, since one could lead a key or a prompt elsewhere."""
    return httpx2.AsyncClient(
        verify=_TLS,
        trust_env=not _is_loopback(endpoint.base_url),  # A proxy must not see local traffic.
        follow_redirects=False,
        limits=httpx2.Limits(keepalive_expiry=_IDLE_SECONDS),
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
