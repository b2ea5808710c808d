"""Gives each agent of one run its model, its tools and its conversation."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any
from weakref import WeakKeyDictionary

from paladin_nb.adapters.arsenal.toolbox import Tool, Toolbox, ToolSource
from paladin_nb.adapters.environment import Lookup
from paladin_nb.adapters.llm.errors import KeyRefused
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.llm.masking import MaskedLlm
from paladin_nb.adapters.llm.providers import (
    PROVIDERS,
    AskSecret,
    Endpoint,
    find_endpoint,
    forget_typed_key,
)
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
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.llm import LlmEvent, LlmRequest, ModelSpec
from paladin_nb.core.ports import ArsenalPort, LlmPort
from paladin_nb.core.service import PaladinExecutionService
from paladin_nb.runtime.bridge import current_bridge
from paladin_nb.runtime.session import Session
from paladin_nb.runtime.usage import BudgetedLlm, CountedLlm

# By model and base URL.
Endpoints = dict[tuple[str, str | None], Endpoint]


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


def open_model(
    model: str | LlmPort,
    base_url: str | None,
    variable: Lookup,
    ask_secret: AskSecret,
    found: Endpoints | None = None,
) -> LlmPort:
    """The bare model. `ask_secret` is given the prompt to show.

    No SDK is imported, no key read and nothing opened until a stream is first iterated. Models
    that are given the same `found` look up their address and key once between them.
    """
    if not isinstance(model, str):
        return model
    return _NamedLlm(model, (base_url, variable, ask_secret), {} if found is None else found)


class _NamedLlm:
    """Makes its adapter at the first request."""

    def __init__(
        self, model_id: str, access: tuple[str | None, Lookup, AskSecret], found: Endpoints
    ) -> None:
        self.model_id = model_id
        self.spec = ModelSpec.parse(model_id)
        self._access, self._found = access, found
        self._endpoint: Endpoint | None = None
        self._adapter: LlmPort | None = None

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        self._adapter = self._adapter or await self._open()
        try:
            async with aclosing(self._adapter.stream(request)) as events:
                async for event in events:
                    yield event
        except KeyRefused:
            if self._endpoint:
                forget_typed_key(self._endpoint)
                self._found.clear()
            raise

    async def _open(self) -> LlmPort:
        if self.spec.provider == "local":
            return _local(self.spec.model, self._access[0])
        if self.spec.provider == "anthropic":
            from paladin_nb.adapters.llm.claude import require_sdk

            await require_sdk()  # Before a key is asked for in vain.
        if (key := (self.model_id, self._access[0])) not in self._found:
            self._found[key] = await find_endpoint(self.spec, *self._access)
        self._endpoint = self._found[key]
        return adapter_for(self._endpoint)


def _local(model: str, base_url: str | None) -> LlmPort:
    if base_url:
        raise ConfigurationError(
            "The local model takes no base URL. For a server, name the model as compatible:ID."
        )
    from paladin_nb.adapters.llm.local import LocalLlm

    return LocalLlm(model)


def adapter_for(endpoint: Endpoint) -> LlmPort:
    """The bare adapter that speaks the wire format of the endpoint's provider."""
    if endpoint.provider == "openai":
        from paladin_nb.adapters.llm.responses import ResponsesLlm

        return ResponsesLlm(endpoint)
    if endpoint.provider == "anthropic":
        from paladin_nb.adapters.llm.claude import ClaudeLlm

        return ClaudeLlm(endpoint)
    from paladin_nb.adapters.llm.chat import ChatCompletionsLlm

    return ChatCompletionsLlm(
        endpoint.model,
        base_url=endpoint.base_url,
        api_key=endpoint.api_key,
        provider=endpoint.provider,
        key_variable=endpoint.key_variable,
        stall=endpoint.stall,
    )
