"""Keeps keys out of prompts, outputs, records and errors."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

MASK = "[hidden]"
# A shorter value is more likely to be a word in the user's data than a key.
_SHORTEST = 8
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s]{1,500}@")

_secrets: frozenset[str] = frozenset()


def guard(secret: str) -> str:
    """Masks `secret` from now on, and returns it."""
    global _secrets
    if len(secret) >= _SHORTEST and secret not in _secrets:
        _secrets = _secrets | {secret}
    return secret


def guard_variables(variables: Mapping[str, str | None] = os.environ) -> None:
    """Guards the value of every variable that is named like a key."""
    for name in _named_like_keys(tuple(variables)):
        if value := variables.get(name):
            guard(value.strip())


@lru_cache(maxsize=4)
def _named_like_keys(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _SECRET_NAME.search(name)]


def mask(text: str) -> str:
    """The text without guarded values, and without the password of any URL."""
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", text) if "://" in text else text


def mask_json(value: Any) -> Any:
    """`mask` applied to every string in a JSON value."""
    match value:
        case str():
            return mask(value)
        case dict():
            return {mask_json(key): mask_json(item) for key, item in value.items()}
        case list():
            return [mask_json(item) for item in value]
    return value
