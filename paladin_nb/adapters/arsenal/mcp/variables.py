"""`${NAME}` in a server's definition, which keeps its secrets out of notebooks and registries."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from paladin_nb.adapters.secrets import MASK, guard
from paladin_nb.core.errors import ConfigurationError

Lookup = Callable[[str], str | None]

# Editors write ${env:NAME} and ${input:name}, and shells ${NAME:-default}.
REFERENCE = re.compile(r"\$\{(?:env:|input:)?([A-Za-z_][\w-]*)(?::-([^}]*))?\}")
SECRET_NAME = re.compile(
    r"(auth|authorization|cookie|key|pass|passw\w+|secret|token|[_-]pat)$", re.I
)


def reference(variable: str) -> str:
    return f"${{{variable}}}"


def expand(template: str, lookup: Lookup, *, name: str = "") -> str:
    """The text with its variables read, and masked from now on if they or `name` sound secret."""

    def value(found: re.Match[str]) -> str:
        variable, default = found.groups()
        if (text := lookup(variable)) is None:
            if default is None:
                raise ConfigurationError(f"Set {variable} in the environment or in .env.")
            return default
        return guard(text) if SECRET_NAME.search(variable) or SECRET_NAME.search(name) else text

    return REFERENCE.sub(value, template)


def guard_literals(values: Mapping[str, str]) -> None:
    """Masks the secrets that were written out, as they often are in a configuration file."""
    for name, value in values.items():
        if SECRET_NAME.search(name) and not REFERENCE.search(value):
            guard(value.rpartition(" ")[2])  # Without a scheme such as "Bearer".


def without_secrets(command: Sequence[str]) -> str:
    """The command as one line, without what follows the likes of `--token` or `API_KEY=`."""
    shown = []
    for before, word in pairwise(["", *command]):
        name, is_assigned, _ = word.partition("=")
        if before.startswith("-") and SECRET_NAME.search(before) and not word.startswith("-"):
            shown.append(MASK)
        else:
            is_secret = is_assigned and SECRET_NAME.search(name)
            shown.append(f"{name}={MASK}" if is_secret else shlex.quote(word))
    return " ".join(shown)
