"""The forms of a model's name, such as "local" or "ollama:qwen3:4b"."""

from typing import NamedTuple

from paladin_nb.core.errors import ConfigurationError, did_you_mean

PROVIDERS = (
    "local",
    "openai",
    "anthropic",
    "deepseek",
    "gemini",
    "openrouter",
    "ollama",
    "compatible",
)


class ModelSpec(NamedTuple):
    """A provider and its model. Only "local" may leave `model` empty."""

    provider: str
    model: str

    @classmethod
    def parse(cls, spec: str) -> "ModelSpec":
        provider, _, model = map(str.strip, spec.partition(":"))
        if provider not in PROVIDERS:
            raise ConfigurationError(
                f"model {spec!r} has no known form.{did_you_mean(provider, PROVIDERS)} "
                f"Write local or PROVIDER:ID, with one of {', '.join(PROVIDERS)}."
            )
        if not model and provider != "local":
            raise ConfigurationError(f"model {spec!r} names no model. Write {provider}:ID.")
        return cls(provider, model)
