"""`%paladin tools` and `%paladin registry`."""

from argparse import Namespace

from IPython.core.interactiveshell import InteractiveShell

from paladin_nb.adapters.console import say
from paladin_nb.adapters.secrets import mask
from paladin_nb.notebook.command import Command, Option
from paladin_nb.runtime.api import session
from paladin_nb.runtime.threads import wait_for


def _tools(options: Namespace) -> None:
    from paladin_nb.notebook.browser import open_browser

    open_browser(InteractiveShell.instance(), " ".join(options.words))


def _registry(options: Namespace) -> None:
    if options.url:
        wait_for(session.catalogue.use_registry(options.url))
    say(f"registry: {describe_registry()}")


def describe_registry() -> str:
    catalogue = session.catalogue
    if not catalogue.is_shared:
        return "in this kernel's memory"
    return mask((catalogue.registry_url or type(catalogue.registry).__name__).partition("?")[0])


TOOLS = Command(
    "%paladin tools",
    "Opens the tool browser, connecting to the MCP servers.",
    _tools,
    [Option("words", "show only the tools that match", metavar="WORD", nargs="*")],
)
REGISTRY = Command(
    "%paladin registry",
    "Shows or chooses where the tool registry is kept.",
    _registry,
    [Option("url", "sqlite:///FILE, postgresql://... or redis://...", metavar="URL", nargs="?")],
)
