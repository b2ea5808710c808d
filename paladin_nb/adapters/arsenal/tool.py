"""A tool that can be run, and a source of several."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from paladin_nb.core.errors import TransportError
from paladin_nb.core.tools import Armament, ArmamentCall, ArmamentResult

DEFAULT_TOOL_TIMEOUT = 60.0
# Between a source's name and a tool's own. Unlike a dot, every provider allows it in a name.
SEPARATOR = "__"

Replay = Literal["run", "record"]


@dataclass(frozen=True, slots=True)
class Tool:
    """An armament with the code behind it. `run` is given arguments that fit the schema.

    The calls of one agent to tools that are `in_order` run one after another, as it wrote them.
    """

    armament: Armament
    run: Callable[[ArmamentCall], Awaitable[ArmamentResult]]
    timeout: float = DEFAULT_TOOL_TIMEOUT
    approve: bool = False
    replay: Replay = "run"
    in_order: bool = False
    # What its results depend on besides the call, such as the values that a `partial` binds.
    bound: Any = None


class ToolSource(Protocol):
    """A set of tools that may change, such as a server's."""

    @property
    def name(self) -> str: ...

    @property
    def replay(self) -> Replay: ...

    def offers(self, name: str) -> bool:
        """Whether a tool of this name may be used, if there is one. It asks no server."""

    async def tools(self, *, refresh: bool = False) -> Sequence[Tool]:
        """The current tools. It is asked before every request, so it must be cheap."""


class NotSent(TransportError):
    """A request certainly did not reach its server, so it is safe to send again."""
