"""Any server that speaks Chat Completions."""

import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from paladin_nb.adapters.llm.chat_reader import ChatReader
from paladin_nb.adapters.llm.chat_request import chat_body
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.exchange import exchange
from paladin_nb.adapters.llm.negotiation import Body, Extra, negotiate
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply, Restart

_EXTRAS = (
    Extra("stream_options", "stream_options|include_usage"),
    Extra("response_format", "response.format|schema|grammar"),
)


class ChatCompletionsLlm:
    """An `LlmPort` that is cheap to make: connections belong to the event loop, not to it.

    `extra_body` is laid over each request's body. See `Endpoint` for the other options.
    Transient failures are left to `RetryingLlm`.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        api_key: str | None = None,
        provider: str = "compatible",
        extra_body: Mapping[str, Any] | None = None,
        key_variable: str | None = None,
        stall: float | None = None,
    ) -> None:
        self.endpoint = Endpoint(provider, model, base_url, api_key, key_variable, stall)
        self._extra_body = dict(extra_body or {})

    @property
    def model_id(self) -> str:
        return self.endpoint.name

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if request.tools and request.output_schema:
            return self._ask_then_constrain(request)
        return self._ask(request)

    def _ask(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        def send(body: Body) -> AsyncGenerator[LlmEvent, None]:
            reader = ChatReader(request, self.endpoint)
            return exchange("openai", self.endpoint, "/chat/completions", body, reader)

        extras = [extra for extra in _EXTRAS if extra.key not in self._extra_body]
        return negotiate(self.endpoint, request, extras, self._body, send)

    def _body(self, request: LlmRequest) -> Body:
        return chat_body(request, self.endpoint) | self._extra_body

    async def _ask_then_constrain(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        """Schema mode shuts out tool calls, so it starts once the model has answered in prose."""
        prose: Reply | None = None
        async with aclosing(self._ask(request)) as events:
            async for event in events:
                if isinstance(event, Reply) and _is_prose(event):
                    prose = event
                else:
                    yield event
        if prose is None:
            return
        yield Restart("The answer was not in the form asked for")
        async with aclosing(self._ask(replace(request, tools=()))) as events:
            async for event in events:
                if isinstance(event, Reply):
                    event = replace(event, usage=prose.usage + event.usage)
                yield event


def _is_prose(reply: Reply) -> bool:
    if reply.message.calls or reply.finish == "length":
        return False
    try:
        json.loads(reply.message.content.strip().strip("`").removeprefix("json"))
    except (ValueError, RecursionError):
        return True
    return False
