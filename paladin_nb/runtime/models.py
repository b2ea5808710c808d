"""Turns the name of a model into an `LlmPort`."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from paladin_nb.adapters.llm.chat import ChatCompletionsLlm
from paladin_nb.adapters.llm.providers import PROVIDERS
from paladin_nb.adapters.llm.retry import RetryingLlm
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.llm import LlmEvent, LlmRequest
from paladin_nb.core.model_spec import ModelSpec
from paladin_nb.core.ports import LlmPort

Variable = Callable[[str], str | None]
AskSecret = Callable[[str], Awaitable[str | None]]


def open_model(
    model: str | LlmPort, base_url: str | None, variable: Variable, ask_secret: AskSecret
) -> LlmPort:
    """The model with retries. Nothing is imported, asked for or opened until it streams."""
    if not isinstance(model, str):
        return RetryingLlm(model)
    return RetryingLlm(_Deferred(model, base_url, variable))


class _Deferred:
    def __init__(self, model_id: str, base_url: str | None, variable: Variable) -> None:
        self.model_id = model_id
        self._spec = ModelSpec.parse(model_id)
        self._base_url = base_url
        self._variable = variable

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        async with aclosing(self._adapter().stream(request)) as events:
            async for event in events:
                yield event

    def _adapter(self) -> LlmPort:
        name, model = self._spec
        if name == "local":
            from paladin_nb.adapters.llm.local import LocalLlm

            return LocalLlm(model)
        provider = PROVIDERS[name]
        url = self._base_url or provider.base_url
        if not url:
            raise ConfigurationError(f"{self.model_id} needs an address. Give --base-url URL.")
        key = self._variable(provider.key_variable) if provider.key_variable else None
        return ChatCompletionsLlm(model, base_url=url, api_key=key, provider=name)
