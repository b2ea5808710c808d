"""The openai and anthropic SDKs, as clients that send a body and hand back the raw response.

Their own streams hide whether a reply reached its end. Importing this is slow: use `load_sdk`.
"""

import ipaddress
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import httpcore2  # noqa: F401  (httpx2 would import it later, on the event loop)
import httpx2

from paladin_nb.adapters.llm.providers import Endpoint

CONNECT_SECONDS, _KEEP_ALIVE_SECONDS = 4.0, 30.0
_PLAIN_HEADERS = {
    "Accept": "application/json",
    "Content-Type": "application/json",
    "User-Agent": "paladin_nb",
}
_TLS = httpx2.create_ssl_context()


class Sdk:
    """One of the two, by its package's `name`. They take the same options and raise alike."""

    def __init__(self, name: str) -> None:
        self._name, self._package = name, import_module(name)
        self.status_error = self._package.APIStatusError
        self.network_errors = (self._package.APIConnectionError, httpx2.RequestError, OSError)

    def connect(self, endpoint: Endpoint) -> Any:
        """A client that never retries. It follows no redirect, which could lead a key away."""
        http = httpx2.AsyncClient(
            verify=_TLS,
            trust_env=not _is_loopback(endpoint.base_url),  # A proxy must not see local traffic.
            follow_redirects=False,
            limits=httpx2.Limits(keepalive_expiry=_KEEP_ALIVE_SECONDS),
        )
        if self._name == "openai":
            make = partial(self._package.AsyncOpenAI, admin_api_key="")
        else:
            make = partial(self._package.AsyncAnthropic, open_telemetry=False)
        return make(
            api_key=endpoint.api_key or "unused",  # Given none, the SDK would look for one.
            base_url=endpoint.base_url,
            max_retries=0,
            timeout=httpx2.Timeout(endpoint.traits.stall, connect=CONNECT_SECONDS, pool=None),
            http_client=http,
        )

    async def send(self, client: Any, endpoint: Endpoint, path: str, body: bytes | None) -> Any:
        """The unread response to a POST or, with no `body`, a GET."""
        request = client.get if body is None else partial(client.post, content=body)
        options = {"headers": self._headers(client, endpoint)}
        return await request(path, cast_to=httpx2.Response, options=options, stream=True)

    def _headers(self, client: Any, endpoint: Endpoint) -> Mapping[str, Any]:
        """An SDK fills headers from its provider's variables. No other address may get those."""
        omit, key = self._package.omit, endpoint.api_key
        bearer = {"Authorization": f"Bearer {key}" if key else omit}
        if endpoint.provider == self._name and endpoint.has_providers_key:
            return bearer if self._name == "openai" else {}
        others = {name: omit for name in client.default_headers if name != "anthropic-version"}
        return others | _PLAIN_HEADERS | bearer


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
