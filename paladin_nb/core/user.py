"""The person at the keyboard, as adapters see them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Approval:
    """`agent` wants to do `action`, such as "run this code". `detail` is shown in full.

    An answer of "always" covers every later request with the same `subject`.
    """

    agent: str
    subject: str
    action: str
    detail: str
    language: str = "json"


# True if the user allows it. Raises `ApprovalRequired` if no one can be asked.
Approver = Callable[[Approval], Awaitable[bool]]


class CallerThread(Protocol):
    """Runs a function on the thread that started the run. Cancelling the wait interrupts it."""

    async def __call__(self, function: Callable[[], T]) -> T: ...
