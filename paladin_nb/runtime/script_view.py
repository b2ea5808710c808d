"""The view of a plain script: notices on stderr, and questions if there is a keyboard."""

import builtins
import getpass
import inspect
import sys
from collections.abc import Callable

from paladin_nb.adapters.console import say
from paladin_nb.core.tools import Approval
from paladin_nb.core.trace import Trace


class ScriptView:
    """Implements `View`. The answer is the caller's to print."""

    def __init__(self) -> None:
        self._notices_shown = self._calls_shown = 0

    def refresh(self, trace: Trace) -> None:
        for notice in trace.notices[self._notices_shown :]:
            say(notice.text, stderr=True)
        for call in trace.ended_calls[self._calls_shown :]:
            say(call.result.printed if call.result else "", end="")
        self._notices_shown, self._calls_shown = len(trace.notices), len(trace.ended_calls)

    def ask_approval(self, approval: Approval, trace: Trace) -> str | None:
        request = f"{approval.agent} wants to {approval.action}:\n\n{approval.detail}\n\n"
        return _ask(input, f"{visible(request)}Allow? [y]es, [n]o or [a]lways: ")

    def ask_secret(self, prompt: str) -> str | None:
        return _ask(getpass.getpass, prompt)

    def close(self, trace: Trace) -> None:
        self.refresh(trace)


def visible(text: str) -> str:
    """Spells out the characters that could hide or reorder part of what is being approved."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def _ask(ask: Callable[[str], str], prompt: str) -> str | None:
    # A kernel has no terminal, but it replaces `input` with one that asks its front end.
    if inspect.isbuiltin(builtins.input) and not (sys.stdin and sys.stdin.isatty()):
        return None
    try:
        return ask(prompt)
    except (EOFError, NotImplementedError):
        return None
