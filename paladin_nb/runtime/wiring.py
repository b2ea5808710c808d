"""Gives each agent of one run its model, its tools and its conversation."""

from collections.abc import AsyncGenerator, Callable, Hashable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from paladin_nb.adapters.arsenal.toolbox import Tool, Toolbox, ToolSource
from paladin_nb.adapters.environment import Lookup
from paladin_nb.adapters.extras import require_extra
from paladin_nb.adapters.llm.chat import ChatCompletionsLlm
from paladin_nb.adapters.llm.claude import ClaudeLlm
from paladin_nb.adapters.llm.client import load_sdk
from paladin_nb.adapters.llm.errors import KeyRefused
from paladin_nb.adapters.llm.limiter import Limiter
from paladin_nb.adapters.llm.local import LocalLlm
from paladin_nb.adapters.llm.local.look import Look, no_variables
from paladin_nb.adapters.llm.providers import (
    PROVIDERS,
    AskSecret,
    Endpoint,
    find_endpoint,
    holds_key,
    is_public,
)
from paladin_nb.adapters.llm.responses import ResponsesLlm
from paladin_nb.adapters.llm.retry import RetryingLlm, VisionLlm
from paladin_nb.adapters.llm.tokens import PricedLlm
from paladin_nb.adapters.records.calls import RecordedCalls, RecordedSource
from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.records.replies import RecordedLlm, UnrecordedLlm
from paladin_nb.adapters.secrets import MaskedLlm, guard_variables
from paladin_nb.core.agent import Paladin
from paladin_nb.core.context import Run, current, notify
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.llm import LlmEvent, LlmRequest, ModelSpec
from paladin_nb.core.ports import ArsenalPort, LlmPort
from paladin_nb.core.scopes import lent
from paladin_nb.core.service import PaladinExecutionService
from paladin_nb.core.trace import Trace
from paladin_nb.runtime.bridge import current_bridge
from paladin_nb.runtime.frontend import View
from paladin_nb.runtime.members import perform
from paladin_nb.runtime.session import Session
from paladin_nb.runtime.usage import BudgetedLlm, CountedLlm, Ledger

T = TypeVar("T")

ADAPTERS: dict[str, Callable[[Endpoint], LlmPort]] = {
    "chat": ChatCompletionsLlm,
    "responses": ResponsesLlm,
    "claude": ClaudeLlm,
}


class Wiring:
    """The adapters of one run and the runs inside it, or of one map, whose rows share `limiter`."""

    def __init__(self, session: Session, limiter: Limiter | None = None) -> None:
        self._session, self._limiter = session, limiter
        self._named: dict[Hashable, NamedLlm] = {}
        self._recorded: WeakKeyDictionary[Run, RecordedLlm] = WeakKeyDictionary()

    def service(self, recorder: Recorder | None, *, remembers: bool) -> PaladinExecutionService:
        """Unless it `remembers`, no agent has a conversation."""
        conversations = self._session.conversations
        return PaladinExecutionService(
            partial(self._llm, recorder),
            partial(self._arsenal, recorder),
            conversations.garrison_for if remembers else None,
            resolve=self._session.find_member,
            turn_id=conversations.next_turn_id,
            perform=partial(perform, self._session, recorder),
        )

    def _llm(self, recorder: Recorder | None, agent: Paladin) -> LlmPort:
        """From the outside in: the usage tally, the records, and then the live model."""
        settings, ledger = self._session.settings, self._session.ledger
        choices = (current().options.model, agent.model, settings.named_model)
        named = next((each for each in choices if each is not None), None)
        model = settings.model if named is None else named
        # An agent's address and headers are for its own model: keys must not cross providers.
        is_own = _same_provider(model, agent.model or settings.model)
        address = (agent.base_url if is_own else None) or settings.named_base_url(model)
        url = address or settings.base_url(model)
        guard_variables({**agent.options, **agent.headers, "base_url": url})
        headers = agent.headers and self._headers(agent, model if is_own else "local", url)
        if isinstance(model, str):  # Shared, so that a map keeps the key that it began with.
            new = NamedLlm(model, url, settings.variable, look=self._look, headers=headers)
            model = self._named.setdefault((model, url, *headers.items()), new)
        llm = live_model(model, ledger, self._limiter)
        if recorder and getattr(model, "recorded", True):
            llm = RecordedLlm(llm, recorder, named=named is not None, address=address or "")
            self._recorded[_run()] = llm
        elif recorder:
            llm = UnrecordedLlm(llm)
        return CountedLlm(llm, ledger)

    def _headers(self, agent: Paladin, model: str, url: str | None) -> dict[str, str]:
        spec, why = ModelSpec.parse(model), ""
        if spec.provider == "local":
            why = "They go only to its own provider's server."
        # The default may have been a gateway when the agent was defined.
        elif agent.model is None and is_public(spec, url, self._session.settings.variable):
            why = f"To send a key to {spec.provider}, name its model." * holds_key(agent.headers)
        if why:
            notify(f"The headers of {agent.name} were left out. {why}", warning=True)
        return {} if why else agent.headers

    async def _look(self, read: Callable[[Mapping[str, Any], bool], T]) -> T:
        session, given = self._session, current().options.variables
        shares = session.settings.mode("share") == "samples"

        def look() -> T:
            with lent(current().scope):
                return read(session.workspace.variables if given is None else given, shares)

        return await current_bridge().on_caller(look)

    def _arsenal(self, recorder: Recorder | None, agent: Paladin) -> ArsenalPort | None:
        if not agent.tools:
            return None
        members = [self._session.catalogue.resolve(entry) for entry in agent.tools]
        approve = self._session.approvals.decide
        llm = self._recorded.get(_run())
        if recorder is None or llm is None:
            return Toolbox(members, approve)
        recorded: list[Tool | ToolSource] = [
            each
            if isinstance(each, Tool) or each.replay == "run"
            else RecordedSource(each, recorder, llm, _run())
            for each in members
        ]
        sources = [each for each in recorded if isinstance(each, RecordedSource)]
        calls = RecordedCalls(recorder, llm, sources, self._session.approvals.reconsider)
        return Toolbox(recorded, approve, calls)


def live_model(adapter: LlmPort, ledger: Ledger, limiter: Limiter | None = None) -> LlmPort:
    """All that stands between a run and a model that is really asked."""
    sees = not isinstance(adapter, NamedLlm) or adapter.provider.sees_images
    # The budget is checked after any wait for the limiter, in which others may spend it.
    retrying = RetryingLlm(BudgetedLlm(adapter, ledger), limiter)
    return MaskedLlm(PricedLlm(VisionLlm(retrying, sees=sees, insists=limiter is not None)))


async def _ask_secret(prompt: str) -> str | None:
    def ask(view: View, trace: Trace) -> str | None:
        with trace.lock:
            return view.ask_secret(prompt)

    return await current_bridge().on_view(ask)


def _run() -> Run:
    run = current().run
    assert run is not None
    return run


def _same_provider(one: Any, other: Any) -> bool:
    specs = isinstance(one, str) and isinstance(other, str)
    return specs and one.partition(":")[0] == other.partition(":")[0]


class NamedLlm:
    """The adapter for a spec. Until its first request, no SDK is imported and no key is read."""

    def __init__(
        self,
        spec: str,
        base_url: str | None,
        variable: Lookup,
        ask: AskSecret = _ask_secret,
        look: Look = no_variables,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.model_id, self._spec = spec, ModelSpec.parse(spec)
        self.provider = PROVIDERS[self._spec.provider]
        self._base_url, self._variable, self._ask = base_url, variable, ask
        self._look, self._headers = look, headers or {}
        self._adapter: LlmPort | None = None

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        self._adapter = self._adapter or await self._open()
        try:
            async with aclosing(self._adapter.stream(request)) as events:
                async for event in events:
                    yield event
        except KeyRefused:
            self._adapter = None  # The next member of a team looks for a key again.
            raise

    async def _open(self) -> LlmPort:
        if self.provider.api == "embedded":
            if self._base_url:
                raise ConfigurationError(
                    "The local model takes no base URL. "
                    "For a server, name the model as compatible:ID."
                )
            return LocalLlm(self._spec.model, self._look)
        if self.provider.api == "claude":  # Before a key is asked for in vain.
            require_extra("anthropic", "An anthropic: model")
            await load_sdk("anthropic")
        endpoint = await find_endpoint(
            self._spec, self._base_url, self._variable, self._ask, self._headers
        )
        return ADAPTERS[endpoint.api](endpoint)
