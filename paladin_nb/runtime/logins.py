"""Signs in to an MCP server, and out of it, outside any run."""

from functools import partial

from paladin_nb.adapters.arsenal.mcp.tools import McpSource
from paladin_nb.adapters.records.calls import is_recorded
from paladin_nb.core.errors import ConfigurationError, TransportError
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.session import Session
from paladin_nb.runtime.threads import wait_for


def log_in(session: Session, name: str, *, owns_cell: bool = False) -> None:
    source = _source(session, name)

    async def work() -> None:
        if not await source.connection.sign_in():
            raise TransportError(
                f"No one can be asked here to sign in to MCP server {name}. "
                "Sign in from a notebook or a terminal, or give it client credentials (--oauth)."
            )
        await source.close()  # Its session, and its list of tools, may be another account's.
        await source.update()

    Bridge(work, partial(session.workspace.open_view, owns_cell=owns_cell)).wait()


def log_out(session: Session, name: str) -> None:
    source = _source(session, name)
    wait_for(source.close())
    wait_for(source.connection.sign_out())


def offer(session: Session, name: str, *, owns_cell: bool) -> None:
    """Connects, so that a server can ask for a sign-in, unless a replay may never need it."""
    source, recorder = session.catalogue.servers.find(name), session.open_recorder(fresh=False)
    view = session.workspace.open_view(owns_cell=owns_cell)
    if not (source.server.uses_oauth and view.can_ask):
        return
    if (
        recorder
        and source.replay == "record"
        and (recorder.strict or is_recorded(source, recorder))
    ):
        return
    Bridge(source.update, lambda: view).wait()


def _source(session: Session, name: str) -> McpSource:
    if not (source := session.catalogue.servers.find(name)).server.uses_oauth:
        why = "has credentials of its own" if source.server.url else "is a command"
        raise ConfigurationError(f"MCP server {name} {why}, so it has no sign-in.")
    return source
