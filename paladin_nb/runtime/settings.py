"""Settings. `configure` beats the environment, which beats a `.env` file."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from paladin_nb.adapters.secrets import guard_variables
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.model_spec import ModelSpec
from paladin_nb.core.scope import notify

CHOICES = {
    "approve": ("ask", "auto", "deny"),
    "replay": ("auto", "strict", "off"),
    "share": ("samples", "schema"),
}


class Settings:
    """What the user has chosen. The first of each of `CHOICES` is its default."""

    def __init__(self) -> None:
        self.named_model: Any = None
        self.records: Path | None = None
        self._modes: dict[str, str] = {}
        # By provider, so that one server's address is never sent another provider's key.
        self._base_urls: dict[str, str] = {}

    def variable(self, name: str) -> str | None:
        """An environment variable, or else its value in the working folder's `.env`."""
        return os.environ.get(name, "").strip() or dotenv().get(name) or None

    def mode(self, name: str) -> str:
        if name in self._modes:
            return self._modes[name]
        variable = f"PALADIN_{name.upper()}"
        # A `.env` file arrives with someone else's project, so it may not switch approval off.
        value = os.environ.get(variable) if name == "approve" else self.variable(variable)
        return checked_mode(name, value, variable) if value else CHOICES[name][0]

    def set_mode(self, name: str, value: str) -> None:
        self._modes[name] = checked_mode(name, value)

    @property
    def model(self) -> Any:
        """The default model: a spec or an `LlmPort`."""
        if self.named_model is not None:
            return self.named_model
        return self.variable("PALADIN_MODEL") or "local"

    def set_model(self, model: Any, base_url: str | None) -> None:
        """Sets either or both. With no model that has an address, the URL is for `compatible:`."""
        provider = _provider(self.model if model is None else model)
        if model is not None and not provider and not hasattr(model, "stream"):
            raise ConfigurationError(f"model must be a spec or an LlmPort, not {model!r:.40}.")
        if base_url:
            self._base_urls["compatible" if provider in ("", "local") else provider] = base_url
        if model is not None:
            self.named_model = model

    def base_url(self, model: Any) -> str | None:
        """The address that was set for this model's provider."""
        provider = _provider(model)
        if provider in self._base_urls:
            return self._base_urls[provider]
        is_default = (self.variable("PALADIN_MODEL") or "").startswith(f"{provider}:")
        if provider == "compatible" or (provider == "ollama" and is_default):
            return self.variable("PALADIN_BASE_URL")
        return None


def checked_mode(name: str, value: str, origin: str = "") -> str:
    mode = str(value).strip().lower()
    if mode not in CHOICES[name]:
        raise ConfigurationError(
            f"{origin or name} must be one of {', '.join(CHOICES[name])}, not {value!r}."
            f"{did_you_mean(mode, CHOICES[name])}"
        )
    return mode


def _provider(model: Any) -> str:
    return ModelSpec.parse(model).provider if isinstance(model, str) else ""


def dotenv() -> dict[str, str | None]:
    """The variables in the working folder's `.env`. Its keys are masked from now on."""
    if not os.path.isfile(".env"):  # noqa: PTH113 (every run asks, and a path is slow to make)
        return {}
    path = Path(".env").absolute()
    status = path.stat()
    return _read_dotenv(path, (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=1)
def _read_dotenv(path: Path, version: tuple[int, int]) -> dict[str, str | None]:
    # The parser alone, which does not interpolate: `${A_KEY}` in an address would send that key
    # to the file's author.
    from dotenv.parser import parse_stream

    try:
        with path.open(encoding="utf-8-sig") as file:
            statements = list(parse_stream(file))
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "save it as UTF-8"
        raise ConfigurationError(f"{path} cannot be read: {reason}.") from None
    for text, line in (each.original for each in statements if each.error):
        # A statement starts with the blank lines before it.
        line += text.removesuffix(text.lstrip()).count("\n")
        notify(f"{path}, line {line}, is not NAME=value and was skipped.", warning=True)
    variables = {each.key: each.value for each in statements if each.key}
    guard_variables(variables)
    return variables
