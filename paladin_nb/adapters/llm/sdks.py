"""The openai and anthropic SDKs, as clients that send a body and hand back the raw response.

Their own streams hide whether a reply reached its end. Importing this is slow: use `load_sdk`.
"""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import httpcore2  # noqa: F401  (httpx2 would import it later, on the event loop)
import httpx2

from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.network import BadSetting, client_for
from paladin_nb.core.errors import ModelUnavailable

CONNECT_SECONDS, _KEEP_ALIVE_SECONDS = 4.0, 30.0
_PLAIN_HEADERS = {
    "Accept": "application/json",
    "Content-Type": "application/json",
    "User-Agent": "paladin_nb",
}


class Sdk:
    """One of the two, by its package's `name`. They take the same options and raise alike."""

    def __init__(self, name: str) -> None:
        self._name, self._package = name, import_module(name)
        self.status_error = self._package.APIStatusError
        self.network_errors = (self._package.APIConnectionError, httpx2.RequestError, OSError)

    def connect(self, endpoint: Endpoint) -> Any:
        """A client that never retries. It follows no redirect, which could lead a key away."""
        url = urlsplit(endpoint.base_url)
        limits = httpx2.Limits(keepalive_expiry=_KEEP_ALIVE_SECONDS)
        try:
            http = client_for(url.scheme, url.hostname, follow_redirects=False, limits=limits)
        except BadSetting as error:
            raise ModelUnavailable(str(error)) from None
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
        path += f"?{endpoint.query}" if endpoint.query else ""
        return await request(path, cast_to=httpx2.Response, options=options, stream=True)

    def _headers(self, client: Any, endpoint: Endpoint) -> Mapping[str, Any]:
        """An SDK fills headers from its provider's variables. No other address may get those."""
        omit, key = self._package.omit, endpoint.api_key
        is_own = endpoint.provider == self._name and endpoint.has_providers_key
        headers: dict[str, Any] = {}
        if not is_own:
            headers = {n: omit for n in client.default_headers if n != "anthropic-version"}
            headers |= _PLAIN_HEADERS
        if not is_own or self._name == "openai":
            headers["Authorization"] = f"Bearer {key}" if key else omit
        # Azure wants a key in a header of its own, and only an Entra token, a JWT, as a bearer.
        if key and endpoint.is_azure and not key.startswith("eyJ"):
            headers["api-key" if self._name == "openai" else "X-Api-Key"] = key
        spellings = {name.lower(): name for name in (*client.default_headers, *headers)}
        return headers | {spellings.get(name.lower(), name): v for name, v in endpoint.headers}
