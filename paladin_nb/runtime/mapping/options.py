"""The options of one map."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.llm import ModelSpec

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

    def __post_init__(self) -> None:
        _require_count("concurrency", self.concurrency)
        if self.limit is not None:
            _require_count("limit", self.limit)
        if not isinstance(self.prefix, str):
            raise ConfigurationError(f"prefix must be text, not {self.prefix!r:.40}.")
        if isinstance(self.model, str):
            ModelSpec.parse(self.model)
        elif self.model is not None and not hasattr(self.model, "stream"):
            raise ConfigurationError(f"model must be a spec or an LlmPort, not {self.model!r:.40}.")


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ConfigurationError(f"{name} must be a whole number of 1 or more, not {value!r:.40}.")
