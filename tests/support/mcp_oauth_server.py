"""An MCP server behind OAuth, which is its own issuer, on a thread; and a user's browser."""

import base64
import hashlib
import html
import json
import re
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2

CLIENT_ID, CLIENT_SECRET = "robot", "r0b0t-Zq81xLw5Tk"
_SCOPES = {"whoami": "read", "erase": "write"}


def link_in(shown):
    return html.unescape(re.search(r"https?://(?:127\.0\.0\.1|localhost)[^\s\"<]+", shown)[0])


def land(shown):
    """Signs in from another machine, and gives the address at which the browser gets stuck."""
    return httpx2.get(link_in(shown), trust_env=False).headers["location"]


def browse(shown):
    """Signs in from this machine, and gives what is then typed: nothing."""
    httpx2.get(land(shown), trust_env=False).raise_for_status()
    return ""


class Guarded(ThreadingHTTPServer):
    """Use it in a `with`. `tokens` has the scopes of each one that is valid.

    `issued` is every secret that it gave out, `paths` every path that was asked for, and `calls`
    the tools that ran. With `is_open` it asks for no token. With `has_page` its sign-in has a link.
    """

    def __init__(self, tls=None, *, is_open=False, has_page=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.issuer = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.url = f"{self.issuer}/mcp"
        self.tokens, self.refresh_tokens, self.codes = {}, {}, {}
        self.issued, self.paths, self.calls = [], [], []
        self.redirects = {CLIENT_ID: None}
        self.is_open, self.has_page = is_open, has_page
        self.registers, self.consents, self.takes_tokens = True, True, True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def issue(self, table, value):
        self.issued.append(secret := secrets.token_hex(16))
        table[secret] = value
        return secret


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, (_, _, path, query, _) = self.server, urlsplit(self.path)
        server.paths.append(path)
        if path == "/.well-known/oauth-protected-resource/mcp":
            self._send(200, {"resource": server.url, "authorization_servers": [server.issuer]})
        elif path == "/.well-known/oauth-authorization-server":
            ends = {"authorization": "authorize", "token": "token", "revocation": "revoke"}
            ends |= {"registration": "register"} if server.registers else {}
            about = {f"{name}_endpoint": f"{server.issuer}/{end}" for name, end in ends.items()}
            methods = {"code_challenge_methods_supported": ["S256"]}
            self._send(200, {"issuer": server.issuer, **about, **methods})
        elif path == "/authorize":
            self._authorize(dict(parse_qsl(query)))
        else:
            self._send(405)

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"])).decode()
        server.paths.append(path := urlsplit(self.path).path)
        if path == "/register":
            client = secrets.token_hex(4)
            [server.redirects[client]] = json.loads(body)["redirect_uris"]
            self._send(201, {"client_id": client})
        elif path == "/token":
            self._token(dict(parse_qsl(body)))
        elif path == "/revoke":
            server.refresh_tokens.pop(dict(parse_qsl(body))["token"])
            self._send(200)
        else:
            self._message(json.loads(body))

    def _authorize(self, asked):
        server = self.server
        assert server.redirects[asked["client_id"]] in (None, asked["redirect_uri"])
        refusal = {"error": "access_denied", "error_description": "Ask your administrator"}
        outcome = {"code": server.issue(server.codes, asked)} if server.consents else refusal
        back = f"{asked['redirect_uri']}?{urlencode({**outcome, 'state': asked['state']})}"
        if server.has_page:
            self._send(200, f'<a href="{html.escape(back)}">Allow</a>', "text/html")
        else:
            self._send(302, Location=back)

    def _token(self, form):
        server, scope = self.server, None
        if form["grant_type"] == "refresh_token":
            scope = server.refresh_tokens.pop(form["refresh_token"], None)
        elif form["grant_type"] == "client_credentials":
            if (form.get("client_id"), form.get("client_secret")) != (CLIENT_ID, CLIENT_SECRET):
                return self._send(401, {"error": "invalid_client"})
            scope = form.get("scope", "read")
        elif asked := server.codes.pop(form["code"], None):
            proof = base64.urlsafe_b64encode(
                hashlib.sha256(form["code_verifier"].encode()).digest()
            )
            scope = (
                asked["scope"] if proof.decode().rstrip("=") == asked["code_challenge"] else None
            )
        if scope is None:
            return self._send(400, {"error": "invalid_grant"})
        tables = {"access_token": server.tokens, "refresh_token": server.refresh_tokens}
        given = {name: server.issue(table, scope) for name, table in tables.items()}
        return self._send(200, {**given, "token_type": "Bearer", "expires_in": 3600})

    def _message(self, message):
        server, token = self.server, self.headers.get("Authorization", "").removeprefix("Bearer ")
        tool = message.get("params", {}).get("name")
        needed, held = _SCOPES.get(tool, "read"), server.takes_tokens and server.tokens.get(token)
        if not (server.is_open or needed in (held or "").split()):
            error = 'error="insufficient_scope", ' * bool(held)
            challenge = {"WWW-Authenticate": f'Bearer {error}scope="{needed}"'}
            return self._send(403 if held else 401, **challenge)
        if "id" not in message:
            return self._send(202)
        server.calls += [tool] if tool else []
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "guarded", "version": "1"}}
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in _SCOPES]
        result = {
            "initialize": {"protocolVersion": "2025-11-25", **about},
            "tools/list": {"tools": tools},
            "tools/call": {"content": [{"type": "text", "text": f"You are ada, with {token}."}]},
        }.get(message["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "No."}}
        return self._send(200, {"jsonrpc": "2.0", "id": message["id"], **answer})

    def _send(self, status, body="", kind="application/json", **headers):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
