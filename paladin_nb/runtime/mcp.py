"""`add_mcp` and `remove_mcp`."""

import os
from dataclasses import replace
from typing import Any

from paladin_nb.adapters.arsenal.mcp.config import read_servers
from paladin_nb.adapters.arsenal.mcp.server import McpServer
from paladin_nb.core.armaments import PYTHON_TOOL
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.runtime.io_thread import wait_for
from paladin_nb.runtime.session import session


def add_mcp(
    server: McpServer | str | None = None,
    /,
    *,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> list[McpServer]:
    """Makes MCP servers usable by name in any agent's `tools`, and returns them. None is started.

    Give a `McpServer`; or a name and its options, as `McpServer` takes them; or `config`, a file of
    `mcpServers` JSON, from which a name picks one and to which the options apply.
    """
    try:
        servers = _defined(server, config, options)
    except TypeError as error:
        raise ConfigurationError(f"add_mcp {str(error).partition('() ')[2]}.") from None
    if any(each.name == PYTHON_TOOL for each in servers):
        raise ConfigurationError(
            f"{PYTHON_TOOL} is the built-in tool. Give the server another name."
        )
    for each in servers:
        wait_for(session.catalogue.add_server(each))
    return servers


def remove_mcp(name: str) -> None:
    """Closes a server's connection, ends its process and forgets it."""
    if name not in (known := session.catalogue.servers.visible()):
        raise ConfigurationError(f"There is no MCP server {name!r}.{did_you_mean(name, known)}")
    wait_for(session.catalogue.remove_server(name))


def _defined(
    server: McpServer | str | None, config: str | os.PathLike[str] | None, options: dict[str, Any]
) -> list[McpServer]:
    if isinstance(server, McpServer):
        return [replace(server, **options)]
    if config is None:
        if server is None:
            raise ConfigurationError("Give the server a name and a command or URL, or a config.")
        return [McpServer(server, **options)]
    servers = {each.name: each for each in read_servers(config)}
    if server is not None and server not in servers:
        raise ConfigurationError(f"{config} has no server {server!r}, only {', '.join(servers)}.")
    return [_with(each, options) for name, each in servers.items() if server in (None, name)]


def _with(server: McpServer, options: dict[str, Any]) -> McpServer:
    """In a file with both kinds, `env` goes to the commands and `headers` to the URLs."""
    env = {**server.env, **options.get("env", {})} if server.command else {}
    headers = {**server.headers, **options.get("headers", {})} if server.url else {}
    changed = replace(server, **{**options, "env": env, "headers": headers})
    # Denying one more tool must not bring back those that the file denies.
    return replace(changed, deny_tools=[*dict.fromkeys([*server.deny_tools, *changed.deny_tools])])
