"""One request's way through the embedded model: find the engine, fit, answer, and remark."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from paladin_nb.adapters.llm.engine.engine import Engine, engines
from paladin_nb.adapters.llm.local.scaffold import prompts
from paladin_nb.adapters.llm.local.scaffold.answering import Answering
from paladin_nb.adapters.llm.local.scaffold.examples import examples_for, tips_for
from paladin_nb.adapters.llm.local.scaffold.grounding import unsupported_numbers
from paladin_nb.adapters.llm.local.scaffold.steps import is_python, tables_in
from paladin_nb.adapters.llm.tokens import fit, text_tokens
from paladin_nb.core.errors import LlmError
from paladin_nb.core.llm import LlmEvent, LlmRequest, Reply

# How long after its connections break the engine's process may take to be seen to have ended.
_DYING_SECONDS = 0.5


async def reply_to(request: LlmRequest, model: str) -> AsyncGenerator[LlmEvent, None]:
    has_python = any(map(is_python, request.tools))
    async with engines.using(model) as engine:
        examples = _example_tokens(request) if has_python and not engine.calls_tools else 0
        fitted = fit(request, engine.context - examples)
        answering = Answering(engine, fitted.request)
        try:
            async with aclosing(answering.deltas()) as deltas:
                async for delta in deltas:
                    yield delta
        except LlmError as error:
            if error.is_retryable and await _has_died(engine):
                raise engine.died() from None
            raise
    reply = answering.reply
    doubts = (*reply.doubts, *answering.doubts, *_doubts(reply, request))
    yield fitted.remarked(replace(reply, notes=tuple(answering.notes), doubts=doubts))


def _example_tokens(request: LlmRequest) -> int:
    task, tables = request.turn[0].own_text, tables_in(request)
    examples = (text for _, text in (*prompts.EXAMPLES, *examples_for(task, tables)))
    return sum(map(text_tokens, (*examples, tips_for(task, tables))))


async def _has_died(engine: Engine) -> bool:
    await asyncio.sleep(_DYING_SECONDS if engine.child.is_alive else 0)
    return not engine.child.is_alive


def _doubts(reply: Reply, request: LlmRequest) -> list[str]:
    """Small models make numbers up. Once tools have run, such a number is pointed out."""
    if reply.message.calls or not any(message.role == "tool" for message in request.messages):
        return []
    numbers = unsupported_numbers(reply.message.content, request)
    return [f"Not in any tool's output, so check it: {', '.join(numbers[:5])}."] if numbers else []
