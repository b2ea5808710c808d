"""The optional parts of an install, and how to add one."""

from collections.abc import Mapping
from importlib.util import find_spec

from paladin_nb.core.errors import ConfigurationError

# For each extra in pyproject.toml, its modules and the requirements that bring them.
_EXTRAS: Mapping[str, Mapping[str, str]] = {
    "anthropic": {"anthropic": "anthropic>=2.25"},
    "sql": {"sqlalchemy": "sqlalchemy>=2.0"},
    "postgres": {"sqlalchemy": "sqlalchemy>=2.0", "psycopg": "psycopg[binary]>=3.2"},
    "redis": {"redis": "redis>=6.0"},
    "consul": {"consul": "py-consul>=1.6"},
    "pdf": {"pypdfium2": "pypdfium2>=5.0"},
    "dask": {"distributed": "distributed>=2025.1"},
}


def require_extra(extra: str, needed_by: str) -> None:
    """Raises `ConfigurationError`, with the command to run, unless the extra is installed."""
    missing = {name: spec for name, spec in _EXTRAS[extra].items() if find_spec(name) is None}
    if missing:
        # An install from a wheel or a git URL has no project folder, so both ways are given.
        requirements = " ".join(f'"{spec}"' for spec in missing.values())
        raise ConfigurationError(
            f"{needed_by} needs {' and '.join(missing)}. Run `%pip install {requirements}` in a "
            f'cell, or `pip install ".[{extra}]"` in a clone of paladin_nb.'
        )
