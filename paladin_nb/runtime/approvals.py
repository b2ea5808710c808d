"""Asks the user whether a tool may run, and what a server wants to know. No record holds a yes."""

import re
import unicodedata
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from paladin_nb.adapters.secrets import mask
from paladin_nb.core.context import clock_stopped, current
from paladin_nb.core.errors import ApprovalRequired
from paladin_nb.core.events import Pending
from paladin_nb.core.tools import Approval, Ask, Decision
from paladin_nb.core.trace import Trace
from paladin_nb.runtime.bridge import current_bridge
from paladin_nb.runtime.frontend import Question, View
from paladin_nb.runtime.settings import Settings

_ANSWERS = {"y": "yes", "yes": "yes", "n": "no", "no": "no", "a": "always", "always": "always"}
# A dash is punctuation only before a blank: "no-one" is a word, and "n, -1 is missing" has a sign.
_FIRST_WORD = re.compile(r"(\w++)(?:(?:[\s,:;!–—，、：；。！]|[-.]++(?!\S))++|$)")  # noqa: RUF001

_QUESTION = 'Allow? [y]es, [n]o or [a]lways (or "n, your reason"): '
_NOT_UNDERSTOOD = 'Not understood. Type y (yes), n (no), a (always), or "n, your reason": '
_YES_BUT = 'Not run yet. Type y alone to run it as it is, or "n, what to change": '


class Approvals:
    """Remembers what the user answered "always" to, until the mode is set again."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._always: set[str] = set()

    def forget(self) -> None:
        self._always.clear()

    async def decide(self, approval: Approval) -> Decision:
        """An `Approver`, for whichever run is calling."""
        if (mode := self._mode()) != "ask":
            return Decision(mode == "auto")
        async with _pending():
            if approval.subject in self._always:
                return Decision(True)
            answer, reason = await current_bridge().on_view(partial(_ask, approval))
        return self._decided(approval, answer, reason)

    async def reconsider(self, approval: Approval) -> Decision:
        """For a call that was refused when it was recorded. Only a person's yes to it will do."""
        if self._mode() != "ask":
            return Decision(False)
        bridge = current_bridge()
        again = replace(approval, action=f"{approval.action}, which was refused before")
        with suppress(ApprovalRequired):
            async with _pending():
                return self._decided(approval, *await bridge.on_view(partial(_ask, again)))
        return Decision(False)

    def interview(self) -> AbstractAsyncContextManager[Ask | None]:
        """An `Interview` for a server's own questions. `auto` cannot answer those, so it asks."""
        return nullcontext() if self._mode() == "deny" else interview()

    def _mode(self) -> str:
        return current().options.approve or self._settings.mode("approve")

    def _decided(self, approval: Approval, answer: str, reason: str) -> Decision:
        if answer == "always":
            self._always.add(approval.subject)
        return Decision(answer != "no", reason)


@asynccontextmanager
async def interview() -> AsyncIterator[Ask | None]:
    """An `Interview`, for whichever run is calling."""
    bridge = current().bridge

    async def ask(title: str, detail: str, prompt: str, **more: Any) -> str | None:
        question = Question(mask(title), mask(detail), mask(prompt), **more)
        return await current_bridge().on_view(lambda view, trace: view.ask(question, trace))

    if not (bridge and bridge.can_ask):
        yield None
        return
    with clock_stopped():
        async with _pending():
            yield ask


@asynccontextmanager
async def _pending() -> AsyncIterator[None]:
    """Waits for the turn to ask. A view shows the call as waiting until the block ends."""
    run, call = current().run, current().call
    if run:
        run.emit(Pending(run.id, call.id, True))
    try:
        async with current_bridge().asking:
            yield
    finally:
        if run:
            run.emit(Pending(run.id, call.id, False))


def _ask(approval: Approval, view: View, trace: Trace) -> tuple[str, str]:
    """One of the `_ANSWERS`, and the reason that came with a no."""
    title = f"{approval.agent} wants to {approval.action}:"
    question = Question(title, approval.detail, _QUESTION, approval.language, approval.call)
    while (typed := view.ask(question, trace)) is not None:
        word, reason = _split(typed)
        answer = _ANSWERS.get(word)
        if answer == "no" or (answer and not reason):
            return answer, reason
        question = question._replace(prompt=_YES_BUT if answer else _NOT_UNDERSTOOD)
    raise ApprovalRequired(
        f"{approval.agent} needs approval to {approval.action}, and no one can be asked here. "
        "To allow it, run `%paladin approve auto` or set PALADIN_APPROVE=auto."
    )


def _split(typed: str) -> tuple[str, str]:
    """The first word, in plain lower case, and what follows its punctuation."""
    found = _FIRST_WORD.match(typed := typed.strip())
    if found is None:
        return "", typed
    return unicodedata.normalize("NFKC", found[1]).lower(), typed[found.end() :]
