"""Reads and atomic writes of one Redis hash."""

from functools import cache
from typing import Any
from urllib.parse import urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from paladin_nb.adapters.storage.address import Address
from paladin_nb.adapters.storage.encoding import VERSION, check_version
from paladin_nb.adapters.storage.link import check_deadline

# The version is checked inside the write, so an upgrade cannot slip in between the two.
_WRITE = """
local version = redis.call('GET', KEYS[2])
if not version then
    redis.call('SET', KEYS[2], '{version}')
elseif version ~= '{version}' then
    return {{version, false}}
end
local function write(hash) {script} end
return {{'{version}', write(KEYS[1]) or false}}
"""


class Hash:
    """The hash `paladin:NAME`, in a part of a store. Each call checks the part's version."""

    def __init__(self, address: Address, part: str, name: str) -> None:
        self._address, self._client = address, _client(address)
        self._key, self._version_key = f"paladin:{name}", f"paladin:version:{part}"

    def read(self, command: str, *arguments: str) -> Any:
        """The reply to a command on the hash. It needs no right to write or to run scripts."""
        pipeline: Any = self._client.pipeline(transaction=False)
        pipeline.execute_command(command, self._key, *arguments).get(self._version_key)
        # A newer format may hold another type under this key, and its version is the better error.
        reply, version = pipeline.execute(raise_on_error=False)
        if isinstance(version, Exception):
            raise version
        check_version(version or VERSION, self._address)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def write(self, script: str, *arguments: str) -> Any:
        """Runs Lua that is given `hash` and `ARGV`, and returns what it returns."""
        check_deadline()
        source = _WRITE.format(version=VERSION, script=script)
        reply: Any = self._client.eval(source, 2, self._key, self._version_key, *arguments)
        check_version(reply[0], self._address)
        return reply[1]


@cache
def _client(address: Address) -> redis.Redis:
    pool = redis.BlockingConnectionPool.from_url(
        f"{address}?{urlencode(address.options)}",
        username=address.user,
        password=address.password,
        max_connections=8,
        timeout=address.timeout,
        socket_timeout=address.timeout,
        socket_connect_timeout=address.timeout,
        # A write whose reply was lost may have happened, and must not happen twice.
        retry=Retry(NoBackoff(), 0),
        protocol=2,
        decode_responses=True,
        encoding_errors="replace",
    )
    return redis.Redis(connection_pool=pool)
