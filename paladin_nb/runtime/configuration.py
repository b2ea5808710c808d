"""`configure` and the `tool` decorator."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

from paladin_nb.adapters.arsenal.functions import OPTIONS_ATTRIBUTE, ToolOptions
from paladin_nb.adapters.arsenal.tool import DEFAULT_TOOL_TIMEOUT, Replay
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.ports import ArsenalRegistry, LlmPort
from paladin_nb.runtime.io_thread import wait_for
from paladin_nb.runtime.session import session
from paladin_nb.runtime.settings import checked_mode

F = TypeVar("F", bound=Callable[..., Any])


def configure(
    *,
    model: str | LlmPort | None = None,
    base_url: str | None = None,
    approve: str | None = None,
    replay: str | None = None,
    records: str | os.PathLike[str] | None = None,
    registry: str | ArsenalRegistry | None = None,
    share: str | None = None,
    budget_tokens: float | None = None,
    budget_dollars: float | None = None,
) -> None:
    """Sets defaults for this kernel or script. What is left out stays as it was.

    A budget counts all that has been spent here so far; `math.inf` lifts it.
    """
    budgets = {"budget_tokens": budget_tokens, "budget_dollars": budget_dollars}
    limits = {name: _limit(name, value) for name, value in budgets.items() if value is not None}
    folder = session.settings.records if records is None else _folder(records)
    given = {"approve": approve, "replay": replay, "share": share}
    modes = {name: checked_mode(name, mode) for name, mode in given.items() if mode is not None}
    if registry is not None:
        wait_for(session.catalogue.use_registry(registry))
    if model is not None or base_url is not None:
        session.settings.set_model(model, base_url)
    for name, mode in modes.items():
        session.settings.set_mode(name, mode)
    if approve is not None:
        session.approvals.forget()
    session.settings.records = folder
    vars(session.ledger).update(limits)


def _limit(name: str, value: object) -> float:
    if not isinstance(value, int | float) or not value >= 0:
        raise ConfigurationError(f"{name} must be a number of 0 or more, not {value!r}.")
    return value


def _folder(name: str | os.PathLike[str]) -> Path:
    folder = Path(name).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise ConfigurationError(f"records must be a folder, and {name} is a file.")
    return folder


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
