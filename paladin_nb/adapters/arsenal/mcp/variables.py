"""`${NAME}` in a server's definition, which keeps its secrets out of notebooks and registries."""

import re
from collections.abc import Callable, Mapping

from paladin_nb.adapters.secrets import guard
from paladin_nb.core.errors import ConfigurationError

Lookup = Callable[[str], str | None]

# Editors write ${env:NAME} and ${input:name}, and shells ${NAME:-default}.
REFERENCE = re.compile(r"\$\{(?:env:|input:)?([A-Za-z_][\w-]*)(?::-([^}]*))?\}")
SECRET_NAME = re.compile(r"auth|cookie|credential|key|pass(?:w|$)|secret|token|[_-]pat$", re.I)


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
