"""A store's URL, the calls to its driver, and the stored form that every release must read.

No message here repeats what could be a password.
"""

import asyncio
import json
import os
import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from pydantic import BaseModel

from paladin_nb.adapters.extras import require_extra
from paladin_nb.adapters.secrets import mask, mask_words, masked
from paladin_nb.core.context import on_own_thread
from paladin_nb.core.errors import ConfigurationError, InvalidArguments, did_you_mean

Driver = TypeVar("Driver")
Model = TypeVar("Model", bound=BaseModel)
T = TypeVar("T")

VERSION = 1
_KINDS = {
    "sqlite": "sqlite",
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "redis": "redis",
    "rediss": "redis",
    "consul": "consul",
    "consuls": "consul",
}
_EXTRAS = {"sqlite": "sql", "postgresql": "postgres", "redis": "redis", "consul": "consul"}
_FORMS = "Write sqlite:///FILE, postgresql://USER@HOST/DATABASE or redis://HOST."
_CONSUL_FORM = "consul://HOST:PORT/PREFIX"
_SCHEME = re.compile(r"([a-z]{1,20})(\+\w+)?://(.*)", re.IGNORECASE)
_SERVER_SECONDS = 5.0
# Writers to one file queue for it, so a longer wait does not yet mean that something is wrong.
_FILE_SECONDS = 10.0
_THREAD = "paladin-store"

_deadline: ContextVar[float] = ContextVar("paladin_store_deadline")


@dataclass(frozen=True)
class Address:
    """`database` is an absolute path for SQLite, and the prefix for Consul.

    `options` go to the server's driver.
    """

    scheme: str
    database: str
    timeout: float
    host: str | None = None
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    options: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @staticmethod
    def parse(url: str, *, for_memory: bool = False) -> "Address":
        """Raises `ConfigurationError` for a URL that cannot work, or whose extra is missing."""
        found = _SCHEME.fullmatch(url.strip()) if isinstance(url, str) else None
        forms = _FORMS if for_memory else f"{_FORMS} For Consul, write {_CONSUL_FORM}."
        if found is None:
            raise ConfigurationError(f"That is not the URL of a store. {forms}")
        scheme, variant, rest = found[1].lower(), found[2], found[3]
        if scheme not in _KINDS:
            hint = did_you_mean(scheme, _KINDS) or f" {forms}"
            raise ConfigurationError(f"There is no store for {scheme}:// URLs.{hint}")
        if _KINDS[scheme] == "consul" and for_memory:
            raise ConfigurationError(f"Consul keeps a tool registry, not conversations. {forms}")
        if _KINDS[scheme] == "redis" and variant:  # redis+ssl:// must not connect in the clear.
            raise ConfigurationError("A Redis URL begins with redis://, or rediss:// for TLS.")
        address = _file(rest) if scheme == "sqlite" else _server(scheme, rest)
        if address.kind == "consul":
            address = _consul(address, variant)
        require_extra(_EXTRAS[address.kind], f"A {address.kind} store")
        return address

    @property
    def kind(self) -> str:
        return _KINDS[self.scheme]

    @property
    def bracketed_host(self) -> str:
        return f"[{self.host}]" if ":" in (self.host or "") else self.host or ""

    def __str__(self) -> str:
        if self.kind == "sqlite":
            return self.database
        port = f":{self.port}" if self.port else ""
        return f"{self.scheme}://{self.bracketed_host}{port}/{self.database}".removesuffix("/")

    def conceal(self, text: str) -> str:
        """A driver's message without this address's passwords."""
        others = (value for name, value in self.options if "password" in name)
        return mask(mask_words(text, (self.password, *others)))


def _file(rest: str) -> Address:
    path, _, query = rest.partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    timeout = _timeout(options, _FILE_SECONDS)
    if not path.startswith("/") or path[1:] in ("", ":memory:") or "\0" in path:
        raise ConfigurationError(
            "A SQLite URL names a file after three slashes: sqlite:///FILE, "
            "or sqlite:////FOLDER/FILE for an absolute path."
        )
    if options:
        raise ConfigurationError("The only option of a SQLite URL is ?timeout=SECONDS.")
    try:
        return Address("sqlite", str(Path(path[1:]).expanduser().absolute()), timeout)
    except RuntimeError:
        raise ConfigurationError(f"There is no home folder for {path[1:]}.") from None


def _server(scheme: str, rest: str) -> Address:
    parts = _split(f"{scheme}://{rest}")
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    database, timeout = unquote(parts.path[1:]), _timeout(options, _SERVER_SECONDS)
    if _KINDS[scheme] == "redis" and not (parts.hostname and re.fullmatch("[0-9]*", database)):
        raise ConfigurationError("A Redis URL is redis://HOST, or redis://HOST:PORT/NUMBER.")
    host, user, password = (
        unquote(part) if part else None for part in (parts.hostname, parts.username, parts.password)
    )
    return Address(scheme, database, timeout, host, parts.port, user, password, (*options.items(),))


def _consul(address: Address, variant: str | None) -> Address:
    if address.user or address.password or address.options:
        raise ConfigurationError(
            "A Consul URL has no user, password or token, and its only option is "
            "?timeout=SECONDS. Put the token in CONSUL_HTTP_TOKEN."
        )
    prefix = address.database.removesuffix("/")
    is_prefix = all(re.fullmatch(r"\w[\w.-]*", part) for part in prefix.split("/"))
    # To pass over the variant in consul+https:// would send the token in the clear.
    if variant or not (address.host and is_prefix):
        raise ConfigurationError(
            f"A Consul URL is {_CONSUL_FORM}, or consuls:// for TLS. "
            "The prefix is words with -, . or / between them, such as team/tools."
        )
    return replace(address, database=prefix)


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        # An @ past the host means that a password held a character which ended the host early.
        if parts.port != 0 and "@" not in parts.path + parts.query and "#" not in url:
            return parts
    except ValueError:
        pass
    raise ConfigurationError(
        "The store's URL has a bad host or port. "
        "In a password, write / as %2F, ? as %3F, # as %23, [ as %5B and @ as %40."
    )


def _timeout(options: dict[str, str], default: float) -> float:
    """Takes `timeout` out of the options."""
    text = options.pop("timeout", str(default))
    if not re.fullmatch(r"([0-9]*\.)?[0-9]+", text) or not 0 < float(text) <= 3600:
        raise ConfigurationError("A store's ?timeout= is in seconds, over 0 and at most 3600.")
    return float(text)


class Refusal(Exception):
    """A driver's failure whose message has its own advice."""


class StoreConnection(Generic[Driver]):
    """The way to one store. `load` makes its driver, and `failure` the error for a message."""

    def __init__(
        self,
        address: Address,
        purpose: str,
        load: Callable[[], Driver],
        failure: Callable[[str], Exception],
    ) -> None:
        self._address, self._purpose, self._load, self._failure = address, purpose, load, failure
        # By process, because a forked one must not speak on its parent's connections.
        self._drivers: dict[int, Driver] = {}

    def __str__(self) -> str:
        return f"{self._purpose} at {self._address}"

    async def call(self, work: Callable[[Driver], T]) -> T:
        """Does `work` on a thread. Cancelling the caller lets a write run to its end."""
        try:
            # Importing a driver can be slow, and that is no fault of the store's.
            if os.getpid() not in self._drivers:
                self._drivers.setdefault(os.getpid(), await on_own_thread(self._load, _THREAD))
            deadline = time.monotonic() + self._address.timeout
            async with asyncio.timeout(self._address.timeout):
                return await on_own_thread(lambda: self._do(work, deadline), _THREAD)
        except (ConfigurationError, InvalidArguments):
            raise
        except Exception as error:
            message = self._explain(error)
        # Raised out here so that it holds no link to the driver's error, which may hold a password.
        raise self._failure(message)

    def _do(self, work: Callable[[Driver], T], deadline: float) -> T:
        _deadline.set(deadline)
        return work(self._drivers[os.getpid()])

    def _explain(self, error: Exception) -> str:
        cause = getattr(error, "orig", None) or error
        reason = self._address.conceal(str(cause)).strip().partition("\n")[0].rstrip(".")
        if isinstance(error, Refusal):
            return f"The {self} failed: {reason}."
        if isinstance(error, TimeoutError):
            reason = f"no answer in {self._address.timeout:g} s (?timeout=SECONDS waits longer)"
        advice = (
            "Check that its folder exists, and that it is a SQLite file that you may write"
            if self._address.kind == "sqlite"
            else "Check the URL, and that the server is running"
        )
        return f"The {self} failed: {reason or type(cause).__name__}. {advice}."


def check_deadline() -> None:
    """Raises in a call whose caller has been told that it failed, so that it writes nothing."""
    if time.monotonic() > _deadline.get():
        raise TimeoutError


def check_version(found: object, address: Address) -> None:
    """Raises `ConfigurationError` unless this release can read a store of the version `found`."""
    if str(found) != str(VERSION):
        raise ConfigurationError(
            f"The store at {address} has format version {found}, and this release reads "
            f"version {VERSION}. Upgrade paladin_nb to use it. Nothing in it was changed."
        )


def key(name: str) -> str:
    """A name in printable ASCII, since PostgreSQL takes no NUL and UTF-8 no lone surrogate."""
    return json.dumps(name)[1:-1]


def encode(value: BaseModel, *, without: tuple[str, ...] = ()) -> str:
    """A line of ASCII JSON, with all other fields and no secret. Pydantic's refuses some text.

    The line may hold Python's `NaN` and `Infinity`, which a strict JSON parser refuses.
    """
    fields = {name: item for name, item in masked(value) if name not in without}
    return json.dumps(_plain(fields), separators=(",", ":"))


def decode(model: type[Model], text: str) -> Model | None:
    """What `encode` was given, or None if the text is damaged."""
    try:
        return model.model_validate(json.loads(text))
    except (ValueError, RecursionError):
        return None


def _plain(value: Any) -> Any:
    match value:
        case BaseModel():
            return {name: _plain(item) for name, item in value}
        case dict():
            return {name: _plain(item) for name, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case datetime():
            return value.isoformat()
    return value
