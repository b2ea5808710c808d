"""The errors, and the phrases that they share with our other messages.

Each error's message is one line that names the cause and, where there is one, the fix.
"""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from paladin_nb.core.results import PaladinResult


class PaladinError(Exception):
    """A run could not go on. `result` holds what it had produced by then."""

    is_retryable: bool = False
    result: PaladinResult | None = None


class ConfigurationError(PaladinError):
    """An agent, option or setting is wrong. Trying again cannot help."""


class ExecutionError(PaladinError):
    """A run failed for a reason other than the model's service."""

    def __init__(self, message: str, *, is_retryable: bool = False) -> None:
        super().__init__(message)
        self.is_retryable = is_retryable


class LlmError(PaladinError):
    """The model gave no whole reply. `partial_text` is what had arrived."""

    # The message without its fix, if it was made by `because`.
    cause = ""

    def __init__(
        self,
        message: str,
        *,
        is_retryable: bool = False,
        status: int | None = None,
        retry_after: float | None = None,
        partial_text: str = "",
    ) -> None:
        super().__init__(message)
        self.is_retryable = is_retryable
        self.status = status
        self.retry_after = retry_after
        self.partial_text = partial_text

    @classmethod
    def because(cls, cause: str, fix: str, **details: Any) -> Self:
        """An error whose cause can be shown alone, while it is too soon for the user to act."""
        error = cls(f"{cause}. {fix}", **details)
        error.cause = cause
        return error


class ContextOverflow(LlmError):
    """The request does not fit the model's context window."""


class ModelUnavailable(LlmError):
    """No request to this model can succeed: a bad key, an unknown model, a spent quota."""


class RunHalted(PaladinError):
    """Ends every enclosing run. It never becomes a tool result or a team member's failure."""


class ApprovalRequired(RunHalted):
    """A tool needs approval and there is no one to ask."""


class AnswerRequired(RunHalted):
    """A team has a person among its members, and there is no one to ask and no record."""


class ReplayMiss(RunHalted):
    """Replay is strict and no usable record matches."""


class BudgetExceeded(RunHalted):
    """The token or dollar budget is spent."""


class ArsenalError(Exception):
    """A tool could not be called. Within a run, the model is told and the run goes on."""

    is_retryable: bool = False


class ToolNotFound(ArsenalError):
    """No tool has that name."""


class InvalidArguments(ArsenalError):
    """The arguments, or a tool's own name or schema, are not acceptable."""


class ToolTimeout(ArsenalError):
    """The tool ran past its time limit."""

    is_retryable = True


class ProtocolError(ArsenalError):
    """A tool server answered in a way that its protocol does not allow."""


class TransportError(ArsenalError):
    """The connection to a tool server or a registry failed."""

    is_retryable = True


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a slip for."""
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    return by_lowercase[nearest[0]] if nearest else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name; or nothing."""
    return f" Did you mean {nearest!r}?" if (nearest := nearest_name(name, known)) else ""


def counted(number: int, noun: str, *, grouped: bool = False) -> str:
    """Such as "1 file" and "1200 files", or if `grouped`, "1,200 files"."""
    return f"{number:{',' * grouped}} {noun}{'s' * (number != 1)}"


def first_few(names: Sequence[str], most: int) -> str:
    """Such as "a, b and 3 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def clipped(text: str, limit: int) -> str:
    """The first `limit` characters, and an ellipsis if there were more."""
    return text if len(text) <= limit else f"{text[:limit]}…"


def in_words(error: BaseException) -> str:
    """The message of one of ours says it all. Another's may mean little without its type."""
    if isinstance(error, PaladinError | ArsenalError) and str(error):
        return str(error)
    return with_type(error)


def with_type(error: BaseException) -> str:
    """As the last line of a traceback has it."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")
