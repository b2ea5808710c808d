"""Decides whether a tool may run, by asking the user. A record never holds the decision."""

from functools import partial

from paladin_nb.core.context import current
from paladin_nb.core.errors import ApprovalRequired
from paladin_nb.core.tools import Approval, Decision
from paladin_nb.core.trace import Trace
from paladin_nb.runtime.bridge import current_bridge
from paladin_nb.runtime.frontend import View
from paladin_nb.runtime.settings import Settings

_ANSWERS = {"y": "yes", "yes": "yes", "n": "no", "no": "no", "a": "always", "always": "always"}


class Approvals:
    """Remembers what the user answered "always" to, until the mode is set again."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._always: set[str] = set()

    def forget(self) -> None:
        self._always.clear()

    async def decide(self, approval: Approval) -> Decision:
        """An `Approver`, for whichever run is calling."""
        mode = current().options.approve or self._settings.mode("approve")
        if mode != "ask":
            return Decision(mode == "auto")
        bridge = current_bridge()
        async with bridge.asking:
            if approval.subject in self._always:
                return Decision(True)
            answer = await bridge.on_view(partial(_ask, approval))
        if answer == "always":
            self._always.add(approval.subject)
        return Decision(answer != "no")


def _ask(approval: Approval, view: View, trace: Trace) -> str:
    while (typed := view.ask_approval(approval, trace)) is not None:
        if answer := _ANSWERS.get(typed.strip().lower()):
            return answer
    raise ApprovalRequired(
        f"{approval.agent} needs approval to {approval.action}, and no one can be asked here. "
        "To allow it, run `%paladin approve auto` or set PALADIN_APPROVE=auto."
    )
