"""Registries in Consul's key/value store, under `PREFIX/paladin-registry/`.

That folder holds `version`, and a key for each tool. The key is the SHA-256 of the tool's name,
since Consul reads slashes and dots in a key as a path.

A token needs the rule `key_prefix "PREFIX/paladin-registry/" { policy = "write" }`. With "read", or
"list" where Consul enforces that, it can only list the tools. Consul silently hides a tool whose
own key a rule denies.

The way there is py-consul, with its requests sent and its replies judged here. Left alone, it sends
no token with a transaction, takes the token through proxies and redirects, reads any 404 as "no
such key", and before 1.8 waits for ever.
"""

import re
import threading
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any

import consul  # type: ignore[import-untyped]
import requests
from requests.adapters import HTTPAdapter

from paladin_nb.adapters.environment import Lookup, secret_for
from paladin_nb.adapters.network import causes_of
from paladin_nb.adapters.secrets import MASK, guard
from paladin_nb.adapters.stores.connection import (
    VERSION,
    Address,
    Refusal,
    check_deadline,
    check_version,
)
from paladin_nb.core.errors import InvalidArguments

# A transaction takes 64 operations, of which one checks the version, and 512 KiB in base64.
_MOST_TOOLS, _MOST_BYTES = 63, 350_000
_TOKEN, _AUTHORITY = "CONSUL_HTTP_TOKEN", "CONSUL_CACERT"
_CLIENT_FILES = ("CONSUL_CLIENT_CERT", "CONSUL_CLIENT_KEY")


class ConsulTools:
    """Implements `Tools`. A `put` that is too much for one transaction is atomic only in parts."""

    def __init__(self, address: Address, variable: Lookup) -> None:
        self._address, self._consul = address, connect(address, variable)
        self._folder = f"{address.database}/paladin-registry/"
        self._version = self._folder + "version"

    def put(self, tools: dict[str, str]) -> None:
        # Largest first, so that a tool which is too large is met before anything is written.
        ordered = sorted(tools.items(), key=lambda tool: -len(tool[1]))
        name, largest = ordered[0]
        if len(largest) > _MOST_BYTES:
            raise InvalidArguments(
                f"{name} is too large for Consul: {len(largest):,} bytes, where {_MOST_BYTES:,} "
                "fit. Shorten its description or schema. Nothing in the registry was changed."
            )
        for batch in _batches(ordered):
            self._write(*(_operation("set", self._key(name), text) for name, text in batch))

    def take(self, name: str) -> list[str]:
        key = self._key(name)
        # Unlike "get", "get-tree" does not fail the transaction when there is no such key.
        results = self._write(_operation("get-tree", key), _operation("delete", key))
        return [_text(b64decode(each["Value"] or "")) for each in results if each["Key"] == key]

    def find(self, name: str) -> list[str]:
        return self._read(self._key(name))

    def read(self) -> list[str]:
        return self._read(self._folder)

    def _key(self, name: str) -> str:
        return self._folder + sha256(name.encode()).hexdigest()

    def _read(self, start: str) -> list[str]:
        # A listing silently leaves out what a token may not read, but asking for one key fails.
        self._consul.kv.get(start)
        _, found = self._consul.kv.get(start, recurse=True)
        self._version_index()
        tool = re.compile(re.escape(self._folder) + "[0-9a-f]{64}")
        return [_text(each["Value"]) for each in found or () if tool.fullmatch(each["Key"])]

    def _version_index(self) -> int:
        """Checks the version, and returns when it was written, or 0 in a new store."""
        _, found = self._consul.kv.get(self._version)
        if found is None:
            return 0
        check_version(_text(found["Value"]), self._address)
        return int(found["ModifyIndex"])

    def _write(self, *operations: dict[str, Any]) -> list[dict[str, Any]]:
        """One transaction, which Consul drops if the version has changed since it was checked."""
        while True:
            index = self._version_index()
            check = _operation(
                "check-index" if index else "cas", self._version, f"{VERSION}", index
            )
            with suppress(Overtaken):
                return [
                    each["KV"] for each in self._consul.txn.put([check, *operations])["Results"]
                ]


def _batches(tools: list[tuple[str, str]]) -> Iterator[list[tuple[str, str]]]:
    start, size = 0, 0
    for at, (_, text) in enumerate(tools):
        if at - start == _MOST_TOOLS or size + len(text) > _MOST_BYTES:
            yield tools[start:at]
            start, size = at, 0
        size += len(text)
    yield tools[start:]


def _operation(verb: str, key: str, text: str = "", index: int = 0) -> dict[str, Any]:
    value = b64encode(text.encode()).decode()
    return {"KV": {"Verb": verb, "Key": key, "Value": value, "Index": index}}


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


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
