"""A store's URL, checked and taken apart. No message here repeats what could be a password."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from paladin_nb.adapters.extras import require_extra
from paladin_nb.adapters.secrets import MASK, mask
from paladin_nb.core.errors import ConfigurationError, did_you_mean

_KINDS = {
    "sqlite": "sqlite",
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "redis": "redis",
    "rediss": "redis",
}
_EXTRAS = {"sqlite": "sql", "postgresql": "postgres", "redis": "redis"}
_FORMS = "Write sqlite:///FILE, postgresql://USER@HOST/DATABASE or redis://HOST."
_SCHEME = re.compile(r"([a-z]{1,20})(?:\+\w+)?://(.*)", re.IGNORECASE)
_SERVER_SECONDS = 5.0
# Writers to one file queue for it, so a longer wait does not yet mean that something is wrong.
_FILE_SECONDS = 10.0


@dataclass(frozen=True)
class Address:
    """`database` is an absolute path for SQLite. `options` go to the server's driver."""

    scheme: str
    database: str
    timeout: float
    host: str | None = None
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    options: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @staticmethod
    def parse(url: str) -> "Address":
        """Raises `ConfigurationError` for a URL that cannot work, or whose extra is missing."""
        found = _SCHEME.fullmatch(url.strip()) if isinstance(url, str) else None
        if found is None:
            raise ConfigurationError(f"That is not the URL of a store. {_FORMS}")
        scheme, rest = found[1].lower(), found[2]
        if scheme not in _KINDS:
            hint = did_you_mean(scheme, _KINDS) or f" {_FORMS}"
            raise ConfigurationError(f"There is no store for {scheme}:// URLs.{hint}")
        address = _file(rest) if scheme == "sqlite" else _server(scheme, rest)
        require_extra(_EXTRAS[address.kind], f"A {address.kind} store")
        return address

    @property
    def kind(self) -> str:
        return _KINDS[self.scheme]

    def __str__(self) -> str:
        if self.kind == "sqlite":
            return self.database
        host = f"[{self.host}]" if ":" in (self.host or "") else self.host or ""
        port = f":{self.port}" if self.port else ""
        return f"{self.scheme}://{host}{port}/{self.database}".removesuffix("/")

    def conceal(self, text: str) -> str:
        """A driver's message without this address's passwords."""
        others = (value for name, value in self.options if "password" in name)
        for password in filter(None, (self.password, *others)):
            text = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", MASK, text)
        return mask(text)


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
