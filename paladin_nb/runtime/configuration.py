"""`configure` and the `tool` decorator."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from paladin_nb.adapters.arsenal.functions import OPTIONS_ATTRIBUTE, ToolOptions
from paladin_nb.adapters.arsenal.tool import DEFAULT_TOOL_TIMEOUT, Replay
from paladin_nb.core.ports import LlmPort
from paladin_nb.runtime.io_thread import wait_for
from paladin_nb.runtime.session import session
from paladin_nb.runtime.settings import checked_mode

F = TypeVar("F", bound=Callable[..., Any])


def configure(
    *,
    model: str | LlmPort | None = None,
    base_url: str | None = None,
    approve: str | None = None,
    share: str | None = None,
) -> None:
    """Sets defaults for this kernel or script. What is left out stays as it was."""
    given = {"approve": approve, "share": share}
    modes = {name: checked_mode(name, mode) for name, mode in given.items() if mode is not None}
    if model is not None or base_url is not None:
        session.settings.set_model(model, base_url)
    for name, mode in modes.items():
        session.settings.set_mode(name, mode)
    if approve is not None:
        session.approvals.forget()


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, timeout: float = ..., approve: bool = ..., threaded: bool = ..., replay: Replay = ...
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    timeout: float = DEFAULT_TOOL_TIMEOUT,
    approve: bool = False,
    threaded: bool = False,
    replay: Replay = "run",
) -> F | Callable[[F], F]:
    """Sets a function's options as a tool and registers it. It stays an ordinary function.

    `approve` asks before each call. `threaded` runs calls concurrently, off the caller's thread.
    `replay="record"` makes a replay use the recorded result instead of calling the function.
    """
    options = ToolOptions(timeout, approve, threaded, replay)

    def decorate(function: F) -> F:
        setattr(function, OPTIONS_ATTRIBUTE, options)
        wait_for(session.catalogue.register(function))
        return function

    return decorate if function is None else decorate(function)
