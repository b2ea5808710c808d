"""A conversation in Redis. It is one hash, so that eviction cannot leave a part of it.

The field `turn:ID` holds the turn's place and then its entries, one a line. `places` counts up.
"""

from paladin_nb.adapters.storage.address import Address
from paladin_nb.adapters.storage.encoding import key
from paladin_nb.adapters.storage.redis import Hash

_TURN = "turn:"
_APPEND = r"""
local turn = redis.call('HGET', hash, ARGV[1]) or redis.call('HINCRBY', hash, 'places', 1)
redis.call('HSET', hash, ARGV[1], turn .. '\n' .. ARGV[2])
"""
_REPLACE = r"""
local turn = redis.call('HGET', hash, ARGV[1]) or redis.call('HINCRBY', hash, 'places', 1)
redis.call('HSET', hash, ARGV[1], string.match(turn, '^%d+') .. '\n' .. ARGV[2])
"""


class RedisTurns:
    """Implements `Turns`."""

    def __init__(self, address: Address, conversation: str) -> None:
        self._hash = Hash(address, "garrison", f"conversation:{key(conversation)}")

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
