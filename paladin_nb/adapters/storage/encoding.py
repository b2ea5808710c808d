"""The stored form of names and values, and its version. Every later release must read it."""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from paladin_nb.adapters.secrets import masked
from paladin_nb.adapters.storage.address import Address
from paladin_nb.core.errors import ConfigurationError

VERSION = 1


def check_version(found: object, address: Address) -> None:
    """Raises `ConfigurationError` unless this release can read a store of the version `found`."""
    if str(found) != str(VERSION):
        raise ConfigurationError(
            f"The store at {address} has format version {found}, and this release reads "
            f"version {VERSION}. Upgrade paladin_nb to use it. Nothing in it was changed."
        )


def key(name: str) -> str:
    """A name in printable ASCII, since PostgreSQL takes no NUL and UTF-8 no lone surrogate."""
    return json.dumps(name)[1:-1]


def encode(value: BaseModel) -> str:
    """One line of ASCII JSON, with every field and no secret. Pydantic's refuses some text."""
    return json.dumps(_plain(masked(value)), separators=(",", ":"))


def _plain(value: Any) -> Any:
    match value:
        case BaseModel():
            return {name: _plain(item) for name, item in value}
        case dict():
            return {name: _plain(item) for name, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case datetime():
            return value.isoformat()
    return value
