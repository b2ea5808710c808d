"""One module for each library, with a class `Contender`. Each imports only its own library."""

from collections.abc import Callable
from importlib import import_module
from typing import Protocol

from benchmarks.overhead.script import Script, Tool

FLOOR, OURS = "bare HTTP", "paladin_nb"
PEERS = ("openai-agents", "pydantic-ai", "smolagents", "LangGraph", "chatlas")
# The others draw nothing in a notebook.
DRAWING = (OURS, "smolagents", "chatlas")


class Contender(Protocol):
    """Making one defines an agent. Each call starts a new conversation, and gives its answer."""

    def __init__(self, url: str, model: str, tools: list[Tool]) -> None: ...

    def run(self) -> str:
        """The cheapest way to the answer, which streams only if the library always does."""

    def stream(self) -> str:
        """Receives each piece of the answer as it comes, and draws nothing."""

    def together(self, count: int) -> Callable[[], list[str]]:
        """Prepares so many runs. Calling the result makes them all at once."""


def define(name: str, url: str, script: Script, tools: list[Tool]) -> Contender:
    module = import_module(f"{__name__}.{name.lower().replace('-', '_').replace(' ', '_')}")
    contender: Contender = module.Contender(url, script.name, tools)
    return contender
