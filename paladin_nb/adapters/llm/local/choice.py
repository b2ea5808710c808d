"""Finds the weights for a model's name, and has them prepared if they are not in the cache."""

import asyncio
from dataclasses import asdict
from pathlib import Path

from paladin_nb.adapters.llm.local import cache, machine
from paladin_nb.adapters.llm.local.cache import Weights
from paladin_nb.adapters.llm.local.child import Child
from paladin_nb.adapters.llm.local.sources import CANDIDATES, Source, parse_source
from paladin_nb.core.context import notify, report_progress
from paladin_nb.core.errors import ModelUnavailable

# The package may have been imported from a folder that a new interpreter does not search.
_PREPARER = (
    "-c",
    f"import sys; sys.path.append(sys.argv[1]); from {__package__}.preparer import main; main()",
    str(Path(__file__).parents[4]),
)
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}


class _NotToBeHad(ModelUnavailable):
    """Bare `local` goes on to the next model."""


async def weights_for(model: str) -> Weights:
    """`model` is what follows `local:`, or nothing for the best model that this machine can run."""
    if model:
        return await _prepared(await asyncio.to_thread(parse_source, model))
    *better, last = await asyncio.to_thread(_candidates)
    for source in better:
        try:
            return await _chosen(source)
        except _NotToBeHad:
            continue
    return await _chosen(last)


def _candidates() -> list[Source]:
    """The models that fit, best first; but only the last choice, if that is still at hand."""
    memory, remembered = machine.memory_limit(), cache.remembered_choice()
    fitting = [each.source for each in CANDIDATES if each.memory <= memory]
    fitting = fitting or [CANDIDATES[-1].source]
    return [each for each in fitting if each.repo == remembered and cache.cached(each)] or fitting


async def _chosen(source: Source) -> Weights:
    weights = await _prepared(source)
    await asyncio.to_thread(cache.remember_choice, source.repo)
    notify(
        f"Using {weights.name}, a small model that runs on this machine. "
        "For better answers, name a hosted one: %paladin model openai:ID"
    )
    return weights


async def _prepared(source: Source) -> Weights:
    if weights := await asyncio.to_thread(cache.cached, source):
        return weights
    child = Child(_PREPARER, {"source": asdict(source)}, _QUIET)
    try:
        report_progress(f"Preparing {source.name}")
        await _follow(child)
    finally:
        child.kill()
        report_progress("")
    if weights := await asyncio.to_thread(cache.cached, source):
        return weights
    raise ModelUnavailable(
        f"Preparing {source.name} ended early ({child.last_words()}). "
        "Check that memory is free, and try again."
    )


async def _follow(child: Child) -> None:
    while message := await child.receive():
        if "error" in message:
            raise (_NotToBeHad if message["try_another"] else ModelUnavailable)(message["error"])
        if "notice" in message:
            notify(message["notice"])
        else:
            report_progress(*message["progress"])
