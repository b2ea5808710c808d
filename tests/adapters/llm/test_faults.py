"""A thousand tool-using runs, over all three wire formats, with 30% of requests failing."""

import asyncio
import gc
import json
import random
import re
import threading
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from paladin_nb.adapters.arsenal.functions import function_tool
from paladin_nb.adapters.arsenal.toolbox import Toolbox
from paladin_nb.adapters.llm.connections import current_pool, load_sdk
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.retry import Backoff, RetryingLlm
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import LlmError
from paladin_nb.core.results import StopReason
from paladin_nb.core.service import PaladinExecutionService
from paladin_nb.runtime.models import adapter_for
from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.llm import until
from tests.support.provider_servers import SERVERS

RUNS, AT_ONCE, SEED = 1000, 25, 7
PROVIDERS = ("compatible", "openai", "anthropic")
NEVER = threading.Event()
PASSING = {
    "408": lambda say: Fail(408),
    "429": lambda say: Fail(429, headers={"retry-after-ms": "5"}),
    "500": lambda say: Fail(500),
    "overload": lambda say: Fail(529, "Overloaded"),
    "no answer": lambda say: Fail(0),
    "dropped": lambda say: spoiled(say, cut="drop"),
    "cut": lambda say: spoiled(say, cut="end"),
    "stalled": lambda say: spoiled(say, hold=NEVER),
}
LASTING = {
    "bad key": lambda say: Fail(401),
    "unknown model": lambda say: Fail(404),
    "no quota": lambda say: Fail(429, code="insufficient_quota"),
    "overflow": lambda say: Fail(400, code="context_length_exceeded"),
    "refusal": lambda say: spoiled(say, finish="refusal"),
    "token limit": lambda say: spoiled(say, finish="length"),
}


def spoiled(say, **ending):
    """A reply whose text would be a wrong answer and whose calls would be run a second time."""
    return Say(say.text[:-2], say.calls, size=40, **ending)


class Weigher:
    """Plays a model that weighs two parcels and adds the weights, and decides the faults."""

    def __init__(self):
        self.attempts, self.faults, self.doomed = Counter(), [], set()

    def __call__(self, body):
        conversation = json.dumps(body.get("messages") or body["input"])
        run = int(re.search(r"Order (\d+)", conversation)[1])
        weights = [int(grams) for grams in re.findall(r"(\d+) grams", conversation)]
        calls = [("weigh", {"order": run, "parcel": parcel}) for parcel in (1, 2)]
        say = Say(f"Total {sum(weights)}") if weights else Say(calls=calls, size=40)
        self.attempts[run] += 1
        dice = random.Random(f"{SEED} {run} {self.attempts[run]}")
        if dice.random() >= 0.3:
            return say
        name, fault = dice.choice(list((LASTING if dice.random() < 0.1 else PASSING).items()))
        self.faults.append(name)
        if name in LASTING:
            self.doomed.add(run)
        return fault(say)


def quick_server(provider, script):
    """The provider's format and rules, without the slow check against the SDK's types."""
    shape = {name: getattr(SERVERS[provider], name) for name in ("path", "base", "wire")}
    return type("Server", (ChatServer,), shape)(script)


async def outcomes_of(servers, tool):
    llms = [
        RetryingLlm(adapter_for(Endpoint(name, "m", server.url, stall=1.0)), Backoff(first=0.002))
        for name, server in zip(PROVIDERS, servers, strict=True)
    ]
    agent = Paladin(name="clerk", system_prompt="Weigh the order.")
    built = function_tool(tool, SimpleNamespace(on_loop=lambda function: function()))
    seats = asyncio.Semaphore(AT_ONCE)

    async def run(number):
        tools = Toolbox([built], None)
        async with seats:
            service = PaladinExecutionService(llms[number % len(llms)], tools)
            return await service.execute(agent, f"Order {number}")

    return await asyncio.gather(*map(run, range(RUNS)), return_exceptions=True)


def in_use():
    threads = {t for t in threading.enumerate() if not t.name.startswith("asyncio_")}
    sockets = {connection.laddr for connection in psutil.Process().net_connections()}
    return asyncio.all_tasks() | threads | sockets


@pytest.mark.timeout(900)
async def test_every_run_ends_in_the_right_answer_or_a_typed_error_and_nothing_leaks(recwarn):
    script, weighed = Weigher(), Counter()

    async def weigh(order: int, parcel: int) -> str:
        """Weighs one parcel."""
        weighed[order, parcel] += 1
        return f"{(order + 100) * parcel} grams"

    await load_sdk("openai")
    await load_sdk("anthropic")
    gc.collect()
    recwarn.clear()
    with ExitStack() as stack:
        servers = [stack.enter_context(quick_server(name, script)) for name in PROVIDERS]
        before = in_use()
        outcomes = await outcomes_of(servers, weigh)
        await (await current_pool()).close_idle()
        await until(lambda: in_use() <= before)

    failed = {run for run, outcome in enumerate(outcomes) if isinstance(outcome, BaseException)}
    for run, outcome in enumerate(outcomes):
        if run in failed:
            assert isinstance(outcome, LlmError)
            assert run in script.doomed or "tried 6 times" in str(outcome)
        else:
            assert outcome.stop_reason == StopReason.COMPLETED
            assert outcome.output == f"Total {(run + 100) * 3}"
    assert set(weighed.values()) == {1}
    assert len(failed) < RUNS * 0.15
    assert 0.27 < len(script.faults) / script.attempts.total() < 0.33
    assert set(script.faults) == {*PASSING, *LASTING}
    gc.collect()
    assert [each for each in recwarn if each.category is ResourceWarning] == []
