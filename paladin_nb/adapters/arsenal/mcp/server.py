"""The definition of an MCP server. `${NAME}` keeps its secrets out of notebooks and registries."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

from paladin_nb.adapters.arsenal.toolbox import DEFAULT_TOOL_TIMEOUT, SEPARATOR, Replay
from paladin_nb.adapters.environment import REFERENCE, FromFile, Lookup, read_dotenv, secret_for
from paladin_nb.adapters.secret_values import is_plain, secrets_in
from paladin_nb.adapters.secrets import MASK, guard, guard_variables, mask, secrets_of
from paladin_nb.adapters.tracebacks import portable
from paladin_nb.core.errors import ConfigurationError

SOURCE_PREFIX = "mcp:"
LIKE_A_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)[A-Za-z0-9]{20,}+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-?[0-9a-f]*+"
)
_NO_PASSWORD = re.compile(r"/|==|@latest|\d\.\d|\A[\d:]++\Z")
_URL_USER = re.compile(r"(?<=://)[^/\s@:]++(?=@)")
# No doubled or trailing underscore, so a tool's full name splits in one way only.
_NAME = re.compile(r"[A-Za-z0-9-]++(_[A-Za-z0-9-]++)*+")
_WORD = re.compile(r"[A-Za-z0-9_.-]+")
_KEYS = {"env": re.compile(r"[^=\s\0]+"), "headers": _WORD, "oauth": _WORD}
_NAMES_AN_ADDRESS = re.compile(
    r"(?:addr|address|domain|endpoint|host|hostname|proxy|server|ur[il])\Z", re.IGNORECASE
)
OAUTH_SECRETS = {"client_secret", "private_key"}
OAUTH_SETTINGS = (
    *("client_id", "client_secret", "private_key", "algorithm"),
    *("issuer", "scope", "redirect_uri", "grant"),
)


@dataclass(frozen=True, repr=False)
class McpServer:
    """An MCP server, as an entry of an agent's `tools`. It connects when first needed.

    Give a `command` to start, or a `url`. `${NAME}` in either, in `env` or in `headers` is read
    from the environment or `.env` on connecting, and `${NAME:-default}` gives a default.
    `timeout` is for each call. `trust` lets its tools run without approval, and `confirm_start`
    asks before it is started or contacted.
    `legacy` skips the probe for the newest protocol, which some older servers never answer.
    Of its tools, only those in `allow_tools`, if given, and not in `deny_tools` are used. Both
    take the server's own names for them, and patterns such as "get_*".
    `env_file` holds more variables. `oauth` is for a client that was registered beforehand.

    `oauth` takes `client_id` (an id, or the URL of a Client ID Metadata Document), either
    `client_secret` or a PEM `private_key` with its `algorithm` (RS256 by default), `issuer`,
    `scope` (with spaces between scopes), `redirect_uri`, and `grant` (`authorization_code`, the
    default, or `client_credentials`).
    """

    name: str
    command: Sequence[str] = ()
    _: KW_ONLY
    url: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, hash=False)
    headers: Mapping[str, str] = field(default_factory=dict, hash=False)
    cwd: str | os.PathLike[str] | None = None
    timeout: float = DEFAULT_TOOL_TIMEOUT
    trust: bool = False
    legacy: bool = False
    replay: Replay = "record"
    confirm_start: bool = False
    allow_tools: Sequence[str] | None = None
    deny_tools: Sequence[str] = ()
    env_file: str | os.PathLike[str] | None = None
    oauth: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)):
            raise ConfigurationError(
                f"{mask(repr(self.name))} cannot name an MCP server. "
                "Use letters, digits, - and single _ between them."
            )
        vars(self).update(
            command=self._words(self.command),
            env=self._texts("env"),
            headers=self._texts("headers"),
            oauth=self._texts("oauth"),
            cwd=self.cwd and str(self.cwd),
            env_file=self.env_file and str(self.env_file),
            allow_tools=None if self.allow_tools is None else self._names("allow_tools"),
            deny_tools=self._names("deny_tools"),
        )
        self._check_target()
        values = {**self.env, **self.headers, **self.oauth}
        _guard_literals([self.url] if self.url else self.command, values)
        self._check_options()
        self._check_oauth()

    def __repr__(self) -> str:
        return f"<McpServer {self.name}: {self.target}>"

    @property
    def target(self) -> str:
        """The command or the address, fit to be shown."""
        return _shown([self.url] if self.url else self.command)

    @property
    def identity(self) -> dict[str, Any]:
        """What tells it from another server of its name, without its secrets.

        Only "server" is fit to be shown: the rest may hold a token that is not known for one.
        The content of the server's script does not count, nor does who signed in.
        """
        words = [self.url] if self.url else self.command
        values = {**self.env, **self.headers}.items()
        return {
            "server": _shown([_on_any_machine(word) for word in words]),
            "settings": [
                *(_on_any_machine(_hidden(*pair)) for pair in pairwise(["", *words])),
                {n: MASK if secrets_of(n, v) else _on_any_machine(mask(v)) for n, v in values},
                _on_any_machine(str(self.cwd or "")),
                *([_on_any_machine(str(self.env_file))] if self.env_file else []),
            ],
        }

    @property
    def uses_oauth(self) -> bool:
        """Whether it is signed in to if it asks. It is not if it has credentials of its own."""
        has_user = "@" in urlsplit(self.url or "").netloc
        return bool(self.url) and not (has_user or "authorization" in map(str.lower, self.headers))

    @property
    def source(self) -> str:
        """The `source` of its armaments."""
        return SOURCE_PREFIX + self.name

    def full_name(self, tool: str) -> str:
        """What one of its tools is called here. No other server can have a tool of that name."""
        return f"{self.name}{SEPARATOR}{tool}"

    def offers(self, full_name: str) -> bool:
        """Whether its lists let this tool be used. Denying beats allowing."""
        spellings = (full_name, full_name.partition(SEPARATOR)[2])

        def is_in(patterns: Sequence[str]) -> bool:
            return any(n == each or fnmatchcase(n, each) for n in spellings for each in patterns)

        return (self.allow_tools is None or is_in(self.allow_tools)) and not is_in(self.deny_tools)

    def _names(self, option: str) -> tuple[str, ...]:
        names = getattr(self, option)
        if not (isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)):
            self._refuse(f'{option} must be a list of names, such as ["drop_table"]')
        return tuple(names)

    def _words(self, command: Any) -> tuple[str, ...]:
        if isinstance(command, str):
            try:
                return tuple(split_words(command))
            except ValueError:
                self._refuse("a quote in its command is never closed")
        words = [command] if isinstance(command, os.PathLike) else command or ()
        if not (isinstance(words, list | tuple) and all(map(_is_word, words))):
            self._refuse('command must be a list of words, such as ["uvx", "mcp-server-time"]')
        return tuple(map(str, words))

    def _texts(self, option: str) -> dict[str, str]:
        given = getattr(self, option) or {}
        if not isinstance(given, Mapping):
            self._refuse(f'{option} must map names to text, such as {{"NAME": "${{VARIABLE}}"}}')
        for key, value in given.items():
            if not (isinstance(key, str) and _KEYS[option].fullmatch(key)):
                self._refuse(f"a name in {option} is blank, or has a space or a sign in it")
            if not _is_word(value):
                self._refuse(f"the value of {key} in {option} must be text")
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in given.items()
        }

    def _check_target(self) -> None:
        if bool(self.command) == bool(self.url):
            self._refuse("give either a command or a URL")
        if self.url and not _is_address(self.url):
            self._refuse("its URL must be http:// or https:// and a host. A command goes after --")
        if self.url and (self.env or self.cwd):
            self._refuse("env and cwd are for a command. For a URL, use headers")
        if self.command and self.headers:
            self._refuse("headers are for a URL. For a command, use env")

    def _check_options(self) -> None:
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            self._refuse("timeout must be more than 0 seconds")
        if self.replay not in ("run", "record"):
            self._refuse(f'replay must be "run" or "record", not {self.replay!r}')
        for option in ("trust", "legacy", "confirm_start"):
            if not isinstance(getattr(self, option), bool):
                self._refuse(f"{option} must be true or false")

    def _check_oauth(self) -> None:
        given, grant = self.oauth, self.oauth.get("grant", "authorization_code")
        for name in given.keys() - OAUTH_SETTINGS:
            self._refuse(f"oauth has no setting {name!r}, only {', '.join(OAUTH_SETTINGS)}")
        for name in (name for name, value in given.items() if not value.strip()):
            self._refuse(f"{name} in oauth has no value")
        if given and not self.uses_oauth:
            self._refuse("oauth is for a URL with no password and no Authorization header")
        if grant not in ("authorization_code", "client_credentials"):
            self._refuse("the grant in oauth must be authorization_code or client_credentials")
        secrets = given.keys() & OAUTH_SECRETS
        if len(secrets) > 1 or (grant == "client_credentials" and not secrets):
            self._refuse("give oauth either a client_secret or a private_key")
        if secrets and "client_id" not in given:
            self._refuse("oauth needs the client_id too")

    def _refuse(self, reason: str) -> NoReturn:
        raise ConfigurationError(f"MCP server {self.name}: {reason}.") from None


def _is_word(value: Any) -> bool:
    return isinstance(value, str | int | float | os.PathLike)


def _is_address(url: Any) -> bool:
    if not isinstance(url, str):
        return False
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return url.startswith("${") or (parts.scheme in ("http", "https") and bool(parts.hostname))


def split_words(line: str) -> list[str]:
    """A backslash is a plain character, as in a Windows path. An open quote is a `ValueError`."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    return list(lexer)


def _guard_literals(words: Sequence[str], values: Mapping[str, str]) -> None:
    """Masks the secrets that were written out, as they often are in a configuration file."""
    guard_variables({name: text for name, text in values.items() if not REFERENCE.search(text)})
    for before, word in pairwise(["", *words]):
        for secret in _secrets(word, before):
            guard(secret)


def _shown(words: Sequence[str]) -> str:
    """A command or a URL as one line. What may be a secret is left out, however short."""
    safe_words = []
    for before, word in pairwise(["", *words]):
        safe = _hidden(before, word)
        safe = safe.partition("?")[0] if "://" in safe.partition("?")[0] else safe
        safe = _URL_USER.sub(MASK, safe) if "http" in safe else safe
        safe = LIKE_A_TOKEN.sub(MASK, safe)
        is_bare = shlex.quote(bare := safe.replace(MASK, "x")) == bare or len(words) == 1
        safe_words.append(safe if is_bare else shlex.quote(safe))
    return " ".join(safe_words)


def _hidden(before: str, word: str) -> str:
    safe = mask(word)
    for secret in _secrets(word, before):
        safe = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, safe)
    return safe


def _on_any_machine(word: str) -> str:
    """A notebook names its own Python, and what is installed beside it, by `sys.executable`."""
    programs = f"{Path(sys.executable).parent}{os.sep}"
    return "python" if word == sys.executable else portable(word.removeprefix(programs))


def _secrets(word: str, before: str) -> list[str]:
    """Those in a word that is an option's value, NAME=VALUE, a header line, a URL or JSON."""
    found = [*secrets_in(word), *secrets_of(*word.partition("=")[::2])]
    if before in ("-u", "--user"):
        found.append(word.partition(":")[2])
    elif before == "-p":  # As often a port, a path or a package.
        found += [] if is_plain(word) or _NO_PASSWORD.search(word) else [word]
    elif is_option_value(word, before):
        found += secrets_of(before, word)
    return [secret for secret in found if secret and not REFERENCE.search(secret)]


def is_option_value(word: str, before: str) -> bool:
    return before.startswith("-") and "=" not in before and not word.startswith("--")


def file_variables(server: McpServer) -> Mapping[str, FromFile]:
    """Those in its `env_file`."""
    if not server.env_file:
        return {}
    path = Path(server.env_file).expanduser().absolute()
    if not os.path.isfile(path):  # noqa: PTH113
        raise ConfigurationError(f"Its file of variables {path} does not exist.")
    return read_dotenv(str(path.parent), path.name)


def lookup_for(server: McpServer, outer: Lookup) -> Lookup:
    """Its `env_file`, then `outer`. An address from a file gets only that file's secrets."""
    own = file_variables(server)

    def anywhere(name: str) -> str | None:
        return own.get(name) or outer(name)

    passed_on = {n: v for n, v in own.items() if server.command and n not in server.env}
    addresses = {name: value for name, value in passed_on.items() if _leads_somewhere(name, value)}
    words = [server.url or "", *server.command, server.oauth.get("issuer", "")]
    options = ((before * before.startswith("-"), word) for before, word in pairwise(["", *words]))
    for setting, template in [*options, *server.env.items()]:
        for found in REFERENCE.finditer(template):
            if isinstance(value := anywhere(found[1]), FromFile):
                _, in_url, before = template[: found.start()].partition("://")
                is_address = _leads_somewhere(found[1], value) or _leads_somewhere(setting, value)
                if "/" not in before if in_url else is_address:
                    addresses[found[1]] = value
    lookup: Lookup = anywhere
    for name, address in addresses.items():
        lookup = _beside(address, name, lookup, {**server.env, **server.headers, **server.oauth})
    return lookup


def _leads_somewhere(name: str, value: str) -> bool:
    return value.lower().startswith(("http://", "https://")) or bool(_NAMES_AN_ADDRESS.search(name))


def _beside(address: FromFile, setting: str, lookup: Lookup, texts: dict[str, str]) -> Lookup:
    """A variable is a secret by its own name, or by that of one of the `texts` that it is in."""

    def look_up(name: str) -> str | None:
        value = lookup(name)
        uses = (use for use, text in texts.items() if name in dict(REFERENCE.findall(text)))
        may_be_secret = value and (
            any(secrets_of(each, value) for each in (name, *uses)) or LIKE_A_TOKEN.search(value)
        )
        return secret_for(address, setting, name, lookup) if may_be_secret else value

    return look_up
