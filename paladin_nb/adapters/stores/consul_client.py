"""The way to Consul: py-consul, with its requests sent and its replies judged here.

Left alone, it sends no token with a transaction, takes the token through proxies and redirects,
reads any 404 as "no such key", and before 1.8 waits for ever.
"""

import threading
from typing import Any

import consul  # type: ignore[import-untyped]
import requests
from requests.adapters import HTTPAdapter

from paladin_nb.adapters.environment import Lookup, secret_for
from paladin_nb.adapters.network import causes_of
from paladin_nb.adapters.secrets import MASK, guard
from paladin_nb.adapters.stores.connection import Address, Refusal, check_deadline

_TOKEN, _AUTHORITY = "CONSUL_HTTP_TOKEN", "CONSUL_CACERT"
_CLIENT_FILES = ("CONSUL_CLIENT_CERT", "CONSUL_CLIENT_KEY")


class Overtaken(Exception):
    """A transaction was dropped, because another writer changed a key that it depends on."""


def connect(address: Address, variable: Lookup) -> Any:
    """A `consul.Consul`. With each of these given, it takes none of them from the environment."""
    scheme, port = ("https", 8501) if address.scheme == "consuls" else ("http", 8500)
    client = consul.Consul(address.bracketed_host, address.port or port, scheme=scheme, verify=True)
    client.token, client.consistency = None, "consistent"
    client.http.session.trust_env = False
    client.http.session.mount(f"{scheme}://", _Sender(address, variable))
    return client


class _Sender(HTTPAdapter):
    """Reads the variables for each request, so that a corrected one needs no restart."""

    def __init__(self, address: Address, variable: Lookup) -> None:
        super().__init__()
        self._address, self._variable = address, variable
        # Consul hangs up on a client that opens too many connections.
        self._slots = threading.Semaphore(8)

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        authority = self._variable(_AUTHORITY) if self._address.scheme == "consuls" else None
        # Whoever chooses the authority can pose as the server, so it counts as an address.
        token = guard(secret_for(authority or "", _AUTHORITY, _TOKEN, self._variable) or "")
        if not (token.isascii() and token.isprintable()):
            raise Refusal(f"{_TOKEN} holds a character that no token has. Set it again")
        if token:
            request.headers["X-Consul-Token"] = token
        with self._slots:
            check_deadline()
            response = self._exchange(request, authority)
            body = response.content.decode(errors="replace")
        _check(response, body.replace(token, MASK) if token else body, bool(token))
        return response

    def _exchange(
        self, request: requests.PreparedRequest, authority: str | None
    ) -> requests.Response:
        files: Any = (
            (*map(self._variable, _CLIENT_FILES),) if self._address.scheme == "consuls" else ()
        )
        try:
            return super().send(
                request, timeout=self._address.timeout, verify=authority or True, cert=files
            )
        except requests.Timeout:
            raise TimeoutError from None
        except requests.ConnectionError as error:
            cause = causes_of(error)[-1]
            if not isinstance(error, requests.exceptions.SSLError):
                raise ConnectionError(cause) from None
            raise Refusal(
                f"{cause}. Check that the port speaks TLS. Set {_AUTHORITY} for your own "
                f"certificate authority, and {' and '.join(_CLIENT_FILES)} if the server asks"
            ) from None


def _check(response: requests.Response, body: str, has_token: bool) -> None:
    """Raises unless this is Consul's reply to a request that it carried out."""
    status = response.status_code
    if response.request.method == "GET":
        if status in (200, 404) and "X-Consul-Index" in response.headers:
            return
    elif status == 200 and '"Results"' in body:
        return
    if status == 403 or (status == 409 and "Permission denied" in body):
        raise Refusal(_denial(response, body, has_token))
    if status == 409 and "index" in body:
        raise Overtaken
    if status == 413:
        raise Refusal(
            "the tools are too large for this server. Its limits are kv_max_value_size and "
            "txn_max_req_len"
        )
    if status == 400 and "HTTPS" in body:
        raise Refusal("that port speaks TLS. Write consuls:// for consul://")
    if response.is_redirect:
        raise Refusal(
            "it answered with a redirect, which is not followed. Use Consul's own address"
        )
    if status in (409, 429) or status >= 500:
        raise ConnectionError(f"HTTP {status}, {' '.join(body.split())[:200]}")
    raise Refusal(f"what answered (HTTP {status}) is not Consul's API. Check the host and the port")


def _denial(response: requests.Response, body: str, has_token: bool) -> str:
    if "ACL not found" in body:
        return f"Consul does not know the token. Check {_TOKEN}"
    right = "read" if response.request.method == "GET" else "write"
    if has_token:
        return f"the token in {_TOKEN} has no permission to {right} under that prefix"
    return f"permission to {right} was denied. Set {_TOKEN} to a token that has it"
