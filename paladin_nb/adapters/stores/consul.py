"""Registries in Consul's key/value store, under `PREFIX/paladin-registry/`.

That folder holds `version`, and a key for each tool. The key is the SHA-256 of the tool's name,
since Consul reads slashes and dots in a key as a path.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any

from paladin_nb.adapters.environment import Lookup
from paladin_nb.adapters.stores.connection import VERSION, Address, check_version
from paladin_nb.adapters.stores.consul_client import Overtaken, connect
from paladin_nb.core.errors import InvalidArguments

# A transaction takes 64 operations, of which one checks the version, and 512 KiB in base64.
_MOST_TOOLS, _MOST_BYTES = 63, 350_000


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
