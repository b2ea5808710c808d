"""Fills in what a reply cost, from the prices that genai-prices ships with."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, Usage
from paladin_nb.core.ports import LlmPort

_FREE = ("local", "ollama")
_LISTED_AS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "deepseek": "deepseek",
    "gemini": "google",
    "openrouter": "openrouter",
}
_loaded: set[str] = set()


class PricedLlm:
    """Sets `Usage.dollars`, unless the model reported it or its price is unknown."""

    def __init__(self, inner: LlmPort) -> None:
        self._inner = inner
        self._provider, _, self._model = (part.strip() for part in inner.model_id.partition(":"))

    @property
    def model_id(self) -> str:
        return self._inner.model_id

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if self._provider in _FREE or self._provider in _LISTED_AS:
            return self._priced(request)
        return self._inner.stream(request)

    async def _priced(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if self._provider in _LISTED_AS and self._provider not in _loaded:
            # The first look-up loads the price list, which would hold up the event loop.
            await asyncio.to_thread(self._dollars, Usage())
            _loaded.add(self._provider)
        async with aclosing(self._inner.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply) and event.usage.dollars is None:
                    usage = replace(event.usage, dollars=self._dollars(event.usage))
                    event = replace(event, usage=usage)
                yield event

    def _dollars(self, usage: Usage) -> float | None:
        if self._provider in _FREE:  # Ollama passes its "cloud" models on to a paid service.
            return None if self._model.endswith((":cloud", "-cloud")) else 0.0
        import genai_prices

        try:
            counts = genai_prices.Usage(
                input_tokens=usage.prompt_tokens,
                output_tokens=usage.completion_tokens,
                cache_read_tokens=usage.cache_read_tokens,
                cache_write_tokens=usage.cache_write_tokens,
            )
            listed = _LISTED_AS[self._provider]
            return float(
                genai_prices.calc_price(counts, self._model, provider_id=listed).total_price
            )
        except (LookupError, ValueError):  # An unlisted model, or counts that do not add up.
            return None
