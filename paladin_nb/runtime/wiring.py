"""Gives each agent of one run its model, its tools and its conversation."""

from typing import Any

from paladin_nb.adapters.arsenal.toolbox import Toolbox
from paladin_nb.core.agent import Paladin
from paladin_nb.core.ports import ArsenalPort, LlmPort
from paladin_nb.core.service import PaladinExecutionService
from paladin_nb.core.user import Approval
from paladin_nb.runtime.bridge import Bridge
from paladin_nb.runtime.models import open_model
from paladin_nb.runtime.options import RunOptions
from paladin_nb.runtime.session import session


class Wiring:
    """The adapters of one run and of the runs inside it."""

    def __init__(self, bridge: Bridge[Any], options: RunOptions) -> None:
        self._bridge, self._options = bridge, options
        self.service = PaladinExecutionService(
            self._llm,
            self._arsenal,
            session.conversations.garrison_for,
            resolve=session.find_agent,
            turn_id=session.conversations.next_turn_id,
        )

    def _llm(self, agent: Paladin) -> LlmPort:
        settings = session.settings
        named = (self._options.model, agent.model, settings.named_model)
        model = next((each for each in named if each is not None), None) or settings.model
        # An agent's address is for its own model, and must not get another provider's key.
        own_url = agent.base_url if _same_provider(model, agent.model or settings.model) else None
        base_url = own_url or settings.base_url(model)
        return open_model(model, base_url, settings.variable, self._ask_secret)

    def _arsenal(self, agent: Paladin) -> ArsenalPort | None:
        if not agent.tools:
            return None
        return Toolbox([session.catalogue.resolve(entry) for entry in agent.tools], self._approve)

    async def _approve(self, approval: Approval) -> bool:
        mode = self._options.approve or session.settings.mode("approve")
        return await session.approvals.decide(mode, self._bridge, approval)

    async def _ask_secret(self, prompt: str) -> str | None:
        return await self._bridge.on_view(lambda view, trace: view.ask_secret(prompt))


def _same_provider(one: Any, other: Any) -> bool:
    specs = isinstance(one, str) and isinstance(other, str)
    return specs and one.partition(":")[0] == other.partition(":")[0]
