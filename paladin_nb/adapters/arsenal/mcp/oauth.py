"""A server's OAuth client, where its tokens are kept, and the SDK's errors in our words."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import platformdirs
from mcp.client import oauth
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters

from paladin_nb.adapters.arsenal.mcp.errors import AccessDenied, SignInRequired
from paladin_nb.adapters.arsenal.mcp.network import explained, http_client, sentence
from paladin_nb.adapters.arsenal.mcp.server import OAUTH_SECRETS, McpServer
from paladin_nb.adapters.environment import Lookup, expand
from paladin_nb.adapters.secrets import guard
from paladin_nb.core.errors import ConfigurationError

_SECRET_FIELDS = ("access_token", "refresh_token", "id_token", "client_secret")
# The SDK's advice is for those who program against it.
_SDK_ADVICE = re.compile(r"\. (?:To |Use HTTPS|If |Pre-register)")


def auth_for(server: McpServer, lookup: Lookup) -> oauth.UserAuth:
    """Sends and renews the server's tokens. It never asks anyone: see `sign_in`."""
    url = expand(server.url or "", lookup)
    given = {name: expand(text, lookup, name=name) for name, text in server.oauth.items()}
    for name in given.keys() & OAUTH_SECRETS:
        guard(given[name])
    client_id, scopes = given.get("client_id", ""), sorted(given.get("scope", "").split())
    try:
        app = oauth.OAuthApp(
            "paladin_nb",
            store=_Store(),
            server_settings={url: _settings(given, scopes)},
            steps=_Steps(client_id),
            http_client_factory=http_client,
        )
        # Tokens for another client, or for other scopes, would not be what was asked for.
        return app.auth(url, user_id="local", account=" ".join(["client", client_id, *scopes]))
    except (ValueError, oauth.OAuthError) as error:
        raise ConfigurationError(f"Its URL or oauth is wrong: {sentence(str(error))}") from None


def _settings(given: dict[str, str], scopes: list[str]) -> oauth.ServerSettings:
    """Without an issuer there is no client, so a secret never goes where a server points."""
    client = None
    if "client_id" in given and "issuer" in given:
        client = oauth.RegisteredClient(
            issuer=given["issuer"],
            client_id=given["client_id"],
            client_secret=given.get("client_secret"),
            assertion_provider=_signer(given) if "private_key" in given else None,
        )
    is_headless = client and given.get("grant") == "client_credentials"
    return oauth.ServerSettings(
        client=client,
        issuer=given.get("issuer"),
        grant=oauth.client_credentials if is_headless else None,
        scopes=scopes if scopes or is_headless else None,
        redirect_uri=given.get("redirect_uri"),
        allow_fixed_redirect_uri="redirect_uri" in given,
    )


def _signer(given: dict[str, str]) -> oauth.AssertionProvider:
    return SignedJWTParameters(
        issuer=given["client_id"],
        subject=given["client_id"],
        signing_key=given["private_key"],
        signing_algorithm=given.get("algorithm", "RS256"),
    ).create_assertion_provider()


class _Steps(oauth.OAuthSteps):
    """A client's id alone is no secret, so it goes to whichever issuer the server names."""

    def __init__(self, client_id: str) -> None:
        self._client_id = client_id

    async def get_client(
        self, context: oauth.StepContext, found: oauth.Discovery, scopes: Sequence[str], /
    ) -> oauth.RegisteredClient:
        if self._client_id and not context.settings.client:
            issuer = found.authorization_server.issuer
            return oauth.RegisteredClient(issuer=issuer, client_id=self._client_id)
        return await super().get_client(context, found, scopes)


def _folder() -> Path:
    return platformdirs.user_state_path("paladin_nb") / "oauth"


class _Store(oauth.FileOAuthStore):
    """Masks each token that passes. It makes no file until there is something to keep."""

    def __init__(self) -> None:
        super().__init__(_folder(), encryption_key=None)

    async def get(self, key: oauth.StoreKey) -> str | None:
        return _guarded(await super().get(key)) if _folder().is_dir() else None

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        return await super().compare_and_set(key, expected, _guarded(value), ttl)


def _guarded(stored: str | None) -> str | None:
    def guard_fields(fields: dict[str, Any]) -> None:
        for secret in filter(None, map(fields.get, _SECRET_FIELDS)):
            guard(str(secret))

    json.loads(stored or "null", object_hook=guard_fields)
    return stored


def denial(server: McpServer, error: oauth.OAuthError) -> AccessDenied:
    if isinstance(error, oauth.AuthorizationRequiredError):
        needed = SignInRequired(
            f"MCP server {server.name} ({server.target}) needs you to sign in. Run "
            f"`%paladin mcp login {server.name}` where you can be asked, or give it client "
            "credentials (--oauth) or a token (--header)."
        )
        needed.challenge = error.challenge
        needed.wants_more = error.reason == "insufficient_scope"
        return needed
    return AccessDenied(f"The sign-in to MCP server {server.name} failed. {_reason(error)}")


def _reason(error: oauth.OAuthError) -> str:
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return (
            "It lets no client register itself. Give it a token (--header), or register an app "
            f"that redirects to {error.redirect_uri} and give its id (--oauth client_id=ID)."
        )
    if error.reason == "store_failed":
        return f"Its tokens cannot be kept in {_folder()}. Make that writable, or delete it."
    if error.reason == "insecure_server_url":
        return "Tokens go only to an https:// address, or to this machine."
    said = [sentence(_SDK_ADVICE.split(str(error))[0])]
    if error.description:
        said.append(sentence(error.description))
    if error.reason == "network_error" and error.__cause__:
        said.append(explained(error.__cause__))
    elif error.reason in ("client_rejected", "application_error"):
        said.append("Check the client's id, and its secret or its key and algorithm.")
    return " ".join(said)
