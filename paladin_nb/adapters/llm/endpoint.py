"""One model at one address."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from paladin_nb.adapters.llm.providers import PROVIDERS, Provider
from paladin_nb.adapters.secrets import guard, mask
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Message, ProviderState


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Where requests go.

    `key_variable` is where the user puts the key for this address. `stall` replaces the provider's
    limit on silence, in seconds.
    """

    provider: str
    model: str
    base_url: str = field(repr=False)
    api_key: str | None = field(default=None, repr=False)
    key_variable: str | None = None
    stall: float | None = None

    def __post_init__(self) -> None:
        check_key(self.api_key or "", self.key_variable or "api_key")
        check_url(self.base_url)

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def traits(self) -> Provider:
        return PROVIDERS.get(self.provider, PROVIDERS["compatible"])

    @property
    def has_providers_key(self) -> bool:
        """Whether the address is trusted with the provider's key, and so with its account ids."""
        return self.traits.is_hosted and self.key_variable == self.traits.key_variable

    def state(self, **data: object) -> ProviderState:
        """Wraps what this model needs back."""
        return ProviderState.model_validate(
            {"provider": self.provider, "data": {"model": self.model, **data}}
        )

    def own_state(self, message: Message) -> dict[str, Any]:
        """What `state` wrapped, if this model wrote the message. Signatures suit no other."""
        state = message.opaque
        if state and state.provider == self.provider and isinstance(state.data, dict):
            return dict(state.data) if state.data.get("model") == self.model else {}
        return {}


@lru_cache(maxsize=64)
def check_url(url: str) -> None:
    """Raises `ConfigurationError` unless requests can be sent to `url`."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise ConfigurationError(
            f"base_url {mask(url)!r} is not an http or https address. "
            "Write it in full, such as http://localhost:8000/v1."
        )


def check_key(key: str, name: str) -> str:
    """Returns the key, masked from now on. Raises `ConfigurationError` if it fits no header."""
    if not (guard(key).isascii() and key.isprintable()):
        raise ConfigurationError(
            f"{name} holds a line break or a character that is not ASCII. Copy the key again."
        )
    return key
