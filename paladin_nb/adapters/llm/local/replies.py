"""One request's way through the embedded model: find the engine, and call or analyse."""

import asyncio
from collections.abc import AsyncGenerator
from importlib import import_module

from paladin_nb.adapters.llm.engine.engine import Engine, engines
from paladin_nb.adapters.llm.local.calls import call_or_answer
from paladin_nb.adapters.llm.local.look import Look
from paladin_nb.adapters.llm.local.writer import Writer
from paladin_nb.core.errors import LlmError
from paladin_nb.core.llm import Delta, LlmEvent, LlmRequest
from paladin_nb.core.messages import Message

# How long after its connections break the engine's process may take to be seen to have ended.
_DYING_SECONDS = 0.5


async def reply_to(request: LlmRequest, model: str, look: Look) -> AsyncGenerator[LlmEvent, None]:
    deltas: asyncio.Queue[Delta | None] = asyncio.Queue()
    async with engines.using(model) as engine:
        writer = Writer(engine, request, deltas.put_nowait)
        task = asyncio.create_task(_compose(writer, request, look))
        task.add_done_callback(lambda _: deltas.put_nowait(None))
        try:
            while delta := await deltas.get():
                yield delta
            yield writer.reply(await task)
        except LlmError as error:
            if error.is_retryable and await _has_died(engine):
                raise engine.died() from None
            raise
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


async def _compose(writer: Writer, request: LlmRequest, look: Look) -> Message:
    if message := await call_or_answer(writer, request):
        return message
    # pandas and DuckDB take a second to load, which would hold up every other run.
    module = await asyncio.to_thread(import_module, f"{__package__}.analysis.analyst")
    answer: Message = await module.analyse(writer, request, look)
    return answer


async def _has_died(engine: Engine) -> bool:
    await asyncio.sleep(_DYING_SECONDS if engine.child.is_alive else 0)
    return not engine.child.is_alive
