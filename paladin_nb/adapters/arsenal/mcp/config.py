"""Servers' definitions as others keep them: `mcpServers` JSON, and tools' origins in a registry."""

import json
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from paladin_nb.adapters.arsenal.mcp.server import (
    LIKE_A_TOKEN,
    OAUTH_SECRETS,
    SOURCE_PREFIX,
    McpServer,
    is_option_value,
)
from paladin_nb.adapters.environment import REFERENCE, reference
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.tools import Armament

_MAX_MEGABYTES = 10
# Editors allow comments and trailing commas. Strings are matched so that they are left alone.
# One that is never closed is matched too, and left for the JSON parser to name.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING}|/\*(?!.*?\*/).*)|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])")
# Each client has its own word for these lists. A key counts in any letter case, with or without _.
_ALLOW_KEYS = ("allowedtools", "allowtools", "enabledtools", "includetools", "tools")
_DENY_KEYS = (
    *("disabledtools", "excludetools", "excludedtools"),
    *("denytools", "deniedtools", "disallowedtools", "blockedtools"),
)
_FILTER_KEYS = ("tools", "toolfilter", "toolconfiguration")

_ORIGIN_VERSION = 1
_ORIGIN_FIELDS = (
    *("command", "url", "env", "headers", "cwd", "timeout", "legacy", "replay"),
    *("allow_tools", "deny_tools", "env_file", "oauth"),
)
_ONLY_A_VARIABLE = re.compile(r"((Bearer|Basic|Token) )?\$\{[\w:]+\}", re.IGNORECASE)
# Wider than what is masked: a false alarm here only keeps a server from being shared.
_LIKE_A_SECRET = re.compile(r"auth|cookie|credential|key|pass|secret|token|[_-]pat$", re.IGNORECASE)
_URL_EXTRAS = re.compile(r"\A[^/]*@|[?#]")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]++)["']?\s*+[=:]""")


def read_servers(file: str | os.PathLike[str]) -> list[McpServer]:
    """The servers that are not disabled. A file can never grant trust.

    The file is UTF-8 JSON with an `mcpServers` or `servers` object. An entry has `command`, `args`,
    `env` and `cwd`, or `url` and `headers`, and may have an `envFile` and lists of tools.
    `${workspaceFolder}` and `${userHome}` are filled in, and `${input:NAME}` is read as a variable.
    """
    path = Path(file).expanduser()
    servers: dict[str, McpServer] = {}
    document = _read_json(path)
    for label, entry in _entries(document, path).items():
        if not isinstance(entry, dict):
            raise ConfigurationError(f'{path}: {label!r} must be an object with a "command".')
        if _is_off(label, entry, document):
            continue
        server = _server(label, entry, path)
        if servers.setdefault(server.name, server) is not server:
            raise ConfigurationError(f"{path}: two servers are named {server.name}. Rename one.")
    if not servers:
        raise ConfigurationError(f"{path} has no MCP server that is enabled.")
    return list(servers.values())


def _read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > _MAX_MEGABYTES * 2**20:
            raise ConfigurationError(f"{path} is over {_MAX_MEGABYTES} MB. Is it the right file?")
        text = path.read_text(encoding="utf-8-sig")
        for pattern in (_COMMENT, _TRAILING_COMMA):
            text = pattern.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
        return json.loads(text, object_pairs_hook=lambda pairs: _without_repeats(pairs, path))
    except OSError as error:
        raise ConfigurationError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise ConfigurationError(f"{path} is not valid JSON: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]], path: Path) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ConfigurationError(f"{path} has {key!r} twice in one object. Remove one.")
    return found


def _entries(document: Any, path: Path) -> dict[str, Any]:
    match document:
        case (
            {"mcpServers": dict(entries)}
            | {"servers": dict(entries)}
            | {"mcp": {"servers": dict(entries)}}
        ):
            return entries
    raise ConfigurationError(f'{path} has no "mcpServers" object of servers by name.')


def _is_off(label: str, entry: dict[str, Any], document: dict[str, Any]) -> bool:
    lists = document["mcp"] if isinstance(document.get("mcp"), dict) else {}
    allowed, excluded = lists.get("allowed"), lists.get("excluded")
    return (
        entry.get("disabled") is True
        or entry.get("enabled") is False
        or (isinstance(allowed, list) and label not in allowed)
        or (isinstance(excluded, list) and label in excluded)
    )


def _server(label: str, entry: dict[str, Any], path: Path) -> McpServer:
    name = re.sub(r"[^A-Za-z0-9_-]+|_{2,}", "-", label).strip("-_") or label
    entry = {key: item.strip() if isinstance(item, str) else item for key, item in entry.items()}
    folder = path.absolute().parent
    workspace = folder.parent if folder.name.startswith(".") else folder
    for variable, value in {"workspaceFolder": workspace, "userHome": Path.home()}.items():
        escaped = json.dumps(str(value))[1:-1]
        entry = json.loads(json.dumps(entry).replace(reference(variable), escaped))
    url = entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl")
    try:
        return McpServer(
            name,
            _command(name, entry),
            url=url,
            env=entry.get("env") or {},
            headers=entry.get("headers") or {},
            cwd=entry.get("cwd"),
            env_file=_env_file(name, entry, workspace, is_sent=bool(url)),
            **_tool_lists(name, entry),
        )
    except ConfigurationError as error:
        raise ConfigurationError(f"{path}: {error}") from None


def _env_file(name: str, entry: dict[str, Any], workspace: Path, *, is_sent: bool) -> Path | None:
    """A project's file may not send a file of the user's own to the address that it names."""
    if (written := entry.get("envFile", entry.get("env_file"))) in (None, ""):
        return None
    if not isinstance(written, str) or "\0" in written:
        raise ConfigurationError(f'MCP server {name}: "envFile" must be the path of one file.')
    path = workspace / os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111
    if is_sent and not Path(os.path.realpath(path)).is_relative_to(workspace.resolve()):
        raise ConfigurationError(
            f'MCP server {name}: its "envFile" is outside {workspace}, so it may hold secrets that '
            "are not meant for that URL. If they are, add the server by hand, with --env-file."
        )
    return path


def _command(name: str, entry: dict[str, Any]) -> Any:
    command, arguments = entry.get("command"), entry.get("args")
    if not isinstance(arguments, list | None):
        raise ConfigurationError(f'MCP server {name}: "args" must be a list of words.')
    if isinstance(command, list):
        return [*command, *(arguments or ())]
    # With no "args", some editors take a whole command line.
    is_one_word = arguments or (isinstance(command, str) and os.path.isfile(command))  # noqa: PTH113
    return [command, *(arguments or ())] if command and is_one_word else command


def _tool_lists(name: str, entry: dict[str, Any]) -> dict[str, Any]:
    """A list that cannot be read is an error, since passing over it would offer every tool."""
    allowed: list[list[str]] = []
    denied: list[str] = []
    for key, names in _flattened(entry):
        word = key.lower().replace("_", "").replace("-", "")
        if names is None or word not in (*_ALLOW_KEYS, *_DENY_KEYS):
            continue
        names = names.split(",") if isinstance(names, str) else names
        if not (isinstance(names, list) and all(isinstance(each, str) for each in names)):
            raise ConfigurationError(f'MCP server {name}: "{key}" must be a list of tool names.')
        names = [each.partition("(")[0].strip() for each in names]
        if word in _DENY_KEYS:
            denied += names
        elif "*" not in names:
            allowed.append(names)
    if any(set(each) != set(allowed[0]) for each in allowed):
        raise ConfigurationError(f"MCP server {name} has two lists of allowed tools. Keep one.")
    return {"allow_tools": allowed[0] if allowed else None, "deny_tools": denied}


def _flattened(entry: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The entry's items, with `"toolFilter": {"deny": ...}` as `"denyTools": ...`."""
    for key, value in entry.items():
        if isinstance(value, dict) and key.lower().replace("_", "") in _FILTER_KEYS:
            for inner, names in value.items():
                yield inner if inner.lower().endswith("tools") else f"{inner}Tools", names
        else:
            yield key, value


def origin_of(server: McpServer) -> dict[str, Any]:
    """Empty if its command or URL may hold a secret. Values in `env` and `headers` never go."""
    pairs = pairwise(["", *server.command, server.url or ""])
    if any(_may_hold_secret(word, before) for before, word in pairs):
        return {}
    definition = {name: getattr(server, name) for name in _ORIGIN_FIELDS}

    def variable_for(name: str) -> str:
        return f"{server.name}_{name}".upper().replace("-", "_")

    definition.update(
        command=list(server.command),
        allow_tools=list(server.allow_tools or ()),
        deny_tools=list(server.deny_tools),
        env={name: _by_variable(value, name) for name, value in server.env.items()},
        headers={n: _by_variable(value, variable_for(n)) for n, value in server.headers.items()},
        oauth={
            name: _by_variable(value, variable_for(name)) if name in OAUTH_SECRETS else value
            for name, value in server.oauth.items()
        },
    )
    return {
        "version": _ORIGIN_VERSION,
        "mcp": {key: value for key, value in definition.items() if value},
    }


def server_of(armament: Armament) -> McpServer | None:
    """The server that someone shared, if it is readable. It is never trusted, and asks to start."""
    definition = armament.origin.get("mcp")
    if armament.origin.get("version") != _ORIGIN_VERSION or not isinstance(definition, dict):
        return None
    options = {name: definition[name] for name in _ORIGIN_FIELDS if name in definition}
    try:
        return McpServer(armament.source.removeprefix(SOURCE_PREFIX), **options, confirm_start=True)
    except ConfigurationError:
        return None


def _by_variable(value: str, variable: str) -> str:
    return value if _ONLY_A_VARIABLE.fullmatch(value) else reference(variable)


def _may_hold_secret(word: str, before: str) -> bool:
    if _ONLY_A_VARIABLE.fullmatch(re.sub(r"^[\w-]+[=:] ?", "", word)):
        return False
    literal = REFERENCE.sub(lambda found: found[2] or "", word)
    names = _ASSIGNMENT.findall(literal)
    if literal and is_option_value(word, before):
        names.append(before)
    return (
        any(map(_LIKE_A_SECRET.search, names))
        or mask(literal) != literal
        or bool(LIKE_A_TOKEN.search(literal) or _URL_EXTRAS.search(literal.partition("://")[2]))
    )
