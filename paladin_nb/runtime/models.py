"""Turns the name of a model into an `LlmPort`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from paladin_nb.adapters.environment import Lookup
from paladin_nb.adapters.llm.errors import KeyRefused
from paladin_nb.adapters.llm.providers import AskSecret, Endpoint, find_endpoint, forget_typed_key
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.llm import LlmEvent, LlmRequest, ModelSpec
from paladin_nb.core.ports import LlmPort

# By model and base URL.
Endpoints = dict[tuple[str, str | None], Endpoint]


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
