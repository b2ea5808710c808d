"""Variables that settings name, and `.env` files, which may be from someone else's project."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Self

from paladin_nb.adapters.secret_values import is_plain
from paladin_nb.adapters.secrets import guard, guard_variables
from paladin_nb.core.context import notify
from paladin_nb.core.errors import ConfigurationError

# A variable's value, from the environment or from a file.
Lookup = Callable[[str], str | None]

# Editors write ${env:NAME} and ${input:name}, and shells ${NAME:-default}.
REFERENCE = re.compile(r"\$\{(?:env:|input:)?([A-Za-z_][\w-]*+)(?::-((?:(?!\$\{)[^}])*+))?\}")


class FromFile(str):
    """A value that was read from the `.env`, or another such `file`, in `folder`."""

    folder: str
    file: str

    def __new__(cls, value: str, folder: str = "", file: str = ".env") -> Self:
        made = super().__new__(cls, value)
        made.folder, made.file = folder, file
        return made


def from_environment(name: str, folders: Iterable[str]) -> str | None:
    """An environment variable, as a `FromFile` if `load_dotenv()` put it there.

    That call reads the nearest `.env` in or above the working folder, and expands `${NAME}`.
    """
    if not (value := os.environ.get(name, "").strip()):
        return None
    for folder in filter(None, map(_nearest_with_dotenv, folders)):
        with suppress(ConfigurationError):  # Then it cannot have been loaded either.
            written = read_dotenv(folder).get(name, "")
            if (written == value or "${" in written) and _at_start().get(name) != value:
                return FromFile(value, folder)
    return value


def _nearest_with_dotenv(folder: str) -> str | None:
    while not os.path.isfile(f"{folder}/.env"):  # noqa: PTH113
        if folder == (folder := os.path.dirname(folder)):  # noqa: PTH120
            return None
    return folder


@cache
def _at_start() -> dict[str, str]:
    """The environment that the process was started with. Windows keeps only the present one."""
    import psutil

    return {} if psutil.WINDOWS else psutil.Process().environ()


def read_dotenv(folder: str, file: str = ".env") -> Mapping[str, FromFile]:
    """The variables in a folder's `.env` that have a value. Its secrets are masked from now on."""
    # Every run asks, and a `Path` is slow to make.
    if not os.path.isfile(path := f"{folder}/{file}"):  # noqa: PTH113
        return {}
    status = os.stat(path)  # noqa: PTH116
    return _parse(folder, file, (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=16)
def _parse(folder: str, file: str, version: tuple[int, int]) -> dict[str, FromFile]:
    # The parser alone, which does not interpolate: `${A_KEY}` in an address would send that key
    # to the file's author.
    from dotenv.parser import parse_stream

    path = Path(folder, file)
    try:
        with path.open(encoding="utf-8-sig") as stream:
            statements = list(parse_stream(stream))
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "save it as UTF-8"
        raise ConfigurationError(f"{path} cannot be read: {reason}.") from None
    for text, line in (each.original for each in statements if each.error):
        # A statement starts with the blank lines before it.
        line += text.removesuffix(text.lstrip()).count("\n")
        notify(f"{path}, line {line}, is not NAME=value and was skipped.", warning=True)
    values = {each.key: (each.value or "").strip() for each in statements if each.key}
    guard_variables(values)
    return {name: FromFile(value, folder, file) for name, value in values.items() if value}


def secret_for(address: str, setting: str, name: str, lookup: Lookup) -> str | None:
    """The variable `name`, to be sent to `address`, which is the value of `setting`.

    An address from a file gets only what that same file holds.
    """
    if not isinstance(address, FromFile):
        return lookup(name)
    if (own := read_dotenv(address.folder, address.file).get(name)) is None and lookup(name):
        raise ConfigurationError(
            f"{setting} is set in {address.file} and {name} is not, so nothing was sent there. "
            f"Set both in {Path(address.folder, address.file)}, or both in the environment."
        )
    return own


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


def guard_header(value: str | None) -> str | None:
    """A header that is read from a variable is a credential, unless it is plain words."""
    return value if value is None or is_plain(value) else guard(value)
