"""The forms of `%paladin` for tools: the browser, the registry and MCP servers."""

import re
from argparse import Namespace

from IPython.core.interactiveshell import InteractiveShell

from paladin_nb.adapters.arsenal.mcp.server import OAUTH_SECRETS
from paladin_nb.adapters.console import say
from paladin_nb.adapters.environment import REFERENCE, reference
from paladin_nb.adapters.secrets import mask, secrets_of
from paladin_nb.core.errors import ArsenalError, ConfigurationError
from paladin_nb.notebook.magics.parser import Command, Option, own_words
from paladin_nb.notebook.workspace import notebook
from paladin_nb.runtime import logins
from paladin_nb.runtime.api import add_mcp, logout_mcp, remove_mcp, session
from paladin_nb.runtime.threads import wait_for

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_CREDENTIAL = re.compile(
    r"(auth|authorization|cookie|key|pass|passw\w{1,20}+|secret|token|[_-]pat)$", re.I
)
_PASSED_ON = ("command", "url", "cwd", "env_file", "timeout", "trust", "legacy", "replay")
_SERVER = Option("NAME", "the server", lambda: session.catalogue.servers.visible())


@Command.of(
    "%paladin tools",
    "Opens the tool browser, connecting to the MCP servers.",
    Option("[WORD ...]", "show only the tools that match"),
)
def browse(options: Namespace) -> None:
    from paladin_nb.notebook.browser import open_browser

    open_browser(InteractiveShell.instance(), " ".join(options.word))


@Command.of(
    "%paladin registry",
    "Shows or chooses where the tool registry is kept.",
    Option("[URL]", "sqlite:///FILE, postgresql://..., redis://... or consul://..."),
)
def registry(options: Namespace) -> None:
    catalogue = session.catalogue
    if options.url:
        wait_for(catalogue.use_registry(options.url))
    address = (catalogue.registry_url or type(catalogue.registry).__name__).partition("?")[0]
    place = mask(address) if catalogue.is_shared else "in this kernel's memory"
    say(f"registry: {place}")


@Command.of("%paladin mcp", "Adds, removes or lists MCP servers.")
def mcp(options: Namespace) -> None:
    wait_for(session.catalogue.servers.check())
    sources = session.catalogue.servers.visible()
    width = max(map(len, sources), default=0) + 2
    for name, source in sources.items():
        target = "".join(filter(str.isprintable, source.server.target))
        say(f"{name:<{width}}{source.connection.state:<16}{target}")
    if not sources:
        say("There is no MCP server yet. Add one with `%paladin mcp add NAME -- COMMAND`.")


@Command.of("%paladin mcp login", "Shows a server's sign-in link, and waits for you.", _SERVER)
def mcp_login(options: Namespace) -> None:
    logins.log_in(session, options.name, owns_cell=_is_alone())
    say(f"Signed in to {options.name}.")


@Command.of("%paladin mcp logout", "Deletes a server's tokens.", _SERVER)
def mcp_logout(options: Namespace) -> None:
    logout_mcp(options.name)
    say(f"Signed out of {options.name}.")


def _is_alone() -> bool:
    """If so, the cell has no other output, and can be cleared of the prompt."""
    return bool(re.fullmatch(r"%paladin .*+", notebook().cells.source.strip()))


@Command.of("%paladin mcp remove", "Closes a server and forgets it.", _SERVER)
def mcp_remove(options: Namespace) -> None:
    remove_mcp(options.name)
    say(f"Removed {options.name}.")


class _Add(Command):
    """argparse can take neither a command after `--`, nor a URL that follows an option."""

    def _parse(self, words: list[str], body: str) -> Namespace:
        ours = own_words(words)
        url = next((word for word in ours if re.match(r"https?://", word)), None)
        options = super()._parse([word for word in ours if word != url], body)
        options.command, options.url = words[len(ours) + 1 :], url or options.url
        return options


def _env(word: str) -> tuple[str, str]:
    name, has_value, value = word.partition("=")
    if secrets_of(name, value) and not REFERENCE.search(value):
        raise ConfigurationError(
            f"A secret would be saved with the notebook. Put {name} in .env and write --env {name}."
        )
    return name, value if has_value else reference(name)


def header(word: str) -> tuple[str, str]:
    found = re.fullmatch(r"([\w.-]++)\s*+([=:])\s*+(.+)", word)
    if found and found[2] == "=" and _VARIABLE.fullmatch(found[3]):
        return found[1], reference(found[3])
    if found and (REFERENCE.search(found[3]) or not _CREDENTIAL.search(found[1])):
        return found[1], found[3]
    raise ConfigurationError(
        "A token would be saved with the notebook, so --header names a variable: "
        "X-Api-Key=MY_KEY, or 'Authorization: Bearer ${MY_TOKEN}'."
    )


def _oauth(word: str) -> tuple[str, str]:
    name, _, value = word.partition("=")
    if name in OAUTH_SECRETS and not REFERENCE.fullmatch(value):
        raise ConfigurationError(
            f"A secret would be saved with the notebook. Write --oauth '{name}=${{VARIABLE}}'."
        )
    return name, value


@_Add.of(
    "%paladin mcp add",
    "Adds a server: NAME -- COMMAND..., NAME URL, or --config FILE. A URL may ask you to sign in.",
    Option("[NAME]", "what agents call it; with --config, one to pick"),
    Option("[URL]", "the address of a streamable HTTP or SSE server"),
    Option("--config FILE", "a file of mcpServers JSON"),
    Option(
        "--env NAME[=VALUE]",
        "pass a variable on to the command, or set one; repeats",
        type=_env,
        action="append",
    ),
    Option(
        "--header HEADER=VAR",
        "send a variable as a header; also 'Authorization: Bearer ${VAR}'; repeats",
        type=header,
        action="append",
    ),
    Option("--env-file FILE", "a file of NAME=value lines, for the command and for ${NAME}"),
    Option(
        "--oauth SETTING=VALUE",
        "for a registered client, such as client_id=ID or grant=client_credentials; repeats",
        type=_oauth,
        action="append",
    ),
    Option("--cwd DIR", "the folder in which the command runs"),
    Option("--timeout S", "seconds that a call may take", type=float),
    Option("--trust", "run its tools without approval"),
    Option("--legacy", "skip the probe for the newest protocol"),
    Option(
        "--replay",
        "in a replay, call the server again or use recorded results (the default)",
        choices=("run", "record"),
    ),
)
def mcp_add(options: Namespace) -> None:
    if not (options.config or (options.name and (options.command or options.url))):
        raise ConfigurationError(
            "Write `%paladin mcp add NAME -- COMMAND`, `add NAME URL` or `add --config FILE`."
        )
    given = {name: getattr(options, name) for name in _PASSED_ON}
    given = {name: value for name, value in given.items() if value not in (None, [])}
    pairs = {"env": options.env, "headers": options.header, "oauth": options.oauth}
    given.update({name: dict(each or ()) for name, each in pairs.items()})
    for server in add_mcp(options.name, config=options.config, **given):
        try:
            if options.url:
                logins.offer(session, server.name, owns_cell=_is_alone())
        except ArsenalError as error:  # It may well be there by the time that it is needed.
            say(error, stderr=True)
        say(f"Added {server.name}. Give it to an agent with --tools {server.name}.")
