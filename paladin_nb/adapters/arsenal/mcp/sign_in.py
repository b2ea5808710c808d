"""Signs the user in: shows a link, and takes the address that their browser lands on."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import parse_qs, urljoin, urlsplit

from mcp.client import oauth

from paladin_nb.adapters.arsenal.mcp.errors import AccessDenied
from paladin_nb.adapters.arsenal.mcp.oauth import auth_for, denial
from paladin_nb.adapters.arsenal.mcp.server import OAUTH_SECRETS, McpServer
from paladin_nb.adapters.environment import Lookup
from paladin_nb.adapters.network import is_loopback
from paladin_nb.core.tools import Ask

# A client is registered with its port, so the same one is tried first each time.
_USUAL_PORT = 27461
_READ_SECONDS = 30
_HOW = (
    "Open the link, sign in, and press Enter here. If the page that you end on does not load, "
    "as with a kernel on another machine, paste its address here."
)
_PROMPT = "Press Enter, paste the address, or type n to cancel: "
_NOT_YET = "Your browser has not come back yet. "
_NOT_IT = "That is not the address that this link ends on. "
_PAGE = (
    b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n"
    b"Close this tab, go back to where the link was, and press Enter there."
)


class SignIn:
    """The user's sign-in to one server. Its methods raise `AccessDenied`."""

    def __init__(self, server: McpServer, lookup: Lookup) -> None:
        self._server = server
        self._auth = auth_for(server, lookup)
        self._session = secrets.token_hex(16)
        self._state = self._redirect = ""
        self._finishing: asyncio.Task[oauth.AuthorizationResult] | None = None

    async def check_issuer(self) -> None:
        """A secret goes only to an issuer that the user has named."""
        given, name = self._server.oauth, self._server.name
        if given.keys() & OAUTH_SECRETS and "issuer" not in given:
            with self._in_our_words():
                issuer = (await self._auth.discover()).authorization_server.issuer
            raise AccessDenied(
                f"MCP server {name} wants the client's secret sent to its issuer. If that is where "
                f"the secret is from, add --oauth issuer={issuer!a:.200}."
            )

    async def carry_out(self, ask: Ask | None, challenge: oauth.Challenge | None) -> bool:
        """False if that takes someone to ask, and there is no one."""
        with self._in_our_words():
            settings = await self._auth.get_settings()
            if settings.grant:
                return bool(await self._auth.refresh())
            if ask is None:
                return False
            listener, self._redirect = await _listen(settings.redirect_uri, self._serve)
            try:
                request = await self._auth.start_authorization(
                    challenge, session_id=self._session, redirect_uri=self._redirect
                )
                self._state = request.state
                finishing = await self._wait_for_landing(ask, request.url)
            finally:
                if listener:
                    listener.close()
            await finishing
        return True

    async def undo(self) -> None:
        """Deletes the tokens, and has them revoked where that can be done."""
        with self._in_our_words():
            await self._auth.delete_tokens()

    async def _wait_for_landing(self, ask: Ask, link: str) -> Awaitable[object]:
        name, parts, remark = self._server.name, urlsplit(link), ""
        title = f"The MCP server {name} asks you to sign in at {parts.netloc}:"
        scopes = "".join(f"\nIt asks for: {s}" for s in parse_qs(parts.query).get("scope", ()))
        while True:
            # Private, because the address holds a code and a notebook saves what is typed.
            typed = await ask(title, _HOW + scopes, remark + _PROMPT, link=link, is_private=True)
            typed = "n" if typed is None else typed.strip(" \t\r\n\"'<>")
            self._take(typed if typed.startswith("http") else f"http://{typed}")
            if self._finishing:
                return self._finishing
            if typed.lower() in ("n", "no"):
                raise AccessDenied(f"The sign-in to MCP server {name} was cancelled.")
            remark = _NOT_IT if typed else _NOT_YET

    def _take(self, address: str) -> bool:
        """Whether it answers this very link. If so its short-lived code is used at once."""
        query = parse_qs(address.partition("?")[2].partition("#")[0])
        if query.get("state") != [self._state] or not query.keys() & {"code", "error"}:
            return False
        if not self._finishing:
            finish = self._auth.finish_authorization(address, session_id=self._session)
            self._finishing = asyncio.create_task(finish)
            # After an interrupt no one awaits it, and asyncio would print its error.
            self._finishing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return True

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        bad_request = (OSError, EOFError, IndexError, ValueError, asyncio.LimitOverrunError)
        with closing(writer), suppress(*bad_request):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _READ_SECONDS)
            address = urljoin(self._redirect, head.decode("latin-1").split(" ")[1])
            writer.write(_PAGE if self._take(address) else b"HTTP/1.0 404 Not Found\r\n\r\n")

    @contextmanager
    def _in_our_words(self) -> Iterator[None]:
        try:
            yield
        except oauth.OAuthError as error:
            raise denial(self._server, error) from None


async def _listen(
    chosen: str | None, serve: Callable[..., Awaitable[None]]
) -> tuple[asyncio.Server | None, str]:
    """The listener, and the address to come back to. Without one, that can still be pasted."""
    if chosen:
        with suppress(OSError, ValueError):
            parts = urlsplit(chosen)
            if parts.scheme == "http" and is_loopback(parts.hostname):
                return await asyncio.start_server(serve, parts.hostname, parts.port or 80), chosen
        return None, chosen
    try:
        listener = await asyncio.start_server(serve, "127.0.0.1", _USUAL_PORT)
    except OSError:
        listener = await asyncio.start_server(serve, "127.0.0.1", 0)
    port = listener.sockets[0].getsockname()[1]
    return listener, f"http://127.0.0.1:{port}/{{issuer_hash}}/callback"
