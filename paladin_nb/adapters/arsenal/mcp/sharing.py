"""A server's definition as the `origin` of its tools, for other kernels that use the registry."""

import re
from itertools import pairwise
from typing import Any

from paladin_nb.adapters.arsenal.mcp.server import SOURCE_PREFIX, McpServer
from paladin_nb.adapters.arsenal.mcp.variables import LIKE_A_TOKEN, REFERENCE, reference
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.tools import Armament

VERSION = 1
_FIELDS = (
    *("command", "url", "env", "headers", "cwd", "timeout", "legacy", "replay"),
    *("allow_tools", "deny_tools"),
)
_ONLY_A_VARIABLE = re.compile(r"((Bearer|Basic|Token) )?\$\{[\w:]+\}", re.IGNORECASE)
# Wider than what is masked: a false alarm here only keeps a server from being shared.
_LIKE_A_SECRET = re.compile(r"auth|cookie|credential|key|pass|secret|token|[_-]pat$", re.IGNORECASE)
_URL_EXTRAS = re.compile(r"\A[^/]*@|[?#]")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]++)["']?\s*+[=:]""")


def origin_of(server: McpServer) -> dict[str, Any]:
    """Empty if its command or URL may hold a secret. Values in `env` and `headers` never go."""
    if _may_hold_secret([*server.command, server.url or ""]):
        return {}
    definition = {name: getattr(server, name) for name in _FIELDS}
    definition.update(
        command=list(server.command),
        allow_tools=list(server.allow_tools or ()),
        deny_tools=list(server.deny_tools),
        env={name: _by_variable(value, name) for name, value in server.env.items()},
        headers={
            name: _by_variable(value, f"{server.name}_{name}".upper().replace("-", "_"))
            for name, value in server.headers.items()
        },
    )
    return {"version": VERSION, "mcp": {key: value for key, value in definition.items() if value}}


def server_of(armament: Armament) -> McpServer | None:
    """The server that someone shared, if it is readable. It is never trusted, and asks to start."""
    definition = armament.origin.get("mcp")
    if armament.origin.get("version") != VERSION or not isinstance(definition, dict):
        return None
    options = {name: definition[name] for name in _FIELDS if name in definition}
    try:
        return McpServer(armament.source.removeprefix(SOURCE_PREFIX), **options, confirm_start=True)
    except ConfigurationError:
        return None


def _by_variable(value: str, variable: str) -> str:
    return value if _ONLY_A_VARIABLE.fullmatch(value) else reference(variable)


def _may_hold_secret(words: list[str]) -> bool:
    return any(_is_suspect(word, before) for before, word in pairwise(["", *words]))


def _is_suspect(word: str, before: str) -> bool:
    if _ONLY_A_VARIABLE.fullmatch(re.sub(r"^[\w-]+[=:] ?", "", word)):
        return False
    literal = REFERENCE.sub(lambda found: found[2] or "", word)
    is_value = before.startswith("-") and "=" not in before and not word.startswith("--")
    names = [*_ASSIGNMENT.findall(literal), before if is_value and literal else ""]
    return (
        any(map(_LIKE_A_SECRET.search, names))
        or mask(literal) != literal
        or bool(LIKE_A_TOKEN.search(literal) or _URL_EXTRAS.search(literal.partition("://")[2]))
    )
