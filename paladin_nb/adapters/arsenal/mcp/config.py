"""Reads the `mcpServers` JSON that desktop assistants and editors keep."""

import json
import os
import re
from pathlib import Path
from typing import Any

from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.core.errors import ConfigurationError

MAX_MEGABYTES = 10
# Editors allow comments and trailing commas. Strings are matched so that they are left alone.
_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


def read_servers(file: str | os.PathLike[str]) -> list[McpServer]:
    """The servers that are not disabled. A file can never grant trust."""
    path = Path(file).expanduser()
    servers: dict[str, McpServer] = {}
    for label, entry in _entries(_read_json(path), path).items():
        if not isinstance(entry, dict):
            raise ConfigurationError(f'{path}: {label!r} must be an object with a "command".')
        if entry.get("disabled") is True or entry.get("enabled") is False:
            continue
        server = _server(label, entry, path)
        if servers.setdefault(server.name, server) is not server:
            raise ConfigurationError(f"{path}: two servers are named {server.name}. Rename one.")
    if not servers:
        raise ConfigurationError(f"{path} has no MCP server that is enabled.")
    return list(servers.values())


def _read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_MEGABYTES * 2**20:
            raise ConfigurationError(f"{path} is over {MAX_MEGABYTES} MB. Is it the right file?")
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


def _server(label: str, entry: dict[str, Any], path: Path) -> McpServer:
    name = re.sub(r"[^A-Za-z0-9_-]+|_{2,}", "-", label).strip("-_") or label
    entry = {key: item.strip() if isinstance(item, str) else item for key, item in entry.items()}
    folder = path.absolute().parent
    workspace = folder.parent if folder.name.startswith(".") else folder
    for variable, value in {"workspaceFolder": workspace, "userHome": Path.home()}.items():
        entry = json.loads(json.dumps(entry).replace(f"${{{variable}}}", _in_json(value)))
    try:
        return McpServer(
            name,
            _command(name, entry),
            url=entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl"),
            env=entry.get("env") or {},
            headers=entry.get("headers") or {},
            cwd=entry.get("cwd"),
        )
    except ConfigurationError as error:
        raise ConfigurationError(f"{path}: {error}") from None


def _in_json(path: Path) -> str:
    return json.dumps(str(path))[1:-1]


def _command(name: str, entry: dict[str, Any]) -> Any:
    command, arguments = entry.get("command"), entry.get("args")
    if not isinstance(arguments, list | None):
        raise ConfigurationError(f'MCP server {name}: "args" must be a list of words.')
    if isinstance(command, list):
        return [*command, *(arguments or ())]
    # With no "args", some editors take a whole command line.
    is_one_word = arguments or (isinstance(command, str) and os.path.isfile(command))  # noqa: PTH113
    return [command, *(arguments or ())] if command and is_one_word else command
