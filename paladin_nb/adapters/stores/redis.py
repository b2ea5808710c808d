"""Registries and conversations in Redis. Each is one hash, so eviction cannot leave a part.

A registry has a field for each tool. In a conversation, the field `turn:ID` holds the turn's place
and then its entries, one a line, and `places` counts up.

Writing needs the right to `EVAL`. Redis Cluster and Sentinel are not supported.
"""

from functools import cache
from itertools import chain
from typing import Any
from urllib.parse import urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from paladin_nb.adapters.stores.connection import (
    VERSION,
    Address,
    check_deadline,
    check_version,
    key,
)

_TURN = "turn:"
_PUT = "for i = 1, #ARGV, 2 do redis.call('HSET', hash, ARGV[i], ARGV[i + 1]) end"
_TAKE = """
local tool = redis.call('HGET', hash, ARGV[1])
redis.call('HDEL', hash, ARGV[1])
return tool
"""
_APPEND = r"""
local turn = redis.call('HGET', hash, ARGV[1]) or redis.call('HINCRBY', hash, 'places', 1)
redis.call('HSET', hash, ARGV[1], turn .. '\n' .. ARGV[2])
"""
_REPLACE = r"""
local turn = redis.call('HGET', hash, ARGV[1]) or redis.call('HINCRBY', hash, 'places', 1)
redis.call('HSET', hash, ARGV[1], string.match(turn, '^%d+') .. '\n' .. ARGV[2])
"""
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


class RedisTools:
    """Implements `Tools`."""

    def __init__(self, address: Address) -> None:
        self._hash = _Hash(address, "registry", "tools")

    def put(self, tools: dict[str, str]) -> None:
        self._hash.write(_PUT, *chain.from_iterable(tools.items()))

    def take(self, name: str) -> list[str]:
        return _listed(self._hash.write(_TAKE, name))

    def find(self, name: str) -> list[str]:
        return _listed(self._hash.read("HGET", name))

    def read(self) -> list[str]:
        return list(self._hash.read("HVALS"))


def _listed(tool: str | None) -> list[str]:
    return [] if tool is None else [tool]


class RedisTurns:
    """Implements `Turns`."""

    def __init__(self, address: Address, conversation: str) -> None:
        self._hash = _Hash(address, "garrison", f"conversation:{key(conversation)}")

    def append(self, turn: str, entry: str) -> None:
        self._hash.write(_APPEND, _TURN + turn, entry)

    def replace(self, turn: str, entries: list[str]) -> None:
        if entries:
            self._hash.write(_REPLACE, _TURN + turn, "\n".join(entries))
        else:
            self._hash.write("redis.call('HDEL', hash, ARGV[1])", _TURN + turn)

    def read(self) -> list[str]:
        fields = self._hash.read("HGETALL").items()
        turns = [value.split("\n") for name, value in fields if name.startswith(_TURN)]
        return [entry for turn in sorted(turns, key=lambda t: int(t[0])) for entry in turn[1:]]

    def clear(self) -> None:
        self._hash.write("redis.call('DEL', hash)")


class _Hash:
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
