"""Tells a secret from an ordinary value, by its name and by its look.

Both mistakes cost: a secret that is missed gets out, and a word that is taken for one is blanked
in the user's data.
"""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

# A shorter value is more likely to be a word in the user's data than a key.
SHORTEST = 8

# Endings, so that they also fit PGPASSWORD.
_SECRET_ENDINGS = ("password", "passwd", "passphrase", "secret", "apikey", "authorization")
_SECRET_WORDS = {"pass", "pwd", "pw", "pswd", "dbpass", "pgpass", "sshpass", "webhook"}
# These also name things that are no secret, so the value has a say.
_DOUBTFUL_ENDINGS = ("key", "keys", "token", "auth", "credential", "credentials", "cookie")
_DOUBTFUL_WORDS = {"pat", "creds", "sas", "sig"}
_ALL_WORDS, _ALL_ENDINGS = _SECRET_WORDS | _DOUBTFUL_WORDS, _SECRET_ENDINGS + _DOUBTFUL_ENDINGS
_KINDS_OF_SECRET = {
    *("api", "secret", "private", "access", "auth", "app", "account", "master", "admin"),
    *("encryption", "signing", "license", "licence", "subscription", "rediscli"),
}
_KINDS_OF_DATA = {
    *("sort", "partition", "primary", "foreign", "group", "join", "merge", "index", "cache"),
    *("hash", "range", "row", "column", "lookup", "unique", "object", "id"),
    *("pad", "eos", "bos", "unk", "sep", "mask", "start", "stop", "end", "page"),
    *("first", "second", "last", "next", "forward", "backward", "high", "low", "band", "date"),
}
_VERSIONS = {"prod", "production", "dev", "test", "staging", "old", "new", "backup", "base", "url"}
_PLACEHOLDERS = {
    *("true", "false", "yes", "no", "on", "off", "none", "null", "enabled", "disabled", "required"),
    *("password", "postgres", "changeme", "placeholder", "anything", "not-needed", "lm-studio"),
}

_NAME_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]++")
_TEMPLATE = re.compile(r"\$?\{[^{}]*+\}|<[^<>]*+>|\[[A-Za-z]++\]|\*++")
_PATH = re.compile(r"[~.]{0,2}/|[A-Za-z]:\\")
_FILE = re.compile(r"[^/]*+/.*\.[a-z]{2,8}")
_SEPARATOR = re.compile(r"""[\s_./\\:,"'{}\[\]-]++""")
_PLAIN_PART = re.compile(
    r"\d{1,4}|(?:19|20)\d\d(?:[01]\d[0-3]\d|[01]\d|[qQhHwW]\d\d?)"
    r"|(?:[a-z]{1,14}|[A-Z]{1,14}|[A-Za-z][a-z]{1,13}(?:[A-Z][a-z]{1,13}){0,4})"
    r"(?:\d\d?|(?:19|20)\d\d)?"
)
_UNSPEAKABLE = re.compile(r"(?!https)[b-df-hj-np-tv-xz]{5}")
_SAYS_SECRET = re.compile(r"secret|token|passw|key|^[sp]k[_-]", re.IGNORECASE)
_ASSIGNED_NAME = re.compile(r"""(?<![\w-])([\w-]{1,100}+)["']?+ ?+[=:] ?+["']?+""")
_ASSIGNED_VALUE = re.compile(r"""(?:(?:Bearer|Basic|Token) )?+([^\s"'&;]++)""", re.IGNORECASE)

# What follows a port in a list or a table is the next field, not more of a password.
URL_PASSWORD = re.compile(
    r"""://[\w.~%+$@-]{0,200}+:(?!\d{1,5}[,;|?#&'")\]}\\])(?!\$?\{)"""
    r"""(?P<value>[^/\s"<>@]{1,500}+(?:@[^/\s"'<>@,;|?]{0,100}+(?=@)){0,5}+)@(?!sha256:)"""
)
_URL_TOKEN = re.compile(r"://([\w-]{20,500}+)@")
# Azure Functions calls its key this.
_URL_CODE = re.compile(r"""[?&]code=([^\s&#"']{12,}+)""")


def is_secret(name: str, value: str) -> bool:
    """Whether a variable, parameter, option or header of this name holds a secret."""
    words = _words(name)
    if not any(map(_may_name_secret, words)) or is_placeholder(value) or _is_path(value):
        return False
    if "://" in value and "webhook" not in words:
        return False  # Its password is found by `secrets_in`.
    while words[-1] in _VERSIONS:
        words.pop()
    is_of_data = bool(_KINDS_OF_DATA.intersection(words[-2:-1]))
    # A bare `token` in code is as often a word of a text.
    is_word = name == "token" or (is_of_data and words[-1] in ("token", "pass"))
    if _names_secret(words) and not is_word:
        return True
    if len(value) < SHORTEST or _FILE.fullmatch(value):
        return False
    return (not is_of_data and bool(_SAYS_SECRET.search(value))) or not is_plain(value)


def secrets_in(text: str) -> Iterator[str]:
    """The secrets inside a URL, a connection string, a header line or a piece of JSON."""
    for found in URL_PASSWORD.finditer(text):
        # One that repeats the user's name, as in airflow:airflow, is a default.
        if not found[0].startswith(f"://{found['value']}:"):
            yield from (found["value"], unquote(found["value"]))
    tokens = _URL_TOKEN.findall(text) + _URL_CODE.findall(text)
    yield from (token for token in tokens if not is_plain(token))
    end = 0
    for name in _ASSIGNED_NAME.finditer(text):
        is_wanted = name.start() >= end and any(map(_may_name_secret, _words(name[1])))
        if is_wanted and (value := _ASSIGNED_VALUE.match(text, name.end())):
            end = value.end()
            if is_secret(name[1], value[1]):
                yield value[1]


def is_plain(value: str) -> bool:
    """Whether it is made of words and small numbers, as a column's name or a path is."""
    parts = filter(None, _SEPARATOR.split(value))
    return all(_PLAIN_PART.fullmatch(p) and not _UNSPEAKABLE.search(p.lower()) for p in parts)


def is_placeholder(value: str) -> bool:
    """Whether it only stands where a secret would, or is a default that everyone knows."""
    return not value or value.lower() in _PLACEHOLDERS or bool(_TEMPLATE.fullmatch(value))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _NAME_WORD.findall(name)]


def _may_name_secret(word: str) -> bool:
    return word in _ALL_WORDS or word.endswith(_ALL_ENDINGS)


def _names_secret(words: list[str]) -> bool:
    """Whether the name alone settles it."""
    last = words[-1]
    if last in _SECRET_WORDS or last.endswith((*_SECRET_ENDINGS, "token")):
        return True
    return last in ("key", "keys", "auth") and bool(_KINDS_OF_SECRET.intersection(words[-2:-1]))


def _is_path(value: str) -> bool:
    # Base64 may begin with a slash too. `Path.exists` would raise for a long one.
    return bool(_PATH.match(value)) and (is_plain(value) or os.path.exists(value))  # noqa: PTH110
