"""Settings. `configure` beats the environment, which beats a `.env` file."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from paladin_nb.adapters.environment import FromFile, from_environment, read_dotenv
from paladin_nb.adapters.secrets import guard_variables
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.llm import ModelSpec, check_model, check_url

CHOICES = {
    "approve": ("ask", "auto", "deny"),
    "replay": ("auto", "strict", "off"),
    "share": ("samples", "schema"),
}


class Settings:
    """What the user has chosen. The first of each of `CHOICES` is its default."""

    def __init__(self, folder: Path) -> None:
        self.folders = [str(folder)]
        self.named_model: Any = None
        self.records: Path | None = None
        self._modes: dict[str, str] = {}
        # By provider, so that one server's address is never sent another provider's key.
        self._base_urls: dict[str, str] = {}

    def variable(self, name: str) -> str | None:
        """An environment variable, or else its value in the first `.env` that has one."""
        files = self.read_files()
        return from_environment(name, self.folders) or next(
            (file[name] for file in files if name in file), None
        )

    def read_files(self) -> list[Mapping[str, str]]:
        """The `.env` of each folder that has been worked in, so that settings outlive `%cd`."""
        with suppress(FileNotFoundError):  # The working folder may have been deleted.
            if (here := os.getcwd()) not in self.folders and read_dotenv(here):  # noqa: PTH109
                self.folders.append(here)
        return [*map(read_dotenv, self.folders)]

    def mode(self, name: str) -> str:
        if name in self._modes:
            return self._modes[name]
        variable = f"PALADIN_{name.upper()}"
        value = self.variable(variable)
        # A `.env` file arrives with someone else's project, so it may not switch approval off.
        if name == "approve" and isinstance(value, FromFile) and value != "deny":
            value = None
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
        check_model(model)
        provider = _provider(self.model if model is None else model)
        if base_url:
            check_url(base_url)
            guard_variables({"base_url": base_url})
            self._base_urls["compatible" if provider in ("", "local") else provider] = base_url
        if model is not None:
            self.named_model = model

    def named_base_url(self, model: Any) -> str | None:
        """The address that the notebook itself set for this model's provider."""
        return self._base_urls.get(_provider(model))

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
