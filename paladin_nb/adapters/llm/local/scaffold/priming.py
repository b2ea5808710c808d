"""Keeps what the engine made of the worked examples on disk.

Reading them takes a CPU many seconds, and loading the outcome a moment. Only the built-in prompt
is ever stored, so none of the user's text reaches the cache.
"""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

from paladin_nb.adapters.llm.engine.engine import Engine
from paladin_nb.adapters.llm.local.scaffold.steps import Step
from paladin_nb.adapters.llm.local.scaffold.transcript import code_prefix, on_the_wire
from paladin_nb.core.context import clock_stopped, report_progress
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.prompts import ANALYST


@asynccontextmanager
async def slot_for(step: Step, engine: Engine) -> AsyncIterator[dict[str, int]]:
    """Gives the request's options for a slot.

    Steps that start with the examples take turns in the first. Any other would read them anew.
    """
    if not step.has_examples:
        yield {}
        return
    async with engine.examples_slot.hold():
        with clock_stopped():
            await prime(engine)
        yield {"id_slot": 0}


async def prime(engine: Engine) -> None:
    """Leaves the examples in the first slot, unless they are still there."""
    if engine.is_primed or engine.calls_tools:
        return
    messages = on_the_wire([*code_prefix(ANALYST), ("user", "?")])
    weights = engine.weights
    # In whole seconds, which is all that a container image keeps.
    written = await asyncio.to_thread(lambda: int(Path(weights.path).stat().st_mtime))
    name = hashlib.sha256(repr((messages, written)).encode()).hexdigest()[:16] + ".prefix"
    async with engine.hold(engine.context):
        restored = await engine.call("/slots/0?action=restore", {"filename": name})
        if "error" in restored:
            await _read(engine, messages)
            draft = f"{os.getpid()}.prefix-partial"
            saved = await engine.call("/slots/0?action=save", {"filename": draft})
            await asyncio.to_thread(_keep, Path(weights.folder, draft), name, "error" not in saved)
    engine.is_primed = True


async def _read(engine: Engine, messages: list[dict[str, str]]) -> None:
    llm = engine.chat({"messages": messages, "max_tokens": 1, "id_slot": 0})
    report_progress(f"Teaching {engine.weights.name} by example, which happens once")
    try:
        async with aclosing(llm.stream(LlmRequest("", ()))) as events:
            async for _ in events:
                pass
    finally:
        report_progress("")


def _keep(draft: Path, name: str, is_whole: bool) -> None:
    with suppress(OSError):  # With a full or read-only cache, the examples are read each time.
        if is_whole:
            draft.replace(draft.with_name(name))
        for file in draft.parent.glob("*.prefix*"):
            if file.name != name:
                file.unlink()
