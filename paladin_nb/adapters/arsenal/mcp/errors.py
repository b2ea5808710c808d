"""How a server can turn a request away before it acts on it."""

from typing import Any

from paladin_nb.core.errors import TransportError


class NotSent(TransportError):
    """A request certainly did not reach its server, so it is safe to send again."""


class AccessDenied(TransportError):
    """No token could be had that the server takes."""


class SignInRequired(AccessDenied):
    """The user could get one. `wants_more` is whether the present one only lacks a scope."""

    challenge: Any = None
    wants_more = False
