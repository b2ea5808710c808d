"""Stores that outlive the process, chosen by URL: SQLite, PostgreSQL, Redis and Consul.

Opening one checks the URL and nothing else. Its driver loads, and connects, on first use.
"""

from functools import partial
from pathlib import Path

from paladin_nb.adapters.environment import Lookup, from_environment, read_dotenv
from paladin_nb.adapters.stores.connection import Address, StoreConnection
from paladin_nb.adapters.stores.garrison import StoredGarrison, Turns
from paladin_nb.adapters.stores.registry import StoredRegistry, Tools
from paladin_nb.core.errors import ConfigurationError, ExecutionError, TransportError
from paladin_nb.core.ports import ArsenalRegistry, GarrisonPort


def open_registry(url: str, *, variable: Lookup | None = None) -> ArsenalRegistry:
    """The tool registry at `url`. While the store is down, its calls raise `TransportError`.

    A bad URL or a missing extra raises `ConfigurationError`, as does a call to a store that a
    newer release has written. `variable` looks up Consul's token and certificates, by default in
    the environment and then in the working folder's `.env`.
    """
    address = Address.parse(url)

    def load() -> Tools:
        if address.kind == "consul":
            from paladin_nb.adapters.stores.consul import ConsulTools

            return ConsulTools(address, variable or partial(_variable, str(Path.cwd())))
        if address.kind == "redis":
            from paladin_nb.adapters.stores.redis import RedisTools

            return RedisTools(address)
        from paladin_nb.adapters.stores.sql import SqlTools

        return SqlTools(address)

    return StoredRegistry(StoreConnection(address, "tool registry", load, TransportError))


def open_garrison(url: str, conversation: str) -> GarrisonPort:
    """One conversation at `url`. Like `open_registry`, but a failure is an `ExecutionError`."""
    address = Address.parse(url, for_memory=True)
    if not conversation.strip():
        raise ConfigurationError("A stored conversation needs a name.")

    def load() -> Turns:
        if address.kind == "redis":
            from paladin_nb.adapters.stores.redis import RedisTurns

            return RedisTurns(address, conversation)
        from paladin_nb.adapters.stores.sql import SqlTurns

        return SqlTurns(address, conversation)

    failure = partial(ExecutionError, is_retryable=True)
    return StoredGarrison(StoreConnection(address, "conversation store", load, failure))


def _variable(folder: str, name: str) -> str | None:
    return from_environment(name, [folder]) or read_dotenv(folder).get(name)
