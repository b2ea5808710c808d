"""The secrets of a server's definition: `${NAME}` keeps them out of notebooks and registries."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from paladin_nb.adapters.environment import FromFile, Lookup, secret_for
from paladin_nb.adapters.secret_values import is_plain, secrets_in
from paladin_nb.adapters.secrets import MASK, guard, guard_variables, mask, secrets_of
from paladin_nb.core.errors import ConfigurationError

# Editors write ${env:NAME} and ${input:name}, and shells ${NAME:-default}.
REFERENCE = re.compile(r"\$\{(?:env:|input:)?([A-Za-z_][\w-]*+)(?::-((?:(?!\$\{)[^}])*+))?\}")
LIKE_A_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)[A-Za-z0-9]{20,}+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-?[0-9a-f]*+"
)
_NO_PASSWORD = re.compile(r"/|==|@latest|\d\.\d|\A[\d:]++\Z")
_URL_USER = re.compile(r"(?<=://)[^/\s@:]++(?=@)")


def reference(variable: str) -> str:
    return f"${{{variable}}}"


def expand(template: str, lookup: Lookup, *, name: str = "") -> str:
    """The text with its variables read. `name` is that of the setting which the text is for."""

    def value(found: re.Match[str]) -> str:
        variable, default = found.groups()
        if (text := lookup(variable)) is None:
            if default is None:
                raise ConfigurationError(f"Set {variable} in the environment or in .env.")
            return default
        guard_variables({variable: text, name: text})
        return text

    return REFERENCE.sub(value, template)


def confined(lookup: Lookup, templates: Iterable[str]) -> Lookup:
    """`lookup`, for a server whose address may come from a `.env`, and so from a stranger."""
    for template in templates:
        for found in REFERENCE.finditer(template):
            if isinstance(value := lookup(found[1]), FromFile):
                _, in_url, before = template[: found.start()].partition("://")
                if "/" not in before if in_url else value.startswith(("http://", "https://")):
                    return _beside(value, found[1], lookup)
    return lookup


def _beside(address: FromFile, setting: str, lookup: Lookup) -> Lookup:
    def look_up(name: str) -> str | None:
        value = lookup(name)
        may_be_secret = value and (secrets_of(name, value) or LIKE_A_TOKEN.search(value))
        return secret_for(address, setting, name, lookup) if may_be_secret else value

    return look_up


def guard_header(value: str | None) -> str | None:
    """A header that is read from a variable is a credential, unless it is plain words."""
    return value if value is None or is_plain(value) else guard(value)


def guard_literals(words: Sequence[str], values: Mapping[str, str]) -> None:
    """Masks the secrets that were written out, as they often are in a configuration file."""
    guard_variables({name: text for name, text in values.items() if not REFERENCE.search(text)})
    for before, word in pairwise(["", *words]):
        for secret in _secrets(word, before):
            guard(secret)


def without_secrets(words: Sequence[str]) -> str:
    """A command or a URL as one line. What may be a secret is left out, however short."""
    shown = []
    for before, word in pairwise(["", *words]):
        safe = mask(word.partition("?")[0] if "://" in word.partition("?")[0] else word)
        for secret in _secrets(word, before):
            safe = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, safe)
        safe = _URL_USER.sub(MASK, safe) if "http" in safe else safe
        safe = LIKE_A_TOKEN.sub(MASK, safe)
        is_bare = shlex.quote(bare := safe.replace(MASK, "x")) == bare or len(words) == 1
        shown.append(safe if is_bare else shlex.quote(safe))
    return " ".join(shown)


def _secrets(word: str, before: str) -> list[str]:
    """Those in a word that is an option's value, NAME=VALUE, a header line, a URL or JSON."""
    found = [*secrets_in(word), *secrets_of(*word.partition("=")[::2])]
    if before in ("-u", "--user"):
        found.append(word.partition(":")[2])
    elif before == "-p":  # As often a port, a path or a package.
        found += [] if is_plain(word) or _NO_PASSWORD.search(word) else [word]
    elif before.startswith("-") and "=" not in before and not word.startswith("--"):
        found += secrets_of(before, word)
    return [secret for secret in found if secret and not REFERENCE.search(secret)]
