"""DABench for smolagents, on the same weights and the same server settings as ours."""

import asyncio
import json
import os
import re
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.answers.cases import Case
from benchmarks.answers.tables import same_answer, table_of, task_of
from paladin_nb.adapters.llm.engine import server
from paladin_nb.adapters.llm.engine.process import Child, thread_count
from paladin_nb.adapters.llm.engine.weights import weights_for

# Twice what ours gets, since its system prompt alone takes over 2,000 tokens.
CONTEXT = 8192
AGENT = Path(__file__).with_name("peer_agent.py")
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


@contextmanager
def peer_engine(model: str) -> Iterator[dict[str, str]]:
    """Gives the environment that leads the peer to a running server."""
    key = secrets.token_urlsafe()

    async def start() -> tuple[Child, str]:
        weights = await weights_for(model.partition(":")[2])
        settings = {"weights": weights.path, "prefixes": weights.folder, "key": key, "slots": 1}
        settings |= {"context": CONTEXT, "threads": thread_count()}
        child = Child([server.__file__], settings, {})
        if not (message := await child.receive()):
            raise RuntimeError(child.last_words())
        return child, message["address"]

    child, address = asyncio.run(start())
    try:
        yield {"OPENAI_BASE_URL": f"{address}/v1", "OPENAI_API_KEY": key}
    finally:
        child.kill()


def ask_peer(data: Path, case: Case, python: Path, engine: dict[str, str]) -> Case:
    """The peer has no typed answers, so it is right if each value is anywhere in its answer."""
    command = [python, "-P", AGENT, table_of(data, case), task_of(case), "outcome.json"]
    env = os.environ | engine | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
    outcome = json.loads(Path("outcome.json").read_bytes())
    expected = dict(case["answers"])
    right = all(appears(value, outcome["given"]) for value in expected.values())
    return {"right": right, "expected": expected, **outcome}


def appears(value: str, answer: str) -> bool:
    if NUMBER.fullmatch(value):
        return any(same_answer(number, value) for number in NUMBER.findall(answer))
    # As whole words, or "no" would be found in "normal".
    return bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", answer, re.IGNORECASE))
