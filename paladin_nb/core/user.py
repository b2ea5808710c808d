"""The person at the keyboard, as adapters see them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Approval:
    """`agent` wants to do `action`, such as "run this code". `detail` is shown in full.

    An answer of "always" covers every later request with the same `subject`. `call` is the id of
    the run and the id of its tool call, if it is a call that needs the approval.
    """

    agent: str
    subject: str
    action: str
    detail: str
    language: str = "json"
    call: tuple[int, str] | None = None


# True if the user allows it. Raises `ApprovalRequired` if no one can be asked.
Approver = Callable[[Approval], Awaitable[bool]]


class ToolRunner(Protocol):
    """Runs a tool's code, never on the loop that waits for it. Cancelling the wait stops it."""

    async def on_caller(self, function: Callable[[], T]) -> T:
        """On the thread that started the run."""

    async def on_thread(self, function: Callable[[], T]) -> T:
        """On a thread of its own."""

    async def on_loop(self, function: Callable[[], Awaitable[T]]) -> T:
        """On the caller's event loop if the run is awaited, and else on one kept for tools."""
