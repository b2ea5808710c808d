"""Any server that speaks Chat Completions."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any

from paladin_nb.adapters.llm.chat_reader import ChatReader
from paladin_nb.adapters.llm.chat_request import chat_body
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.exchange import exchange
from paladin_nb.core.llm import LlmEvent, LlmRequest


class ChatCompletionsLlm:
    """An `LlmPort` that is cheap to make: connections belong to the event loop, not to it.

    `extra_body` is laid over each request's body. `stall` replaces the provider's limit on
    silence, in seconds. It tries once; `RetryingLlm` tries again.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        api_key: str | None = None,
        provider: str = "compatible",
        extra_body: Mapping[str, Any] | None = None,
        stall: float | None = None,
    ) -> None:
        self.endpoint = Endpoint(provider, model, base_url, api_key, stall)
        self._extra_body = dict(extra_body or {})

    @property
    def model_id(self) -> str:
        return self.endpoint.name

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        body = chat_body(request, self.endpoint) | self._extra_body
        reader = ChatReader(request, self.endpoint)
        return exchange("openai", self.endpoint, "/chat/completions", body, reader)
