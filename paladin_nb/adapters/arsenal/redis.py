"""A tool registry in Redis: one hash, with a field for each tool."""

from itertools import chain

from paladin_nb.adapters.storage.address import Address
from paladin_nb.adapters.storage.redis import Hash

_PUT = "for i = 1, #ARGV, 2 do redis.call('HSET', hash, ARGV[i], ARGV[i + 1]) end"
_TAKE = """
local tool = redis.call('HGET', hash, ARGV[1])
redis.call('HDEL', hash, ARGV[1])
return tool
"""


class RedisTools:
    """Implements `Tools`."""

    def __init__(self, address: Address) -> None:
        self._hash = Hash(address, "registry", "tools")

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
