"""Gives each agent of one run its model, its tools and its conversation."""

from typing import Any
from weakref import WeakKeyDictionary

from paladin_nb.adapters.arsenal.toolbox import Tool, Toolbox, ToolSource
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.llm.masking import MaskedLlm
from paladin_nb.adapters.llm.providers import PROVIDERS
from paladin_nb.adapters.llm.retry import RetryingLlm, VisionLlm
from paladin_nb.adapters.llm.tokens import PricedLlm
from paladin_nb.adapters.records.replay import (
    RecordedLlm,
    RecordedResults,
    RecordedSource,
    Recorder,
)
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import Run, current
from paladin_nb.core.llm import ModelSpec
from paladin_nb.core.ports import ArsenalPort, LlmPort
from paladin_nb.core.service import PaladinExecutionService
from paladin_nb.runtime.bridge import current_bridge
from paladin_nb.runtime.ledger import BudgetedLlm, CountedLlm
from paladin_nb.runtime.models import Endpoints, open_model
from paladin_nb.runtime.session import Session


class Wiring:
    """The adapters of one run and of the runs inside it.

    Unless it `remembers`, no agent has a conversation. The rows of a map share a `limiter` and
    `endpoints`.
    """

    def __init__(
        self,
        session: Session,
        recorder: Recorder | None,
        *,
        remembers: bool = True,
        limiter: Limiter | None = None,
        endpoints: Endpoints | None = None,
    ) -> None:
        self._endpoints = {} if endpoints is None else endpoints
        self._session, self._limiter = session, limiter
        self._recorder = recorder
        self._recorded: WeakKeyDictionary[Run, RecordedLlm] = WeakKeyDictionary()
        self.service = PaladinExecutionService(
            self._llm,
            self._arsenal,
            session.conversations.garrison_for if remembers else None,
            resolve=session.find_agent,
            turn_id=session.conversations.next_turn_id,
        )

    def _llm(self, agent: Paladin) -> LlmPort:
        """From the outside in: tally, records, mask, price, images, retries, budget, adapter."""
        settings, ledger = self._session.settings, self._session.ledger
        choices = (current().options.model, agent.model, settings.named_model)
        named = next((each for each in choices if each is not None), None)
        model = settings.model if named is None else named
        # An agent's address is for its own model, and must not get another provider's key.
        own_url = agent.base_url if _same_provider(model, agent.model or settings.model) else None
        url = own_url or settings.base_url(model)
        adapter = open_model(model, url, settings.variable, _ask_secret, self._endpoints)
        # The budget is checked after any wait for the limiter, in which others may spend it.
        retrying = RetryingLlm(BudgetedLlm(adapter, ledger), self._limiter)
        sees = not isinstance(model, str) or PROVIDERS[ModelSpec.parse(model).provider].sees_images
        llm: LlmPort = MaskedLlm(PricedLlm(VisionLlm(retrying, sees=sees)))
        if self._recorder and getattr(model, "recorded", True):
            llm = self._recorded[_run()] = RecordedLlm(llm, self._recorder, named=named is not None)
        return CountedLlm(llm, ledger)

    def _arsenal(self, agent: Paladin) -> ArsenalPort | None:
        if not agent.tools:
            return None
        members = [self._session.catalogue.resolve(entry) for entry in agent.tools]
        approve = self._session.approvals.decide
        recorder, llm = self._recorder, self._recorded.get(_run())
        if recorder is None or llm is None:
            return Toolbox(members, approve)
        recorded: list[Tool | ToolSource] = [
            each
            if isinstance(each, Tool) or each.replay == "run"
            else RecordedSource(each, recorder, llm, _run())
            for each in members
        ]
        sources = [each for each in recorded if isinstance(each, RecordedSource)]
        return Toolbox(recorded, approve, RecordedResults(recorder, llm, sources))


async def _ask_secret(prompt: str) -> str | None:
    return await current_bridge().on_view(lambda view, trace: view.ask_secret(prompt))


def _run() -> Run:
    run = current().run
    assert run is not None
    return run


def _same_provider(one: Any, other: Any) -> bool:
    specs = isinstance(one, str) and isinstance(other, str)
    return specs and one.partition(":")[0] == other.partition(":")[0]
