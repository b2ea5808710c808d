"""A map's options."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.llm import check_model

DEFAULT_CONCURRENCY = 16


@dataclass(frozen=True)
class MapOptions:
    """As `map_rows` describes them. A wrong one raises `ConfigurationError`."""

    concurrency: int = DEFAULT_CONCURRENCY
    client: Any = None
    output: Any = None
    model: Any = None
    limit: int | None = None
    prefix: str = ""
    fresh: bool = False
    variables: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        _require_count("concurrency", self.concurrency)
        if self.limit is not None:
            _require_count("limit", self.limit)
        if not isinstance(self.prefix, str):
            raise ConfigurationError(f"prefix must be text, not {self.prefix!r:.40}.")
        check_model(self.model)


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ConfigurationError(f"{name} must be a whole number of 1 or more, not {value!r:.40}.")
